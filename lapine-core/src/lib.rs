//! An opinionated message bus on RabbitMQ: a routing mistake does not compile, and with no options
//! set no message is lost.
//!
//! A team describes its exchanges, keys and queues in `topology.yml`, and `lapine provision`
//! creates them. The macros check each key against that file as they compile.
//!
//! ```
//! use lapine::{Bus, Event, consumer};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Event, Serialize, Deserialize)]
//! #[event("order.created")]
//! struct OrderCreated {
//!     id: u64,
//! }
//!
//! #[consumer("order.created")]
//! async fn charge(order: OrderCreated) {
//!     println!("charging order {}", order.id);
//! }
//!
//! #[tokio::main]
//! async fn main() -> anyhow::Result<()> {
//!     // In production: Bus::connect(lapine::topology!(), Settings::load()?).await?
//!     let bus = Bus::in_memory(lapine::topology!());
//!     let billing = bus.service("billing").start().await?;
//!     bus.publisher().publish(&OrderCreated { id: 7 }).await?;
//!     bus.idle().await;
//!     billing.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` | HTTP apps served and called over AMQP |
//! | `otel` | W3C trace context on every message |
//! | `testing` | A provisioned vhost on a real broker for each test |
//! | `admin` | Provisioning, migration and dead-letter tools as a library |

#[doc(hidden)]
#[path = "expansion.rs"]
pub mod __private;
#[cfg(feature = "admin")]
pub mod admin;
mod bus;
mod event;
mod handler;
#[cfg(feature = "http")]
pub mod http;
mod message;
mod publish;
mod report;
mod request;
mod routing;
mod rpc;
mod service;
mod settings;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod trace;
mod transport;
mod wire;

pub use bus::{Bus, ConnectError};
pub use event::Event;
pub use handler::Handler;
pub use handler::extract::State;
pub use handler::meta::Meta;
pub use handler::outcome::{Permanent, ResultExt};
pub use handler::payload::{Json, Raw};
pub use lapine_macros::*;
pub use lapine_topology::{GrammarError, InvalidTopology, KeyError, LoadError, Topology};
pub use message::{HeaderValue, Headers, Message, Properties};
pub use publish::{PublishError, Publisher, Receipt};
pub use request::Request;
pub use rpc::CallError;
pub use service::{
    Health, HealthCheck, QueueHealth, Running, Service, StartError, middleware, shutdown_signal,
};
pub use settings::{Deployment, Nodes, Settings, SettingsError};
pub use transport::BrokerError;
