//! The part of a topology that a command describes.

use std::path::PathBuf;

use lapine_topology::{Topology, quoted};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The topology file
    #[arg(long, value_name = "FILE", default_value = "topology.yml")]
    topology: PathBuf,
    /// Look at this vhost of the file alone
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
}

impl Selection {
    pub(super) fn load(&self) -> Result<Topology> {
        let mut topology = crate::topology_file::load(&self.topology)?;
        if let Some(name) = &self.vhost {
            let known = quoted(topology.vhosts.iter().map(|vhost| &vhost.name));
            topology.vhosts.retain(|vhost| *vhost.name == *name);
            if topology.vhosts.is_empty() {
                let file = self.topology.display();
                return Err(Failure::usage(format!(
                    "{file} has no vhost `{name}`; it has {known}"
                )));
            }
        }
        Ok(topology)
    }
}
