//! A vhost as the broker holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use crate::layout::{self, BindingSpec, DIRECT_EXCHANGE, ExchangeSpec, QueueSpec};
use crate::model::{Permission, Policy, QueueKind};

/// What a broker holds in one vhost. `None` marks what the reader could not see.
#[derive(Clone, Debug, Default)]
pub struct Live {
    /// Whether the vhost exists at all.
    pub exists: bool,
    /// Its exchanges, by name.
    pub exchanges: BTreeMap<String, ExchangeSpec>,
    /// Its queues, by name.
    pub queues: BTreeMap<String, LiveQueue>,
    /// Its bindings, but for those of the default exchange.
    pub bindings: Vec<BindingSpec>,
    /// Its policies.
    pub policies: Option<Vec<Policy>>,
    /// Its operator policies.
    pub operator_policies: Vec<Policy>,
    /// What each user may do in it.
    pub permissions: Option<Vec<Permission>>,
    /// The broker's users.
    pub users: Option<BTreeSet<String>>,
    /// How many nodes the cluster has.
    pub nodes: Option<usize>,
}

/// A queue as the broker holds it. A count that is not known is `None`, never 0.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveQueue {
    /// How it was declared.
    pub spec: QueueSpec,
    /// Whether one connection owns it.
    pub exclusive: bool,
    /// How many members a quorum queue has.
    pub replicas: Option<usize>,
    /// How many messages are ready.
    pub backlog: Option<u64>,
    /// The size of those messages' bodies.
    pub backlog_bytes: Option<u64>,
    /// How many consumers are attached.
    pub consumers: Option<u64>,
}

impl From<QueueSpec> for LiveQueue {
    fn from(spec: QueueSpec) -> Self {
        Self {
            spec,
            exclusive: false,
            replicas: None,
            backlog: None,
            backlog_bytes: None,
            consumers: None,
        }
    }
}

impl LiveQueue {
    /// Whether it is known to have no ready message and no consumer.
    pub fn looks_idle(&self) -> bool {
        self.backlog == Some(0) && self.consumers == Some(0)
    }
}

impl Live {
    /// The dead queue that lapine made for `queue`. Another's queue of that name does not count.
    pub fn dead_queue_of(&self, queue: &str) -> Option<&LiveQueue> {
        self.queues.get(&layout::dead_queue(queue)).filter(|dead| {
            dead.spec.kind == QueueKind::Quorum
                && dead.spec.arguments.get("x-delivery-limit").is_some_and(|n| n == i32::MAX)
        })
    }

    /// The delay queues that lapine made for `queue`, each with its delay.
    pub fn delay_queues_of<'l>(
        &'l self,
        queue: &'l str,
    ) -> impl Iterator<Item = (Duration, &'l LiveQueue)> {
        let prefix = format!("{queue}.retry.");
        let from_prefix = self.queues.range((Bound::Included(prefix.clone()), Bound::Unbounded));
        from_prefix.take_while(move |(name, _)| name.starts_with(&prefix)).filter_map(
            move |(name, found)| {
                let arguments = &found.spec.arguments;
                let delay = Duration::from_millis(arguments.get("x-message-ttl")?.as_u64()?);
                let is_ours = arguments.get("x-dead-letter-exchange")? == DIRECT_EXCHANGE
                    && *name == layout::delay_queue(queue, delay);
                is_ours.then_some((delay, found))
            },
        )
    }

    /// What exists of `queue`, its delay queues and its dead queue, in that order.
    pub fn family_of<'l>(&'l self, queue: &'l str) -> impl Iterator<Item = &'l LiveQueue> {
        let delays = self.delay_queues_of(queue).map(|(_, found)| found);
        self.queues.get(queue).into_iter().chain(delays).chain(self.dead_queue_of(queue))
    }
}
