//! Deploy-time tools: what the `lapine` command does, as a library.
//!
//! ```no_run
//! use lapine::admin::{ProvisionOptions, provision};
//! use lapine::{Settings, Topology};
//!
//! # async fn deploy() -> anyhow::Result<()> {
//! let topology = Topology::load("topology.yml")?;
//! let report = provision(&topology, &Settings::load()?, &ProvisionOptions::default()).await?;
//! assert!(report.is_fine());
//! # Ok(()) }
//! ```
//!
//! With [`Nodes::Independent`](crate::Nodes::Independent), each function covers every node.

mod conveyor;
mod definitions;
mod error;
mod management;
mod progress;
mod provision;
mod report;
mod site;
mod survey;

pub use error::AdminError;
pub use lapine_topology::diff::{Change, Description};
pub use progress::{Observer, Progress};
pub use provision::{ProvisionOptions, drift, provision};
pub use report::{Finding, Report, Status, VhostReport};

/// Deletes a vhost with all that is in it, on every node.
#[cfg(feature = "testing")]
pub(crate) async fn delete_vhost(settings: &crate::Settings, name: &str) -> Result<(), AdminError> {
    for site in site::Site::on_each_node(settings, name)? {
        site.management().await?.delete(management::path(["vhosts", name])).await?;
    }
    Ok(())
}
