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

mod amqp;
mod conveyor;
mod dead;
mod definitions;
mod error;
mod import;
mod management;
mod progress;
mod provision;
mod report;
mod site;
mod status;
mod survey;
mod tail;

use lapine_topology::{Topology, Vhost};

use crate::Settings;
pub use dead::{DeadFilter, DeadLetters, Parked};
pub use error::AdminError;
pub use import::{Imported, import, import_from_broker};
pub use lapine_topology::diff::{Change, Description};
pub use progress::{Observer, Progress};
pub use provision::{ProvisionOptions, drift, provision};
pub use report::{Finding, Report, Status, VhostReport};
pub use status::{QueueStatus, VhostStatus, status};
pub use tail::Tail;

/// A topology with nothing in it but the vhost that the settings name, or else `/`.
/// That is enough for a bus that only makes HTTP requests.
pub fn empty_topology(settings: &Settings) -> Result<Topology, AdminError> {
    let name = settings.vhost_in_url()?.unwrap_or_else(|| "/".to_owned());
    Ok(Topology {
        vhosts: vec![Vhost { name: name.into(), ..Vhost::default() }],
        ..Topology::default()
    })
}

/// Deletes a vhost with all that is in it, on every node.
#[cfg(feature = "testing")]
pub(crate) async fn delete_vhost(settings: &Settings, name: &str) -> Result<(), AdminError> {
    for site in site::Site::on_each_node(settings, name)? {
        site.management().await?.delete(management::path(["vhosts", name])).await?;
    }
    Ok(())
}
