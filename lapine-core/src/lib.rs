//! A message bus on RabbitMQ.

#[cfg(feature = "admin")]
pub mod admin;
mod event;
mod message;
mod report;
mod request;
mod settings;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod transport;
mod wire;

pub use event::Event;
pub use lapine_topology::Topology;
pub use message::{HeaderValue, Headers, Message, Properties};
pub use request::Request;
pub use settings::{Deployment, Nodes, Settings, SettingsError};
pub use transport::BrokerError;
