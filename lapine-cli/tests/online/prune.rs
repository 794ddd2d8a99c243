//! `provision --prune` and `delete_queues`.

use lapin::types::{AMQPValue, FieldTable};
use support::eventually;

use crate::inspect::{attach_consumer, hold_one, publish_orders};
use crate::project::{Project, SHOP};

const RUBY: &str = "      ruby.worker: {bindings: {shop.events: order.created}}\n";

fn without_billing() -> String {
    let (start, end) =
        (SHOP.find("      billing.orders").unwrap(), SHOP.find("      pricing").unwrap());
    [&SHOP[..start], &SHOP[end..]].concat()
}

#[tokio::test]
async fn stale_bindings_go_only_with_prune_and_take_their_markers() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let channel = client.channel();
    // Two bindings that differ only in the width of an integer, which JSON cannot show.
    for value in [AMQPValue::ShortInt(1), AMQPValue::LongInt(1)] {
        let mut arguments = FieldTable::default();
        arguments.insert("a".into(), value);
        let (queue, exchange, key) = ("ruby.worker".into(), "shop.events".into(), "a/%.#".into());
        channel.queue_bind(queue, exchange, key, Default::default(), arguments).await.unwrap();
    }
    let (options, arguments) = Default::default();
    channel
        .exchange_bind("legacy".into(), "shop.events".into(), "#".into(), options, arguments)
        .await
        .unwrap();
    project.edit(", \"stock.*.low\"]}", "]}");
    let markers = project.bindings("lapine.bound").await.len();

    project.run("provision", 0).await.says(&["stale", "--prune"]);
    assert_eq!(project.run("drift --json", 1).await.findings().len(), 3);
    project.run("provision --prune", 0).await.says(&["Made 3 changes"]).never_says("lapine.bound");
    project.assert_clean().await;
    assert_eq!(project.bindings("lapine.bound").await.len(), markers - 1);
}

#[tokio::test]
async fn a_queue_dropped_from_the_file_survives_with_its_backlog() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    project.write(&without_billing());
    publish_orders(&client, 3).await;
    project
        .run("provision --prune", 0)
        .await
        .says(&["queue billing.orders: undeclared (3 messages, 0 consumers)"]);
    project.run("drift", 0).await;
    publish_orders(&client, 1).await;
    assert_eq!(client.count("billing.orders").await, 4);
}

#[tokio::test]
async fn queues_are_deleted_only_when_empty_and_unused() {
    tokio::join!(
        a_listed_queue_goes_with_its_family(),
        a_held_message_keeps_its_queue("type: classic"),
        a_held_message_keeps_its_queue("type: quorum"),
        an_unused_delay_queue_goes_once_empty(),
        the_sentinel_of_a_killed_run_is_no_backlog(),
    );
}

async fn a_listed_queue_goes_with_its_family() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    client.publish("lapine.direct", "billing.orders.dead", "{}").await;
    project.write(&(without_billing() + "    delete_queues: [billing.orders, never.existed]\n"));
    project.run("provision", 0).await.says(&["draining", "billing.orders.dead has 1 message"]);
    project.run("drift", 1).await;
    publish_orders(&client, 1).await;
    assert_eq!(client.count("billing.orders").await, 0);

    project.run("dead drop billing.orders --all", 0).await;
    let (channel, _consumer) = attach_consumer(&client, "billing.orders").await;
    project.run("provision", 0).await.says(&["billing.orders has 0 messages, 1 consumer"]);
    channel.close(200, "gone".into()).await.unwrap();
    eventually("the consumer to go", async || client.consumers("billing.orders").await == 0).await;
    project.run("provision", 0).await.says(&["removed queue billing.orders"]);
    project.assert_clean().await;
}

async fn a_held_message_keeps_its_queue(kind: &str) {
    let project =
        Project::provisioned(&SHOP.replace("worker: {", &format!("worker: {{{kind}, "))).await;
    let client = project.vhost.client().await;
    client.publish("shop.events", "order.created", "").await;
    let holder = hold_one(&client, "ruby.worker").await;
    project.write(&SHOP.replace(RUBY, "    delete_queues: [ruby.worker]\n"));
    project.run("provision", 0).await.says(&["draining"]);
    holder.close(200, "crashed".into()).await.unwrap();
    assert!(client.take("ruby.worker").await.data.is_empty());
    assert_eq!(client.count("ruby.worker").await, 0, "the sentinel was left behind");
}

async fn an_unused_delay_queue_goes_once_empty() {
    let project = Project::provisioned(&SHOP.replace("[1s]", "[1s, 1h]")).await;
    let client = project.vhost.client().await;
    let delay = "billing.orders.retry.1h";
    client.publish("lapine.direct", delay, "{}").await;
    project.write(SHOP);
    project.run("provision", 0).await.says(&["no retry uses this delay"]);
    assert_eq!(project.bindings(delay).await.len(), 1);
    project.run("provision --prune", 0).await.says(&["draining"]);
    assert!(project.bindings(delay).await.is_empty());
    client.take(delay).await;
    project.run("provision --prune", 0).await.says(&["removed"]);
    project.assert_clean().await;
}

async fn the_sentinel_of_a_killed_run_is_no_backlog() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    // A held message keeps the run waiting, with its sentinel out, until it is killed.
    publish_orders(&client, 1).await;
    let holder = hold_one(&client, "ruby.worker").await;
    project.edit(RUBY, "    delete_queues: [ruby.worker]\n");
    let mut doomed = project.start_until("provision", "proving").await;
    eventually("the sentinel", async || project.vhost.depth("ruby.worker").await == Some(2)).await;
    doomed.kill().await.unwrap();
    holder.basic_ack(1, Default::default()).await.unwrap();
    eventually("the sentinel to return", async || client.count("ruby.worker").await == 1).await;
    project.run("provision", 0).await.says(&["removed queue ruby.worker"]);
    project.assert_clean().await;
}
