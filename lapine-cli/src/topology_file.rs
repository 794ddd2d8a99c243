//! The topology file that a command works on.

use std::path::{Path, PathBuf};

use lapine_topology::{LoadError, Topology};

use crate::failure::{Failure, Result};

pub(crate) const DEFAULT: &str = "topology.yml";

/// The `--topology` flag of a command that takes no `FILE`.
#[derive(clap::Args)]
pub(crate) struct TopologyFlag {
    /// The topology file
    #[arg(long, value_name = "FILE", default_value = DEFAULT)]
    topology: PathBuf,
}

impl TopologyFlag {
    pub(crate) fn load(&self) -> Result<Topology> {
        load(&self.topology)
    }
}

pub(crate) fn load(path: &Path) -> Result<Topology> {
    Topology::load(path).map_err(|error| match error {
        LoadError::Invalid(invalid) => {
            let errors = invalid.diagnostics.iter().map(|d| d.render_in_colour(&invalid.source));
            Failure::invalid(errors.collect::<Vec<_>>().join("\n\n"))
        }
        other => Failure::usage(other),
    })
}
