//! More than one broker.

use lapine::{Nodes, Settings};
use support::{Node, Vhost, eventually};

use crate::services::{Echo, Ticket, connect, topology};
use crate::worker::Worker;

/// Settings with the addresses of all these nodes.
pub(crate) fn across(nodes: &[Node], vhost: &Vhost, kind: Nodes) -> Settings {
    let brokers: Vec<_> = nodes.iter().map(Node::broker).collect();
    let list = |url: fn(&_) -> &str| brokers.iter().map(url).collect::<Vec<_>>().join(",");
    let mut settings = vhost.settings();
    settings.url = list(support::Broker::url);
    settings.management_url = Some(list(support::Broker::management_url));
    settings.nodes = kind;
    settings
}

/// Two unclustered nodes, the vhost that is yet to be provisioned on each, and settings for both.
pub(crate) async fn independent_pair() -> ([Node; 2], [Vhost; 2], Settings) {
    let nodes: [Node; 2] = tokio::join!(Node::start(), Node::start()).into();
    let sites = nodes.each_ref().map(|node| Vhost::named(&node.broker(), "pair"));
    let settings = across(&nodes, &sites[0], Nodes::Independent);
    (nodes, sites, settings)
}

pub(crate) async fn retries_and_replies_stay_on_their_independent_node() {
    let (_nodes, sites, settings) = independent_pair().await;
    support::provision(&topology(), &settings).await;
    let (_clerk, handled) = Worker::recorded("clerk", &settings);
    let _echo = Worker::recorded("echo", &settings);

    for (site, base) in sites.iter().zip([0, 200]) {
        let (retried, hopeless) = (Ticket { id: base + 7 }, Ticket { id: base + 99 });
        assert!(retried.needs_a_retry() && hopeless.is_hopeless());
        // This bus and this client know one node, and a reply through the other could not reach them.
        let (bus, client) = (connect(&site.settings()).await, site.client().await);
        assert_eq!(bus.call(&Echo { id: base }).await.unwrap(), base);

        // With no way back to the work queue, the retry shows where it was sent.
        client.unbind("tickets", "lapine.direct", "tickets").await;
        client.declare_queue("returns", Default::default()).await;
        client.bind("returns", "lapine.direct", "tickets").await;
        bus.publisher().publish(&retried).await.unwrap();
        bus.publisher().publish(&hopeless).await.unwrap();
        for (queue, ticket) in [("returns", retried), ("tickets.dead", hopeless)] {
            assert_eq!(client.take(queue).await.data, serde_json::to_vec(&ticket).unwrap());
        }
    }

    let publisher = connect(&settings).await.publisher();
    for id in 10..20 {
        publisher.publish(&Ticket { id }).await.unwrap();
    }
    eventually("each ticket to be handled once", async || {
        let mut numbers = handled.numbers();
        numbers.sort_unstable();
        numbers.into_iter().eq(10..20)
    })
    .await;
}
