//! One broker that dies, stops or stalls.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use lapine::{Bus, CallError, PublishError};
use support::{DEADLINE, Node, Vhost, eventually, within};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::services::{Alarm, Echo, Parcel, connect, topology};
use crate::worker::Worker;

/// A timeout that tests can wait for, and how late a busy machine may make it.
const TIMEOUT: Duration = Duration::from_secs(2);
const SLACK: Duration = Duration::from_secs(5);

async fn provisioned(config: &str) -> (Node, Vhost) {
    let node = Node::start_with(config).await;
    let vhost = node.broker().vhost().await;
    support::provision(&topology(), &vhost.settings()).await;
    (node, vhost)
}

async fn impatient_bus(vhost: &Vhost) -> Bus {
    let mut settings = vhost.settings();
    (settings.publish_timeout, settings.call_timeout) = (TIMEOUT, TIMEOUT);
    settings.shutdown_grace = TIMEOUT;
    connect(&settings).await
}

async fn send_parcel(vhost: &Vhost, id: u64) {
    connect(&vhost.settings()).await.publisher().publish(&Parcel { id }).await.unwrap();
}

pub(crate) async fn a_service_resubscribes_after_its_broker_is_killed() {
    let (mut node, vhost) = provisioned("").await;
    node.save_new_queues().await;
    let (porter, handled) = Worker::recorded("porter", &vhost.settings());
    send_parcel(&vhost, 1).await;
    handled.wait_for(1).await;

    node.kill();
    eventually("the outage to be logged", async || porter.log().contains("cannot reach")).await;
    node.restart().await;
    send_parcel(&vhost, 2).await;
    handled.wait_for(2).await;
    assert!(!porter.log().contains("guest:guest"), "the log holds a password");
}

pub(crate) async fn a_service_waits_for_a_broker_that_starts_later() {
    let (mut node, vhost) = provisioned("").await;
    send_parcel(&vhost, 1).await;
    node.stop().await;

    let mut settings = vhost.settings();
    settings.connect_timeout = TIMEOUT;
    let refused =
        within(TIMEOUT + SLACK, "a bounded wait", Bus::connect(topology(), settings)).await;
    assert!(refused.err().unwrap().to_string().contains("cannot reach RabbitMQ"));

    let (porter, handled) = Worker::recorded("porter", &vhost.settings());
    eventually("the service to try", async || porter.log().contains("cannot reach")).await;
    node.restart().await;
    handled.wait_for(1).await;
}

pub(crate) async fn every_publish_gets_a_result_through_a_broker_restart() {
    let (mut node, vhost) = provisioned("").await;
    let publisher = impatient_bus(&vhost).await.publisher();
    let publishing = join_all((1..=100).map(async |id| {
        sleep(Duration::from_millis(100 * id)).await;
        within(TIMEOUT + SLACK, "a result", publisher.publish(&Parcel { id })).await.map(|_| id)
    }));
    let outage = async {
        sleep(Duration::from_secs(3)).await;
        node.stop().await;
        sleep(Duration::from_secs(3)).await;
        node.restart().await;
    };
    let (results, ()) = tokio::join!(publishing, outage);
    let mut confirmed: BTreeSet<u64> = results.into_iter().flatten().collect();
    assert!((1..100).contains(&confirmed.len()), "the outage missed the publishes: {confirmed:?}");

    eventually("publishing to resume", async || {
        publisher.publish(&Parcel { id: 101 }).await.is_ok()
    })
    .await;
    confirmed.insert(101);
    for message in vhost.client().await.drain("parcels").await {
        confirmed.remove(&serde_json::from_slice::<Parcel>(&message.data).unwrap().id);
    }
    assert_eq!(confirmed, BTreeSet::new(), "these were confirmed and lost");
}

pub(crate) async fn consuming_resumes_after_the_consumer_timeout() {
    let (node, vhost) = provisioned("consumer_timeout = 1000").await;
    // By default a channel looks at its timeouts once a minute.
    node.ctl(&["eval", "application:set_env(rabbit, channel_tick_interval, 200)."]).await;
    let (sleeper, handled) = Worker::recorded("sleeper", &vhost.settings());
    let publisher = connect(&vhost.settings()).await.publisher();

    publisher.publish(&Alarm { id: 1 }).await.unwrap();
    eventually("the closure to be logged", async || sleeper.log().contains("timed out")).await;
    publisher.publish(&Alarm { id: 2 }).await.unwrap();
    handled.wait_for(1).await;
    handled.wait_for(2).await;
}

pub(crate) async fn a_memory_alarm_fails_publishes_in_time_and_spares_consumers() {
    let (node, vhost) = provisioned("").await;
    let bus = impatient_bus(&vhost).await;
    let publisher = bus.publisher();
    publisher.publish(&Parcel { id: 0 }).await.unwrap();
    let backlog = (100..1100).map(|id| format!(r#"{{"id":{id}}}"#));
    vhost.client().await.publish_all("events", "parcel.sent", backlog, Default::default()).await;
    node.raise_memory_alarm().await;

    let publishes = join_all((1..=4).map(async |id| publisher.publish(&Parcel { id }).await));
    for result in within(TIMEOUT + SLACK, "the publishes to end", publishes).await {
        let error = result.unwrap_err();
        assert!(matches!(error, PublishError::OutcomeUnknown { .. }), "{error}");
        assert!(error.to_string().contains("memory"), "the alarm is not named: {error}");
    }
    within(DEADLINE, "the bus to close", bus.close()).await;

    // A service starts, and drains more than its prefetch.
    let (_porter, handled) = Worker::recorded("porter", &vhost.settings());
    handled.wait_for(1099).await;

    node.clear_memory_alarm().await;
    send_parcel(&vhost, 5).await;
    handled.wait_for(5).await;
}

pub(crate) async fn calls_resume_after_a_broker_restart() {
    let (mut node, vhost) = provisioned("").await;
    let _echo = Worker::recorded("echo", &vhost.settings());
    let bus = impatient_bus(&vhost).await;
    let mut id = 0;
    let mut call = async || {
        id += 1;
        let reply = within(TIMEOUT + SLACK, "a call to end", bus.call(&Echo { id })).await;
        reply.inspect(|&reply| assert_eq!(reply, id)).is_ok()
    };
    eventually("a first reply", &mut call).await;

    let restart = async {
        node.stop().await;
        node.restart().await;
    };
    let calling = async {
        eventually("a call to be interrupted", async || !call().await).await;
        support::eventually_within(4 * DEADLINE, "calls to resume", &mut call).await;
    };
    tokio::join!(restart, calling);
}

pub(crate) async fn ten_thousand_calls_all_end_when_the_broker_is_killed() {
    const CALL_TIMEOUT: Duration = Duration::from_secs(10);
    let (mut node, vhost) = provisioned("").await;
    let _echo = Worker::recorded("echo", &vhost.settings());
    let mut settings = vhost.settings();
    settings.call_timeout = CALL_TIMEOUT;
    let bus = connect(&settings).await;
    bus.call(&Echo { id: 0 }).await.unwrap();

    let mut calls = JoinSet::new();
    for id in 0..10_000 {
        let bus = bus.clone();
        calls.spawn(async move { bus.call(&Echo { id }).await.map(|reply| assert_eq!(reply, id)) });
    }
    let mut replies = 0;
    while let Some(result) = within(CALL_TIMEOUT + SLACK, "a call to end", calls.join_next()).await
    {
        match result.unwrap() {
            Ok(()) => replies += 1,
            Err(CallError::ConnectionLost { .. } | CallError::TimedOut { .. }) => {}
            Err(other) => panic!("{other}"),
        }
        if replies == 500 {
            node.kill();
        }
    }
    assert!((500..10_000).contains(&replies), "the kill missed the calls: {replies} replies");
}
