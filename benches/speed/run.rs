//! One run: a fresh vhost, a contestant in a process of its own, and a count of what it left.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lapine::Topology;
use support::{Node, Vhost, eventually, within};
use tokio::process::Command;

use crate::case::{Case, Entry, Program};
use crate::job::{Handler, Job, Outcome, Work};

/// Long enough for a run under valgrind.
const RUN_LIMIT: Duration = Duration::from_secs(600);

pub(crate) struct Track {
    node: Node,
    wrapper: Option<String>,
}

impl Track {
    pub(crate) async fn open(wrapper: Option<String>) -> Self {
        Self { node: Node::start().await, wrapper }
    }

    pub(crate) async fn describe(&self, rounds: u16) -> Result<String> {
        let version = self.node.broker().version().await?;
        let cores = std::thread::available_parallelism()?;
        Ok(format!(
            "RabbitMQ {version} and the client share {cores} cores. Medians of {rounds} runs."
        ))
    }

    pub(crate) async fn run(&self, case: &Case, entry: &Entry) -> Result<Outcome> {
        let vhost = self.node.broker().vhost().await;
        let topology = Topology::parse("topology.yml", &case.topology(entry, 0))?;
        support::provision(&topology, &vhost.settings()).await;
        let job = Job {
            work: entry.work,
            count: case.count,
            body_bytes: case.body_bytes,
            prefetch: entry.prefetch,
            concurrency: entry.concurrency,
            keys: entry.keys,
            url: vhost.broker().url().to_owned(),
            vhost: vhost.name().to_owned(),
            topology: case.topology(entry, entry.other_queues),
        };
        let uses_broker = entry.program != Program::Brokerless;
        if uses_broker && matches!(job.work, Work::Consume(_)) {
            self.start(Program::Lapin, &Job { work: Work::Fill, concurrency: 256, ..job.clone() })
                .await?;
        }
        let outcome = self.start(entry.program, &job).await?;
        check_queues(&vhost, &job).await?;
        Ok(outcome)
    }

    async fn start(&self, program: Program, job: &Job) -> Result<Outcome> {
        let wrapper = self.wrapper.as_deref().filter(|_| program == Program::Lapine);
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!(r#"exec {} "$@""#, wrapper.unwrap_or_default())).arg("sh");
        command.arg(program.path()).arg(serde_json::to_string(job)?);
        let running = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let output = within(RUN_LIMIT, "every message", running.wait_with_output()).await?;
        ensure!(output.status.success(), "it ended with {}", output.status);
        let mut lines = str::from_utf8(&output.stdout)?.lines();
        lines.find_map(|line| serde_json::from_str(line).ok()).context("it printed no outcome")
    }
}

/// The broker must agree with the contestant: all acknowledged, or all stored.
async fn check_queues(vhost: &Vhost, job: &Job) -> Result<()> {
    let (waiting, retrying) = match job.work {
        Work::PublishAll | Work::Publish => (job.count + 1, 0),
        Work::Consume(Handler::SometimesFails) => (0, job.count.div_ceil(10)),
        Work::Consume(_) | Work::Flow => (0, 0),
        _ => return Ok(()),
    };
    let client = vhost.client().await;
    // Messages that were not acknowledged count only once their consumer is gone.
    eventually("the consumer to leave", async || client.consumers("orders").await == 0).await;
    for (queue, expected) in [("orders", waiting), ("orders.retry.1h", retrying)] {
        let found = client.count(queue).await as usize;
        ensure!(found == expected, "it left {found} messages in {queue}, not {expected}");
    }
    Ok(())
}
