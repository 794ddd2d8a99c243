//! What the tests share. Everything here panics when it fails, as a test would.

mod broker;
mod client;
mod management;
mod port;
mod private;
mod process;
mod proxy;
mod vhost;
mod wait;

pub use broker::Broker;
pub use client::Client;
pub use management::{Management, User, escape};
pub use port::free_port;
pub use private::{Certificates, Installation, Node};
pub use process::{Process, outside_cargo};
pub use proxy::Proxy;
pub use vhost::Vhost;
pub use wait::{DEADLINE, eventually, eventually_within, within};

/// A name that no other test has, on this run or another.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", uuid::Uuid::now_v7().simple())
}

/// Provisions a topology, which must meet no conflict.
pub async fn provision(topology: &lapine::Topology, settings: &lapine::Settings) {
    let report = lapine::admin::provision(topology, settings, &Default::default()).await.unwrap();
    assert!(report.is_fine(), "{report:#?}");
}
