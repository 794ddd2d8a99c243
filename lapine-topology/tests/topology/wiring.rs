//! Which exchange a key belongs to, and which queue feeds a handler.

use lapine_topology::wiring::{Consumer, Gap, PlacementError, Wiring};
use lapine_topology::{KeyError, Pattern};

use crate::{file_with, parse};

fn wiring() -> Wiring {
    let topology = parse(&file_with(
        r##"exchanges:
  events: {keys: [order.created, order.paid, "stock.{region}.low", user.left, both.ways]}
  other: {keys: [both.ways], allow: [unregistered_key]}
  relay: {internal: true, bindings: {events: user.*, relay: "#"}}
  legacy:
queues:
  billing: {service: billing, bindings: {events: [order.*, stock.eu.low]}}
  mail: {service: mail, bindings: {events: order.paid, relay: "#"}}
  old: {service: mail, bindings: {legacy: [a.b, a.c]}}
  relaxed: {service: web, bindings: {events: both.ways}, allow: [unhandled_key]}"##,
    ));
    Wiring::new(&topology.grammar, &topology.vhosts[0])
}

fn place(
    pattern: &str,
    queue: Option<&str>,
    service: Option<&str>,
) -> Result<String, PlacementError> {
    let wiring = wiring();
    let placed = wiring.place(&Consumer { pattern, queue, service, allow: &[] })?;
    let keys: Vec<_> = placed.keys.iter().chain(&placed.open).map(Pattern::to_string).collect();
    Ok(format!("{}: {}", placed.queue, keys.join(" ")))
}

#[test]
fn a_handler_goes_to_the_one_queue_that_covers_it() {
    assert_eq!(place("order.*", None, None).unwrap(), "billing: order.created order.paid");
    assert_eq!(place("order.paid", None, Some("mail")).unwrap(), "mail: order.paid");
    assert_eq!(place("order.paid", Some("mail"), Some("billing")).unwrap(), "mail: order.paid");
    assert_eq!(place("stock.{region}.low", None, None).unwrap(), "billing: stock.eu.low");
    assert_eq!(place("user.left", None, None).unwrap(), "mail: user.left");
    assert_eq!(place("a.*", Some("old"), None).unwrap(), "old: a.b a.c");
}

#[test]
fn a_queue_is_never_guessed() {
    let error = |pattern, queue, service| place(pattern, queue, service).unwrap_err().to_string();
    assert!(error("order.paid", None, None).contains("`billing`, `mail`"));
    assert_eq!(
        error("order.*", None, Some("mail")),
        "no queue of service `mail` receives `order.created`"
    );
    assert_eq!(error("stock.us.low", None, None), "no queue receives `stock.us.low`");
    assert!(error("order.paid", None, Some("biling")).contains("did you mean `billing`?"));
    assert!(error("order.created", Some("mail"), None).contains("no binding of queue `mail`"));
    assert!(error("a.b", None, None).contains("not a registered key"));
}

#[test]
fn each_key_of_a_queue_needs_exactly_one_handler() {
    let gaps = |queue, patterns: &[&str]| {
        wiring().gaps(queue, &Vec::from_iter(patterns.iter().map(|text| Pattern::consumer(text))))
    };
    let paid = Pattern::key("order.paid");
    assert_eq!(gaps("billing", &["order.*", "stock.*.low"]), []);
    assert_eq!(gaps("billing", &["order.created", "stock.#"]), [Gap::Unhandled(paid.clone())]);
    assert_eq!(gaps("billing", &["#", "*.paid"]), [Gap::Overlap { key: paid, handlers: (0, 1) }]);
    assert_eq!(gaps("old", &["a.b"]), [Gap::Unhandled(Pattern::key("a.c"))]);
    assert_eq!(gaps("relaxed", &[]), []);
}

#[test]
fn the_registry_picks_the_exchange() {
    let wiring = wiring();
    let resolve = |key, exchange| {
        let entry = wiring.registry().resolve(&Pattern::literal(key), exchange)?;
        Ok(entry.map(|entry| entry.exchange.as_str()))
    };
    assert_eq!(resolve("stock.eu.low", None), Ok(Some("events")));
    assert_eq!(resolve("both.ways", Some("other")), Ok(Some("other")));
    assert_eq!(resolve("Any Thing", Some("legacy")), Ok(None));
    assert_eq!(resolve("not.listed", Some("other")), Ok(None));
    assert!(matches!(resolve("both.ways", None), Err(KeyError::Ambiguous { .. })));
    assert!(matches!(resolve("stock.*.low", None), Err(KeyError::Grammar { .. })));
    assert!(
        resolve("stock.eu.lwo", None)
            .unwrap_err()
            .to_string()
            .ends_with("did you mean `stock.eu.low`?")
    );
}
