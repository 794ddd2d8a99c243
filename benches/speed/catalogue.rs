//! The cases.

use crate::case::Metric::{Cpu, Median, Rate, Tail};
use crate::case::Program::{Brokerless, Lapin, Lapine, Ruststream};
use crate::case::{Case, Entry, Metric, Program, Target};
use crate::job::{Handler, Work};

const LAPINE: &str = "lapine";
const LAPIN: &str = "hand-tuned lapin";
const RUSTSTREAM: &str = "ruststream-lapin";
const NO_BROKER: &str = "no broker";
const DRAIN: Work = Work::Consume(Handler::Returns);

/// lapine's defaults, which the peers get too unless a case says otherwise.
const PREFETCH: u16 = 384;
const CONCURRENCY: usize = 32;

pub(crate) fn cases() -> Vec<Case> {
    [consuming(), publishing(), requests(), growth(), sizes()].into_iter().flatten().collect()
}

fn consuming() -> Vec<Case> {
    let pool = |name, title, count, handler| {
        case(name, title, count)
            .entry(Lapine, "", Work::Consume(handler), CONCURRENCY)
            .entry(Brokerless, "", Work::Consume(handler), CONCURRENCY)
            .target(Rate, LAPINE, NO_BROKER, 0.9)
    };
    vec![
        case("consume", "Drain a backlog", 100_000)
            .entry(Lapine, "defaults", DRAIN, CONCURRENCY)
            .entry(Lapine, "prefetch 2,000", DRAIN, CONCURRENCY)
            .with(|entry| entry.prefetch = 2000)
            .entry(Lapin, "prefetch 384", DRAIN, 1)
            .entry(Lapin, "prefetch 2,000", DRAIN, 1)
            .with(|entry| entry.prefetch = 2000)
            .entry(Ruststream, "64 workers, prefetch 384", DRAIN, 64)
            .entry(Ruststream, "64 workers, prefetch 2,000", DRAIN, 64)
            .with(|entry| entry.prefetch = 2000)
            .entry(Ruststream, "512 workers, prefetch 2,000", DRAIN, 512)
            .with(|entry| entry.prefetch = 2000)
            .target(Rate, LAPINE, RUSTSTREAM, 1.5)
            .target(Rate, LAPINE, LAPIN, 0.9)
            .target(Cpu, LAPINE, RUSTSTREAM, 0.5)
            .target(Rate, "lapine, defaults", LAPINE, 0.8),
        case("consume-serial", "Drain a backlog, one handler at a time", 50_000)
            .entry(Lapine, "", DRAIN, 1)
            .entry(Ruststream, "", DRAIN, 1)
            .target(Rate, LAPINE, RUSTSTREAM, 2.5),
        pool("consume-waits", "32 handlers that wait 5 ms", 10_000, Handler::Waits5Ms),
        pool(
            "consume-stalls",
            "As above, and 1 in 100 waits 1 s",
            10_000,
            Handler::SometimesStalls,
        ),
        case("consume-fails", "Every tenth message fails and is copied for a retry", 50_000)
            .entry(Lapine, "failing", Work::Consume(Handler::SometimesFails), CONCURRENCY)
            .entry(Lapine, "clean", DRAIN, CONCURRENCY)
            .target(Rate, "lapine, failing", "lapine, clean", 0.5),
        case("memory", "Publish and consume at once", 50_000)
            .entry(Lapine, "in memory", Work::FlowInMemory, CONCURRENCY)
            .entry(Lapine, "on RabbitMQ", Work::Flow, CONCURRENCY)
            .target(Rate, "lapine, in memory", "lapine, on RabbitMQ", 5.0),
    ]
}

fn publishing() -> Vec<Case> {
    vec![
        case("publish-all", "Publish with confirms, pipelined", 100_000)
            .entry(Lapine, "", Work::PublishAll, 1)
            .entry(Lapin, "256 at once", Work::PublishAll, 256)
            .entry(Lapin, "1,024 at once", Work::PublishAll, 1024)
            .target(Rate, LAPINE, LAPIN, 0.95),
        duel("publish-tasks", "Publish from 256 tasks", 50_000, Work::Publish, 256)
            .target(Rate, LAPINE, LAPIN, 0.95),
        duel("publish-one", "One confirmed publish at a time", 1000, Work::Publish, 1)
            .target(Median, LAPINE, LAPIN, 1.1),
        duel("relay", "From publish to handler, at a light load", 600, Work::Relay, 1)
            .target(Median, LAPINE, LAPIN, 1.1)
            .target(Tail, LAPINE, LAPIN, 1.1),
    ]
}

fn requests() -> Vec<Case> {
    let http = |name, title, count, callers| {
        duel(name, title, count, Work::Get, callers)
            .entry(Brokerless, "a TCP connection each", Work::GetAfresh, callers)
            .entry(Brokerless, "TCP kept alive", Work::Get, callers)
    };
    let cases = [
        duel("call-one", "One typed call at a time", 3000, Work::Call, 1)
            .target(Median, LAPINE, LAPIN, 1.1),
        duel("call-64", "Typed calls from 64 callers", 20_000, Work::Call, 64)
            .target(Rate, LAPINE, LAPIN, 0.9),
        http("http-one", "One GET at a time", 500, 1).target(Median, LAPINE, LAPIN, None),
        http("http-64", "GETs from 64 callers", 15_000, 64).target(Rate, LAPINE, LAPIN, 0.9),
        Case { body_bytes: 1 << 20, ..duel("call-1MiB", "Large typed calls", 100, Work::Call, 4) }
            .target(Rate, LAPINE, LAPIN, None),
    ];
    cases.map(|case| Case { queue_type: "classic", ..case }).into()
}

fn growth() -> Vec<Case> {
    vec![
        case("handlers", "Drain a backlog of 200 keys, each with its handler", 30_000)
            .entry(Lapine, "200 handlers", DRAIN, CONCURRENCY)
            .with(|entry| entry.keys = 200)
            .entry(Lapine, "1 handler", DRAIN, CONCURRENCY)
            .target(Cpu, "lapine, 200", "lapine, 1 ", None),
        case("queues", "Publish with a large topology", 30_000)
            .entry(Lapine, "1,000 queues", Work::PublishAll, 1)
            .with(|entry| entry.other_queues = 997)
            .entry(Lapine, "10 queues", Work::PublishAll, 1)
            .with(|entry| entry.other_queues = 7)
            .target(Cpu, "lapine, 1,000", "lapine, 10 ", None),
    ]
}

fn sizes() -> Vec<Case> {
    let sizes = [("100B", 100, 20_000), ("10kB", 10_000, 4000), ("1MiB", 1 << 20, 100)];
    let works = [("consume", "Drain a backlog", DRAIN), ("publish", "Publish", Work::PublishAll)];
    let mut cases = Vec::new();
    for (verb, title, work) in works {
        for queue_type in ["classic", "quorum"] {
            for (size, body_bytes, count) in sizes {
                // lapine's limits on publishes in flight.
                let window = ((16 << 20) / body_bytes).min(256);
                let name = format!("wide-{verb}-{queue_type}-{size}");
                let case = case(&name, title, count)
                    .entry(Lapine, "", work, CONCURRENCY)
                    .entry(Lapin, "", work, window)
                    .target(Rate, LAPINE, LAPIN, None);
                cases.push(Case { body_bytes, queue_type, ..case });
            }
        }
    }
    cases
}

fn case(name: &str, title: &str, count: usize) -> Case {
    let (name, title) = (name.to_owned(), title.to_owned());
    Case {
        name,
        title,
        count,
        body_bytes: 260,
        queue_type: "quorum",
        entries: vec![],
        targets: vec![],
    }
}

fn duel(name: &str, title: &str, count: usize, work: Work, callers: usize) -> Case {
    case(name, title, count).entry(Lapine, "", work, callers).entry(Lapin, "", work, callers)
}

impl Case {
    fn entry(
        mut self,
        program: Program,
        variant: &'static str,
        work: Work,
        concurrency: usize,
    ) -> Self {
        let (prefetch, keys, other_queues) = (PREFETCH, 1, 0);
        self.entries.push(Entry {
            program,
            variant,
            work,
            prefetch,
            concurrency,
            keys,
            other_queues,
        });
        self
    }

    /// Changes the last entry.
    fn with(mut self, change: impl FnOnce(&mut Entry)) -> Self {
        change(self.entries.last_mut().expect("an entry"));
        self
    }

    fn target(
        mut self,
        metric: Metric,
        of: &'static str,
        to: &'static str,
        bound: impl Into<Option<f64>>,
    ) -> Self {
        self.targets.push(Target { metric, of, to, bound: bound.into() });
        self
    }
}
