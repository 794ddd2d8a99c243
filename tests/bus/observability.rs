//! Metrics, traces and logs. Each test runs on one thread, where its recorder or subscriber is the default.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use lapine::Bus;
use metrics_exporter_prometheus::PrometheusBuilder;
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use serde_json::json;
use support::eventually;
use tracing_subscriber::layer::SubscriberExt;

use crate::fixture::{Backend, Fixture, assert_mentions, shop};
use crate::shop::{Call, GetQuote, OrderPaid, Probe, StockLow, publish_orders};

/// With only one subscriber alive, tracing lets whichever thread first reaches a log line decide
/// for all threads whether it is wanted. A second one turns that shortcut off.
fn subscribe(subscriber: impl tracing::Subscriber + Send + Sync) -> impl Sized {
    let second = tracing::Dispatch::new(tracing_subscriber::registry());
    (tracing::subscriber::set_default(subscriber), second)
}

#[tokio::test]
async fn metrics_count_by_outcome_under_labels_from_the_topology() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _default = metrics::set_default_local_recorder(&recorder);
    let fixture = Fixture::rabbitmq(shop(&["stock", "legacy"])).await;
    let (proxy, settings) = fixture.vhost().proxy().await;
    let bus = Bus::connect(fixture.topology.clone(), settings).await.unwrap();
    proxy.cut().await;
    let reconnected = "lapine_reconnects_total 1";
    eventually(reconnected, async || recorder.handle().render().contains(reconnected)).await;

    let (probe, publisher) = (Probe::failing_once(), bus.publisher());
    let running = [probe.start(&bus, "stock").await, probe.start(&bus, "legacy").await];
    for region in ["narnia", "oz"] {
        publisher.publish(&StockLow { region: region.into(), id: 1 }).await.unwrap();
    }
    publisher.publish_with_key("stock.narnia.low", &json!("bad")).await.unwrap();
    publisher.publish_to("legacy", "narnia", &1).await.unwrap();
    publisher.publish(&OrderPaid { id: 1 }).await.unwrap();
    probe.calls(6).await;
    fixture.parked("stock.alerts", 1).await;
    for running in running {
        running.shutdown().await;
    }

    let page = recorder.handle().render();
    assert!(!page.contains("narnia"), "{page}");
    assert_mentions(
        page,
        &[
            r#"lapine_publishes_total{exchange="shop.events",key="stock.{region}.low",outcome="confirmed"} 3"#,
            r#"lapine_publishes_total{exchange="shop.events",key="order.paid",outcome="unsubscribed"} 1"#,
            r##"lapine_confirm_seconds_count{exchange="legacy",key="#"} 1"##,
            r#"lapine_publishes_in_flight{exchange="shop.events"} 0"#,
            r#"lapine_deliveries_total{queue="stock.alerts",key="stock.{region}.low",outcome="handled"} 2"#,
            r#"lapine_deliveries_total{queue="stock.alerts",key="stock.{region}.low",outcome="retried"} 2"#,
            r#"lapine_deliveries_total{queue="stock.alerts",key="stock.{region}.low",outcome="parked"} 1"#,
            r#"lapine_handler_seconds_count{queue="stock.alerts",key="stock.{region}.low"} 5"#,
            r#"lapine_handlers_in_flight{queue="stock.alerts"} 0"#,
        ],
    );
}

#[tokio::test]
async fn publish_all_holds_no_more_bodies_than_the_byte_limit_allows() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _default = metrics::set_default_local_recorder(&recorder);
    // Three bodies of 8 bytes fit.
    let fixture = Fixture::tuned(Backend::Memory, shop(&[]), |s| s.max_in_flight_bytes = 24).await;
    let three = r#"lapine_publishes_in_flight{exchange="shop.events"} 3"#;
    let ids =
        (0..10).inspect(|&id| assert_eq!(recorder.handle().render().contains(three), id >= 3));
    publish_orders(&fixture.bus, ids).await;
}

#[tokio::test]
async fn one_trace_spans_an_event_its_retry_a_call_and_an_http_request() {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let only_lapine =
        tracing_subscriber::filter::Targets::new().with_target("lapine", tracing::Level::INFO);
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _default = subscribe(tracing_subscriber::registry().with(layer).with(only_lapine));
    let fixture = Fixture::rabbitmq(shop(&["billing", "pricing", "users"])).await;
    let bus = fixture.bus.clone();
    let billing = Probe::new(move |call: Call| {
        let bus = bus.clone();
        async move {
            anyhow::ensure!(call.meta.attempt() > 1);
            bus.call(&GetQuote { id: 1 }).await?;
            Ok(bus.http().get("amqp://users.service/").await.map(drop)?)
        }
    });
    let _running = (
        billing.start(&fixture.bus, "billing").await,
        Probe::succeeding().start(&fixture.bus, "pricing").await,
        fixture.bus.service("users").http(Router::new()).start().await.unwrap(),
    );
    publish_orders(&fixture.bus, [1]).await;

    eventually("seven spans", async || exporter.get_finished_spans().unwrap().len() == 7).await;
    let spans = exporter.get_finished_spans().unwrap();
    assert!(
        spans.iter().all(|span| span.span_context.trace_id() == spans[0].span_context.trace_id())
    );
    let names: HashMap<_, _> =
        spans.iter().map(|span| (span.span_context.span_id(), &*span.name)).collect();
    let mut tree: Vec<_> = (spans.iter())
        .map(|span| (&*span.name, span.span_kind.clone(), names.get(&span.parent_span_id).copied()))
        .collect();
    tree.sort_by_key(|(name, ..)| *name);
    assert_eq!(
        tree,
        [
            ("process http", SpanKind::Server, Some("send users.service")),
            ("process order.created", SpanKind::Consumer, Some("send order.created")),
            ("process order.created", SpanKind::Consumer, Some("send order.created")),
            ("process price.quote", SpanKind::Server, Some("send price.quote")),
            ("send order.created", SpanKind::Producer, None),
            ("send price.quote", SpanKind::Client, Some("process order.created")),
            ("send users.service", SpanKind::Client, Some("process order.created")),
        ]
    );
    let [failed] =
        spans.iter().filter(|span| matches!(span.status, Status::Error { .. })).collect::<Vec<_>>()
            [..]
    else {
        panic!("not exactly one failed span");
    };
    let attributes: Vec<_> =
        failed.attributes.iter().map(|a| format!("{}={}", a.key, a.value)).collect();
    assert_mentions(
        attributes.join(" "),
        &[
            "messaging.system=rabbitmq",
            "messaging.operation.type=process",
            "messaging.destination.name=shop.events",
        ],
    );
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_log_names_the_queue_key_and_id_but_never_the_payload() {
    let log = Log::default();
    let writer = log.clone();
    let _default =
        subscribe(tracing_subscriber::fmt().with_writer(move || writer.clone()).finish());
    let bus = Bus::in_memory(shop(&["billing"]));
    let _running = Probe::succeeding().start(&bus, "billing").await;
    let receipt = bus
        .publisher()
        .publish_with_key("order.created", &json!({"id": "4111-1111"}))
        .await
        .unwrap();
    bus.idle().await;

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(!log.contains("4111-1111"), "{log}");
    assert_mentions(log, &["parking", "billing.orders", "order.created", receipt.message_id()]);
}

#[tokio::test]
async fn connections_carry_the_name_of_the_service() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let _running = Probe::succeeding().start(&fixture.bus, "billing").await;
    let is_named =
        |connection: &serde_json::Value| connection["user_provided_name"] == "billing (consuming)";
    eventually("the name", async || fixture.vhost().connections().await.iter().any(is_named)).await;
}
