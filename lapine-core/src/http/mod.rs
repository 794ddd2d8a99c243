//! HTTP apps served and called over AMQP, in the format of Rack-AMQP's Jackalope.
//!
//! ```
//! use axum::{Router, routing::get};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let bus = lapine::Bus::in_memory(lapine::topology!());
//! let app = Router::new().route("/users.json", get(async || "[]"));
//! let users = bus.service("users").http(app).start().await?;
//!
//! let response = bus.http().get("amqp://users.service/users.json").await?;
//! assert_eq!((response.status().as_u16(), &response.body()[..]), (200, &b"[]"[..]));
//! # users.shutdown().await; Ok(()) }
//! ```

mod body;
mod client;
mod format;
mod server;

pub use self::body::Body;
pub use self::client::{Client, RequestBuilder};
pub(crate) use self::server::failure_reply;
