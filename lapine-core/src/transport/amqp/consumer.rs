//! One subscription: a channel, and the one task that settles its deliveries.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{OptionFuture, try_join_all};
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use lapin::types::{AMQPValue, FieldTable};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::acks::{Ack, AckPlanner};
use super::connection::Connection;
use super::encode::short;
use super::reader::{Arrival, Sink};
use crate::transport::{BrokerError, Command, Delivery, Subscribe, Subscription, Ticket};
use crate::wire;

/// How long a finished delivery waits for a slower one before it, in the hope of sharing its ack.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(2);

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
        let subscription = Subscription { deliveries, commands };
        start.await.unwrap_or(Err(BrokerError::Closed))?;
        Ok(subscription)
    }
}

struct Settler {
    connection: Arc<Connection>,
    channel: Channel,
    request: Subscribe,
    planner: AckPlanner,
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
        let tag = short(&format!("{}{}", wire::CONSUMER_TAG_PREFIX, request.service));
        let mut arguments = FieldTable::default();
        if let Some(priority) = request.priority {
            arguments.insert("x-priority".into(), AMQPValue::LongInt(priority));
        }
        let consuming =
            channel.basic_consume(short(&request.queue), tag, Default::default(), arguments);
        connection.call("a subscription", consuming).await
    }

    /// Ends on [`Command::Close`], or with the cause of the subscription's end. No delivery
    /// passes through `consumer`, which only tells of that end.
    async fn run(
        &mut self,
        mut consumer: lapin::Consumer,
        mut inbox: mpsc::UnboundedReceiver<Command>,
    ) -> Result<(), BrokerError> {
        let most_stragglers = usize::from(self.request.prefetch / 4);
        let mut commands = Vec::new();
        let mut patience_ends = None;
        let mut is_cancelled = false;
        loop {
            tokio::select! {
                biased;
                _ = inbox.recv_many(&mut commands, usize::MAX) => {}
                Some(()) = OptionFuture::from(patience_ends.map(sleep_until)) => {}
                end = consumer.next(), if !is_cancelled => return Err(match end {
                    Some(Err(error)) => self.connection.explain(&error),
                    _ if self.connection.is_open() => BrokerError::Cancelled,
                    _ => self.connection.cause(),
                }),
            }
            let mut given_back = Vec::new();
            let mut closing = None;
            for command in commands.drain(..) {
                match command {
                    Command::Ack(tag) => self.planner.finish(tag),
                    Command::GiveBack(tag) => given_back.push(tag),
                    Command::Cancel(done) => {
                        is_cancelled = true;
                        let cancelling =
                            self.channel.basic_cancel(consumer.tag(), Default::default());
                        self.connection.call("the end of a subscription", cancelling).await?;
                        let _ = done.send(());
                    }
                    Command::Close(done) => closing = Some(done),
                }
            }
            self.give_back(given_back).await?;

            let mut acks = Vec::from_iter(self.planner.take_prefix());
            let is_overdue = patience_ends.is_some_and(|end| Instant::now() >= end);
            if is_overdue || closing.is_some() || self.planner.stragglers() > most_stragglers {
                acks.extend(self.planner.take_stragglers());
            }
            patience_ends = (self.planner.stragglers() > 0)
                .then(|| patience_ends.unwrap_or_else(|| Instant::now() + STRAGGLER_PATIENCE));
            self.ack(acks).await?;

            if let Some(done) = closing {
                self.delete_own_queue().await;
                self.close_channel().await;
                let _ = done.send(());
                return Ok(());
            }
        }
    }

    /// Deliveries that finish while this waits for the write go into the next batch.
    async fn ack(&self, acks: Vec<Ack>) -> Result<(), BrokerError> {
        let ack = |Ack { tag, multiple }| self.channel.basic_ack(tag, BasicAckOptions { multiple });
        let acking = try_join_all(acks.into_iter().map(ack));
        self.connection.call("an ack", acking).await.map(drop)
    }

    async fn give_back(&mut self, tags: Vec<u64>) -> Result<(), BrokerError> {
        if tags.is_empty() {
            return Ok(());
        }
        let options = BasicNackOptions { multiple: false, requeue: true };
        let nacks = tags.iter().map(|&tag| self.channel.basic_nack(tag, options));
        self.connection.call("a nack", try_join_all(nacks)).await?;
        tags.into_iter().for_each(|tag| self.planner.settle(tag));
        Ok(())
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

    /// The broker answers only after it has read every ack before the close.
    async fn close_channel(&self) {
        if self.channel.status().connected() {
            let closing = self.channel.close(200, "bye".into());
            let _ = self.connection.call("the closing of a channel", closing).await;
        }
    }
}
