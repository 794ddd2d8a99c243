//! What the tools ask of a broker over AMQP.

use std::sync::Arc;

use lapin::Channel;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapine_topology::layout::{BindingSpec, Destination, ExchangeSpec, QueueSpec};
use parking_lot::Mutex;

use crate::transport::amqp::Connection;
use crate::transport::amqp::encode::{arguments, short};
use crate::transport::{BrokerError, Sender};

type Result<T> = std::result::Result<T, BrokerError>;

pub(super) struct Amqp {
    /// It is never made again, so whatever goes through it happens under the lock that it holds.
    pub(super) connection: Arc<Connection>,
    pub(super) sender: Sender,
    /// Opening a channel costs the broker more than most of what is asked on it.
    idle: Mutex<Vec<Channel>>,
}

/// What AMQP tells of a queue. It is exact, but leaves out the messages that consumers hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    pub(super) ready: u64,
    pub(super) consumers: u64,
}

/// One thing to declare.
#[derive(Clone, Copy)]
pub(super) enum Declaration<'a> {
    Exchange(&'a ExchangeSpec),
    Queue(&'a QueueSpec),
    Binding(&'a BindingSpec),
}

impl Amqp {
    pub(super) fn new(connection: Arc<Connection>, sender: Sender) -> Self {
        Self { connection, sender, idle: Mutex::default() }
    }

    pub(super) async fn declare(&self, declaration: Declaration<'_>) -> Result<()> {
        let channel = self.channel().await?;
        let outcome = match declaration {
            Declaration::Queue(queue) => self.connection.declare_queue(&channel, queue).await,
            Declaration::Exchange(exchange) => {
                let ExchangeSpec { durable, auto_delete, internal, .. } = *exchange;
                let options =
                    ExchangeDeclareOptions { durable, auto_delete, internal, ..Default::default() };
                let kind = lapin::ExchangeKind::Custom(exchange.kind.as_str().to_owned());
                let (name, table) = (short(&exchange.name), arguments(&exchange.arguments));
                let declaring = channel.exchange_declare(name, kind, options, table);
                self.connection.call("the declaration of an exchange", declaring).await
            }
            Declaration::Binding(binding) => match &binding.destination {
                Destination::Queue(_) => self.connection.bind_queue(&channel, binding).await,
                Destination::Exchange(to) => {
                    let (from, key) = (short(&binding.source), short(&binding.key));
                    let table = arguments(&binding.arguments);
                    let binding =
                        channel.exchange_bind(short(to), from, key, Default::default(), table);
                    self.connection.call("a binding", binding).await
                }
            },
        };
        self.keep(channel, outcome)
    }

    /// Removes a binding that has no arguments.
    pub(super) async fn unbind(&self, binding: &BindingSpec) -> Result<()> {
        let (from, key) = (short(&binding.source), short(&binding.key));
        let (to, none) = (short(binding.destination.name()), Default::default());
        let unbind = |channel: Channel| async move {
            match binding.destination {
                Destination::Queue(_) => channel.queue_unbind(to, from, key, none).await,
                Destination::Exchange(_) => {
                    channel.exchange_unbind(to, from, key, Default::default(), none).await
                }
            }
        };
        self.ask("the removal of a binding", unbind).await
    }

    pub(super) async fn has_exchange(&self, name: &str) -> Result<bool> {
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let look = |channel: Channel| async move {
            let kind = lapin::ExchangeKind::Direct;
            channel.exchange_declare(short(name), kind, options, Default::default()).await
        };
        Ok(if_found(self.ask("a look at an exchange", look).await)?.is_some())
    }

    /// The depth of `queue`, or `None` if it does not exist.
    pub(super) async fn look(&self, queue: &str) -> Result<Option<Depth>> {
        let options = QueueDeclareOptions::default().passive();
        let found = if_found(self.queue_declare("a look at a queue", queue, options).await)?;
        Ok(found.map(|queue| Depth {
            ready: queue.message_count().into(),
            consumers: queue.consumer_count().into(),
        }))
    }

    /// The depth of `queue`, which is nothing if it does not exist.
    pub(super) async fn depth(&self, queue: &str) -> Result<Depth> {
        Ok(self.look(queue).await?.unwrap_or_default())
    }

    /// Deletes a queue whatever it holds: the broker's own conditions are ignored or unsafe.
    pub(super) async fn delete_queue(&self, name: &str) -> Result<()> {
        let delete = |channel: Channel| async move {
            channel.queue_delete(short(name), Default::default()).await.map(drop)
        };
        self.ask("the deletion of a queue", delete).await
    }

    pub(super) async fn delete_exchange(&self, name: &str) -> Result<()> {
        let delete = |channel: Channel| async move {
            channel.exchange_delete(short(name), Default::default()).await
        };
        self.ask("the deletion of an exchange", delete).await
    }

    /// Declares `name` as an exclusive queue, unless another connection has done so.
    pub(super) async fn try_lock(&self, name: &str) -> Result<bool> {
        const RESOURCE_LOCKED: u16 = 405;
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        match self.queue_declare("the declaration of a lock", name, options).await {
            Err(BrokerError::Refused { code: RESOURCE_LOCKED, .. }) => Ok(false),
            other => other.map(|_| true),
        }
    }

    async fn queue_declare(
        &self,
        what: &'static str,
        name: &str,
        options: QueueDeclareOptions,
    ) -> Result<lapin::Queue> {
        let declare = |channel: Channel| async move {
            channel.queue_declare(short(name), options, Default::default()).await
        };
        self.ask(what, declare).await
    }

    /// Makes one call, on a channel that nothing else is using.
    async fn ask<T, F: Future<Output = lapin::Result<T>>>(
        &self,
        what: &'static str,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<T> {
        let channel = self.channel().await?;
        let outcome = self.connection.call(what, call(channel.clone())).await;
        self.keep(channel, outcome)
    }

    async fn channel(&self) -> Result<Channel> {
        let idle = self.idle.lock().pop();
        match idle.filter(|channel| channel.status().connected()) {
            Some(channel) => Ok(channel),
            None => self.connection.channel().await,
        }
    }

    /// A refusal closes its channel, and after a timeout the answer may still come.
    fn keep<T>(&self, channel: Channel, outcome: Result<T>) -> Result<T> {
        outcome.inspect(|_| self.idle.lock().push(channel))
    }
}

fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(BrokerError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}
