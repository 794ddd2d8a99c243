//! One subscription: a channel, and the one task that settles its deliveries.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::acks::{Ack, AckPlanner};
use super::connection::Connection;
use super::encode::short;
use super::reader::{Arrival, Sink};
use crate::transport::{BrokerError, Command, Delivery, Subscribe, Subscription, Ticket};
use crate::wire;

/// Deliveries that finish this soon after an ack wait to share the next. A lone one does not wait.
const ACK_INTERVAL: Duration = Duration::from_millis(5);

// A channel with 32 commands on their way to a quorum queue holds further acks back, and forgets
// them if it is closed meanwhile: finished messages would be handled again. The broker answers no
// ack, so all that a close can do is to allow time for those sent lately.
const DIGESTION_PER_ACK: Duration = Duration::from_millis(25);
const LONGEST_DIGESTION: Duration = Duration::from_secs(1);

impl Connection {
    /// Starts a consumer on a channel of its own.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        request: &Subscribe,
    ) -> Result<Subscription, BrokerError> {
        let (feed, deliveries) = mpsc::unbounded_channel();
        let (commands, inbox) = mpsc::unbounded_channel();
        let sink: Sink = {
            let (feed, commands) = (feed.clone(), commands.clone());
            Box::new(move |arrival, message| {
                if let Arrival::Delivered { tag, redelivered } = arrival {
                    let ticket = Ticket { tag, commands: commands.clone() };
                    let _ =
                        feed.send(Ok(Delivery { message: Arc::new(message), redelivered, ticket }));
                }
            })
        };
        let channel = self.channel_into(sink).await?;
        let mut settler = Settler {
            connection: self.clone(),
            channel,
            request: request.clone(),
            planner: AckPlanner::default(),
            given_back: Vec::new(),
            is_cancelled: false,
            digested_at: Instant::now(),
        };
        let (started, start) = tokio::sync::oneshot::channel();
        // In a task, so that a caller who stops waiting leaves no consumer behind to hold messages.
        tokio::spawn(async move {
            match settler.start().await {
                Ok(consumer) => {
                    let _counted = settler.connection.consumers.token();
                    let _ = started.send(Ok(()));
                    if let Err(cause) = settler.run(consumer, inbox).await {
                        let _ = feed.send(Err(cause));
                    }
                }
                Err(cause) => _ = started.send(Err(cause)),
            }
            settler.close_channel().await;
        });
        let subscription = Subscription::new(deliveries, commands);
        start.await.unwrap_or(Err(BrokerError::Closed))?;
        Ok(subscription)
    }
}

struct Settler {
    connection: Arc<Connection>,
    channel: Channel,
    request: Subscribe,
    planner: AckPlanner,
    given_back: Vec<u64>,
    is_cancelled: bool,
    /// When the queue should have applied every ack and nack sent so far.
    digested_at: Instant,
}

impl Settler {
    async fn start(&self) -> Result<lapin::Consumer, BrokerError> {
        let Self { connection, channel, request, .. } = self;
        if let Some(own) = &request.own {
            connection.declare_queue(channel, &own.spec).await?;
            for binding in &own.bindings {
                connection.bind_queue(channel, binding).await?;
            }
        }
        connection
            .call("a prefetch", channel.basic_qos(request.prefetch, Default::default()))
            .await?;
        let mut arguments = FieldTable::default();
        if let Some(priority) = request.priority {
            arguments.insert("x-priority".into(), AMQPValue::LongInt(priority));
        }
        let consuming =
            channel.basic_consume(short(&request.queue), self.tag(), Default::default(), arguments);
        connection.call("a subscription", consuming).await
    }

    /// Ends on [`Command::Close`], or with the cause of the subscription's end. No delivery
    /// passes through `consumer`, which only tells of that end.
    async fn run(
        &mut self,
        mut consumer: lapin::Consumer,
        mut inbox: mpsc::UnboundedReceiver<Command>,
    ) -> Result<(), BrokerError> {
        let prefetch = usize::from(self.request.prefetch);
        // One ack covers a whole prefix, but a straggler takes one of its own, so it is held longer.
        let (most_in_prefix, most_stragglers) = (prefetch / 8, prefetch / 2);
        let mut commands = Vec::new();
        let mut next_round = Instant::now();
        loop {
            tokio::select! {
                biased;
                _ = inbox.recv_many(&mut commands, usize::MAX) => {}
                () = sleep_until(next_round), if !self.planner.is_empty() => {}
                end = consumer.next(), if !self.is_cancelled => return Err(match end {
                    Some(Err(error)) => self.connection.explain(&error),
                    _ if self.connection.is_open() => BrokerError::Cancelled,
                    _ => self.connection.cause(),
                }),
            }
            for command in commands.drain(..) {
                match command {
                    Command::Ack(tag) => self.planner.finish(tag),
                    Command::GiveBack(tag) => self.given_back.push(tag),
                    Command::Cancel(done) => {
                        self.cancel().await?;
                        let _ = done.send(());
                    }
                    Command::Close(done) => {
                        self.close().await?;
                        let _ = done.send(());
                        return Ok(());
                    }
                }
            }
            let is_round =
                Instant::now() >= next_round || self.planner.stragglers() > most_stragglers;
            if is_round || self.planner.in_prefix() > most_in_prefix || !self.given_back.is_empty()
            {
                self.flush(is_round).await?;
                if self.planner.stragglers() == 0 {
                    next_round = Instant::now() + ACK_INTERVAL;
                }
            }
        }
    }

    /// Deliveries that finish while this waits for the write go into the next batch.
    async fn flush(&mut self, with_stragglers: bool) -> Result<(), BrokerError> {
        let Self { connection, channel, planner, .. } = self;
        let given_back = std::mem::take(&mut self.given_back);
        if !given_back.is_empty() {
            let options = BasicNackOptions { multiple: false, requeue: true };
            let nacks = given_back.iter().map(|&tag| channel.basic_nack(tag, options));
            connection.call("a nack", try_join_all(nacks)).await?;
            given_back.iter().for_each(|&tag| planner.settle(tag));
        }
        let mut acks = Vec::from_iter(planner.take_prefix());
        if with_stragglers {
            acks.extend(planner.take_stragglers());
        }
        let (now, sent) = (Instant::now(), (given_back.len() + acks.len()) as u32);
        self.digested_at =
            (self.digested_at.max(now) + DIGESTION_PER_ACK * sent).min(now + LONGEST_DIGESTION);
        let ack = |Ack { tag, multiple }| channel.basic_ack(tag, BasicAckOptions { multiple });
        connection.call("an ack", try_join_all(acks.into_iter().map(ack))).await.map(drop)
    }

    /// The broker answers once the queue has applied everything sent before.
    async fn cancel(&mut self) -> Result<(), BrokerError> {
        if !std::mem::replace(&mut self.is_cancelled, true) {
            let cancelling = self.channel.basic_cancel(self.tag(), Default::default());
            self.connection.call("the end of a subscription", cancelling).await?;
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<(), BrokerError> {
        // Closing the channel returns them all at once.
        self.given_back.clear();
        self.flush(true).await?;
        sleep_until(self.digested_at).await;
        self.delete_own_queue().await;
        self.close_channel().await;
        Ok(())
    }

    fn tag(&self) -> ShortString {
        short(&format!("{}{}", wire::CONSUMER_TAG_PREFIX, self.request.service))
    }

    async fn delete_own_queue(&self) {
        if self.request.own.is_some() {
            let deleting =
                self.channel.queue_delete(short(&self.request.queue), Default::default());
            if let Err(error) = self.connection.call("the deletion of a queue", deleting).await {
                tracing::warn!(queue = self.request.queue, %error, "left to expire");
            }
        }
    }

    async fn close_channel(&self) {
        if self.channel.status().connected() {
            let closing = self.channel.close(200, "bye".into());
            let _ = self.connection.call("the closing of a channel", closing).await;
        }
    }
}
