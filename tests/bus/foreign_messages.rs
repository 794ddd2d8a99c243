//! Messages that other clients send.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldArray, FieldTable};
use lapine::{HeaderValue, ResultExt};

use crate::fixture::{Fixture, assert_mentions, billing_with, header, shop, text_header};
use crate::ruby::ruby;
use crate::shop::{Call, Probe};

const ORDER: &str = r#"{"id":7}"#;

fn text(text: impl AsRef<[u8]>) -> AMQPValue {
    AMQPValue::LongString(text.as_ref().into())
}

fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    entries
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect::<std::collections::BTreeMap<_, _>>()
        .into()
}

fn array<const N: usize>(items: [AMQPValue; N]) -> AMQPValue {
    AMQPValue::FieldArray(FieldArray::from(items.to_vec()))
}

fn always_failing() -> Probe {
    Probe::new(async |_| anyhow::bail!("no"))
}

#[tokio::test]
async fn bare_json_is_handled_and_any_other_body_is_parked_whole() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let probe = Probe::succeeding();
    let _running = probe.start(&fixture.bus, "billing").await;
    let bad: [Vec<u8>; 5] = [
        vec![],
        b"\xff\0\xfe".to_vec(),
        b"not json".to_vec(),
        vec![b'['; 100_000],
        vec![7; 16 << 20],
    ];
    fixture.client().publish("shop.events", "order.created", ORDER).await;
    for body in &bad {
        fixture.client().publish("shop.events", "order.created", body).await;
    }
    fixture.client().publish("shop.events", "order.created", "\u{feff}{\"id\": 8}\r\n").await;

    assert_eq!(probe.ids(2).await, [7, 8]);
    let mut parked = fixture.parked("billing.orders", bad.len()).await;
    parked.sort_by_key(|parked| parked.body.len());
    for (parked, body) in parked.iter().zip(&bad) {
        assert!(parked.body == *body && parked.id.is_none());
        assert_mentions(&parked.error, &["not a valid"]);
    }
}

#[tokio::test]
async fn an_event_that_calls_itself_a_sentinel_is_handled() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let probe = Probe::succeeding();
    let _running = probe.start(&fixture.bus, "billing").await;
    let forged = BasicProperties::default().with_type("lapine.sentinel".into());
    fixture.client().publish_with("shop.events", "order.created", ORDER, forged).await;
    assert_eq!(probe.ids(1).await, [7]);
}

#[tokio::test]
async fn headers_keep_their_values_and_types_through_a_redelivery_and_retries() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let sent = table([
        ("i8", AMQPValue::ShortShortInt(-1)),
        ("u16", AMQPValue::ShortUInt(2)),
        ("i32", AMQPValue::LongInt(3)),
        ("f32", AMQPValue::Float(0.5)),
        ("flag", AMQPValue::Boolean(true)),
        ("when", AMQPValue::Timestamp(9)),
        ("void", AMQPValue::Void),
        ("latin", text(b"caf\xe9")),
        ("bytes", AMQPValue::ByteArray(vec![0, 255].into())),
        ("nested", array([AMQPValue::FieldTable(table([("a", text("b"))]))])),
    ]);
    let properties = BasicProperties::default()
        .with_headers(sent.clone())
        .with_priority(3)
        .with_type("t".into());
    fixture.client().publish_with("shop.events", "order.created", ORDER, properties).await;
    let (stalled, _gate) = Probe::gated(|_| true);
    let (proxy, settings) = fixture.vhost().proxy().await;
    let lost = lapine::Bus::connect(fixture.topology.clone(), settings).await.unwrap();
    let _lost = stalled.start(&lost, "billing").await;
    stalled.calls(1).await;
    proxy.refuse().await;
    proxy.cut().await;

    let probe = always_failing();
    let _running = probe.start(&fixture.bus, "billing").await;
    let parked = fixture.client().take("billing.orders.dead").await;
    for (name, value) in sent.inner() {
        assert_eq!(header(&parked, name.as_str()), Some(value), "{name}");
    }
    assert_eq!(
        (parked.properties.priority(), parked.properties.kind()),
        (&Some(3), &Some("t".into()))
    );
    assert_eq!(probe.so_far()[2].meta.headers()["latin"], HeaderValue::RawText(b"caf\xe9".into()));
}

#[tokio::test]
async fn what_the_broker_acts_on_and_what_lapine_trusts_cannot_derail_a_retry() {
    let mut topology = billing_with(&["retry: [300ms, 300ms, 300ms]"]);
    topology.vhosts[0].queues.extend(shop(&["mail"]).vhosts.remove(0).queues);
    let fixture = Fixture::rabbitmq(topology).await;
    let user = fixture.vhost().management().user("").await;
    user.permit(fixture.vhost().name(), ".*", ".*", ".*").await;
    let mut url: reqwest::Url = fixture.vhost().url().parse().unwrap();
    url.set_username(&user.name).and(url.set_password(Some(&user.password))).unwrap();
    let stranger = support::Client::connect(url.as_str()).await;
    let death = table([
        ("count", AMQPValue::LongLongInt(9)),
        ("reason", text("expired")),
        ("queue", text("billing.orders")),
        ("exchange", text("elsewhere")),
        ("routing-keys", array([text("order.paid")])),
        ("time", AMQPValue::Timestamp(1)),
    ]);
    let headers = table([
        ("CC", array([text("mail.orders")])),
        ("x-death", array([AMQPValue::FieldTable(death)])),
        ("x-delivery-count", AMQPValue::LongLongInt(99)),
        ("lapine-key", text("order.paid")),
        ("lapine-exchange", text("forged")),
        ("lapine-attempt", AMQPValue::LongLongInt(99)),
    ]);
    let properties =
        BasicProperties::default().with_headers(headers).with_user_id(user.name.as_str().into());
    let probe = always_failing();
    let _running = probe.start(&fixture.bus, "billing").await;
    stranger
        .publish_with(
            "shop.events",
            "order.created",
            ORDER,
            properties.with_expiration("60000".into()),
        )
        .await;

    let parked = fixture.client().take("billing.orders.dead").await;
    let seen: Vec<_> = probe
        .so_far()
        .iter()
        .map(|Call { meta, .. }| (meta.key().to_owned(), meta.attempt()))
        .collect();
    assert_eq!(seen, [1, 2, 3, 4].map(|attempt| ("order.created".to_owned(), attempt)));
    assert_eq!(text_header(&parked, "lapine-exchange"), "shop.events");
    assert_eq!(parked.properties.expiration(), &None);
    assert_eq!(fixture.client().count("mail.orders").await, 1, "CC routed a copy");
}

#[tokio::test]
async fn headers_that_fill_a_frame_lose_only_the_largest() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let probe = Probe::new(async |_| Ok(Err("x".repeat(2000)).permanent()?));
    let _running = probe.start(&fixture.bus, "billing").await;
    for (size, is_whole) in [(100_000, true), (130_900, false)] {
        let headers = table([("huge", text(vec![b'x'; size])), ("small", text("kept"))]);
        let properties = BasicProperties::default().with_headers(headers);
        fixture.client().publish_with("shop.events", "order.created", ORDER, properties).await;
        let parked = fixture.client().take("billing.orders.dead").await;
        assert_eq!((&parked.data[..], &*text_header(&parked, "small")), (ORDER.as_bytes(), "kept"));
        assert_eq!(header(&parked, "huge").is_some(), is_whole);
        assert_eq!(header(&parked, "lapine-trimmed").is_none(), is_whole);
    }
}

/// lapin can send none of these, and would drop its connection on reading any of them.
#[tokio::test]
#[ignore = "needs Ruby with Bunny; scripts/test runs it"]
async fn bytes_that_are_not_text_and_deep_headers_stop_nothing() {
    let fixture = Fixture::rabbitmq(shop(&["legacy"])).await;
    let probe = always_failing();
    let running = probe.start(&fixture.bus, "legacy").await;
    ruby("odd_messages.rb", fixture.vhost()).await;

    let mut parked = fixture.parked("legacy.inbox", 5).await;
    parked.sort_by(|a, b| a.body.cmp(&b.body));
    let bodies: Vec<_> =
        parked.iter().map(|parked| str::from_utf8(&parked.body).unwrap()).collect();
    assert_eq!(bodies, ["deep", "id", "key", "name", "ordinary"]);
    assert_eq!((parked[1].id.as_deref(), &*parked[2].key), (Some(r"\xff\x00\xfe"), r"caf\xe9"));
    assert!(probe.so_far().iter().any(|call| call.meta.headers().contains_key(r"caf\xe9")));
    assert_eq!(probe.so_far().len(), 10);
    assert!(running.health().is_healthy());
}
