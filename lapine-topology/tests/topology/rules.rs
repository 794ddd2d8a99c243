//! Each rule about the file alone: what trips it, and the near misses that do not.

use lapine_topology::{Rule, Topology, lint};

use crate::{file_with, parse};

/// An exchange `e` with these fields, and a queue with these bindings on it.
fn bound(exchange: &str, bindings: &str) -> String {
    file_with(&format!(
        "exchanges: {{e: {{{exchange}}}}}\nqueues: {{q: {{bindings: {{e: {bindings}}}}}}}"
    ))
}

fn keys(keys: &str) -> String {
    bound(&format!("keys: [{keys}]"), "'#'")
}

fn findings(rule: Rule, text: &str) -> Vec<String> {
    let found = lint::check_file(&parse(text)).into_iter().filter(|found| found.rule == Some(rule));
    found
        .map(|found| format!("{} | {} | {}", &text[found.span], found.message, found.help.unwrap()))
        .collect()
}

/// Also checks that `allow` on the exchange silences it.
#[track_caller]
fn trips(rule: Rule, text: &str, said: &str) {
    let found = findings(rule, text);
    assert!(matches!(&found[..], [only] if only.contains(said)), "{found:?}");
    passes(rule, &text.replacen("{e: {", &format!("{{e: {{allow: [{}], ", rule.name()), 1));
}

#[track_caller]
fn passes(rule: Rule, text: &str) {
    assert_eq!(findings(rule, text), [""; 0]);
}

#[test]
fn key_grammar() {
    let rule = Rule::KeyGrammar;
    trips(rule, &keys("Order.created"), "Order.created | ");
    trips(rule, &keys("order"), "at least 2 words");
    trips(rule, &keys("order..created"), "empty word");
    trips(rule, &keys("order.*"), "`{name}`");
    trips(
        rule,
        &format!("grammar: {{verbs: [created]}}\n{}", keys("order.crated")),
        "did you mean `created`?",
    );
    trips(rule, &format!("grammar: {{max_words: 2}}\n{}", keys("a.b.c")), "at most 2");
    passes(rule, &keys("order-line.re_opened2, 'stock.{region}.low'"));
    passes(rule, &format!("grammar: {{style: any, min_words: 1}}\n{}", keys("OrderCreated")));
    let serving = |key| {
        format!(
            "grammar: {{verbs: [created]}}\n{}",
            file_with(&format!("queues: {{q: {{service: s, serves: {key}}}}}"))
        )
    };
    assert_eq!(findings(rule, &serving("Price.quote")).len(), 1);
    passes(rule, &serving("price.quote"));
}

#[test]
fn dead_binding() {
    let rule = Rule::DeadBinding;
    trips(rule, &bound("keys: [order.created]", "order.crated"), "did you mean `order.created`?");
    trips(rule, &bound("keys: [order.created]", "orders.*"), "did you mean `order.*`?");
    trips(rule, &bound("keys: [order.line.added]", "order.*"), "write \"order.#\"");
    trips(rule, &bound("keys: ['stock.{region}.low']", "stock.EU.low"), "`stock.eu.low`");
    trips(rule, &bound("type: direct, keys: [a.b]", "x.y"), "add the key");
    passes(rule, &bound("keys: ['stock.{region}.low']", "stock.eu.low"));
    passes(rule, &bound("", "anything.at.all"));
    passes(rule, &bound("type: fanout, keys: [a.b]", "''"));
}

#[test]
fn dead_binding_follows_every_way_into_an_exchange() {
    let behind = |source: &str, inner: &str, other_queue: &str| {
        let exchanges =
            format!("exchanges: {{e: {{{source}}}, inner: {{internal: true, {inner}}}}}");
        file_with(&format!(
            "{exchanges}\nqueues: {{q: {{bindings: {{inner: a.b}}}}, r: {{{other_queue}}}}}"
        ))
    };
    let rule = Rule::DeadBinding;
    assert_eq!(findings(rule, &behind("keys: [a.b, a.c]", "bindings: {e: a.c}", "")).len(), 1);
    passes(rule, &behind("keys: [a.b]", "bindings: {e: a.*}", ""));
    passes(rule, &behind("keys: [a.b], arguments: {alternate-exchange: inner}", "", ""));
    passes(rule, &behind("arguments: {alternate-exchange: inner}", "", ""));
    passes(rule, &behind("", "", "arguments: {x-dead-letter-exchange: inner}"));
}

#[test]
fn misplaced_wildcard() {
    let rule = Rule::MisplacedWildcard;
    trips(rule, &bound("keys: [order.created]", "order*"), "`order.#`");
    trips(rule, &bound("", "'*created'"), "`#.created`");
    trips(rule, &bound("type: direct", "order.*"), "direct exchange");
    trips(
        rule,
        &bound("keys: ['stock.{region}.low']", "'stock.{region}.low'"),
        "write \"stock.*.low\"",
    );
    passes(rule, &bound("keys: [order.created]", "order.*"));
    passes(rule, &bound("type: direct", "order.created"));
    passes(rule, &bound("type: fanout", "'#'"));
}

#[test]
fn narrow_wildcard() {
    let (rule, orders) =
        (Rule::NarrowWildcard, "keys: [order.created, order.line.added, user.a.b]");
    trips(rule, &bound(orders, "order.*"), "misses `order.line.added` | ");
    trips(rule, &bound("keys: [a.created, a.b.created]", "'*.created'"), "\"#.created\"");
    trips(rule, &bound("", "'*'"), "\"#\"");
    passes(rule, &bound(orders, "order.#"));
    passes(rule, &bound(orders, "[order.*, order.line.added]"));
    passes(rule, &bound("keys: [order.created, user.a.b]", "order.*"));
}

#[test]
fn similar_keys() {
    for pair in [
        "thing.create, thing.created",
        "thing.created, things.created",
        "things.create, thing.created",
        "category.copy, categories.copied",
        "order.ship, order.shipped",
        "order.pay, order.paid",
        "address.added, addresses.add",
        "status.set, statuses.set",
        "line_item.added, line_items.added",
        "OrderCreated, OrdersCreate",
        "'a.{x}.send', 'a.{y}.sent'",
    ] {
        trips(Rule::SimilarKeys, &keys(pair), "plural or tense");
    }
    for pair in [
        "vm.lock, vm.unlock",
        "thing.created, thing.crated",
        "card.authorized, card.authorization",
        "plan.created, plane.created",
        "v1.created, v11.created",
        "v10.created, v100.created",
        "host.up, host.us",
    ] {
        passes(Rule::SimilarKeys, &keys(pair));
    }
}

#[test]
fn unsubscribed_key() {
    trips(Rule::UnsubscribedKey, &bound("keys: [a.b, a.c]", "a.b"), "no queue receives `a.c`");
    passes(Rule::UnsubscribedKey, &bound("keys: [a.b, 'a.{x}.c']", "[a.b, a.eu.c]"));
}

#[test]
fn redundant_binding() {
    let rule = Rule::RedundantBinding;
    trips(rule, &bound("", "[a.b, a.*]"), "a.b | ");
    trips(rule, &bound("", "[a.b, a.b]"), "adds nothing");
    trips(rule, &bound("type: fanout", "[a, b]"), "b | ");
    passes(rule, &bound("", "[a.*, '*.b']"));
    passes(rule, &bound("type: headers", "[{arguments: {a: 1}}, {arguments: {a: 2}}]"));
}

#[test]
fn consumer_timeout() {
    let rule = Rule::ConsumerTimeout;
    let queue = |fields: &str| file_with(&format!("queues: {{q: {{service: s, {fields}}}}}"));
    assert!(
        findings(rule, &queue("timeout: 5m"))[0].contains(
            "for 1h, and the broker closes the channel after 30m | write `prefetch: 192`"
        )
    );
    assert!(findings(rule, &queue("timeout: 1h, prefetch: 1"))[0].contains("x-consumer-timeout"));
    passes(rule, &queue(""));
    passes(rule, &queue("timeout: 5m, prefetch: 192"));
    passes(rule, &queue("timeout: 5m, arguments: {x-consumer-timeout: 3600000}"));
    passes(rule, &queue("timeout: 5m, allow: consumer_timeout"));
}

#[test]
fn undeclared_target() {
    let text = bound("arguments: {alternate-exchange: theirs}", "a.b");
    let invalid = Topology::parse("topology.yml", &text).unwrap_err();
    assert_eq!(invalid.diagnostics[0].rule, Some(Rule::UndeclaredTarget));
    passes(
        Rule::UndeclaredTarget,
        &text.replace("arguments", "allow: undeclared_target, arguments"),
    );
    passes(Rule::UndeclaredTarget, &text.replace("theirs", "amq.fanout"));
}
