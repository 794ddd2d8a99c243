use lapine::{Event, Raw, Request, consumer, key, responder};

#[consumer("order.crated")]
async fn misspelt(_: Raw) {}

#[consumer("orders.*")]
async fn matches_nothing(_: Raw) {}

#[consumer("cart.*")]
async fn too_narrow(_: Raw) {}

#[consumer("order*")]
async fn wildcard_in_a_word(_: Raw) {}

#[derive(Event)]
#[event("Order.Created")]
struct OutsideTheGrammar;

#[derive(Event)]
#[event("invoice.created")]
struct Unregistered;

#[derive(Event)]
#[event("parcel.moved")]
struct OnTwoExchanges;

#[derive(Event)]
#[event("parcel.moved", exchange = "depot.event")]
struct UnknownExchange;

#[derive(Request, serde::Deserialize)]
#[request("price.qoute", reply = u64)]
struct Unserved;

#[responder("price.qoute")]
async fn unserved(_: Unserved) -> u64 {
    0
}

const OF_ANOTHER_VHOST: &str = key!("shift.aded");
const NOT_ONE_KEY: &str = key!("stock.*.low");

// None of the errors above causes another here.
fn uses_them() {
    let _ = lapine::handlers![misspelt, unserved];
    let _ = misspelt(Raw::default());
}

fn main() {}
