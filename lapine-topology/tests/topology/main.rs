//! The topology crate through its public interface.

mod invalid;
mod patterns;
mod rules;
mod spellings;
mod valid;
mod wiring;

use lapine_topology::Topology;
use proptest::test_runner::{Config, RngSeed};

/// A file that uses every field.
const FULL: &str = include_str!("full.yml");

fn parse(text: &str) -> Topology {
    Topology::parse("topology.yml", text).unwrap()
}

/// A file with one vhost, `v`, whose fields are `body`.
fn file_with(body: &str) -> String {
    format!("vhosts:\n  v:\n    {}\n", body.replace('\n', "\n    "))
}

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
