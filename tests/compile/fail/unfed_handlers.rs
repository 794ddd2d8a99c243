use lapine::{Raw, Request, consumer, responder};

#[consumer("user.left")]
async fn no_queue(_: Raw) {}

#[consumer("order.paid")]
async fn two_queues(_: Raw) {}

#[consumer("order.paid", queue = "mail.reciepts")]
async fn unknown_queue(_: Raw) {}

#[consumer("user.left", queue = "billing.orders")]
async fn not_bound(_: Raw) {}

#[consumer("order.paid", queue = "pricing.quotes")]
async fn not_for_events(_: Raw) {}

#[derive(Request, serde::Deserialize)]
#[request("price.quote", reply = ())]
struct GetQuote;

#[responder("price.quote", queue = "billing.orders")]
async fn another_queue(_: GetQuote) {}

fn main() {}
