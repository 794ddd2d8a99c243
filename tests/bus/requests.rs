use std::time::Duration;

use futures_util::future::join_all;
use lapin::BasicProperties;
use lapin::types::FieldTable;
use lapine::{Bus, CallError};
use support::eventually;
use tokio::time::sleep;

use crate::fixture::{Backend, Fixture, assert_mentions, millis, on_both, shop, shop_edited};
use crate::shop::{Call, GetQuote, Probe};

fn pricing_with(fields: &str) -> lapine::Topology {
    shop_edited(
        &["pricing"],
        &[("serves: [price.quote]", &format!("serves: [price.quote], {fields}"))],
    )
}

fn spawn_call(bus: &Bus, id: u64) -> tokio::task::JoinHandle<Result<u64, CallError>> {
    let bus = bus.clone();
    tokio::spawn(async move { bus.call(&GetQuote { id }).await })
}

on_both! {
    async fn ten_thousand_calls_at_once_each_get_their_own_reply(backend: Backend) {
        let fixture = Fixture::tuned(backend, shop(&["pricing"]), |s| s.call_timeout *= 2).await;
        let _running = Probe::succeeding().start(&fixture.bus, "pricing").await;
        let replies = join_all((0..10_000).map(|id| spawn_call(&fixture.bus, id))).await;
        assert!(replies.into_iter().map(|reply| reply.unwrap().unwrap()).eq((0..10_000).map(|id| id * 2)));
    }

    async fn a_slow_call_is_overtaken(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["pricing"])).await;
        let (probe, gate) = Probe::gated(|call| call.id % 2 == 0);
        let _running = probe.start(&fixture.bus, "pricing").await;
        let slow: Vec<_> = (0..10).map(|n| spawn_call(&fixture.bus, n * 2)).collect();
        probe.calls(10).await;
        assert_eq!(fixture.bus.call(&GetQuote { id: 3 }).await.unwrap(), 6);
        gate.open();
        assert!(join_all(slow).await.into_iter().map(|r| r.unwrap().unwrap()).eq((0..10).map(|n| n * 4)));
    }

    async fn each_failure_has_its_own_error_and_nothing_runs_twice(backend: Backend) {
        let fixture = Fixture::tuned(backend, pricing_with("timeout: 300ms"), |s| s.max_request_bytes = 1000).await;
        let bus = &fixture.bus;
        let probe = Probe::new(async |call: Call| match call.id {
            1 => anyhow::bail!("no such product"),
            2 => panic!("boom"),
            3 | 4 => std::future::pending().await,
            _ => Ok(()),
        });
        let _running = probe.start(bus, "pricing").await;
        let failure = |result: Result<u64, CallError>| match result {
            Err(CallError::Failed { reason, .. }) => reason,
            other => panic!("{other:?}"),
        };

        assert_eq!(failure(bus.call(&GetQuote { id: 1 }).await), "no such product");
        assert_mentions(failure(bus.call(&GetQuote { id: 2 }).await), &["panicked: boom"]);
        assert_mentions(failure(bus.call(&GetQuote { id: 3 }).await), &["timed out"]);
        let undecodable = failure(bus.call_with_key("price.quote", "secret").await);
        assert!(undecodable.contains("not a valid") && !undecodable.contains("secret"), "{undecodable}");
        let hurried = bus.call_with_timeout(&GetQuote { id: 4 }, millis(250)).await;
        assert!(matches!(hurried, Err(CallError::TimedOut { .. })), "{hurried:?}");
        let mistyped = bus.call_with_key::<String, _>("price.quote", &GetQuote { id: 5 }).await;
        assert!(matches!(mistyped, Err(CallError::BadReply { .. })), "{mistyped:?}");
        assert!(!format!("{mistyped:?}").contains("10"), "it quotes the reply: {mistyped:?}");
        let large = bus.call_with_key::<u64, _>("price.quote", &"x".repeat(1000)).await;
        assert!(matches!(large, Err(CallError::InvalidRequest(_))), "{large:?}");
        assert_mentions(bus.call_with_key::<u64, _>("price.qoute", &1).await.unwrap_err(), &["`price.quote`"]);
        assert_eq!(bus.call(&GetQuote { id: 6 }).await.unwrap(), 12);
        assert!(probe.ids(6).await.into_iter().eq(1..=6));
    }

    async fn a_request_waits_for_its_responder_but_not_past_its_deadline(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["pricing"])).await;
        let expired = fixture.bus.call_with_timeout(&GetQuote { id: 1 }, millis(100)).await;
        assert!(matches!(expired, Err(CallError::TimedOut { .. })), "{expired:?}");
        if backend == Backend::RabbitMq {
            eventually("expiry", async || fixture.client().count("pricing.quotes").await == 0).await;
        }
        let patient = spawn_call(&fixture.bus, 2);
        let probe = Probe::succeeding();
        let _running = probe.start(&fixture.bus, "pricing").await;
        assert_eq!(patient.await.unwrap().unwrap(), 4);
        assert_eq!(probe.ids(1).await, [2]);
    }

    async fn requests_queue_up_through_a_restart(backend: Backend) {
        for fields in ["concurrency: 1", "concurrency: 1, arguments: {x-single-active-consumer: true}"] {
            let fixture = Fixture::new(backend, pricing_with(fields)).await;
            let (probe, gate) = Probe::gated(|_| true);
            let running = probe.start(&fixture.bus, "pricing").await;
            let calls: Vec<_> = (0..20).map(|id| spawn_call(&fixture.bus, id)).collect();
            probe.calls(1).await;
            gate.open_once_stopping(running).await;
            let _running = probe.start(&fixture.bus, "pricing").await;
            assert!(join_all(calls).await.into_iter().map(|r| r.unwrap().unwrap()).eq((0..20).map(|id| id * 2)));
            assert!(probe.ids(20).await.into_iter().eq(0..20));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_lengthen_the_life_of_a_request() {
    let bus = Bus::in_memory(pricing_with("concurrency: 1"));
    let (probe, gate) = Probe::gated(|_| true);
    let running = probe.start(&bus, "pricing").await;
    let call = async |id, seconds| {
        bus.call_with_timeout(&GetQuote { id }, Duration::from_secs(seconds)).await.unwrap_err();
    };
    let restart = async {
        sleep(Duration::from_secs(6)).await;
        gate.open_once_stopping(running).await;
        sleep(Duration::from_secs(4)).await;
        probe.start(&bus, "pricing").await
    };
    // The first holds the worker. The second expires before the stop, and the third after it.
    let (.., _running) = tokio::join!(call(1, 1), call(2, 5), call(3, 9), restart);
    bus.idle().await;
    assert_eq!(probe.ids(1).await, [1]);
}

#[tokio::test]
async fn a_missing_exchange_says_nothing_of_an_http_request_beside_it() {
    let fixture = Fixture::rabbitmq(shop(&["pricing", "users"])).await;
    fixture.client().delete_exchange("lapine.rpc").await;
    let http = tokio::spawn(fixture.bus.http().post("amqp://users.service/").into_future());
    fixture.client().take("users.service").await;

    let typed = fixture.bus.call(&GetQuote { id: 1 }).await;
    assert!(matches!(typed, Err(CallError::NoQueue { .. })), "{typed:?}");
    let http = http.await.unwrap();
    assert!(matches!(http, Err(CallError::ConnectionLost(_))), "{http:?}");
}

#[tokio::test]
async fn a_missing_queue_is_an_error_at_once() {
    let fixture = Fixture::rabbitmq(shop(&["pricing"])).await;
    fixture.client().delete_queue("pricing.quotes").await;
    let result = fixture.bus.call(&GetQuote { id: 1 }).await;
    assert!(matches!(result, Err(CallError::NoQueue { .. })), "{result:?}");
    fixture.client().delete_exchange("lapine.rpc").await;
    let result = fixture.bus.call(&GetQuote { id: 1 }).await;
    assert!(matches!(result, Err(CallError::NoQueue { .. })), "{result:?}");
}

#[tokio::test]
async fn a_lost_connection_ends_the_call_and_the_next_one_works() {
    let fixture = Fixture::rabbitmq(shop(&["pricing"])).await;
    let (proxy, settings) = fixture.vhost().proxy().await;
    let caller = Bus::connect(fixture.topology.clone(), settings).await.unwrap();
    let (probe, _gate) = Probe::gated(|call| call.id == 1);
    let _running = probe.start(&fixture.bus, "pricing").await;
    let interrupted = spawn_call(&caller, 1);
    probe.calls(1).await;
    proxy.cut().await;

    let result = interrupted.await.unwrap();
    assert!(matches!(result, Err(CallError::ConnectionLost(_))), "{result:?}");
    assert_eq!(caller.call(&GetQuote { id: 2 }).await.unwrap(), 4);
    assert_eq!(probe.ids(2).await, [1, 2]);
}

#[tokio::test]
async fn a_request_that_a_lost_responder_held_is_not_run_again() {
    let fixture = Fixture::rabbitmq(shop(&["pricing"])).await;
    let call = spawn_call(&fixture.bus, 1);
    // It stands for a responder whose ack never reached the broker.
    let lost = fixture.vhost().client().await;
    let get = async || {
        lost.channel().basic_get("pricing.quotes".into(), Default::default()).await.unwrap()
    };
    eventually("the request", async || get().await.is_some()).await;
    lost.connection().close(200, "".into()).await.unwrap();

    let probe = Probe::succeeding();
    let _running = probe.start(&fixture.bus, "pricing").await;
    assert_mentions(call.await.unwrap().unwrap_err(), &["may or may not have run"]);
    assert!(probe.so_far().is_empty());
}

#[tokio::test]
async fn a_plain_client_can_take_either_side() {
    let fixture = Fixture::rabbitmq(shop(&["pricing"])).await;
    let client = fixture.client();
    for id in [1, 2] {
        let call = spawn_call(&fixture.bus, id);
        let request = client.take("pricing.quotes").await;
        let (reply_to, correlation) =
            (request.properties.reply_to(), request.properties.correlation_id());
        let properties =
            BasicProperties::default().with_correlation_id(correlation.clone().unwrap());
        // The duplicate must not be taken for the answer to the next call.
        for body in [format!("{id}00"), "666".to_owned()] {
            let (key, options) = (reply_to.clone().unwrap(), Default::default());
            let sending = client.channel().basic_publish(
                "".into(),
                key,
                options,
                body.as_bytes(),
                properties.clone(),
            );
            sending.await.unwrap().await.unwrap();
        }
        assert_eq!(call.await.unwrap().unwrap(), id * 100);
    }

    let _running = Probe::succeeding().start(&fixture.bus, "pricing").await;
    client.declare_queue("replies", FieldTable::default()).await;
    let properties = BasicProperties::default()
        .with_reply_to("replies".into())
        .with_correlation_id("c-9".into());
    client.publish_with("lapine.rpc", "price.quote", r#"{"id":9}"#, properties).await;
    let reply = client.take("replies").await;
    assert_eq!(
        (&reply.data[..], reply.properties.correlation_id()),
        (&b"18"[..], &Some("c-9".into()))
    );
}
