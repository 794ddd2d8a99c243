use lapine::{Event, Raw, Request, consumer};

#[consumer]
async fn no_key(_: Raw) {}

#[consumer("order.created", "order.paid")]
async fn two_keys(_: Raw) {}

#[consumer("order.paid", qeue = "mail.receipts")]
async fn unknown_option(_: Raw) {}

#[consumer("user.left", allow(unfed_handlers))]
async fn unknown_rule(_: Raw) {}

#[derive(Event)]
struct NoKey;

#[derive(Event)]
#[event("order.created")]
#[event("order.paid")]
struct TwoKeys;

#[derive(Event)]
#[event("stock.{region}.low")]
struct NoSuchField {
    regoin: String,
}

#[derive(Event)]
enum Variants {
    Empty,
    First(NoKey),
    Second(NoKey),
}

#[derive(Request)]
struct NoRequestKey;

#[derive(Request)]
#[request("price.quote")]
struct NoReply;

fn another_file() {
    let _ = lapine::topology!("other.yml");
}

fn main() {}
