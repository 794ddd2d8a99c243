//! The part of a topology that a command describes.

use lapine_topology::{Topology, quoted};

use crate::failure::{Failure, Result};
use crate::topology_file::TopologyFlag;

#[derive(clap::Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    topology: TopologyFlag,
    /// Look at this vhost of the file alone
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
}

impl Selection {
    pub(super) fn load(&self) -> Result<Topology> {
        let mut topology = self.topology.load()?;
        if let Some(name) = &self.vhost {
            let known = quoted(topology.vhosts.iter().map(|vhost| &vhost.name));
            topology.vhosts.retain(|vhost| *vhost.name == *name);
            if topology.vhosts.is_empty() {
                let file = &topology.source.name;
                return Err(Failure::usage(format!(
                    "{file} has no vhost `{name}`; it has {known}"
                )));
            }
        }
        Ok(topology)
    }
}
