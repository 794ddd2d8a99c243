//! `lapine dead`.

use lapine::admin::{DeadFilter, DeadLetters, Parked};
use lapine_topology::diff::plural;
use serde::Serialize;
use serde_json::json;

use super::BrokerFlags;
use super::message::{self, Shown};
use super::progress::ProgressLines;
use crate::failure::{Failure, Outcome, Result};
use crate::output::{self, BOLD, DIM, ERROR, Format, escape, paint};
use crate::topology_file::TopologyFlag;

/// Work with a work queue's parked messages
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  lapine dead list billing.orders
  lapine dead replay billing.orders --error timeout
  lapine dead drop billing.orders --all")]
pub(crate) enum Dead {
    /// Show parked messages, oldest first, and leave them parked
    #[command(
        after_help = "Example:\n  lapine dead list billing.orders --key 'order.*' --limit 10"
    )]
    List(Selection),
    /// Send parked messages back to their queue, and to no other
    #[command(after_help = "Example:\n  lapine dead replay billing.orders --error timeout")]
    Replay(Selection),
    /// Delete parked messages for good
    #[command(after_help = "Example:\n  lapine dead drop billing.orders --key order.created")]
    Drop {
        /// Drop without a filter
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The work queue
    queue: String,
    /// Only those whose routing key matches this pattern
    #[arg(long, value_name = "PATTERN")]
    key: Option<String>,
    /// Only the one with this message id
    #[arg(long)]
    id: Option<String>,
    /// Only those whose error holds this text, in any case
    // An unset shell variable must not turn a filter into "all".
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// At most this many
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    #[command(flatten)]
    topology: TopologyFlag,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Selection {
    fn resolve(self) -> Result<(DeadLetters, DeadFilter, Format)> {
        let Self { key, id, error, limit, .. } = self;
        let letters =
            DeadLetters::of(&self.topology.load()?, &self.broker.settings()?, &self.queue)?;
        Ok((letters, DeadFilter { key, id, error, limit }, self.format))
    }
}

impl Dead {
    pub(super) async fn run(self) -> Result {
        match self {
            Self::List(selection) => {
                let (letters, filter, format) = selection.resolve()?;
                let parked = letters.list(&filter).await?;
                match format.json {
                    true => output::print_json(&Vec::from_iter(parked.iter().map(Entry::from)))?,
                    false => output::print(&listing(&parked))?,
                }
            }
            Self::Replay(selection) => {
                let (letters, filter, format) = selection.resolve()?;
                let progress = ProgressLines::new();
                let outcome = letters.replay(&filter, &progress.observer()).await;
                progress.clear();
                tally(format, "replayed", "Replayed", outcome?)?;
            }
            Self::Drop { all, selection } => {
                if !all && [&selection.key, &selection.id, &selection.error] == [&None; 3] {
                    return Err(Failure::usage(
                        "dropping deletes messages for good; say which with --key, --id or --error, or pass --all",
                    ));
                }
                let (letters, filter, format) = selection.resolve()?;
                tally(format, "dropped", "Dropped", letters.discard(&filter).await?)?;
            }
        }
        Ok(Outcome::Fine)
    }
}

fn tally(format: Format, field: &str, verb: &str, count: u64) -> Result<()> {
    format.print(&json!({field: count}), |_| format!("{verb} {}.", plural(count, "message")))
}

#[derive(Serialize)]
struct Entry<'p> {
    error: Option<&'p str>,
    attempts: u32,
    failed_at: Option<String>,
    #[serde(flatten)]
    message: Shown<'p>,
}

impl<'p> From<&'p Parked> for Entry<'p> {
    fn from(parked: &'p Parked) -> Self {
        Self {
            error: parked.error.as_deref(),
            attempts: parked.attempts,
            failed_at: parked.failed_at.and_then(message::time),
            message: Shown::from(&parked.message),
        }
    }
}

fn listing(all: &[Parked]) -> String {
    let entry = |Parked { message, error, attempts, failed_at, .. }: &Parked| {
        let facts = [
            message.properties.message_id.as_ref().map(|id| format!("id {id}")),
            Some(plural((*attempts).into(), "failed attempt")).filter(|_| *attempts > 0),
            failed_at.and_then(message::time),
        ];
        format!(
            "{}  {}\n  {} {}\n  {}\n",
            paint(BOLD, escape(&message.key)),
            paint(DIM, escape(&Vec::from_iter(facts.into_iter().flatten()).join(", "))),
            paint(ERROR, "error:"),
            escape(error.as_deref().unwrap_or("none recorded")),
            message::body(message),
        )
    };
    all.iter().map(entry).chain([plural(all.len() as u64, "parked message") + "."]).collect()
}
