//! Where the broker is, and how long to wait for it.

mod endpoint;
mod load;
mod tls;
mod vhost;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use endpoint::Endpoint;
#[cfg(feature = "admin")]
pub(crate) use endpoint::ManagementEndpoint;
pub use vhost::Deployment;

/// Far past any real wait, short enough to add to a clock, and an `expiration` that RabbitMQ takes.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// How to reach the broker. Each field has a `LAPINE_…` variable and a `lapine.toml` key of its name.
///
/// ```
/// let mut settings = lapine::Settings::default();
/// settings.url = "amqps://rabbit-1.internal,amqps://rabbit-2.internal".into();
/// settings.password = Some("s3cret".into());
/// assert!(!format!("{settings:?}").contains("s3cret"));
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// One URL or a comma-separated list; `memory://` for the in-memory bus.
    pub url: String,
    /// The management API of each URL. Services do not use it.
    pub management_url: Option<String>,
    /// Replaces the user of every URL. It takes no URL escaping.
    pub username: Option<String>,
    /// Replaces the password of every URL. It takes no URL escaping.
    pub password: Option<String>,
    /// Picks one vhost of the topology, or gives its only vhost this name on the broker.
    pub vhost: Option<String>,
    /// What the URLs are to each other.
    pub nodes: Nodes,
    /// The `app_id` of messages sent outside a handler; the executable's name by default.
    pub app_id: Option<String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// A PEM file with the client's certificate chain.
    pub tls_cert: Option<PathBuf>,
    /// A PEM file with the client's private key.
    pub tls_key: Option<PathBuf>,
    /// A connection that is silent for twice this long counts as lost.
    pub heartbeat: Duration,
    /// How long start-up waits for a broker that is not there yet.
    pub connect_timeout: Duration,
    /// How long a publish waits for its confirm, outages included.
    pub publish_timeout: Duration,
    /// How long a call waits for its reply.
    pub call_timeout: Duration,
    /// How long a stopping service waits for running handlers.
    pub shutdown_grace: Duration,
    /// The most publishes that await a confirm at once.
    pub max_in_flight: u32,
    /// The most body bytes that await a confirm at once.
    pub max_in_flight_bytes: u32,
    /// The largest body of a request or a reply, in bytes.
    pub max_request_bytes: u32,
}

/// What the broker URLs are to each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nodes {
    /// Addresses of one cluster, tried in turn.
    #[default]
    Cluster,
    /// Unclustered brokers: publish to any, consume from all.
    Independent,
}

/// Settings that cannot be used. No message holds a password.
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

crate::report::debug_as_display!(SettingsError);

impl Default for Settings {
    fn default() -> Self {
        const MIB: u32 = 1 << 20;
        Self {
            url: "amqp://guest:guest@127.0.0.1:5672".to_owned(),
            management_url: None,
            username: None,
            password: None,
            vhost: None,
            nodes: Nodes::default(),
            app_id: None,
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
            heartbeat: Duration::from_secs(10),
            connect_timeout: Duration::from_secs(30),
            publish_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(30),
            shutdown_grace: Duration::from_secs(25),
            max_in_flight: 256,
            max_in_flight_bytes: 16 * MIB,
            max_request_bytes: 16 * MIB,
        }
    }
}

impl Settings {
    /// Whether the URL asks for the in-memory bus.
    pub fn is_memory(&self) -> bool {
        self.url.trim() == "memory://"
    }

    /// Code may say `Duration::MAX` for "no limit", which no clock can add.
    pub(crate) fn with_finite_waits(mut self) -> Self {
        let Self { connect_timeout, publish_timeout, call_timeout, shutdown_grace, .. } = &mut self;
        for wait in [connect_timeout, publish_timeout, call_timeout, shutdown_grace] {
            *wait = LONGEST_WAIT.min(*wait);
        }
        self
    }
}

/// Shows addresses without their credentials.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<String> =
            self.endpoints().iter().flatten().map(Endpoint::to_string).collect();
        f.debug_struct("Settings")
            .field("addresses", &addresses)
            .field("vhost", &self.vhost)
            .field("nodes", &self.nodes)
            .finish_non_exhaustive()
    }
}
