//! How a broker can let us down.

/// Why the broker did not do as asked. No message holds a password.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum BrokerError {
    #[error("cannot reach RabbitMQ at {address}: {cause}; check that it runs, and LAPINE_URL")]
    Unreachable { address: String, cause: String },
    #[error(
        "TLS with {address} failed: {cause}; check LAPINE_TLS_CA, LAPINE_TLS_CERT and the host name"
    )]
    Tls { address: String, cause: String },
    #[error(
        "{address} refused the login of user {user:?}; check LAPINE_USERNAME and LAPINE_PASSWORD, or those in LAPINE_URL"
    )]
    LoginRefused { address: String, user: String },
    #[error("{address} has no vhost {vhost:?}; run `lapine provision`, or check LAPINE_VHOST")]
    NoSuchVhost { address: String, vhost: String },
    #[error("{0}; grant it under `permissions` in the topology, and run `lapine provision`")]
    Forbidden(String),
    #[error("{0}; run `lapine provision`")]
    NotFound(String),
    #[error("the broker answered {code}: {reason}")]
    Refused { code: u16, reason: String },
    #[error(
        "the broker did not answer {0} in time; check that it runs, and that its cluster has a majority"
    )]
    TimedOut(&'static str),
    #[error("the broker cancelled the consumer: its queue was deleted, or lost its node")]
    Cancelled,
    #[error("the connection to the broker was lost: {0}")]
    Lost(String),
    #[error("the bus is closed")]
    Closed,
}

crate::report::debug_as_display!(BrokerError);

impl BrokerError {
    /// Whether it may pass with nobody doing anything, as an outage does.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. } | Self::TimedOut(_) | Self::Cancelled | Self::Lost(_)
        )
    }
}
