use lapine::{Event, Request, consumer, responder};
use serde::Deserialize;

#[derive(Event, Deserialize)]
#[event("order.created")]
struct OrderCreated;

#[derive(Event)]
enum OrderEvent {
    Created(OrderCreated),
}

#[consumer("order.*")]
async fn one_event(_: OrderCreated) {}

#[consumer("order.*")]
async fn too_few_variants(_: OrderEvent) {}

#[derive(Request, Deserialize)]
#[request("price.quote", reply = ())]
struct GetQuote;

#[responder("price.list")]
async fn another_request(_: GetQuote) {}

fn main() {}
