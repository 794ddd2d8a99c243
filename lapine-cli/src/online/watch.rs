//! `lapine status` and `lapine tail`.

use std::time::SystemTime;

use lapine::admin::{self, QueueStatus, VhostStatus};
use lapine::{Message, shutdown_signal};
use unicode_width::UnicodeWidthStr;

use super::message::{self, Shown};
use super::{BrokerFlags, report};
use crate::failure::{Failure, Outcome, Result};
use crate::output::{self, BOLD, DIM, ERROR, Format, WARNING, escape, escape_json, paint};
use crate::topology_file::TopologyFlag;

/// Show each queue's ready, in-flight, retrying and parked messages, and its consumers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lapine status
  lapine status --json")]
pub(crate) struct Status {
    #[command(flatten)]
    topology: TopologyFlag,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Status {
    pub(super) async fn run(self) -> Result {
        let vhosts = admin::status(&self.topology.load()?, &self.broker.settings()?).await?;
        self.format
            .print(&vhosts, |vhosts| Vec::from_iter(vhosts.iter().map(table)).join("\n\n"))?;
        Ok(Outcome::Fine)
    }
}

fn table(VhostStatus { vhost, node, queues, unchecked, .. }: &VhostStatus) -> String {
    const TITLES: [&str; 5] = ["ready", "in flight", "retrying", "parked", "consumers"];
    let width =
        queues.iter().map(|queue| escape(&queue.name).width()).fold("queue".len(), usize::max);
    let line = |name: &str, cells: [String; 5]| {
        let cells = cells.map(|cell| format!(" {cell:>10}")).concat();
        format!("  {name}{}{cells}", " ".repeat(width - name.width()))
    };
    let row = |queue: &QueueStatus| {
        let counts = [queue.ready, queue.in_flight, queue.retrying, queue.parked, queue.consumers];
        let line =
            line(&escape(&queue.name), counts.map(|n| n.map_or("-".to_owned(), |n| n.to_string())));
        match queue {
            QueueStatus { missing: true, .. } => {
                paint(ERROR, line + "  <- missing: run `lapine provision`")
            }
            QueueStatus { unattended: true, .. } => {
                paint(ERROR, line + "  <- backlog with no consumer")
            }
            QueueStatus { parked: Some(1..), .. } => paint(WARNING, line),
            _ => line,
        }
    };
    let mut lines = vec![report::heading(vhost, node.as_deref())];
    lines.push(paint(DIM, line("queue", TITLES.map(str::to_owned))));
    lines.extend(queues.iter().map(row));
    lines.extend(
        unchecked.iter().map(|why| format!("  {} {}", paint(WARNING, "not checked:"), escape(why))),
    );
    lines.join("\n")
}

/// Print events as they are published, taking nothing from real consumers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lapine tail 'order.*'
  lapine tail '#' --exchange legacy --json --limit 10")]
pub(crate) struct Tail {
    /// A topic pattern: `*` is one word, and `#` any number
    pattern: String,
    /// Watch only this exchange
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    /// Stop after this many messages
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    #[command(flatten)]
    topology: TopologyFlag,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Tail {
    pub(super) async fn run(self) -> Result {
        let (topology, settings) = (self.topology.load()?, self.broker.settings()?);
        let mut tail =
            admin::Tail::open(&topology, &settings, &self.pattern, self.exchange.as_deref())
                .await?;
        let printing = async {
            let exchanges = Vec::from_iter(tail.exchanges()).join(", ");
            let notice = format!("Watching {} on {exchanges}; Ctrl-C stops.", self.pattern);
            output::note(&paint(DIM, escape(&notice)));
            for _ in 0..self.limit.unwrap_or(u64::MAX) {
                output::stream(&line(&tail.next().await?, self.format)?)?;
            }
            Ok(Outcome::Fine)
        };
        let outcome = tokio::select! {
            biased;
            () = shutdown_signal() => Ok(Outcome::Fine),
            outcome = printing => outcome,
        };
        tail.close().await;
        outcome
    }
}

fn line(message: &Message, format: Format) -> Result<String> {
    if format.json {
        let json = serde_json::to_string(&Shown::from(message)).map_err(Failure::usage)?;
        return Ok(escape_json(&json).into_owned());
    }
    let now = humantime::format_rfc3339_millis(SystemTime::now());
    let context = paint(DIM, format_args!("{now} {}", escape(&message.exchange)));
    Ok(format!("{context} {} {}", paint(BOLD, escape(&message.key)), message::body(message)))
}
