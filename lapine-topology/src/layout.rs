//! The broker resources that a topology implies.
//!
//! Brokers in production hold these names and arguments, so a change here needs a migration.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde_json::{Value, json};

use crate::model::{Arguments, Binding, Exchange, ExchangeKind, Queue, QueueKind, Role, Vhost};

/// The exchange that reaches one queue by its name. Retries, parked copies and replays use it.
pub const DIRECT_EXCHANGE: &str = "lapine.direct";
/// The exchange on which request keys are bound.
pub const RPC_EXCHANGE: &str = "lapine.rpc";
/// The queue that every binding marker leads to.
pub const MARKER_QUEUE: &str = "lapine.bound";
/// How often a quorum work queue hands out a message that is never settled before it parks it.
pub const DELIVERY_LIMIT: u32 = 20;
/// How long a per-instance queue outlives a process that could not delete it.
pub const INSTANCE_EXPIRY: Duration = Duration::from_secs(120);

/// An exchange as the broker holds it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are RabbitMQ's own")]
pub struct ExchangeSpec {
    pub name: String,
    pub kind: ExchangeKind,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Arguments,
}

/// A queue as the broker holds it. `kind` stands for the argument `x-queue-type`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are RabbitMQ's own")]
pub struct QueueSpec {
    pub name: String,
    pub kind: QueueKind,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: Arguments,
}

/// A binding as the broker holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are RabbitMQ's own")]
pub struct BindingSpec {
    pub source: String,
    pub destination: Destination,
    pub key: String,
    pub arguments: Arguments,
}

/// Where a binding leads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// To the queue of this name.
    Queue(String),
    /// To the exchange of this name.
    Exchange(String),
}

/// Exchanges, queues and bindings to create, in that order, and then the markers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    /// The file's exchanges, and lapine's own where they are needed.
    pub exchanges: Vec<ExchangeSpec>,
    /// The file's queues with their delay and dead queues. Per-instance queues are left out.
    pub queues: Vec<QueueSpec>,
    /// Every binding but the markers.
    pub bindings: Vec<BindingSpec>,
    /// The bindings that have a [marker](BindingSpec::marker). Each is in `bindings` too.
    pub marked: Vec<BindingSpec>,
}

impl Resources {
    /// Everything that `vhost` implies.
    pub fn of(vhost: &Vhost) -> Self {
        let mut resources = Self::of_queues(&vhost.queues);
        resources.exchanges.splice(0..0, vhost.exchanges.iter().map(Exchange::spec));
        resources.bindings.extend(vhost.exchanges.iter().flat_map(Exchange::binding_specs));
        let mut seen = HashSet::new();
        resources.bindings.retain(|binding| seen.insert(binding.clone()));
        resources
    }

    /// What these queues imply. Of the exchanges it holds only lapine's own.
    pub fn of_queues<'a>(queues: impl IntoIterator<Item = &'a Queue>) -> Self {
        let mut resources = Self::default();
        for queue in queues.into_iter().filter(|queue| queue.role != Role::PerInstance) {
            let family = queue.family();
            let bindings = queue.binding_specs(&queue.name);
            if queue.role == Role::Work {
                let by_name = family.iter().map(|member| BindingSpec::direct(&member.name));
                resources.bindings.extend(by_name);
            }
            if queue.service.is_some() {
                resources.marked.extend(bindings.iter().cloned());
            }
            resources.queues.extend(family);
            resources.bindings.extend(bindings);
        }
        let has_markers = !resources.marked.is_empty();
        if has_markers {
            let arguments = arguments([("x-max-length", json!(1))]);
            resources.queues.push(QueueSpec::quorum(MARKER_QUEUE.to_owned(), arguments));
        }
        for name in [DIRECT_EXCHANGE, RPC_EXCHANGE] {
            let is_bound = resources.bindings.iter().any(|binding| binding.source == name);
            if is_bound || name == DIRECT_EXCHANGE && has_markers {
                let exchange = Exchange::new(name.to_owned().into());
                resources
                    .exchanges
                    .push(Exchange { kind: ExchangeKind::Direct, ..exchange }.spec());
            }
        }
        resources
    }
}

/// The queue that holds the parked messages of `queue`.
pub fn dead_queue(queue: &str) -> String {
    format!("{queue}.dead")
}

/// The queue in which messages of `queue` wait for `delay`.
pub fn delay_queue(queue: &str, delay: Duration) -> String {
    format!("{queue}.retry.{}", short_duration(delay))
}

/// A duration in the largest of h, m, s and ms that divides it.
pub fn short_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let (unit, size) = [("h", 3_600_000), ("m", 60_000), ("s", 1_000)]
        .into_iter()
        .find(|&(_, size)| millis >= size && millis.is_multiple_of(size))
        .unwrap_or(("ms", 1));
    format!("{}{unit}", millis / size)
}

fn arguments<const N: usize>(entries: [(&str, Value); N]) -> Arguments {
    entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The broker dead-letters at least once only when the overflow is `reject-publish`.
fn dead_letter_to(queue: &str) -> Arguments {
    arguments([
        ("x-dead-letter-exchange", json!(DIRECT_EXCHANGE)),
        ("x-dead-letter-routing-key", json!(queue)),
        ("x-dead-letter-strategy", json!("at-least-once")),
        ("x-overflow", json!("reject-publish")),
    ])
}

impl QueueSpec {
    /// A durable quorum queue.
    pub fn quorum(name: String, arguments: Arguments) -> Self {
        Self { name, kind: QueueKind::Quorum, durable: true, auto_delete: false, arguments }
    }
}

impl BindingSpec {
    /// A binding with no arguments from an exchange to a queue.
    pub fn to_queue(source: &str, key: &str, queue: &str) -> Self {
        Self {
            source: source.to_owned(),
            destination: Destination::Queue(queue.to_owned()),
            key: key.to_owned(),
            arguments: Arguments::new(),
        }
    }

    /// The binding that reaches `queue` by its name.
    pub fn direct(queue: &str) -> Self {
        Self::to_queue(DIRECT_EXCHANGE, queue, queue)
    }

    /// The binding that proves this one was provisioned.
    ///
    /// AMQP cannot list bindings, but a mandatory message to the marker's key comes back when the
    /// marker is missing. It is made after the real binding, and removed before it.
    pub fn marker(&self) -> Self {
        let mut identity = json!([self.source, self.destination.name(), self.key, self.arguments]);
        identity.sort_all_objects();
        let hash = sha1_smol::Sha1::from(identity.to_string()).digest();
        Self::to_queue(DIRECT_EXCHANGE, &format!("{MARKER_QUEUE}.{hash}"), MARKER_QUEUE)
    }
}

impl Destination {
    /// The name of the queue or exchange.
    pub fn name(&self) -> &str {
        match self {
            Self::Queue(name) | Self::Exchange(name) => name,
        }
    }
}

impl Binding {
    /// This binding as the broker holds it.
    pub fn spec(&self, destination: Destination) -> BindingSpec {
        BindingSpec {
            source: self.source.value.clone(),
            destination,
            key: self.key.value.clone(),
            arguments: self.arguments.clone(),
        }
    }
}

impl Exchange {
    /// This exchange as the broker holds it.
    pub fn spec(&self) -> ExchangeSpec {
        ExchangeSpec {
            name: self.name.value.clone(),
            kind: self.kind.clone(),
            durable: self.durable,
            auto_delete: self.auto_delete,
            internal: self.internal,
            arguments: self.arguments.clone(),
        }
    }

    /// The bindings that lead to this exchange.
    pub fn binding_specs(&self) -> impl Iterator<Item = BindingSpec> {
        let destination = Destination::Exchange(self.name.value.clone());
        self.bindings.iter().map(move |binding| binding.spec(destination.clone()))
    }
}

impl Queue {
    /// The arguments that lapine sets on this queue, which the file therefore may not.
    pub fn implied_arguments(&self) -> Arguments {
        match (&self.role, self.kind) {
            (Role::Work, QueueKind::Quorum) => {
                let mut arguments = dead_letter_to(&dead_queue(&self.name));
                arguments.insert("x-delivery-limit".to_owned(), json!(DELIVERY_LIMIT));
                arguments
            }
            (Role::PerInstance, _) => {
                arguments([("x-expires", json!(INSTANCE_EXPIRY.as_millis()))])
            }
            _ => Arguments::new(),
        }
    }

    /// This queue as the broker holds it.
    pub fn spec(&self) -> QueueSpec {
        let mut arguments = self.arguments.clone();
        arguments.extend(self.implied_arguments());
        QueueSpec {
            name: self.name.value.clone(),
            kind: self.kind,
            durable: self.durable,
            auto_delete: self.auto_delete,
            arguments,
        }
    }

    /// This queue, then for a work queue its dead queue and its delay queues, shortest first.
    pub fn family(&self) -> Vec<QueueSpec> {
        let mut family = vec![self.spec()];
        if self.role == Role::Work {
            // Looking at a parked message counts as a delivery, and -1 is not unlimited on 3.13.
            let limit = arguments([("x-delivery-limit", json!(i32::MAX))]);
            family.push(QueueSpec::quorum(dead_queue(&self.name), limit));
            for &delay in BTreeSet::from_iter(&self.retry) {
                let mut arguments = dead_letter_to(&self.name);
                arguments.insert("x-message-ttl".to_owned(), json!(delay.as_millis()));
                family.push(QueueSpec::quorum(delay_queue(&self.name, delay), arguments));
            }
        }
        family
    }

    /// The bindings that bring this queue its events or requests, leading to the queue `name`.
    pub fn binding_specs(&self, name: &str) -> Vec<BindingSpec> {
        let events = self.bindings.iter().map(|b| b.spec(Destination::Queue(name.to_owned())));
        let requests =
            self.served().iter().map(|key| BindingSpec::to_queue(RPC_EXCHANGE, key, name));
        events.chain(requests).collect()
    }

    /// The name of one process's own copy of a per-instance queue.
    pub fn instance_name(&self, instance: &str) -> String {
        format!("{}.instance.{instance}", self.name)
    }
}
