//! lapin, tuned by hand: no retries, timeouts or reconnection, and acks in batches.

mod events;
mod requests;

use std::pin::Pin;

use anyhow::{Context, Result, bail};
use futures_util::stream::Peekable;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions};
use lapin::{Channel, Connection, Consumer};
use peers::{JOB, Work};

fn main() -> Result<()> {
    peers::compete(async {
        match JOB.work {
            Work::Consume(_) => events::drain().await,
            Work::Fill | Work::PublishAll => events::publish_all().await,
            Work::Publish => events::publish().await,
            Work::Relay => events::relay().await,
            Work::Call => requests::call().await,
            Work::Get => requests::get().await,
            work => bail!("lapin has no entry for {work:?}"),
        }
    })
}

/// A channel on a connection of its own, which stays open until the process ends.
async fn channel() -> Result<Channel> {
    let connection = Connection::connect(&peers::vhost_url(), Default::default()).await?;
    Ok(Box::leak(Box::new(connection)).create_channel().await?)
}

/// A consumer that acknowledges many deliveries at once.
struct Inbox {
    channel: Channel,
    deliveries: Peekable<Consumer>,
    received: u64,
    acked: u64,
}

impl Inbox {
    async fn open(queue: &str) -> Result<Self> {
        let channel = channel().await?;
        channel.basic_qos(JOB.prefetch, Default::default()).await?;
        let options = BasicConsumeOptions::default();
        let deliveries =
            channel.basic_consume(queue.into(), "".into(), options, Default::default());
        Ok(Self { deliveries: deliveries.await?.peekable(), channel, received: 0, acked: 0 })
    }

    /// For a backlog: acknowledges only when a quarter of the prefetch is done.
    async fn next(&mut self) -> Result<Delivery> {
        if self.received - self.acked >= u64::from(JOB.prefetch / 4) {
            self.ack().await?;
        }
        let delivery = self.deliveries.next().await.context("cancelled")??;
        self.received = delivery.delivery_tag;
        Ok(delivery)
    }

    /// For live traffic: also acknowledges whenever it would have to wait.
    async fn next_live(&mut self) -> Result<Delivery> {
        if Pin::new(&mut self.deliveries).peek().now_or_never().is_none() {
            self.ack().await?;
        }
        self.next().await
    }

    async fn ack(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.acked, self.received) < self.received {
            self.channel.basic_ack(self.received, BasicAckOptions { multiple: true }).await?;
        }
        Ok(())
    }
}
