//! `lapine provision` and `lapine drift`.

use std::path::PathBuf;
use std::time::Duration;

use lapine::admin::{self, ProvisionOptions};
use lapine_topology::{Level, Topology, lint};

use super::progress::ProgressLines;
use super::{BrokerFlags, report};
use crate::failure::{Failure, Outcome, Result};
use crate::output::{self, Format};
use crate::topology_file;

/// Make the broker match the topology file
///
/// It plans everything first, and changes nothing if it finds a conflict. It is safe to interrupt,
/// to run again, and to run twice at once.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lapine provision
  lapine provision topology.yml --dry-run --prune
  lapine provision --service billing --migrate")]
pub(crate) struct Provision {
    /// The topology file
    #[arg(default_value = topology_file::DEFAULT)]
    file: PathBuf,
    /// Say what would be done, and exit as the real run would
    #[arg(long)]
    dry_run: bool,
    /// Remove stale bindings, and unused delay queues once they are empty
    #[arg(long)]
    prune: bool,
    /// Rebuild changed queues and carry out renames, keeping every message
    #[arg(long)]
    migrate: bool,
    /// Touch only this service's queues, and create the exchanges that they lack
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Do without the management API; deletes nothing, and cannot check everything
    #[arg(long, conflicts_with_all = ["prune", "migrate"])]
    amqp_only: bool,
    /// How long to wait for another run, or for consumers to finish what they hold [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = super::parse_duration)]
    patience: Option<Duration>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Provision {
    pub(super) async fn run(self) -> Result {
        let Self { dry_run, prune, migrate, service, amqp_only, .. } = self;
        let topology = topology_file::load(&self.file)?;
        let settings = self.broker.settings()?;
        refuse_lint_errors(&topology)?;
        let progress = ProgressLines::new();
        let patience = self.patience.unwrap_or(ProvisionOptions::default().patience);
        let observer = progress.observer();
        let options =
            ProvisionOptions { dry_run, prune, migrate, service, amqp_only, patience, observer };
        let outcome = admin::provision(&topology, &settings, &options).await;
        progress.clear();
        let outcome = outcome?;
        self.format.print(&outcome, report::provision)?;
        Ok(Outcome::findings_if(!outcome.is_fine()))
    }
}

fn refuse_lint_errors(topology: &Topology) -> Result<()> {
    let mut errors = lint::check_file(topology);
    errors.retain(|diagnostic| diagnostic.level == Level::Error);
    for error in &errors {
        output::note(&format!("{}\n", error.render_in_colour(&topology.source)));
    }
    match errors.is_empty() {
        true => Ok(()),
        false => Err(Failure::findings(
            "the file breaks lint rules, so nothing was changed; correct it, or `allow` the rule",
        )),
    }
}

/// Report every difference between the broker and the topology file; change nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lapine drift
  lapine drift topology.yml --json")]
pub(crate) struct Drift {
    /// The topology file
    #[arg(default_value = topology_file::DEFAULT)]
    file: PathBuf,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Drift {
    pub(super) async fn run(self) -> Result {
        let topology = topology_file::load(&self.file)?;
        let outcome = admin::drift(&topology, &self.broker.settings()?).await?;
        self.format.print(&outcome, report::drift)?;
        Ok(Outcome::findings_if(!outcome.is_fine()))
    }
}
