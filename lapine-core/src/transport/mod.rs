//! The narrow boundary between lapine and a broker: RabbitMQ, or memory.
//!
//! Routing to handlers, retries, parking, requests and shutdown sit above it, written once.

pub(crate) mod amqp;
mod error;
pub(crate) mod memory;
mod publication;
mod subscription;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

pub use self::error::BrokerError;
pub(crate) use self::publication::{Budget, Confirm, Publication, Sender, Verdict};
pub(crate) use self::subscription::{
    Command, Delivery, Feed, OwnQueue, Subscribe, Subscription, Ticket,
};
use crate::message::Message;

/// One vhost of one broker. It is safe to share, and every wait in it has a deadline.
#[async_trait]
pub(crate) trait Transport: Send + Sync {
    /// Tries each address once, unless it is connected already.
    async fn connect(&self) -> Result<(), BrokerError>;

    /// Sends a mandatory message, again after an outage, until it has a verdict or is withdrawn.
    fn publish(&self, publication: Publication);

    /// Whether the queue exists, as `service` sees it.
    async fn has_queue(&self, service: &str, queue: &str) -> Result<bool, BrokerError>;

    /// Starts a consumer. It lasts until the broker ends it, and is not renewed here.
    async fn subscribe(&self, request: &Subscribe) -> Result<Subscription, BrokerError>;

    /// Opens a line, and gives what comes back on it. That stream ends when the line breaks.
    async fn open_line(&self) -> Result<(Arc<dyn Line>, Echoes), BrokerError>;

    /// What keeps publishes from flowing just now.
    fn obstacle(&self) -> Option<Obstacle>;

    /// Says goodbye to the broker. Nothing reconnects afterwards.
    async fn close(&self);
}

/// Carries requests and replies at most once: nothing is confirmed, and nothing is sent again.
#[async_trait]
pub(crate) trait Line: Send + Sync {
    /// The `reply_to` that leads back to this line.
    fn reply_to(&self) -> &str;

    /// Whether it can still carry messages.
    fn is_open(&self) -> bool;

    /// Resolves once the message is written; the caller sets the deadline. If it expects a reply
    /// and no queue takes it, it comes back.
    async fn send(&self, message: &Message) -> Result<(), BrokerError>;
}

/// What comes back on a [`Line`].
#[derive(Debug)]
pub(crate) enum Echo {
    Reply(Message),
    /// A request that no queue took.
    Returned(Message),
    /// Nothing more will come.
    Broken(BrokerError),
}

pub(crate) type Echoes = mpsc::UnboundedReceiver<Echo>;

/// Why publishes do not flow.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error(transparent)]
    Disconnected(BrokerError),
    #[error("the broker blocks publishers with an alarm: {0}")]
    Blocked(String),
}

/// Endless jittered pauses between attempts, from 50 ms up to about a second.
pub(crate) struct Backoff(backon::ExponentialBackoff);

impl Backoff {
    pub(crate) fn new() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_millis(600))
            .with_jitter()
            .without_max_times();
        Self(pauses.build())
    }

    pub(crate) async fn pause(&mut self) {
        tokio::time::sleep(self.0.next().unwrap_or(Duration::from_secs(1))).await;
    }
}

/// Whether a queue with these arguments feeds one consumer at a time, to keep its order.
pub(crate) fn has_single_active_consumer(arguments: &lapine_topology::Arguments) -> bool {
    arguments.get("x-single-active-consumer").is_some_and(|value| value == true)
}

/// Repeats `attempt` through an outage. At the deadline it gives the latest error.
pub(crate) async fn patiently<T, F: Future<Output = Result<T, BrokerError>>>(
    deadline: Instant,
    attempt: impl Fn() -> F,
) -> Result<T, BrokerError> {
    let mut latest = BrokerError::TimedOut("a connection");
    let attempts = async {
        let mut backoff = None;
        loop {
            match attempt().await {
                Err(error) if error.is_transient() => latest = error,
                result => return result,
            }
            backoff.get_or_insert_with(Backoff::new).pause().await;
        }
    };
    let result = timeout_at(deadline, attempts).await;
    result.unwrap_or(Err(latest))
}
