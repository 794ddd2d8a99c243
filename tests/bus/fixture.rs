//! A bus on either transport, with only the queues that a test needs.

use std::time::Duration;

use lapine::admin::{ProvisionOptions, provision};
use lapine::{Bus, Settings, Topology};
use support::{Client, Vhost, eventually};

/// Makes two tests of each `async fn(Backend)`.
macro_rules! on_both {
    ($(async fn $name:ident($backend:ident: Backend) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn test($backend: Backend) $body

            #[tokio::test(flavor = "multi_thread")]
            async fn in_memory() {
                support::within(support::DEADLINE * 3, "the test", test(Backend::Memory)).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn on_rabbitmq() {
                support::within(support::DEADLINE * 3, "the test", test(Backend::RabbitMq)).await;
            }
        }
    )*};
}
pub(crate) use on_both;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backend {
    Memory,
    RabbitMq,
}

/// The shop with the queues of these services alone.
pub(crate) fn shop(services: &[&str]) -> Topology {
    shop_edited(services, &[])
}

/// The same, after replacing each piece of the file's text.
pub(crate) fn shop_edited(services: &[&str], edits: &[(&str, &str)]) -> Topology {
    let mut text = include_str!("topology.yml").to_owned();
    for (old, new) in edits {
        assert!(text.contains(old), "the topology has no {old:?}");
        text = text.replace(old, new);
    }
    let mut topology = Topology::parse("topology.yml", &text).unwrap();
    topology.vhosts[0].queues.retain(|queue| services.contains(&queue.service_name().unwrap()));
    topology
}

/// The shop with `billing.orders` alone, and these lines in place of its `retry`.
pub(crate) fn billing_with(lines: &[&str]) -> Topology {
    shop_edited(&["billing"], &[("retry: [100ms, 200ms]", &lines.join("\n        "))])
}

pub(crate) struct Fixture {
    pub(crate) bus: Bus,
    pub(crate) topology: Topology,
    broker: Option<(Vhost, Client)>,
}

/// A parked message, however it was read.
#[derive(Debug)]
pub(crate) struct Parked {
    pub(crate) key: String,
    pub(crate) id: Option<String>,
    pub(crate) error: String,
    pub(crate) attempts: i64,
    pub(crate) body: Vec<u8>,
}

impl Fixture {
    pub(crate) async fn new(backend: Backend, topology: Topology) -> Self {
        Self::tuned(backend, topology, |_| {}).await
    }

    pub(crate) async fn rabbitmq(topology: Topology) -> Self {
        Self::new(Backend::RabbitMq, topology).await
    }

    pub(crate) async fn tuned(
        backend: Backend,
        topology: Topology,
        tune: impl FnOnce(&mut Settings),
    ) -> Self {
        let (mut settings, mut broker) = (Settings::default(), None);
        settings.url = "memory://".to_owned();
        if backend == Backend::RabbitMq {
            let vhost = Vhost::create().await;
            settings = vhost.settings();
            deploy(&topology, &settings).await;
            let client = vhost.client().await;
            broker = Some((vhost, client));
        }
        tune(&mut settings);
        Self { bus: Bus::connect(topology.clone(), settings).await.unwrap(), topology, broker }
    }

    pub(crate) fn vhost(&self) -> &Vhost {
        &self.broker.as_ref().unwrap().0
    }

    /// Another team's program.
    pub(crate) fn client(&self) -> &Client {
        &self.broker.as_ref().unwrap().1
    }

    pub(crate) async fn provision(&self) {
        deploy(&self.topology, &self.vhost().settings()).await;
    }

    /// Waits until `queue` has parked `count` messages, and gives all that it has.
    pub(crate) async fn parked(&self, queue: &str, count: usize) -> Vec<Parked> {
        let description = format!("{count} messages parked by {queue}");
        let Some((_, client)) = &self.broker else {
            eventually(&description, async || self.bus.parked(queue).len() >= count).await;
            let parked = |message: lapine::Message| Parked {
                error: message.error().unwrap().to_owned(),
                attempts: message.header("lapine-attempt").unwrap().as_i64().unwrap(),
                key: message.key,
                id: message.properties.message_id,
                body: message.body.into(),
            };
            return self.bus.parked(queue).into_iter().map(parked).collect();
        };
        let dead = format!("{queue}.dead");
        eventually(&description, async || client.count(&dead).await as usize >= count).await;
        let parked = |message: lapin::message::Delivery| Parked {
            key: text_header(&message, "lapine-key"),
            id: message.properties.message_id().as_ref().map(ToString::to_string),
            error: text_header(&message, "lapine-error"),
            attempts: header(&message, "lapine-attempt").unwrap().as_long_long_int().unwrap(),
            body: message.data,
        };
        client.drain(&dead).await.into_iter().map(parked).collect()
    }
}

async fn deploy(topology: &Topology, settings: &Settings) {
    assert!(provision(topology, settings, &ProvisionOptions::default()).await.unwrap().is_fine());
}

pub(crate) fn header<'m>(
    message: &'m lapin::message::Delivery,
    name: &str,
) -> Option<&'m lapin::types::AMQPValue> {
    message.properties.headers().as_ref()?.inner().get(name)
}

pub(crate) fn text_header(message: &lapin::message::Delivery, name: &str) -> String {
    header(message, name).unwrap().as_long_string().unwrap().to_string()
}

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
