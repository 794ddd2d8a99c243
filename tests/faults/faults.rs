//! The drills: one for each fault, with lapine's default settings.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lapine::{Nodes, Settings};
use support::{Broker, Node, Proxy, Vhost, eventually, eventually_within};
use tokio::time::sleep;

use crate::drill::Drill;
use crate::is_full_run;
use crate::ledger::Row;
use crate::nodes::{across, independent_pair};
use crate::services::topology;
use crate::worker::{Output, Worker};

/// Long enough for the pauses between attempts to reconnect to reach their longest.
fn outage() -> Duration {
    Duration::from_secs(if is_full_run() { 12 } else { 1 })
}

/// A vhost for a drill that leaves its broker alone. A full run has no shared broker.
pub(crate) async fn site() -> (Option<Node>, Vhost) {
    let node = if is_full_run() { Some(Node::start().await) } else { None };
    let broker = if let Some(node) = &node { node.broker() } else { Broker::shared().await };
    (node, broker.vhost().await)
}

/// A drill whose messages are flowing, and its worker.
async fn flowing(settings: Settings) -> (Drill, Worker) {
    let drill = Drill::start(settings).await;
    let worker = drill.worker("clerk");
    drill.flow().await;
    (drill, worker)
}

pub(crate) async fn cut_connection() {
    let (_node, vhost) = site().await;
    let (proxy, settings) = vhost.proxy().await;
    let (mut drill, worker) = flowing(settings).await;
    for _ in 0..3 {
        proxy.cut().await;
        drill.recover().await;
    }
    drill.finish(worker, &[&vhost]).await.judge("Connections cut, three times");
}

pub(crate) async fn refused_connections() {
    let (_node, vhost) = site().await;
    let (proxy, settings) = vhost.proxy().await;
    let (mut drill, worker) = flowing(settings).await;
    proxy.refuse().await;
    sleep(outage()).await;
    proxy.restore().await;
    drill.recover().await;
    drill.finish(worker, &[&vhost]).await.judge("Connections refused");
}

pub(crate) async fn silent_connection() {
    let (_node, vhost) = site().await;
    let (proxy, mut settings) = vhost.proxy().await;
    if !is_full_run() {
        settings.heartbeat = Duration::from_secs(2);
    }
    let (mut drill, worker) = flowing(settings).await;
    proxy.go_silent().await;
    noticed(&proxy, &worker).await;
    proxy.restore().await;
    drill.recover().await;
    drill.finish(worker, &[&vhost]).await.judge("Network silent until noticed");
}

async fn noticed(proxy: &Proxy, worker: &Worker) {
    let (accepted, since) = (proxy.accepted(), Instant::now());
    let is_noticed = async || proxy.accepted() > accepted && worker.log().contains("reconnecting");
    eventually_within(Duration::from_secs(30), "the silence to be noticed", is_noticed).await;
    if is_full_run() {
        print!("noticed after {:.1?} ... ", since.elapsed());
    }
}

pub(crate) async fn consumer_killed() {
    kill_consumers("clerk").await.judge("`kill -9` of the consumer, three times");
}

pub(crate) async fn kill_consumers(role: &str) -> Row {
    let (_node, vhost) = site().await;
    let mut drill = Drill::start(vhost.settings()).await;
    let mut worker = drill.worker(role);
    drill.flow().await;
    for _ in 0..3 {
        worker.kill().await;
        worker = drill.worker(role);
        drill.recover().await;
    }
    drill.finish(worker, &[&vhost]).await
}

pub(crate) async fn consumers_replaced_in_turn() {
    let (_node, vhost) = site().await;
    let client = vhost.client().await;
    let (mut drill, mut worker) = flowing(vhost.settings()).await;
    for _ in 0..3 {
        let successor = drill.worker("clerk");
        eventually("two consumers", async || client.consumers("tickets").await == 2).await;
        std::mem::replace(&mut worker, successor).stop().await;
        drill.recover().await;
    }
    let row = drill.finish(worker, &[&vhost]).await;
    row.judge("Rolling restart of the service");
    assert_eq!(row.totals.duplicated, 0, "a clean stop repeats nothing");
}

pub(crate) async fn queue_deleted() {
    let (_node, vhost) = site().await;
    let (mut drill, worker) = flowing(vhost.settings()).await;
    // What a queue holds goes with it, whoever the client is, so this one is emptied first.
    let before = drill.settle(&[&vhost]).await;
    vhost.client().await.delete_queue("tickets").await;
    drill.resume();
    sleep(outage()).await;
    let during = drill.ledger.totals();
    assert!(during.failed > before.failed && during.confirmed == before.confirmed, "{during:?}");
    support::provision(&topology(), &vhost.settings()).await;
    drill.recover().await;
    drill.finish(worker, &[&vhost]).await.judge("Queue deleted, then provisioned");
}

pub(crate) async fn broker_killed() {
    let mut node = Node::start().await;
    let vhost = node.broker().vhost().await;
    let (mut drill, worker) = flowing(vhost.settings()).await;
    for _ in 0..2 {
        node.kill();
        node.restart().await;
        drill.recover().await;
    }
    drill.finish(worker, &[&vhost]).await.judge("`kill -9` of the broker, twice");
}

pub(crate) async fn memory_alarm() {
    let node = Node::start().await;
    let vhost = node.broker().vhost().await;
    let (mut drill, worker) = flowing(vhost.settings()).await;
    node.raise_memory_alarm().await;
    let has_outlasted_a_publish = async || drill.ledger.totals().failed > 0;
    eventually_within(Duration::from_secs(35), "a publish to fail", has_outlasted_a_publish).await;
    node.clear_memory_alarm().await;
    drill.recover().await;
    drill.finish(worker, &[&vhost]).await.judge("Memory alarm, past the publish timeout");
}

/// A drill on three nodes, with a per-instance subscriber attached.
struct Cluster {
    drill: Drill,
    worker: Worker,
    watcher: (Worker, Output),
    vhost: Vhost,
    /// The work queue's leader comes first, and clients try it first.
    nodes: [Node; 3],
}

impl Cluster {
    async fn start() -> Self {
        let nodes = Node::cluster().await;
        let vhost = nodes[0].broker().vhost().await;
        let settings = across(&nodes, &vhost, Nodes::Cluster);
        // A queue's first leader is the node that declared it.
        support::provision(&topology(), &vhost.settings()).await;
        let watcher = Worker::recorded("watcher", &settings);
        let (drill, worker) = flowing(settings).await;
        eventually("the first node to lead three members", async || {
            let queue = vhost.management().get(&vhost.path("queues", "tickets")).await;
            queue["leader"] == nodes[0].name() && queue["members"].as_array().unwrap().len() == 3
        })
        .await;
        Self { drill, worker, watcher, vhost, nodes }
    }

    async fn recover(&mut self) {
        self.drill.recover().await;
        let (issued, heard) = (self.drill.ledger.issued(), &self.watcher.1);
        let is_hearing = async || heard.numbers().iter().any(|&id| id >= issued);
        eventually("the per-instance subscriber to hear new messages", is_hearing).await;
    }

    async fn judge(self, fault: &str) {
        self.drill.finish(self.worker, &[&self.vhost]).await.judge(fault);
    }
}

pub(crate) async fn leader_killed() {
    let mut cluster = Cluster::start().await;
    cluster.nodes[0].kill();
    cluster.recover().await;
    cluster.nodes[0].restart().await;
    cluster.recover().await;
    cluster.judge("Cluster: `kill -9` of the leader").await;
}

pub(crate) async fn majority_killed() {
    let mut cluster = Cluster::start().await;
    let bystander = cluster.drill.bus.service("porter").start().await.unwrap();
    let majority = &mut cluster.nodes[..2];
    majority.iter_mut().for_each(Node::kill);
    // Past the publish timeout, and past the 30 s after which the broker gives up on a declare.
    sleep(Duration::from_secs(35)).await;
    let is_reported = async || bystander.health().to_string().contains("did not answer a publish");
    eventually("the health to show the stall", is_reported).await;
    join_all(majority.iter_mut().map(Node::restart)).await;
    cluster.recover().await;
    eventually("the health to return", async || bystander.health().is_healthy()).await;
    cluster.judge("Cluster: `kill -9` of two nodes of three").await;
}

pub(crate) async fn cluster_restarted_in_turn() {
    let mut cluster = Cluster::start().await;
    for node in 0..3 {
        cluster.nodes[node].stop().await;
        cluster.recover().await;
        cluster.nodes[node].restart().await;
        cluster.recover().await;
    }
    cluster.judge("Cluster: rolling restart").await;
}

pub(crate) async fn independent_node_killed() {
    let (mut nodes, sites, settings) = independent_pair().await;
    let (mut drill, worker) = flowing(settings).await;
    for node in &mut nodes {
        node.kill();
        drill.recover().await;
        node.restart().await;
        drill.recover().await;
    }
    drill.finish(worker, &sites.each_ref()).await.judge("`kill -9` of each independent node");
}
