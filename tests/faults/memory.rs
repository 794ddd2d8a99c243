//! A service's memory stays flat, whatever waits on the broker or for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use lapin::BasicProperties;
use lapine::Settings;
use support::{Node, eventually_within};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::services::{Parcel, connect, topology};
use crate::worker::Worker;

const MESSAGES: u64 = 1_000_000;
const MOST_MIB: f64 = 50.0;
/// A leak of 6 bytes a message would exceed it.
const MOST_GROWTH_MIB: f64 = 5.0;

pub(crate) async fn draining_a_million_messages() {
    let node = Node::start().await;
    let vhost = node.broker().vhost().await;
    support::provision(&topology(), &vhost.settings()).await;
    let bodies = (0..MESSAGES).map(|id| serde_json::to_vec(&Parcel { id }).unwrap());
    let client = vhost.client().await;
    client.publish_all("events", "parcel.sent", bodies, BasicProperties::default()).await;
    stays_flat("porter", &vhost.settings()).await;
}

pub(crate) async fn publishing_into_a_blocked_broker() {
    let node = Node::start().await;
    let vhost = node.broker().vhost().await;
    support::provision(&topology(), &vhost.settings()).await;
    node.raise_memory_alarm().await;
    stays_flat("flood", &vhost.settings()).await;
}

async fn stays_flat(role: &str, settings: &Settings) {
    let done = Arc::new(AtomicU64::new(0));
    let counter = done.clone();
    let worker = Worker::spawn(role, settings, move |_| _ = counter.fetch_add(1, Relaxed));
    let memory_after = async |count: u64| {
        let is_done = async || done.load(Relaxed) >= count;
        eventually_within(Duration::from_secs(300), &format!("{count} messages"), is_done).await;
        worker.memory("VmHWM")
    };
    let (early, peak) = (memory_after(MESSAGES / 10).await, memory_after(MESSAGES).await);
    print!("peak {early:.1} MiB after a tenth, {peak:.1} MiB at the end ... ");
    assert!(peak < MOST_MIB && peak - early < MOST_GROWTH_MIB);
}

/// Publishes from 2,000 tasks. Half of the publishes time out, and the others are dropped first.
pub(crate) async fn flood(mut settings: Settings) -> Result<()> {
    settings.publish_timeout = Duration::from_millis(50);
    let bus = connect(&settings).await;
    let mut tasks = JoinSet::new();
    for id in 0..2000 {
        let (publisher, patience) = (bus.publisher(), Duration::from_millis(25 + id % 2 * 1000));
        tasks.spawn(async move {
            while !matches!(timeout(patience, publisher.publish(&Parcel { id })).await, Ok(Ok(_))) {
                println!("{id}");
            }
        });
    }
    tasks.join_next().await;
    anyhow::bail!("a blocked broker confirmed a publish")
}
