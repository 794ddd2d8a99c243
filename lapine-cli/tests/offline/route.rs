//! `lapine route`.

use serde_json::json;

use crate::Project;

const RELAYED: &str = r##"vhosts:
  v:
    exchanges:
      front:
        keys: [order.created, order.line.added, user.left]
        arguments: {alternate-exchange: spare}
      relay: {internal: true, bindings: {front: "order.#", relay: "#"}}
      spare: {type: fanout, internal: true}
      theirs:
    queues:
      orders: {service: billing, bindings: {relay: "order.*", theirs: "invoice.*"}}
      strays: {bindings: {spare: ""}}
"##;

fn route(arguments: &str) -> (i32, String) {
    let run = Project::with(&[("topology.yml", RELAYED)]).run(&format!("route {arguments}"));
    (run.code, run.stdout)
}

#[test]
fn it_follows_exchange_bindings_and_alternate_exchanges() {
    let relayed = "order.created reaches:\n  orders (service billing)\n    front -[order.#]-> relay -[order.*]-> orders\n";
    assert_eq!(route("order.created"), (0, relayed.to_owned()));
    let stray = "user.left reaches:\n  strays (no service)\n    front -[alternate exchange]-> spare -> strays\n";
    assert_eq!(route("user.left"), (0, stray.to_owned()));
}

#[test]
fn with_no_queue_it_shows_the_nearest_misses() {
    let (code, shown) = route("order.line.added");
    assert_eq!(code, 1);
    assert!(
        shown.contains("relay -[order.*]-> orders: `*` is exactly one word; `order.#` would match"),
        "{shown}"
    );

    let run = Project::shop().run("route order.crated");
    assert_eq!(run.code, 1);
    assert!(run.stdout.contains("did you mean `order.created`?"), "{}", run.stdout);
    assert!(run.stdout.contains("-[order.created]-> billing.orders"), "{}", run.stdout);
}

#[test]
fn open_exchanges_and_requests_are_routed_too() {
    assert!(route("invoice.sent").1.contains("theirs -[invoice.*]-> orders"));
    let shop = Project::shop();
    assert_eq!(
        shop.run("route any.thing --exchange legacy --json").json()["routes"][0]["queue"],
        "ruby.worker"
    );
    let step = json!({"binding": "price.quote", "arguments": {}, "to": "pricing.quotes"});
    assert_eq!(
        shop.run("route price.quote --json").json()["routes"],
        json!([{"vhost": "shop", "queue": "pricing.quotes", "service": "pricing", "exchange": "lapine.rpc", "steps": [step]}])
    );
}

#[test]
fn an_unknown_exchange_or_vhost_is_bad_usage() {
    Project::shop().run("route a.b --exchange legacyy").failed(2, "did you mean `legacy`?");
    Project::shop().run("route a.b --vhost shed").failed(2, "it has `shop`");
}
