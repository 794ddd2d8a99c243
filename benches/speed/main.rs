//! Times lapine and its peers in turn on a private broker. Run it with `scripts/bench`.

mod case;
mod catalogue;
#[expect(unreachable_pub, reason = "the contestants' library exports these items")]
#[path = "../peers/src/job.rs"]
mod job;
mod report;
mod run;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::case::{Case, Program};
use crate::report::Results;
use crate::run::Track;

/// Times lapine and its peers in turn on a private broker, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// The cases to run, by name or with a final `*`; all of them by default
    cases: Vec<String>,
    /// Runs of each contestant
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Messages in a run, in place of the case's own number
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Only the contestants whose label holds this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Runs lapine under a profiler, such as "perf record -g -o /tmp/perf.data"
    #[arg(long, value_name = "COMMAND")]
    wrap: Option<String>,
    /// Names the cases
    #[arg(long)]
    list: bool,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let cases = options.select(catalogue::cases())?;
    if options.list {
        cases.iter().for_each(|case| println!("{:22} {}", case.name, case.title));
        return Ok(());
    }
    let programs = cases.iter().flat_map(|case| &case.entries).map(|entry| entry.program);
    Program::build(programs)?;
    let track = Track::open(options.wrap).await;
    println!("{}\n", track.describe(options.rounds).await?);

    let mut targets = Vec::new();
    for case in &cases {
        let mut results = Results::new(case);
        for round in 0..usize::from(options.rounds) {
            // Each round starts with another contestant, so that none always follows the same one.
            for turn in 0..case.entries.len() {
                let index = (round + turn) % case.entries.len();
                let entry = &case.entries[index];
                let outcome = track.run(case, entry).await;
                results.record(
                    index,
                    outcome.with_context(|| format!("{}: {}", case.name, entry.label()))?,
                );
            }
        }
        println!("{results}");
        targets.extend(results.targets());
    }
    print!("{}", report::targets_table(&targets));
    Ok(())
}

impl Options {
    fn select(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        for name in &self.cases {
            ensure!(cases.iter().any(|case| case.is_named(name)), "no case {name:?}; see --list");
        }
        for case in &mut cases {
            case.count = self.count.map_or(case.count, |count| count as usize);
            case.entries.retain(|entry| entry.label().contains(self.only.as_deref().unwrap_or("")));
        }
        let is_wanted =
            |case: &Case| self.cases.is_empty() || self.cases.iter().any(|n| case.is_named(n));
        cases.retain(|case| is_wanted(case) && !case.entries.is_empty());
        ensure!(!cases.is_empty(), "--only leaves no contestant");
        Ok(cases)
    }
}
