//! The handle on one vhost, from which everything else is made.

mod inspect;
mod stamp;

use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use lapine_topology::wiring::Wiring;
use lapine_topology::{Topology, Vhost};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use self::stamp::Stamp;
use crate::message::Headers;
use crate::publish::{Publisher, Targets};
use crate::rpc::Switchboard;
use crate::service::Service;
use crate::settings::{Nodes, Settings, SettingsError};
use crate::transport::amqp::{AmqpTransport, Dialer};
use crate::transport::memory::MemoryTransport;
use crate::transport::{BrokerError, Budget, Sender, Transport, patiently};

/// A connection to one vhost, which lasts through outages. It is cheap to clone.
///
/// ```no_run
/// use lapine::{Bus, Settings};
///
/// # async fn run() -> anyhow::Result<()> {
/// let bus = Bus::connect(lapine::topology!(), Settings::load()?).await?;
/// bus.service("billing").run().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Bus(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) vhost: Vhost,
    pub(crate) wiring: Wiring,
    pub(crate) targets: Targets,
    pub(crate) settings: Settings,
    pub(crate) stamp: Stamp,
    /// Where new messages go: any live node.
    pub(crate) outbound: Arc<Node>,
    /// Where messages come from: the cluster as one, or each independent node.
    pub(crate) inbound: Vec<Arc<Node>>,
    /// Requests are acked as they start, so only this knows that they are running.
    pub(crate) running_requests: TaskTracker,
    memory: Option<MemoryTransport>,
}

/// A broker, or a cluster. The retry of a message and the reply to it go to the node it came from.
pub(crate) struct Node {
    pub(crate) sender: Sender,
    pub(crate) switchboard: Switchboard,
}

impl Node {
    fn new(transport: Arc<dyn Transport>, budget: &Budget) -> Arc<Self> {
        let switchboard = Switchboard::new(transport.clone());
        Arc::new(Self { sender: Sender::new(transport, budget.clone()), switchboard })
    }

    pub(crate) fn transport(&self) -> &dyn Transport {
        &*self.sender.transport
    }
}

/// Why [`Bus::connect`] failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The settings are wrong, or do not fit the topology.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The broker refused us, or did not appear in time.
    #[error(transparent)]
    Broker(#[from] BrokerError),
}

crate::report::debug_as_display!(ConnectError);

impl Bus {
    /// Connects to the broker. It waits up to [`Settings::connect_timeout`] for one that is not
    /// there yet, and fails at once if one refuses.
    pub async fn connect(topology: Topology, settings: Settings) -> Result<Self, ConnectError> {
        let settings = settings.with_finite_waits();
        if settings.is_memory() {
            return Ok(Self::memory(&topology, settings)?);
        }
        let deployment = settings.deployment(&topology)?;
        let stamp = Stamp::new(&settings);
        let node = |endpoints| {
            let dialer = Dialer::new(&settings, endpoints, &deployment.name)?;
            let transport = Arc::new(AmqpTransport::new(dialer, stamp.app_id()));
            // A budget each, so that a node that is down holds up no other.
            Ok::<_, SettingsError>(Node::new(transport, &Budget::new(&settings)))
        };
        let mut endpoints = settings.endpoints()?;
        let mut inbound = Vec::new();
        if settings.nodes == Nodes::Independent {
            inbound =
                endpoints.iter().map(|one| node(vec![one.clone()])).collect::<Result<_, _>>()?;
            // Spreads the processes of a fleet over the nodes.
            fastrand::shuffle(&mut endpoints);
        }
        let outbound = node(endpoints)?;
        let deadline = Instant::now() + settings.connect_timeout;
        patiently(deadline, || outbound.transport().connect()).await?;
        Ok(Self::assemble(&topology, deployment.vhost, settings, outbound, inbound, None))
    }

    /// A bus that needs no broker, and routes, retries and parks as RabbitMQ does.
    ///
    /// # Panics
    ///
    /// If the topology has several vhosts and [`Topology::vhost`] has not picked one of them.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let bus = lapine::Bus::in_memory(lapine::topology!());
    /// bus.publisher().publish_with_key("order.paid", &serde_json::json!({"id": 7})).await?;
    /// assert_eq!(bus.published()[0].key, "order.paid");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn in_memory(topology: Topology) -> Self {
        match Self::memory(&topology, Settings::default()) {
            Ok(bus) => bus,
            Err(error) => panic!("{error}"),
        }
    }

    fn memory(topology: &Topology, settings: Settings) -> Result<Self, SettingsError> {
        let vhost = settings.deployment(topology)?.vhost;
        let memory = MemoryTransport::new(vhost);
        let node = Node::new(Arc::new(memory.clone()), &Budget::new(&settings));
        Ok(Self::assemble(topology, vhost, settings, node, Vec::new(), Some(memory)))
    }

    fn assemble(
        topology: &Topology,
        vhost: &Vhost,
        settings: Settings,
        outbound: Arc<Node>,
        independent: Vec<Arc<Node>>,
        memory: Option<MemoryTransport>,
    ) -> Self {
        let wiring = Wiring::new(&topology.grammar, vhost);
        let running_requests = TaskTracker::new();
        // A closed tracker still takes tasks, and its `wait` ends whenever it has none.
        running_requests.close();
        Self(Arc::new(Shared {
            vhost: vhost.clone(),
            targets: Targets::new(vhost, wiring.registry()),
            wiring,
            stamp: Stamp::new(&settings),
            settings,
            inbound: if independent.is_empty() { vec![outbound.clone()] } else { independent },
            outbound,
            running_requests,
            memory,
        }))
    }

    /// A publisher. All of them share one connection.
    pub fn publisher(&self) -> Publisher {
        Publisher::new(self.clone())
    }

    /// Begins to set up the service that consumes the queues with `service: name`.
    pub fn service(&self, name: impl Into<String>) -> Service {
        Service::new(self.clone(), name.into())
    }

    /// Lets `hook` add headers to each event and request from now on. It gets the routing key.
    ///
    /// ```
    /// let bus = lapine::Bus::in_memory(lapine::topology!());
    /// bus.on_publish(|_key, headers| {
    ///     headers.insert("release".into(), env!("CARGO_PKG_VERSION").into());
    /// });
    /// ```
    pub fn on_publish(&self, hook: impl Fn(&str, &mut Headers) + Send + Sync + 'static) {
        self.0.stamp.add_hook(Box::new(hook));
    }

    /// Waits for outstanding confirms, up to [`Settings::shutdown_grace`], and disconnects for good.
    ///
    /// No message depends on it, since a publish has its confirm before it returns. It spares the
    /// broker's log a warning.
    pub async fn close(&self) {
        let deadline = Instant::now() + self.0.settings.shutdown_grace;
        self.0.outbound.sender.flush(deadline).await;
        let nodes = self.0.inbound.iter().chain([&self.0.outbound]);
        join_all(nodes.map(|node| node.transport().close())).await;
    }
}

impl fmt::Debug for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bus").field("vhost", &*self.0.vhost.name).finish_non_exhaustive()
    }
}
