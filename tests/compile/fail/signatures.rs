use lapine::{Raw, consumer};

#[consumer("order.created")]
fn not_async(_: Raw) {}

#[consumer("order.created")]
async fn no_payload() {}

#[consumer("order.created")]
async fn borrows(_: &Raw) {}

#[consumer("order.created")]
async fn generic<T>(_: T) {}

#[consumer("order.created")]
struct NotAFunction;

struct Billing;

impl Billing {
    #[consumer("order.created")]
    async fn method(&self, _: Raw) {}
}

fn main() {}
