//! What a publish gives back.

use lapine_topology::KeyError;

/// The broker's word that it has a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub(super) message_id: String,
    pub(super) is_routed: bool,
}

impl Receipt {
    /// The id that the message keeps through every retry and duplicate.
    pub fn message_id(&self) -> &str {
        &self.message_id
    }

    /// Whether any queue took it. `false` means that nobody subscribes, as the topology expects.
    pub fn is_routed(&self) -> bool {
        self.is_routed
    }
}

/// Why a publish failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are as the messages use them")]
pub enum PublishError {
    /// The key is outside the grammar or the registry. Nothing was sent.
    #[error(transparent)]
    InvalidKey(#[from] KeyError),
    /// The value is not JSON, or the headers cannot be sent. Nothing was sent.
    #[error("cannot publish {key:?}: {reason}")]
    InvalidMessage { key: String, reason: String },
    /// The topology binds the key to a queue, but the broker does not. No queue has the message.
    #[error(
        "{key:?} reached no queue on `{exchange}`, though the topology binds it to `{queue}`; run `lapine provision`"
    )]
    Unroutable { exchange: String, key: String, queue: String },
    /// The broker would not take it. If one queue of several was full, the others have it.
    #[error("the broker rejected {key:?} on `{exchange}`: {reason}")]
    Rejected { exchange: String, key: String, message_id: String, reason: String },
    /// The deadline passed before it left this process. The broker does not have it, and never will.
    #[error("{key:?} was not sent: {cause}")]
    NotSent { key: String, cause: String },
    /// The deadline passed with no confirm, so the broker may have it. To let consumers see a second
    /// try as a duplicate, send it [with the same id](crate::Publisher::with_message_id).
    #[error(
        "the outcome of {key:?} is unknown, and the broker may have it as {message_id}: {cause}"
    )]
    OutcomeUnknown { key: String, message_id: String, cause: String },
}
