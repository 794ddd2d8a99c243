//! Runs a command with `LAPINE_TEST_URL` and `LAPINE_TEST_MANAGEMENT_URL` naming one broker.
//! `scripts/test` runs `cargo test` through it.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use lapine::testing::{NoBroker, Server};
use support::{Broker, Installation, Node, outside_cargo};

#[tokio::main]
async fn main() -> ExitCode {
    run().await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run() -> Result<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let program = arguments.next().context("usage: with-broker COMMAND [ARGUMENT]...")?;

    let node = private_node_if_needed().await?;
    let broker = match &node {
        Some(node) => node.broker(),
        None => Broker::shared().await,
    };
    let version = broker.version().await.context("the test broker's management API failed")?;
    eprintln!("Testing on RabbitMQ {version}");

    let mut command = tokio::process::Command::from(outside_cargo(&program));
    command.args(arguments).env("LAPINE_TEST_URL", broker.url());
    command.env("LAPINE_TEST_MANAGEMENT_URL", broker.management_url());
    let status = command.status().await.with_context(|| format!("cannot run {program:?}"))?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Starts a node unless the environment or Docker gives a broker.
async fn private_node_if_needed() -> Result<Option<Node>> {
    let no_docker = match Server::find().await {
        Ok(_) => return Ok(None),
        Err(NoBroker::NoContainer(cause)) => cause,
        Err(error) => bail!(error),
    };
    if let Err(not_installed) = Installation::find() {
        bail!(
            "the tests need a RabbitMQ. Do one of these:\n\
             - set LAPINE_TEST_URL and LAPINE_TEST_MANAGEMENT_URL to a broker that may be written to\n\
             - start Docker ({no_docker})\n\
             - {not_installed}"
        );
    }
    eprintln!("Starting a private RabbitMQ");
    Ok(Some(Node::start().await))
}
