use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use lapine::middleware::{Delivery, Handled, Next};
use lapine::{Json, Permanent, Publisher, ResultExt, State, consumer, handlers};
use serde_json::json;
use support::eventually;
use tower::layer::layer_fn;
use tower::limit::{ConcurrencyLimitLayer, RateLimitLayer};
use tower::{ServiceExt, service_fn};

use crate::fixture::{
    Backend, Fixture, assert_mentions, billing_with, millis, on_both, shop, shop_edited,
};
use crate::shop::{Call, OrderCreated, OrderPaid, Probe, StockLow, publish_orders};

#[consumer("order.created", queue = "billing.orders")]
async fn pay(
    order: Json<OrderCreated>,
    given: Publisher,
    kept: State<Publisher>,
) -> anyhow::Result<()> {
    let id = order.id;
    kept.publish(&OrderPaid { id }).await?;
    tokio::spawn(async move { given.publish(&OrderPaid { id }).await }).await??;
    Ok(())
}

on_both! {
    async fn an_enum_is_decoded_by_its_key(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["mail"])).await;
        let probe = Probe::succeeding();
        let _running = probe.start(&fixture.bus, "mail").await;
        fixture.bus.publisher().publish(&OrderCreated { id: 1 }).await.unwrap();
        fixture.bus.publisher().publish(&OrderPaid { id: 2 }).await.unwrap();
        assert_eq!(probe.ids(2).await, [1, 1002]);
    }

    async fn a_retry_keeps_its_key_placeholders_id_and_headers(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["stock"])).await;
        let probe = Probe::failing_once();
        let _running = probe.start(&fixture.bus, "stock").await;
        let started = Instant::now();
        let publisher = fixture.bus.publisher().with_header("tenant", "acme");
        let receipt = publisher.publish(&StockLow { region: "eu".into(), id: 1 }).await.unwrap();

        for (Call { meta, .. }, attempt) in probe.calls(2).await.iter().zip(1..) {
            assert_eq!((meta.exchange(), meta.key(), meta.attempt()), ("shop.events", "stock.eu.low", attempt));
            assert_eq!(meta.placeholder("region"), Some("eu"));
            assert_eq!(meta.message_id(), Some(receipt.message_id()));
            assert_eq!(meta.headers()["tenant"].as_str(), Some("acme"));
        }
        assert!(started.elapsed() >= millis(100), "the retry did not wait");
    }

    async fn a_message_that_always_fails_is_parked_and_bothers_no_other_queue(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["billing", "mail"])).await;
        let billing = Probe::new(async |_| Err(anyhow::anyhow!("no route to bank")).context("charging"));
        let mail = Probe::succeeding();
        let _running = (billing.start(&fixture.bus, "billing").await, mail.start(&fixture.bus, "mail").await);
        let receipt = fixture.bus.publisher().publish(&OrderCreated { id: 7 }).await.unwrap();

        let [parked] = &fixture.parked("billing.orders", 1).await[..] else { panic!("not one") };
        assert_eq!((&*parked.key, parked.attempts), ("order.created", 3));
        assert_eq!(parked.error, "charging: no route to bank");
        assert_eq!(parked.id.as_deref(), Some(receipt.message_id()));
        assert_eq!(parked.body, br#"{"id":7}"#);
        assert!(billing.so_far().iter().map(|call| call.meta.attempt()).eq(1..=3));
        assert_eq!(mail.ids(1).await, [7]);
    }

    async fn a_permanent_error_and_a_bad_body_are_parked_at_once(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["billing"])).await;
        let probe = Probe::new(async |_| Ok(Err("é".repeat(5000)).permanent()?));
        let _running = probe.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, [1]).await;
        fixture.bus.publisher().publish_with_key("order.created", &json!({"id": "x"})).await.unwrap();

        let mut parked = fixture.parked("billing.orders", 2).await;
        parked.sort_by_key(|parked| parked.error.len());
        assert!(parked.iter().all(|parked| parked.attempts == 1));
        assert_mentions(&parked[0].error, &["OrderCreated", "expected u64", "column 9"]);
        assert_eq!(parked[1].error, "é".repeat(512));
        assert_eq!(probe.so_far().len(), 1);
    }

    async fn a_panic_and_a_timeout_are_failures_like_any_other(backend: Backend) {
        let topology = billing_with(&["retry: [50ms]", "timeout: 200ms", "concurrency: 1"]);
        let fixture = Fixture::new(backend, topology).await;
        let probe = Probe::new(async |call: Call| match call.id {
            1 => panic!("boom {}", call.id),
            2 => std::future::pending().await,
            _ => Ok(()),
        });
        let _running = probe.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, 1..=3).await;

        let mut errors: Vec<_> = fixture.parked("billing.orders", 2).await.into_iter().map(|p| p.error).collect();
        errors.sort();
        assert_eq!(errors, ["the handler panicked: boom 1", "the handler timed out after 200ms"]);
        assert_eq!(probe.ids(5).await, [1, 1, 2, 2, 3]);
    }

    async fn concurrency_is_reached_and_never_passed(backend: Backend) {
        let fixture = Fixture::new(backend, billing_with(&["retry: []", "concurrency: 5"])).await;
        let gauge = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0), tokio::sync::Barrier::new(5)));
        let seen = gauge.clone();
        let probe = Probe::new(move |_| {
            let gauge = gauge.clone();
            async move {
                let (now, most, all_five) = &*gauge;
                most.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                all_five.wait().await;
                now.fetch_sub(1, Ordering::SeqCst);
                Ok(())
            }
        });
        publish_orders(&fixture.bus, 0..100).await;
        let _running = probe.start(&fixture.bus, "billing").await;
        probe.calls(100).await;
        assert_eq!(seen.1.load(Ordering::SeqCst), 5);
    }

    async fn a_slow_message_stalls_no_other_and_is_not_acked_with_them(backend: Backend) {
        let topology = billing_with(&["retry: []", "concurrency: 2", "prefetch: 8"]);
        let fixture = Fixture::tuned(backend, topology, |s| s.shutdown_grace = millis(300)).await;
        let (probe, _gate) = Probe::gated(|call| call.id == 0);
        let running = probe.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, 0..200).await;
        probe.calls(200).await;
        running.shutdown().await;

        let next = Probe::succeeding();
        let _running = next.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, [200]).await;
        assert_eq!(next.ids(2).await, [0, 200]);
    }

    async fn processes_of_a_service_share_a_work_queue_and_each_hear_a_broadcast(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["billing", "web"])).await;
        let bus = &fixture.bus;
        let (one, other) = (Probe::succeeding(), Probe::succeeding());
        let _billing = (one.start(bus, "billing").await, other.start(bus, "billing").await);
        publish_orders(bus, 0..100).await;
        eventually("all orders", async || one.so_far().len() + other.so_far().len() == 100).await;
        assert!(!one.so_far().is_empty() && !other.so_far().is_empty());

        let (good, failing) = (Probe::succeeding(), Probe::new(async |_| anyhow::bail!("no")));
        let web = [good.start(bus, "web").await, failing.start(bus, "web").await];
        for id in [1, 2] {
            assert!(bus.publisher().publish(&OrderPaid { id }).await.unwrap().is_routed());
        }
        assert_eq!((good.ids(2).await, failing.ids(2).await), (vec![1, 2], vec![1, 2]));
        for running in web {
            running.shutdown().await;
        }
        assert!(!bus.publisher().publish(&OrderPaid { id: 3 }).await.unwrap().is_routed());
    }

    async fn what_a_handler_publishes_inherits_the_correlation_id(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["billing", "web"])).await;
        let (bus, probe) = (&fixture.bus, Probe::succeeding());
        let _web = probe.start(bus, "web").await;
        let billing = bus.service("billing").state(bus.publisher()).handlers(handlers![pay]);
        let _billing = billing.start().await.unwrap();
        bus.publisher().with_correlation_id("c-1").publish(&OrderCreated { id: 1 }).await.unwrap();

        let calls = probe.calls(2).await;
        assert!(calls.iter().all(|call| call.meta.correlation_id() == Some("c-1")));
        assert!(calls.iter().any(|call| call.meta.properties().app_id.as_deref() == Some("billing")));
    }

    async fn layers_wrap_handlers_and_their_errors_count(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["billing"])).await;
        let screen = layer_fn(|next: Next| {
            service_fn(move |delivery: Delivery| {
                let next = next.clone();
                async move {
                    match delivery.body() {
                        br#"{"id":1}"# => Ok(Handled::default()),
                        br#"{"id":2}"# => Err(Permanent::new("screened out").into()),
                        br#"{"id":3}"# if delivery.attempt() == 1 => panic!("in a layer"),
                        _ => next.oneshot(delivery).await,
                    }
                }
            })
        });
        let probe = Probe::succeeding();
        let service = probe.service(&fixture.bus, "billing").layer(screen).layer(ConcurrencyLimitLayer::new(2));
        let _running = service.layer(RateLimitLayer::new(2, millis(150))).start().await.unwrap();
        let started = Instant::now();
        publish_orders(&fixture.bus, 1..=4).await;

        assert_eq!(probe.ids(2).await, [3, 4]);
        assert_eq!(fixture.parked("billing.orders", 1).await[0].error, "screened out");
        assert!(started.elapsed() >= Duration::from_millis(150), "the rate limit is not shared");
    }
}

/// In a rolling deploy, the new topology is provisioned while old instances still run.
#[tokio::test]
async fn a_key_that_this_build_does_not_know_is_retried_and_never_misread() {
    #[consumer("order.*", queue = "billing.orders", allow(unfed_handler))]
    async fn any_order(_: OrderCreated) {}

    let newer = shop_edited(
        &["billing"],
        &[("{shop.events: order.created}", "{shop.events: [order.created, order.paid]}")],
    );
    let fixture = Fixture::rabbitmq(newer).await;
    let older = lapine::Bus::connect(shop(&["billing"]), fixture.vhost().settings()).await.unwrap();
    let _running = older.service("billing").handlers(handlers![any_order]).start().await.unwrap();
    fixture.bus.publisher().publish(&OrderPaid { id: 1 }).await.unwrap();

    let parked = fixture.parked("billing.orders", 1).await.remove(0);
    assert_eq!((&*parked.key, parked.attempts), ("order.paid", 3));
    assert_mentions(parked.error, &["no handler takes"]);
}
