//! `lapine import`.

use std::path::PathBuf;

use lapine::admin;

use super::{BrokerFlags, input};
use crate::failure::{Failure, Outcome, Result};
use crate::output::{self, Format, NOTE, escape, paint};

const MAX_MEBIBYTES: u64 = 256;

/// Print a topology for a definitions export, a Ruby lapine gem config or a live broker
///
/// The topology goes to stdout, and what was left out or assumed to stderr.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lapine import definitions.json > topology.yml
  lapine import config/lapine.yml > topology.yml
  lapine import --from-broker --vhost shop > topology.yml")]
pub(crate) struct Import {
    /// A definitions export or a gem config; `-` reads stdin
    #[arg(required_unless_present = "from_broker")]
    source: Option<PathBuf>,
    /// Read the broker through its management API
    #[arg(long, conflicts_with = "source")]
    from_broker: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Import {
    pub(super) async fn run(self) -> Result {
        let settings = self.broker.settings()?;
        let imported = match &self.source {
            Some(path) => {
                let name = input::name(path);
                let text = String::from_utf8(input::read(path, MAX_MEBIBYTES)?).map_err(|_| {
                    Failure::usage(format!("{name} is not UTF-8; save it as UTF-8"))
                })?;
                admin::import(&name, &text, settings.vhost.as_deref())?
            }
            None => admin::import_from_broker(&settings).await?,
        };
        self.format.print(&imported, |imported| imported.topology.clone())?;
        for note in imported.notes.iter().filter(|_| !self.format.json) {
            output::note(&format!("{}: {}", paint(NOTE, "note"), escape(note)));
        }
        Ok(Outcome::Fine)
    }
}
