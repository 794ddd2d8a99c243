//! What goes wrong on a broker that stays up. tests/faults has the brokers that do not.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use lapine::{Bus, PublishError, ResultExt};
use serde_json::json;
use support::eventually;

use crate::fixture::{Fixture, assert_mentions, billing_with, header, millis, shop};
use crate::shop::{Call, OrderCreated, OrderPaid, Probe, publish_orders};

fn failing_for_good(call: Call) -> std::future::Ready<anyhow::Result<()>> {
    std::future::ready(if call.id == 1 {
        Err("no").permanent().map_err(Into::into)
    } else {
        Ok(())
    })
}

#[tokio::test]
async fn publishing_goes_on_when_an_operator_closes_the_connection() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let mut closing = std::pin::pin!(fixture.vhost().close_connections(2).fuse());
    let mut receipts = BTreeSet::new();
    let publisher = fixture.bus.publisher();
    let mut left = u32::MAX;
    while left > 0 {
        if (&mut closing).now_or_never().is_some() {
            left = 100;
        }
        receipts.insert(
            publisher.publish(&OrderCreated { id: 1 }).await.unwrap().message_id().to_owned(),
        );
        left -= 1;
    }
    let probe = Probe::succeeding();
    let _running = probe.start(&fixture.bus, "billing").await;
    let handled =
        || probe.so_far().iter().map(|call| call.meta.message_id().unwrap().to_owned()).collect();
    eventually("every receipted id", async || receipts == handled()).await;
}

#[tokio::test]
async fn a_deleted_queue_is_reported_never_declared_and_consumed_once_it_is_back() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let probe = Probe::succeeding();
    let running = probe.start(&fixture.bus, "billing").await;
    assert_eq!(running.health().to_string(), "healthy");

    fixture.client().delete_queue("billing.orders").await;
    eventually("the report", async || {
        running.health().to_string().contains("no queue 'billing.orders'")
    })
    .await;
    assert!(!running.health().is_healthy() && running.health().disconnected.is_none());
    assert!(
        fixture
            .vhost()
            .management()
            .find(&fixture.vhost().path("queues", "billing.orders"))
            .await
            .is_none()
    );

    fixture.provision().await;
    publish_orders(&fixture.bus, [1]).await;
    assert_eq!(probe.ids(1).await, [1]);
    assert!(running.health().is_healthy());
}

#[tokio::test]
async fn with_no_delay_queue_a_failure_is_parked() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let _running = Probe::failing_once().start(&fixture.bus, "billing").await;
    fixture.client().delete_queue("billing.orders.retry.100ms").await;
    publish_orders(&fixture.bus, [1]).await;
    assert_eq!(fixture.parked("billing.orders", 1).await[0].error, "try again");
}

#[tokio::test]
async fn with_no_dead_queue_the_original_waits_and_others_flow() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let probe = Probe::new(failing_for_good);
    let running = probe.start(&fixture.bus, "billing").await;
    fixture.client().delete_queue("billing.orders.dead").await;
    publish_orders(&fixture.bus, 1..=300).await;
    probe.calls(300).await;
    running.shutdown().await;
    assert_eq!(probe.so_far().len(), 300, "it spun");
    eventually("the original's return", async || {
        fixture.client().count("billing.orders").await == 1
    })
    .await;
    fixture.provision().await;

    let probe = Probe::new(failing_for_good);
    let _running = probe.start(&fixture.bus, "billing").await;
    assert_eq!(fixture.parked("billing.orders", 1).await[0].body, br#"{"id":1}"#);
}

#[tokio::test]
async fn a_copy_that_a_full_dead_queue_refuses_is_stored_once_there_is_room() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let (client, probe) = (fixture.client(), Probe::new(failing_for_good));
    let _running = probe.start(&fixture.bus, "billing").await;
    client.delete_queue("billing.orders.dead").await;
    let full =
        json!({"durable": true, "arguments": {"x-max-length": 1, "x-overflow": "reject-publish"}});
    fixture
        .vhost()
        .management()
        .put(&fixture.vhost().path("queues", "billing.orders.dead"), full)
        .await;
    client.bind("billing.orders.dead", "lapine.direct", "billing.orders.dead").await;
    client.publish("lapine.direct", "billing.orders.dead", "filler").await;
    publish_orders(&fixture.bus, 1..=300).await;
    probe.calls(300).await;

    assert_eq!(client.take("billing.orders.dead").await.data, b"filler");
    assert_eq!(fixture.parked("billing.orders", 1).await[0].body, br#"{"id":1}"#);
    assert_eq!(probe.so_far().len(), 300);
}

#[tokio::test]
async fn a_message_that_keeps_killing_its_process_is_parked_without_its_neighbours() {
    let fixture =
        Fixture::rabbitmq(billing_with(&["retry: []", "concurrency: 1", "prefetch: 8"])).await;
    publish_orders(&fixture.bus, 0..6).await;
    let client = fixture.client();
    let mut handled = BTreeSet::new();
    // The broker hands it out once, and then as often again as its delivery limit.
    for _ in 0..=20 {
        let mut settings = fixture.vhost().settings();
        settings.shutdown_grace = millis(1);
        let process = Bus::connect(fixture.topology.clone(), settings).await.unwrap();
        let (probe, _never_opened) = Probe::gated(|call| call.id == 0);
        let _running = probe.start(&process, "billing").await;
        eventually("the killer", async || probe.so_far().iter().any(|call| call.id == 0)).await;
        handled.extend(probe.so_far().iter().map(|call| call.id));
        process.close().await;
    }
    let parked = client.take("billing.orders.dead").await;
    assert_eq!(parked.data, br#"{"id":0}"#);
    assert!(format!("{:?}", header(&parked, "x-death")).contains("FieldTable"));
    assert!(handled.into_iter().eq(0..6));
}

#[tokio::test]
async fn a_per_instance_queue_comes_back_and_the_outage_is_reported() {
    let fixture = Fixture::rabbitmq(shop(&["web"])).await;
    let (proxy, settings) = fixture.vhost().proxy().await;
    let bus = Bus::connect(fixture.topology.clone(), settings).await.unwrap();
    let probe = Probe::succeeding();
    let running = probe.start(&bus, "web").await;

    proxy.refuse().await;
    proxy.cut().await;
    eventually("the report", async || {
        running.health().disconnected.is_some() && !running.health().queues[0].consuming
    })
    .await;
    for queue in fixture.vhost().list("queues").await {
        fixture.client().delete_queue(queue["name"].as_str().unwrap()).await;
    }
    proxy.restore().await;

    eventually("recovery", async || running.health().is_healthy()).await;
    fixture.bus.publisher().publish(&OrderPaid { id: 1 }).await.unwrap();
    assert_eq!(probe.ids(1).await, [1]);
}

#[tokio::test]
async fn at_its_deadline_a_publish_says_whether_the_broker_may_have_it() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let (proxy, mut settings) = fixture.vhost().proxy().await;
    (settings.publish_timeout, settings.max_in_flight) = (millis(1500), 4);
    let bus = Bus::connect(fixture.topology.clone(), settings).await.unwrap();
    publish_orders(&bus, [0]).await;

    proxy.go_silent().await;
    let outcomes = bus.publisher().publish_all((1..=100).map(|id| OrderCreated { id })).await;
    let (sent, held_back) = outcomes.split_at(4);
    assert!(sent.iter().all(|o| matches!(o, Err(PublishError::OutcomeUnknown { .. }))), "{sent:?}");
    assert!(
        held_back.iter().all(|o| matches!(o, Err(PublishError::NotSent { .. }))),
        "{held_back:?}"
    );

    proxy.refuse().await;
    proxy.cut().await;
    let publisher = bus.publisher();
    let unsent = async || publisher.publish(&OrderCreated { id: 101 }).await.unwrap_err();
    eventually("the outage to be seen", async || {
        unsent().await.to_string().contains("cannot reach")
    })
    .await;
    assert_mentions(unsent().await, &["was not sent"]);
    // Publishes that were given up on, or dropped, must have freed their room.
    (0..100).for_each(|_| {
        assert!(publisher.publish(&OrderCreated { id: 102 }).now_or_never().is_none());
    });
    proxy.restore().await;
    eventually("a publish", async || publisher.publish(&OrderCreated { id: 103 }).await.is_ok())
        .await;

    let stored = fixture.client().drain("billing.orders").await;
    let ids: BTreeSet<_> = stored
        .iter()
        .map(|m| serde_json::from_slice::<OrderCreated>(&m.data).unwrap().id)
        .collect();
    assert!(ids.range(5..103).next().is_none(), "{ids:?}");
}

/// A broker that is busy delivering sends no heartbeats.
#[tokio::test]
async fn a_stream_of_deliveries_is_not_taken_for_silence() {
    let fixture = Fixture::rabbitmq(billing_with(&["retry: []", "type: classic"])).await;
    let (proxy, mut settings) = fixture.vhost().proxy().await;
    settings.heartbeat = millis(2000);
    let bus = Bus::connect(fixture.topology.clone(), settings).await.unwrap();
    let _running = Probe::succeeding().start(&bus, "billing").await;
    let started = std::time::Instant::now();
    while started.elapsed() < millis(7000) {
        publish_orders(&fixture.bus, [1]).await;
        tokio::time::sleep(millis(50)).await;
    }
    assert_eq!(proxy.accepted(), 2);
}
