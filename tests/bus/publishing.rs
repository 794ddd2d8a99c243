use std::collections::HashMap;

use futures_util::future::join_all;
use lapine::{HeaderValue, KeyError, PublishError, key};
use serde_json::json;

use crate::fixture::{Backend, Fixture, assert_mentions, billing_with, on_both, shop, shop_edited};
use crate::shop::{OrderCreated, OrderPaid, Probe, StockLow, publish_orders};

fn low(region: &str, id: u64) -> StockLow {
    StockLow { region: region.to_owned(), id }
}

on_both! {
    async fn an_event_arrives_with_its_properties(backend: Backend) {
        let fixture = Fixture::tuned(backend, shop(&["billing"]), |s| s.app_id = Some("orders".into())).await;
        let probe = Probe::succeeding();
        let _running = probe.start(&fixture.bus, "billing").await;
        fixture.bus.on_publish(|key, headers| _ = headers.insert("hooked".into(), key.into()));
        let publisher = fixture.bus.publisher().with_header("tenant", 7).with_correlation_id("c-1");

        let receipt = publisher.publish(&OrderCreated { id: 7 }).await.unwrap();

        let meta = probe.calls(1).await.remove(0).meta;
        assert!(receipt.is_routed());
        assert_eq!((meta.exchange(), meta.key(), meta.attempt()), ("shop.events", "order.created", 1));
        assert_eq!(meta.message_id(), Some(receipt.message_id()));
        assert_eq!(receipt.message_id().parse::<uuid::Uuid>().unwrap().get_version_num(), 7);
        assert_eq!(meta.correlation_id(), Some("c-1"));
        assert_eq!(meta.headers()["tenant"].as_i64(), Some(7));
        assert_eq!(meta.headers()["hooked"].as_str(), Some("order.created"));
        let properties = meta.properties();
        assert_eq!(properties.content_type.as_deref(), Some("application/json"));
        assert_eq!(properties.app_id.as_deref(), Some("orders"));
        assert!(properties.persistent && properties.timestamp.is_some());
    }

    async fn a_bad_key_or_message_is_refused_before_it_is_sent(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&[])).await;
        let publisher = fixture.bus.publisher();

        let typo = publisher.publish_with_key("order.craeted", &1).await.unwrap_err();
        assert!(matches!(typo, PublishError::InvalidKey(KeyError::Unregistered { .. })));
        assert_mentions(typo, &["did you mean `order.created`"]);
        for region in ["e.u", "", "*", "#", "EU", "{region}", &"x".repeat(250)] {
            let result = publisher.publish(&low(region, 1)).await;
            assert!(matches!(result, Err(PublishError::InvalidKey(_))), "{region}: {result:?}");
        }
        assert_mentions(publisher.publish_to("legasy", "a", &1).await.unwrap_err(), &["`legacy`"]);
        assert_mentions(publisher.publish_to("shop.events", "a.b", &1).await.unwrap_err(), &["a.b"]);

        let deep = (0..40).fold(HeaderValue::Void, |inner, _| HeaderValue::Array(vec![inner]));
        let unsendable = [
            publisher.publish_to("legacy", &"k".repeat(256), &1).await,
            publisher.publish_to("legacy", "k", &HashMap::from([((1, 2), 3)])).await,
            publisher.with_header("n", f64::NAN).publish_to("legacy", "k", &1).await,
            publisher.with_header("n\0", 1).publish_to("legacy", "k", &1).await,
            publisher.with_header("n", deep).publish_to("legacy", "k", &1).await,
            publisher.with_header("n", "x".repeat(140_000)).publish_to("legacy", "k", &1).await,
            publisher.publish_to("leftovers", "k", &1).await,
            publisher.with_correlation_id("c".repeat(256)).publish_to("legacy", "k", &1).await,
        ];
        for result in unsendable {
            assert!(matches!(result, Err(PublishError::InvalidMessage { .. })), "{result:?}");
        }
    }

    async fn a_placeholder_value_never_moves_an_event_to_another_exchange(backend: Backend) {
        let rival = ("      legacy:\n", "      rival:\n        keys: [stock.eu.low]\n      legacy:\n");
        let fixture = Fixture::new(backend, shop_edited(&["stock"], &[rival])).await;
        // No queue is bound to the rival.
        assert!(fixture.bus.publisher().publish(&low("eu", 1)).await.unwrap().is_routed());
    }

    async fn a_key_that_no_lasting_queue_binds_is_no_error(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["web"])).await;
        let publisher = fixture.bus.publisher();
        let unbound = publisher.publish_with_key(key!("order.archived"), &json!({})).await.unwrap();
        let no_instance_runs = publisher.publish(&OrderPaid { id: 1 }).await.unwrap();
        assert!(!unbound.is_routed() && !no_instance_runs.is_routed());
    }

    async fn many_tasks_each_get_their_own_verdict(backend: Backend) {
        let fixture = Fixture::tuned(backend, shop(&["billing"]), |s| s.max_in_flight = 100).await;
        let publish = |id: u64| {
            let publisher = fixture.bus.publisher();
            tokio::spawn(async move {
                match id % 3 {
                    0 => publisher.publish(&OrderPaid { id }).await,
                    _ => publisher.publish(&OrderCreated { id }).await,
                }
            })
        };
        for (id, outcome) in join_all((0..3000).map(publish)).await.into_iter().enumerate() {
            assert_eq!(outcome.unwrap().unwrap().is_routed(), id % 3 != 0, "message {id}");
        }
    }

    async fn publish_all_keeps_its_order_and_reports_each_outcome(backend: Backend) {
        let topology = billing_with(&["concurrency: 1"]);
        let fixture = Fixture::tuned(backend, topology, |s| s.max_in_flight = 16).await;
        publish_orders(&fixture.bus, 0..500).await;
        let probe = Probe::succeeding();
        let _running = probe.start(&fixture.bus, "billing").await;
        assert!(probe.calls(500).await.iter().map(|call| call.id).eq(0..500));

        let mixed = [low("eu", 1), low("not one", 2), low("us", 3)];
        let outcomes = fixture.bus.publisher().publish_all(&mixed).await;
        assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    }

    async fn a_full_queue_rejects(backend: Backend) {
        let full = "arguments: {x-max-length: 2, x-overflow: reject-publish}";
        let fixture = Fixture::new(backend, billing_with(&["type: classic", "retry: []", full])).await;
        publish_orders(&fixture.bus, 0..2).await;
        let result = fixture.bus.publisher().publish(&OrderCreated { id: 2 }).await;
        assert!(matches!(result, Err(PublishError::Rejected { .. })), "{result:?}");
    }

    async fn headers_and_alternate_exchanges_route(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["sorter"])).await;
        let probe = Probe::succeeding();
        let _running = probe.start(&fixture.bus, "sorter").await;
        let urgent = fixture.bus.publisher().with_header("urgent", true);
        urgent.with_header("level", HeaderValue::I8(3)).publish_to("sorter", "", &1).await.unwrap();
        urgent.with_header("level", 4).publish_to("sorter", "", &2).await.unwrap();
        urgent.publish_to("sorter", "", &3).await.unwrap();
        for call in probe.calls(3).await {
            assert_eq!(call.meta.queue(), if call.id == 1 { "sorter.urgent" } else { "sorter.rest" });
        }
    }

    async fn a_policy_can_name_the_alternate_exchange(backend: Backend) {
        let policy = "    policies:\n      spill: {pattern: '^legacy$', apply_to: exchanges, definition: {alternate-exchange: leftovers}}\n    queues:\n";
        let fixture = Fixture::new(backend, shop_edited(&["sorter"], &[("    queues:\n", policy)])).await;
        assert!(fixture.bus.publisher().publish_to("legacy", "k", &1).await.unwrap().is_routed());
    }

    async fn a_ttl_of_zero_still_reaches_a_waiting_consumer(backend: Backend) {
        let fleeting = ["type: classic", "retry: []", "arguments: {x-message-ttl: 0}"];
        let fixture = Fixture::new(backend, billing_with(&fleeting)).await;
        publish_orders(&fixture.bus, [1]).await;
        let probe = Probe::succeeding();
        let _running = probe.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, [2]).await;
        assert_eq!(probe.ids(1).await, [2]);
    }

    async fn a_closed_bus_sends_nothing(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&[])).await;
        fixture.bus.close().await;
        let error = fixture.bus.publisher().publish(&OrderCreated { id: 1 }).await.unwrap_err();
        assert!(matches!(error, PublishError::NotSent { .. }), "{error:?}");
        assert_mentions(error, &["closed"]);
    }
}

#[tokio::test]
async fn exactly_the_events_whose_binding_is_gone_are_unroutable() {
    #[derive(lapine::Event)]
    enum Mixed {
        Order(OrderCreated),
        Stock(StockLow),
    }
    let fixture = Fixture::rabbitmq(shop(&["billing", "stock"])).await;
    fixture.client().unbind("stock.alerts", "audit", "#").await;
    let event = |id| match id % 2 {
        0 => Mixed::Order(OrderCreated { id }),
        _ => Mixed::Stock(low("eu", id)),
    };

    let outcomes = fixture.bus.publisher().publish_all((0..4000).map(event)).await;

    for (id, outcome) in outcomes.into_iter().enumerate() {
        match outcome {
            Ok(receipt) => assert!(id % 2 == 0 && receipt.is_routed(), "message {id}"),
            Err(PublishError::Unroutable { queue, .. }) => {
                assert!(id % 2 == 1 && queue == "stock.alerts");
            }
            Err(error) => panic!("message {id}: {error}"),
        }
    }
    assert_eq!(fixture.client().count("billing.orders").await, 2000);
}

#[tokio::test]
async fn one_bad_publish_fails_alone() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    fixture.client().delete_exchange("legacy").await;
    let publisher = fixture.bus.publisher();
    let bad_cc = publisher.with_header("CC", "not an array");
    let orders = |ids: std::ops::Range<u64>| publish_orders(&fixture.bus, ids);

    let (_, missing, _, malformed, _) = tokio::join!(
        orders(0..30),
        publisher.publish_to("legacy", "order.created", &1),
        orders(30..60),
        bad_cc.publish(&OrderCreated { id: 999 }),
        orders(60..90),
    );

    assert!(matches!(missing, Err(PublishError::Rejected { .. })), "{missing:?}");
    assert_mentions(missing.unwrap_err(), &["no exchange 'legacy'"]);
    assert!(matches!(malformed, Err(PublishError::Rejected { .. })), "{malformed:?}");
    orders(90..91).await;
    let stored = fixture.client().drain("billing.orders").await;
    let id = |data: &[u8]| serde_json::from_slice::<OrderCreated>(data).unwrap().id;
    let ids: std::collections::BTreeSet<u64> = stored.iter().map(|m| id(&m.data)).collect();
    assert!(ids.into_iter().eq(0..91));
}
