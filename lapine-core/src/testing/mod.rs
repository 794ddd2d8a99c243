//! A provisioned vhost on a real broker for each test.

mod container;
mod server;

pub use server::{NoBroker, Server};
