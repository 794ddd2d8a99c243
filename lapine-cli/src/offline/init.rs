//! `lapine init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::failure::{Failure, Result};
use crate::output::{self, escape};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write it. A file that exists is never overwritten
    #[arg(long, value_name = "FILE", default_value = crate::topology_file::DEFAULT)]
    topology: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let path = args.topology.to_string_lossy();
    File::create_new(&args.topology)
        .and_then(|mut file| file.write_all(include_bytes!("starter.yml")))
        .map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::findings(format!(
                "{path} exists already, and is unchanged; name another file with --topology"
            )),
            _ => Failure::usage(format!("cannot write {path}: {error}; check its directory")),
        })?;
    let path = escape(&path);
    output::print(&format!(
        "Wrote {path}. Edit it, check it with `lapine lint-keys`, and create it on the broker with `lapine provision`."
    ))
}
