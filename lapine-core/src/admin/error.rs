//! Why an administrative job failed.

use crate::SettingsError;
use crate::transport::BrokerError;

/// Why an administrative job failed. Each message gives the cause and the next step.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The settings cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The request makes no sense for this topology, or the input cannot be read.
    #[error("{0}")]
    Invalid(String),
    /// The broker could not be reached, or stopped answering.
    #[error("{0}")]
    Unreachable(String),
    /// The broker refused the login, or the user lacks a permission.
    #[error("{0}")]
    Denied(String),
    /// The broker is there, but the job could not be done. No message was lost.
    #[error("{0}")]
    Failed(String),
}

crate::report::debug_as_display!(AdminError);

pub(super) type Result<T, E = AdminError> = std::result::Result<T, E>;

impl AdminError {
    /// Adds a line about the state that the failure leaves.
    pub(super) fn and(mut self, note: &str) -> Self {
        use AdminError::{Denied, Failed, Invalid, Unreachable};
        if let Invalid(text) | Unreachable(text) | Denied(text) | Failed(text) = &mut self {
            *text += &format!("\n{note}");
        }
        self
    }
}

impl From<BrokerError> for AdminError {
    fn from(error: BrokerError) -> Self {
        use BrokerError::*;
        let message = error.to_string();
        match error {
            LoginRefused { .. } | NoSuchVhost { .. } | Forbidden(_) => Self::Denied(message),
            NotFound(_) | Refused { .. } | Cancelled => Self::Failed(message),
            Unreachable { .. } | Tls { .. } | TimedOut(_) | Lost(_) | Closed => {
                Self::Unreachable(message)
            }
        }
    }
}
