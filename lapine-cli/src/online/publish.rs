//! `lapine publish`.

use futures_util::future::Either;
use futures_util::stream::{self, Stream, StreamExt};
use lapine::{PublishError, Publisher, Receipt};
use lapine_topology::diff::plural;
use lapine_topology::{Pattern, Registry};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::task::unconstrained;

use super::{BrokerFlags, connect, input};
use crate::failure::{Failure, Outcome, Result};
use crate::output::Format;
use crate::topology_file::TopologyFlag;

const IN_FLIGHT: usize = 256;
/// RabbitMQ's own default limit on a message.
const MAX_LINE_MEBIBYTES: u64 = 16;

/// Publish an event, checked against the registry, and wait for the broker's confirm
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lapine publish order.created '{"id": 7}'
  lapine publish order.created - < orders.jsonl"#)]
pub(crate) struct Publish {
    /// The routing key
    key: String,
    /// The body; `-` reads JSON Lines from stdin, one message a line
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    body: String,
    /// The exchange, if it is open or two register the key
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    #[command(flatten)]
    topology: TopologyFlag,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Publish {
    pub(super) async fn run(self) -> Result {
        let (topology, settings) = (self.topology.load()?, self.broker.settings()?);
        let (key, exchange) = (self.key.as_str(), self.exchange.as_deref());
        // Mistakes in the command come before any trouble with the broker.
        Registry::new(&topology.grammar, settings.deployment(&topology)?.vhost)
            .resolve(&Pattern::literal(key), exchange)
            .map_err(Failure::usage)?;
        let bodies = match self.body.as_str() {
            input::STDIN => Either::Left(json_lines()),
            body => {
                Either::Right(stream::iter([Ok((None, input::json_argument(body.as_bytes())?))]))
            }
        };
        let bus = connect(topology, settings).await?;
        let tally = publish_all(&bus.publisher(), key, exchange, bodies).await;
        bus.close().await;

        let Tally { confirmed, unrouted, last, failure } = tally;
        if let Some(failure) = failure {
            let others = format!(
                "{} published, and the input was read no further",
                plural(confirmed, "message")
            );
            return Err(if self.body == input::STDIN { failure.and(others) } else { failure });
        }
        let id = last.as_ref().map(Receipt::message_id).filter(|_| confirmed == 1);
        self.format.print(
            &json!({"published": confirmed, "unrouted": unrouted, "id": id}),
            |_| {
                let id = id.map(|id| format!(" with id {id}")).unwrap_or_default();
                let nobody = if unrouted > 0 { "; nobody subscribes to this key" } else { "" };
                format!("Published {}{id}{nobody}.", plural(confirmed, "message"))
            },
        )?;
        Ok(Outcome::Fine)
    }
}

/// A body, and the line of stdin that it is from.
type Body = (Option<u64>, Box<RawValue>);

#[derive(Default)]
struct Tally {
    confirmed: u64,
    unrouted: u64,
    last: Option<Receipt>,
    failure: Option<Failure>,
}

/// Reads no further after a failure, but waits for what is in flight so that the count is right.
async fn publish_all(
    publisher: &Publisher,
    key: &str,
    exchange: Option<&str>,
    bodies: impl Stream<Item = Result<Body>>,
) -> Tally {
    let publish = async |body: Result<Body>| {
        let (line, body) = body?;
        let outcome = match exchange {
            Some(exchange) => publisher.publish_to(exchange, key, &body).await,
            None => publisher.publish_with_key(key, &body).await,
        };
        outcome.map_err(|error| failure(&error, line))
    };
    let (bodies, reading) = stream::abortable(bodies);
    // A publish that yielded to the scheduler before it was sent would be overtaken by the next.
    let outcomes = bodies.map(|body| unconstrained(publish(body))).buffered(IN_FLIGHT);
    let mut outcomes = std::pin::pin!(outcomes);
    let mut tally = Tally::default();
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(receipt) => {
                tally.confirmed += 1;
                tally.unrouted += u64::from(!receipt.is_routed());
                tally.last = Some(receipt);
            }
            Err(failure) => {
                reading.abort();
                tally.failure.get_or_insert(failure);
            }
        }
    }
    tally
}

fn failure(error: &PublishError, line: Option<u64>) -> Failure {
    let message =
        format!("{}{error}", line.map(|line| format!("line {line}: ")).unwrap_or_default());
    match error {
        PublishError::InvalidKey(_) | PublishError::InvalidMessage { .. } => {
            Failure::usage(message)
        }
        PublishError::Unroutable { .. } => Failure::findings(message),
        _ => Failure::broker(message),
    }
}

/// The values on stdin, passing over blank lines. It ends after the first line that is not one.
fn json_lines() -> impl Stream<Item = Result<Body>> {
    stream::try_unfold((BufReader::new(tokio::io::stdin()), 0), async |(mut stdin, mut number)| {
        loop {
            number += 1;
            let bad = |cause: &str| Failure::usage(format!("line {number} of stdin {cause}"));
            let mut line = Vec::new();
            let mut limited = (&mut stdin).take(MAX_LINE_MEBIBYTES << 20);
            let read = limited.read_until(b'\n', &mut line).await;
            if read.map_err(|cause| bad(&format!("cannot be read: {cause}")))? == 0 {
                return Ok(None);
            } else if limited.limit() == 0 {
                return Err(bad(&format!("has over {MAX_LINE_MEBIBYTES} MiB")));
            }
            let line =
                str::from_utf8(&line).map_err(|_| bad("is not UTF-8; save the file as UTF-8"))?;
            if !line.trim_start_matches('\u{feff}').trim().is_empty() {
                let body = input::json(line.trim_end().as_bytes()).map_err(|cause| {
                    let cause = cause.to_string().replace(" line 1 ", " ");
                    bad(&format!(
                        "is not JSON: {cause}; write one whole value on each line, as `jq -c` does"
                    ))
                })?;
                return Ok(Some(((Some(number), body), (stdin, number))));
            }
        }
    })
}
