//! The `lapine` command.

mod failure;
mod offline;
mod online;
mod output;
mod topology_file;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXIT_CODES: &str = "\
Exit codes:
  0  fine
  1  findings: drift, a conflict, lint errors, a failed call
  2  bad usage or an invalid file
  3  the broker is unreachable or refused us";

/// Provision, lint and inspect a RabbitMQ message bus described by topology.yml
#[derive(Parser)]
#[command(name = "lapine", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Online(Box<online::Command>),
    #[command(flatten)]
    Offline(offline::Command),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Online(command) => command.run(),
        Command::Offline(command) => command.run(),
    };
    result.map_or_else(failure::Failure::report, ExitCode::from)
}
