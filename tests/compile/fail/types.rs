use lapine::{Raw, Request, consumer, responder};

#[consumer("order.created")]
async fn not_a_payload(_: String) {}

#[consumer("order.created")]
async fn not_an_extractor(_: Raw, _: u8) {}

#[consumer("order.created")]
async fn not_an_outcome(_: Raw) -> bool {
    true
}

#[derive(Request, serde::Deserialize)]
#[request("price.quote", reply = u64)]
struct GetQuote;

#[responder("price.quote")]
async fn not_the_reply(_: GetQuote) -> bool {
    true
}

fn main() {}
