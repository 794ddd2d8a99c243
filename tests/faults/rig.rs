//! The test tools' own promises: they leave nothing behind.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};

use anyhow::Result;
use lapine::Topology;
use lapine::testing::TestBroker;
use support::{Broker, Node, eventually};

use crate::worker::Worker;

pub(crate) async fn a_killed_test_leaves_no_broker_behind() {
    let (mut owner, output) = Worker::recorded("broker-owner", &Broker::shared().await.settings());
    let has_started = async || output.numbers().len() == 2;
    support::eventually_within(4 * support::DEADLINE, "a broker to start", has_started).await;
    let listens = |port: &u64| TcpStream::connect((Ipv4Addr::LOCALHOST, *port as u16)).is_ok();
    let folder = owner.log();
    let has_data = || fs::exists(folder.trim()).unwrap();
    assert!(output.numbers().iter().all(listens) && has_data());

    owner.kill().await;
    let is_gone = async || !output.numbers().iter().any(listens) && !has_data();
    eventually("the broker, its port mapper and its data to go", is_gone).await;
}

/// Starts a node, prints its port and its port mapper's, logs its folder, and waits to be killed.
pub(crate) async fn own_a_broker() -> Result<()> {
    let node = Node::start().await;
    let variables = r#"[os:getenv("HOME"), os:getenv("ERL_EPMD_PORT")]."#;
    let [folder, mapper_port]: [String; 2] =
        serde_json::from_str(&node.ctl(&["eval", variables]).await)?;
    eprintln!("{folder}");
    println!("{mapper_port}\n{}", node.broker().url().rsplit(':').next().unwrap());
    std::future::pending().await
}

pub(crate) async fn a_test_broker_is_private_and_removed() {
    let file = "
vhosts:
  unused: {}
  shop:
    exchanges: {events: {keys: [order.created]}}
    queues: {orders: {service: billing, bindings: {events: order.created}}}
    permissions: {billing: {configure: '^$', write: '.*', read: '.*'}}";
    let topology = Topology::parse("topology.yml", file).unwrap().vhost("shop");
    let (one, other) =
        tokio::join!(TestBroker::start(topology.clone()), TestBroker::start(topology));
    one.bus().await.publisher().publish_with_key("order.created", &7).await.unwrap();

    let broker = Broker::shared().await;
    for (test_broker, count) in [(one, 1), (other, 0)] {
        let name = test_broker.settings().vhost.unwrap();
        let client = support::Client::connect(&format!("{}/{name}", broker.url())).await;
        assert_eq!(client.count("orders").await, count);
        drop(test_broker);
        assert_eq!(broker.management().find(&format!("vhosts/{name}")).await, None);
    }
}
