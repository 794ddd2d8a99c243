//! `provision --migrate`. Proving a queue empty takes seconds, so slow cases share a test.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::json;
use support::eventually;

use crate::inspect::{attach_consumer, hold_one, publish_orders, stuck_service};
use crate::project::{Project, SHOP, finish};

const RUBY: &str = "ruby.worker: {bindings";

#[tokio::test]
async fn rebuilds_keep_every_message() {
    tokio::join!(
        a_plain_queue_keeps_bodies_keys_and_properties(),
        a_plain_queue_becomes_a_work_queue(),
        a_held_message_delays_the_delete(),
        a_consumer_that_never_lets_go_stops_the_migration(),
        two_migrations_take_turns(),
        a_byte_limit_is_weighed_against_the_backlog(),
        a_foreign_consumer_is_refused(),
        a_client_that_polls_is_refused(),
    );
}

#[tokio::test]
async fn renames_keep_every_message() {
    tokio::join!(
        a_rename_takes_retries_and_parked_messages(),
        a_rename_waits_for_the_old_consumers(),
        a_rename_ends_although_a_client_keeps_binding_the_old_queue(),
    );
}

async fn a_plain_queue_keeps_bodies_keys_and_properties() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    client.bind("ruby.worker", "legacy", "").await;
    let mut headers = FieldTable::default();
    headers.insert("tries".into(), AMQPValue::ShortInt(3));
    let properties = BasicProperties::default()
        .with_headers(headers.clone())
        .with_message_id("m-1".into())
        .with_priority(4)
        .with_delivery_mode(2)
        .with_content_type("application/octet-stream".into());
    client.publish_with("legacy", "any.key", b"\xff\x00", properties.clone()).await;
    client.publish("legacy", "", "").await;

    project.edit(RUBY, "ruby.worker: {type: quorum, bindings");
    project.run("provision --migrate", 0).await.says(&["rebuilt, 2 messages moved", "stale"]);

    let [first, second] = &client.drain("ruby.worker").await[..] else {
        panic!("not two messages")
    };
    assert_eq!((first.routing_key.as_str(), &first.data[..]), ("any.key", &b"\xff\x00"[..]));
    let mut arrived = first.properties.headers().clone().unwrap().inner().clone();
    // A quorum queue adds this to what it hands out.
    arrived.remove("x-delivery-count");
    assert_eq!(first.properties.clone().with_headers(arrived.into()), properties);
    assert_eq!((second.routing_key.as_str(), second.data.len()), ("", 0));
    assert_eq!(project.bindings("ruby.worker").await, ["legacy ", "shop.events order.created"]);
}

async fn a_plain_queue_becomes_a_work_queue() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 50).await;
    project.edit(RUBY, "ruby.worker: {service: ruby, bindings");
    project.run("provision --migrate", 0).await;
    project.assert_clean().await;
    let orders = client.drain("ruby.worker").await;
    assert_eq!(orders.len(), 50);
    let headers = orders[0].properties.headers().clone().unwrap();
    assert_eq!(headers.inner()["lapine-key"], AMQPValue::LongString("order.created".into()));
}

async fn a_held_message_delays_the_delete() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    // Empty bodies, so that the size of the queue cannot give them away.
    client.publish_all("shop.events", "order.created", ["", ""], Default::default()).await;
    let (service, _consumer) = stuck_service(&client, "billing.orders").await;
    let holders = [hold_one(&client, "ruby.worker").await, service];
    project.edit(RUBY, "ruby.worker: {type: quorum, bindings");
    project.edit("1000000", "2000000");
    let migration = project.command("provision --migrate").spawn().unwrap();
    for queue in ["ruby.worker", "billing.orders"] {
        let path = project.vhost.path("queues", queue);
        let shows_sentinel = async || {
            project.vhost.management().get(&path).await["message_bytes"].as_u64() > Some(0)
        };
        eventually("statistics with the sentinel in them", shows_sentinel).await;
    }
    for holder in holders {
        holder.close(200, "crashed".into()).await.unwrap();
    }
    finish(migration, 0).await;
    assert_eq!((client.count("ruby.worker").await, client.count("billing.orders").await), (2, 2));
    project.assert_clean().await;
}

async fn a_consumer_that_never_lets_go_stops_the_migration() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 3).await;
    let (holder, _consumer) = stuck_service(&client, "billing.orders").await;
    project.edit("1000000", "2000000");
    project.edit("[order.created, \"stock.*", "[order.created, order.paid, \"stock.*");
    let stopped = project.run("provision --migrate --patience 11s", 1).await;
    stopped.says(&["back in service"]).never_says("created binding");
    holder.close(200, "crashed".into()).await.unwrap();
    eventually("all three to be ready", async || client.count("billing.orders").await == 3).await;
    project.write(SHOP);
    project.assert_clean().await;
}

async fn two_migrations_take_turns() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 50).await;
    project.edit("1000000", "2000000");
    let first = project.start_until("provision --migrate", "diverting").await;
    project.run("provision --migrate", 0).await.never_says("migrated");
    finish(first, 0).await.says(&["rebuilt, 50 messages moved"]);
    assert_eq!(client.count("billing.orders").await, 50);
    project.assert_clean().await;
}

async fn a_byte_limit_is_weighed_against_the_backlog() {
    let project = Project::provisioned(SHOP).await;
    publish_orders(&project.vhost.client().await, 10).await;
    project.edit(RUBY, "ruby.worker: {arguments: {x-max-length-bytes: 79}, bindings");
    project.run("provision --migrate --dry-run", 1).await.says(&["max-length-bytes of 79"]);
    project.edit("bytes: 79", "bytes: 80");
    project.run("provision --migrate --dry-run", 0).await.says(&["would migrate"]);
}

async fn a_foreign_consumer_is_refused() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let _consumer = attach_consumer(&client, "ruby.worker").await;
    project.edit(RUBY, "ruby.worker: {type: quorum, bindings");
    project
        .run("provision --migrate", 1)
        .await
        .says(&["`bunny-1` is not lapine's", "Nothing was changed"]);
    assert_eq!(client.consumers("ruby.worker").await, 1);
}

async fn a_client_that_polls_is_refused() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 1).await;
    let _holder = hold_one(&client, "billing.orders").await;
    project.edit("1000000", "2000000");
    project.run("provision --migrate", 1).await.says(&["basic.get", "Nothing was changed"]);
}

async fn a_rename_ends_although_a_client_keeps_binding_the_old_queue() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let _consumer = attach_consumer(&client, "ruby.worker").await;
    project.edit(RUBY, "ruby.jobs: {renamed_from: ruby.worker, bindings");
    let rebinding = async {
        loop {
            client.bind("ruby.worker", "legacy", "").await;
            client.publish("legacy", "", "{}").await;
        }
    };
    let run = tokio::select! {
        run = project.run("provision --migrate", 0) => run,
        never = rebinding => never,
    };
    run.says(&["draining queue ruby.worker"]);
}

async fn a_rename_takes_retries_and_parked_messages() {
    let project = Project::provisioned(&SHOP.replace("[1s]", "[1h, 2h]")).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 5).await;
    for member in ["dead", "retry.1h", "retry.2h"] {
        client.publish("lapine.direct", &format!("billing.orders.{member}"), "{}").await;
    }
    project.edit("billing.orders:", "billing.work:\n        renamed_from: billing.orders");
    project.edit("[1h, 2h]", "[1h]");
    project.run("provision", 1).await.says(&["rename to billing.work is pending", "--migrate"]);
    assert!(!project.has_queue("billing.work").await);

    project.run("provision --migrate", 0).await.says(&["8 messages moved"]);
    for (queue, count) in
        [("billing.work", 6), ("billing.work.dead", 1), ("billing.work.retry.1h", 1)]
    {
        assert_eq!(client.count(queue).await, count, "{queue}");
    }
    project.assert_clean().await;
    assert!(!project.names("queues").await.iter().any(|name| name.starts_with("billing.orders")));
}

async fn a_rename_waits_for_the_old_consumers() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let (channel, _consumer) = attach_consumer(&client, "ruby.worker").await;
    publish_orders(&client, 2).await;
    project.edit(RUBY, "ruby.jobs: {renamed_from: ruby.worker, bindings");
    project.run("provision --migrate", 0).await.says(&["draining", "1 consumer"]);
    project.run("provision", 0).await.says(&["draining"]);
    project.run("drift", 1).await;
    publish_orders(&client, 1).await;
    assert_eq!(client.count("ruby.jobs").await, 1);

    channel.close(200, "gone".into()).await.unwrap();
    eventually("its messages to return", async || client.count("ruby.worker").await == 2).await;
    project.run("provision --migrate", 0).await;
    assert_eq!(client.count("ruby.jobs").await, 3);
    project.assert_clean().await;
}

#[tokio::test]
async fn a_run_killed_between_the_delete_and_the_declare_is_finished() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let holding = "lapine.migrate.ruby.worker";
    let queue = json!({"durable": true, "arguments": {"x-queue-type": "quorum"}});
    project.vhost.management().put(&project.vhost.path("queues", holding), queue).await;
    client.bind(holding, "shop.events", "order.created").await;
    client.delete_queue("ruby.worker").await;
    publish_orders(&client, 7).await;

    project.run("provision", 1).await.says(&["migration is unfinished", "7 messages"]);
    project.run("provision --amqp-only", 1).await.says(&["migration is unfinished"]);
    project.run("provision --migrate", 0).await;
    assert_eq!(client.count("ruby.worker").await, 7);
    project.assert_clean().await;
}

#[tokio::test]
async fn a_message_from_the_default_exchange_stops_it_however_often_it_is_tried() {
    let limited = "ruby.worker: {type: quorum, arguments: {x-delivery-limit: 1}, bindings";
    let project = Project::provisioned(&SHOP.replace(RUBY, limited)).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 3).await;
    client.publish("", "ruby.worker", "by name").await;
    publish_orders(&client, 3).await;
    for change in [
        "ruby.worker: {bindings",
        "ruby.worker: {type: quorum, bindings",
        "ruby.worker: {service: ruby, bindings",
    ] {
        project.write(&SHOP.replace(RUBY, change));
        project.run("provision --migrate", 1).await.says(&["default exchange", "back in service"]);
        assert_eq!(project.bindings("ruby.worker").await, ["shop.events order.created"]);
    }
    let mut keys =
        Vec::from_iter(client.drain("ruby.worker").await.iter().map(|m| m.routing_key.to_string()));
    keys.sort();
    assert_eq!(keys, [["order.created"; 6].as_slice(), &["ruby.worker"]].concat());
}

#[tokio::test]
async fn what_is_unsafe_is_refused_before_anything_is_touched() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 5).await;
    let before = (project.names("queues").await, project.vhost.list("bindings").await);
    let with = |field: &str| (RUBY, format!("ruby.worker: {{{field}, bindings"));
    for ((from, to), reason) in [
        (with("type: stream"), "a stream cannot"),
        (with("arguments: {x-max-length: 4}"), "max-length of 4 could discard"),
        (with("arguments: {x-message-ttl: 60000}"), "message-ttl of 60000 could discard"),
        (with("arguments: {x-dead-letter-routing-key: k}"), "the broker rejects"),
        (("serves: http", "serves: http, type: quorum".to_owned()), "it has no bindings"),
        (("type: fanout", "type: direct".to_owned()), "an exchange cannot be migrated"),
    ] {
        project.write(&(SHOP.replace(from, &to) + "      extra: {}\n"));
        project.run("provision --migrate --dry-run", 1).await.says(&[reason]);
        project.run("provision --migrate", 1).await.says(&[reason, "Nothing was changed"]);
    }
    project.set_policy("policies", "all", "^lapine", json!({"message-ttl": 60000})).await;
    project.write(&SHOP.replace("1000000", "2000000"));
    project.run("provision --migrate", 1).await.says(&["lapine.migrate.billing.orders"]);

    eventually("the lock to be gone", async || !project.has_queue("lapine.lock").await).await;
    assert_eq!((project.names("queues").await, project.vhost.list("bindings").await), before);
    assert_eq!(client.count("ruby.worker").await, 5);
}
