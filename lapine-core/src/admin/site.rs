//! One vhost on one broker or cluster, reached by AMQP and by the management API.

use std::sync::Arc;

use futures_util::future::select_ok;
use lapin::Channel;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapine_topology::layout::{BindingSpec, Destination, ExchangeSpec, QueueSpec};
use tokio::sync::OnceCell;

use super::definitions::BindingEntry;
use super::error::{AdminError, Result};
use super::management::{CONTACT_TIMEOUT, Management, path};
use crate::settings::Endpoint;
use crate::transport::amqp::encode::{arguments, short};
use crate::transport::amqp::{AmqpTransport, Connection, Dialer};
use crate::transport::{BrokerError, Budget, Sender};
use crate::{Nodes, Settings};

const CLIENT_NAME: &str = "lapine";

/// Each of its connections is made on first use.
pub(super) struct Site {
    pub(super) vhost: String,
    pub(super) settings: Settings,
    /// Which of the settings' addresses lead here.
    addresses: std::ops::Range<usize>,
    endpoints: Vec<Endpoint>,
    management: OnceCell<Management>,
    amqp: OnceCell<Amqp>,
}

/// The AMQP side of a [`Site`].
pub(super) struct Amqp {
    /// It is never made again, so whatever goes through it happens under the lock that it holds.
    pub(super) connection: Arc<Connection>,
    pub(super) sender: Sender,
}

impl Site {
    /// The one site of a cluster, or one for each independent node.
    pub(super) fn on_each_node(settings: &Settings, vhost: &str) -> Result<Vec<Self>> {
        if settings.is_memory() {
            let message = "this takes a real broker; set LAPINE_URL to an amqp:// URL";
            return Err(AdminError::Invalid(message.to_owned()));
        }
        let endpoints = settings.endpoints()?;
        let size = if settings.nodes == Nodes::Independent { 1 } else { endpoints.len() };
        let site = |start: usize| Self {
            vhost: vhost.to_owned(),
            settings: settings.clone(),
            addresses: start..start + size,
            endpoints: endpoints[start..start + size].to_vec(),
            management: OnceCell::new(),
            amqp: OnceCell::new(),
        };
        Ok((0..endpoints.len()).step_by(size).map(site).collect())
    }

    /// The address that tells this site from the other independent nodes.
    pub(super) fn node(&self) -> Option<String> {
        (self.settings.nodes == Nodes::Independent).then(|| self.endpoints[0].to_string())
    }

    pub(super) fn username(&self) -> &str {
        &self.endpoints[0].username
    }

    pub(super) async fn management(&self) -> Result<&Management> {
        let connect = || async {
            let endpoints = self.settings.management_endpoints()?;
            Management::connect(&endpoints[self.addresses.clone()], &self.settings).await
        };
        self.management.get_or_try_init(connect).await
    }

    pub(super) async fn amqp(&self) -> Result<&Amqp> {
        Ok(self.try_amqp().await??)
    }

    /// Connects, and keeps the broker's answer apart from a fault in the settings.
    pub(super) async fn try_amqp(&self) -> Result<Result<&Amqp, BrokerError>> {
        if let Some(amqp) = self.amqp.get() {
            return Ok(Ok(amqp));
        }
        let mut dialers = Vec::new();
        for first in 0..self.endpoints.len() {
            let mut endpoints = self.endpoints.clone();
            endpoints.rotate_left(first);
            dialers.push(Dialer::new(&self.settings, endpoints, &self.vhost)?);
        }
        // Starting at every address at once, silent ones cost no time while another answers.
        let dial = |dialer: Dialer| {
            Box::pin(async {
                let (_, connection) = dialer.dial(CLIENT_NAME, 0).await?;
                let transport = Arc::new(AmqpTransport::new(dialer, CLIENT_NAME));
                Ok(Amqp { connection, sender: Sender::new(transport, Budget::new(&self.settings)) })
            })
        };
        let connect = || async {
            let racing = select_ok(dialers.into_iter().map(dial).collect::<Vec<_>>());
            let winner = tokio::time::timeout(CONTACT_TIMEOUT, racing).await;
            let silence = |_| BrokerError::Unreachable {
                address: self.endpoints[0].to_string(),
                cause: "no address answered".to_owned(),
            };
            Ok(winner.map_err(silence)??.0)
        };
        Ok(self.amqp.get_or_try_init(connect).await)
    }

    /// Says goodbye, which also frees any lock.
    pub(super) async fn close(&self) {
        if let Some(Amqp { connection, sender }) = self.amqp.get() {
            tokio::join!(connection.close(), sender.transport.close());
        }
    }

    /// The bindings of `queue` just now, but for that of the default exchange.
    pub(super) async fn bindings_of(&self, queue: &str) -> Result<Vec<BindingSpec>> {
        let path = path(["queues", &self.vhost, queue, "bindings"]);
        let entries: Vec<BindingEntry> = self.management().await?.list(path).await?;
        Ok(entries.into_iter().filter(|entry| !entry.source.is_empty()).map(Into::into).collect())
    }

    /// Removes a binding, if it exists.
    pub(super) async fn unbind(&self, binding: &BindingSpec) -> Result<()> {
        if binding.arguments.is_empty() {
            return Ok(self.amqp().await?.unbind(binding).await?);
        }
        // Over AMQP this would need the width of each integer, and fail in silence without it.
        let management = self.management().await?;
        let (kind, to) = match &binding.destination {
            Destination::Queue(name) => ("q", name),
            Destination::Exchange(name) => ("e", name),
        };
        let between = || path(["bindings", &self.vhost, "e", &binding.source, kind, to]);
        for mut entry in management.list::<BindingEntry>(between()).await? {
            if let Some(key) = entry.properties_key.take()
                && BindingSpec::from(entry) == *binding
            {
                management.delete(between().join(&key)).await?;
            }
        }
        Ok(())
    }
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
    pub(super) async fn declare(&self, declaration: Declaration<'_>) -> Result<(), BrokerError> {
        self.declare_on(&self.connection.channel().await?, declaration).await
    }

    pub(super) async fn declare_on(
        &self,
        channel: &Channel,
        declaration: Declaration<'_>,
    ) -> Result<(), BrokerError> {
        match declaration {
            Declaration::Queue(queue) => self.connection.declare_queue(channel, queue).await,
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
                Destination::Queue(_) => self.connection.bind_queue(channel, binding).await,
                Destination::Exchange(to) => {
                    let (from, key) = (short(&binding.source), short(&binding.key));
                    let table = arguments(&binding.arguments);
                    let binding =
                        channel.exchange_bind(short(to), from, key, Default::default(), table);
                    self.connection.call("a binding", binding).await
                }
            },
        }
    }

    async fn unbind(&self, binding: &BindingSpec) -> Result<(), BrokerError> {
        let channel = self.connection.channel().await?;
        let (from, key) = (short(&binding.source), short(&binding.key));
        let (to, none) = (short(binding.destination.name()), Default::default());
        let unbinding = async {
            match binding.destination {
                Destination::Queue(_) => channel.queue_unbind(to, from, key, none).await,
                Destination::Exchange(_) => {
                    channel.exchange_unbind(to, from, key, Default::default(), none).await
                }
            }
        };
        self.connection.call("the removal of a binding", unbinding).await
    }

    pub(super) async fn has_exchange(&self, name: &str) -> Result<bool, BrokerError> {
        let channel = self.connection.channel().await?;
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let kind = lapin::ExchangeKind::Direct;
        let looking = channel.exchange_declare(short(name), kind, options, Default::default());
        match self.connection.call("a look at an exchange", looking).await {
            Err(BrokerError::NotFound(_)) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// The depth of `queue`, or `None` if it does not exist.
    pub(super) async fn look(&self, queue: &str) -> Result<Option<Depth>, BrokerError> {
        let found = self.connection.inspect_queue(queue).await?;
        Ok(found.map(|q| Depth {
            ready: q.message_count().into(),
            consumers: q.consumer_count().into(),
        }))
    }

    /// The depth of `queue`, which is nothing if it does not exist.
    pub(super) async fn depth(&self, queue: &str) -> Result<Depth, BrokerError> {
        Ok(self.look(queue).await?.unwrap_or_default())
    }

    /// Deletes a queue whatever it holds: the broker's own conditions are ignored or unsafe.
    pub(super) async fn delete_queue(&self, name: &str) -> Result<(), BrokerError> {
        let channel = self.connection.channel().await?;
        let deleting = channel.queue_delete(short(name), Default::default());
        self.connection.call("the deletion of a queue", deleting).await.map(drop)
    }

    pub(super) async fn delete_exchange(&self, name: &str) -> Result<(), BrokerError> {
        let channel = self.connection.channel().await?;
        let deleting = channel.exchange_delete(short(name), Default::default());
        self.connection.call("the deletion of an exchange", deleting).await
    }

    /// Declares `name` as an exclusive queue, unless another connection has done so.
    pub(super) async fn try_lock(&self, name: &str) -> Result<bool, BrokerError> {
        const RESOURCE_LOCKED: u16 = 405;
        let channel = self.connection.channel().await?;
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        let locking = channel.queue_declare(short(name), options, Default::default());
        match self.connection.call("the declaration of a lock", locking).await {
            Err(BrokerError::Refused { code: RESOURCE_LOCKED, .. }) => Ok(false),
            other => other.map(|_| true),
        }
    }
}
