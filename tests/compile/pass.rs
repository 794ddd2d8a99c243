//! Every form that the macros take. Compiling this is most of the test.

use lapine::{
    Bus, Event, Json, Meta, Publisher, Raw, Request, State, consumer, handlers, key, responder,
};
use serde::{Deserialize, Serialize};

#[derive(Event, Serialize, Deserialize)]
#[event("order.created")]
struct OrderCreated;

/// Only ever received, so it needs no `Serialize`.
#[derive(Event, Deserialize)]
#[event("order.paid")]
struct OrderPaid;

#[derive(Event)]
enum OrderEvent {
    Created(OrderCreated),
    Paid(OrderPaid),
}

/// Only ever sent, so it may borrow.
#[derive(Event, Serialize)]
#[event("stock.{type}.low")]
struct StockLow<'a, T: Clone> {
    r#type: &'a str,
    detail: T,
}

#[derive(Event, Serialize)]
#[event("stock.{0}.low")]
struct DepotLow(u8);

#[derive(Event, Serialize)]
#[event("Whatever", exchange = "legacy")]
enum Legacy {
    Anything,
}

#[derive(Request, Deserialize)]
#[request("price.quote", reply = Vec<u64>)]
struct GetQuote;

#[consumer("order.*")]
async fn meta(_: OrderEvent, _: State<u8>, _: Meta, _: Publisher, _: Bus) -> std::io::Result<()> {
    Ok(())
}

#[consumer("stock.{region}.low")]
async fn r#move(Json(_): Json<u8>) {}

#[consumer("user.left", allow(unfed_handler))]
async fn not_yet_bound(_: Raw) {}

mod nested {
    #[lapine::consumer("any.#", queue = "mail.receipts")]
    pub(crate) async fn open(_: lapine::Raw) {}
}

#[responder("price.quote")]
async fn quote(_: GetQuote) -> Vec<u64> {
    Vec::new()
}

#[test]
fn events_fill_their_keys() {
    assert_eq!(StockLow { r#type: "eu", detail: () }.routing_key(), "stock.eu.low");
    assert_eq!(DepotLow(7).routing_key(), "stock.7.low");
    assert_eq!(Legacy::Anything.routing_key(), "Whatever");
}

#[test]
fn keys_of_any_vhost_are_constants() {
    const KEYS: [&str; 3] = [key!("stock.eu.low"), key!("shift.added"), key!("parcel.moved")];
    assert_eq!(KEYS, ["stock.eu.low", "shift.added", "parcel.moved"]);
    assert_eq!(lapine::topology!().vhosts.len(), 2);
}

#[test]
fn handlers_are_listed_by_path() {
    let listed = handlers![meta, r#move, not_yet_bound, nested::open, quote];
    assert_eq!(format!("{:?}", listed[3]), r#"compile::pass::nested::open for "any.#""#);
}
