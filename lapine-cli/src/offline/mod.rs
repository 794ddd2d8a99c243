//! The commands that need no broker.

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self) -> Result {
        match self {}
    }
}
