//! What a valid file means.

use std::time::Duration;

use lapine_topology::layout::Resources;
use lapine_topology::{ExchangeKind, Grammar, QueueKind, Role, Rule, Style, Topology, json_schema};
use serde_json::{Value, json};

use crate::{FULL, file_with, parse};

#[test]
fn every_field_reaches_the_model() {
    let topology = parse(FULL);
    let verbs = vec!["created".into(), "low".into()];
    assert_eq!(
        topology.grammar,
        Grammar { style: Style::Any, min_words: 1, max_words: Some(4), verbs }
    );
    let shop = &topology.vhosts[0];

    let [events, spare] = &shop.exchanges[..] else { panic!("expected two exchanges") };
    let keys = events.keys.as_ref().unwrap();
    assert_eq!(keys[0].description.as_deref(), Some("An order was placed."));
    assert_eq!((keys[1].text.as_str(), &keys[1].description), ("stock.{region}.low", &None));
    assert_eq!(json!(events.arguments), json!({"alternate-exchange": "spare"}));
    assert_eq!(events.allow, [Rule::UnsubscribedKey]);
    assert_eq!((&spare.kind, &spare.keys), (&ExchangeKind::Headers, &None));
    assert!(!spare.durable && spare.auto_delete && spare.internal);
    assert_eq!(
        (spare.bindings[0].source.as_str(), spare.bindings[0].key.as_str()),
        ("events", "order.*")
    );

    let [billing, audit, quotes, users, cache] = &shop.queues[..] else {
        panic!("expected five queues")
    };
    assert_eq!((&billing.role, billing.kind), (&Role::Work, QueueKind::Classic));
    assert_eq!(billing.retry, [90, 3600].map(Duration::from_secs));
    assert_eq!((billing.concurrency, billing.prefetch, billing.timeout.as_secs()), (4, 5, 3));
    assert_eq!(billing.renamed_from.as_ref().unwrap().as_str(), "invoices");
    assert_eq!(billing.allow, [Rule::DeadBinding]);
    assert!(audit.role == Role::Plain && !audit.durable && audit.auto_delete);
    assert_eq!(json!(audit.arguments), json!({"x-max-length": 10}));
    assert_eq!(json!(audit.bindings[0].arguments), json!({"x-match": "all", "size": 3}));
    assert_eq!(quotes.served()[0].as_str(), "price.quote");
    assert_eq!((&users.role, &cache.role), (&Role::Http, &Role::PerInstance));

    let (policy, rights) = (&shop.policies[0], &shop.permissions[0]);
    assert_eq!(
        (policy.pattern.as_str(), &*policy.apply_to, policy.priority),
        ("^audit$", "queues", 2)
    );
    assert_eq!(json!(policy.definition), json!({"max-length": 5}));
    assert_eq!([&rights.configure, &rights.write, &rights.read], ["^$", ".*", "^billing"]);
    assert_eq!(shop.delete_queues[0].as_str(), "old");
}

/// So a field added to the format must be added to the test above.
#[test]
fn the_full_file_uses_every_field_of_the_schema() {
    fn fields(schema: &Value) -> Vec<&String> {
        let own =
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let children = schema.as_object().into_iter().flat_map(|object| object.values());
        own.chain(children.chain(schema.as_array().into_iter().flatten()).flat_map(fields))
            .collect()
    }
    let schema = json_schema();
    assert!(fields(&schema).len() > 30);
    for field in fields(&schema) {
        assert!(FULL.contains(&format!("{field}:")), "{field}");
    }
}

#[test]
fn a_work_queue_is_safe_by_default() {
    let topology = parse(&file_with("queues: {q: {service: s}}"));
    let queues = Resources::of(&topology.vhosts[0]).queues;
    let names: Vec<_> = queues.iter().map(|queue| &queue.name).collect();
    assert_eq!(names, ["q", "q.dead", "q.retry.5s", "q.retry.1m", "q.retry.10m"]);
    assert!(queues.iter().all(|queue| queue.kind == QueueKind::Quorum && queue.durable));
    assert_eq!(queues[0].arguments["x-dead-letter-routing-key"], "q.dead");
    assert_eq!(queues[3].arguments["x-message-ttl"], 60_000);
    assert_eq!(queues[3].arguments["x-dead-letter-strategy"], "at-least-once");
}

#[test]
fn prefetch_follows_concurrency() {
    let topology = parse(&file_with("queues: {a: {service: s}, b: {service: s, concurrency: 3}}"));
    assert_eq!(topology.vhosts[0].queues.iter().map(|q| q.prefetch).collect::<Vec<_>>(), [384, 36]);
}

#[test]
fn arguments_keep_their_types() {
    let text = r#"queues: {q: {arguments: {a: 1, b: "1", c: 007, d: no, e: true, f: 1.5, g: [x], h: null, i: !!str 2, x-dead-letter-routing-key: 5}}}"#;
    let expected = json!({
        "a": 1, "b": "1", "c": "007", "d": "no", "e": true, "f": 1.5, "g": ["x"], "h": null, "i": "2",
        "x-dead-letter-routing-key": "5",
    });
    assert_eq!(json!(parse(&file_with(text)).vhosts[0].queues[0].arguments), expected);
}

#[test]
fn a_built_in_exchange_has_its_real_type() {
    let topology = parse(&file_with("exchanges: {amq.match: {}, amq.direct: {type: direct}}"));
    let kinds: Vec<_> = topology.vhosts[0].exchanges.iter().map(|e| e.kind.as_str()).collect();
    assert_eq!(kinds, ["headers", "direct"]);
}

#[test]
fn a_policy_that_cannot_reach_waiting_messages_is_valid() {
    for policies in [
        r#"p: {pattern: "^q$", definition: {max-length: 5}}"#,
        r#"p: {pattern: "^(?!q\\.)", definition: {message-ttl: 5}}"#,
        "p: {pattern: q, apply_to: classic_queues, definition: {message-ttl: 5}}",
        "p: {pattern: q, definition: {overflow: reject-publish}}",
        "p: {pattern: q, definition: {message-ttl: 5}}, shield: {pattern: q, priority: 1, definition: {queue-leader-locator: balanced}}",
    ] {
        let text = file_with(&format!("queues: {{q: {{service: s}}}}\npolicies: {{{policies}}}"));
        assert_eq!(Topology::parse("t", &text).err().map(|error| error.to_string()), None);
    }
}
