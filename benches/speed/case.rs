//! What is compared with what.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::job::Work;

/// One kind of work, and the contestants that do it.
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) count: usize,
    pub(crate) body_bytes: usize,
    pub(crate) queue_type: &'static str,
    pub(crate) entries: Vec<Entry>,
    pub(crate) targets: Vec<Target>,
}

/// A program with its settings.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) program: Program,
    /// What sets it apart from the case's other entries of that program.
    pub(crate) variant: &'static str,
    pub(crate) work: Work,
    pub(crate) prefetch: u16,
    pub(crate) concurrency: usize,
    pub(crate) keys: usize,
    /// Other services' queues in lapine's topology. They are not on the broker.
    pub(crate) other_queues: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    Lapine,
    Lapin,
    Ruststream,
    Brokerless,
}

/// A ratio to reach. Each side is the best of the entries whose label starts with its text.
pub(crate) struct Target {
    pub(crate) metric: Metric,
    pub(crate) of: &'static str,
    pub(crate) to: &'static str,
    /// The least ratio of a rate, or the greatest of a cost. Without one, the ratio is only shown.
    pub(crate) bound: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    Rate,
    Median,
    Tail,
    Cpu,
    Memory,
}

impl Case {
    pub(crate) fn is_named(&self, pattern: &str) -> bool {
        pattern.strip_suffix('*').map_or(self.name == pattern, |start| self.name.starts_with(start))
    }

    /// A retry waits an hour, so that a run ends with its failed messages countable.
    pub(crate) fn topology(&self, entry: &Entry, other_queues: usize) -> String {
        let Entry { prefetch, concurrency, .. } = entry;
        let queue_type = self.queue_type;
        let keys: Vec<_> = match entry.keys {
            1 => vec!["order.created".to_owned()],
            keys => (0..keys).map(|key| format!("wide.k{key}")).collect(),
        };
        let limits = match entry.work {
            Work::Consume(_) => format!("prefetch: {prefetch}, concurrency: {concurrency},"),
            _ => String::new(),
        };
        let mut text = format!(
            "vhosts:
  bench:
    exchanges:
      events: {{keys: [order.created, 'wide.{{key}}', 'other.{{key}}']}}
    queues:
      orders: {{service: orders, type: {queue_type}, retry: [1h], {limits} bindings: {{events: {keys:?}}}}}
      quotes: {{service: quotes, serves: [order.quote]}}
      web: {{service: web, serves: http}}\n"
        );
        for n in 0..other_queues {
            let queue = format!("{{service: other{n}, bindings: {{events: other.k{n}}}}}");
            writeln!(text, "      other{n}: {queue}").unwrap();
        }
        text
    }
}

impl Entry {
    pub(crate) fn label(&self) -> String {
        let name = match self.program {
            Program::Lapine => "lapine",
            Program::Lapin => "hand-tuned lapin",
            Program::Ruststream => "ruststream-lapin",
            Program::Brokerless => "no broker",
        };
        if self.variant.is_empty() { name.to_owned() } else { format!("{name}, {}", self.variant) }
    }
}

impl Program {
    /// Builds these programs, and lapin, which fills the queues.
    pub(crate) fn build(programs: impl Iterator<Item = Self>) -> Result<()> {
        let mut cargo = support::outside_cargo(env!("CARGO"));
        cargo.current_dir(peers()).args(["build", "--release", "--target-dir", "target"]);
        for program in programs.chain([Self::Lapin]) {
            cargo.args(["--bin", program.binary()]);
        }
        ensure!(cargo.status()?.success(), "benches/peers did not build");
        Ok(())
    }

    pub(crate) fn path(self) -> PathBuf {
        peers().join("target/release").join(self.binary())
    }

    fn binary(self) -> &'static str {
        match self {
            Self::Lapine => "with-lapine",
            Self::Lapin => "with-lapin",
            Self::Ruststream => "with-ruststream",
            Self::Brokerless => "brokerless",
        }
    }
}

fn peers() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers")
}
