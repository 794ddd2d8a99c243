//! The commands that talk to a broker.

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self) -> Result {
        match self {}
    }
}
