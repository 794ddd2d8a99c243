const FIRST: &str = lapine::key!("order.created");
const SECOND: &str = lapine::key!("order.paid");

fn main() {}
