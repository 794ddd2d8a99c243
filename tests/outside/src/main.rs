//! The smallest service. `scripts/package` builds it outside the checkout.

use lapine::{Bus, Event, Settings, consumer};
use serde::{Deserialize, Serialize};

#[derive(Event, Serialize, Deserialize)]
#[event("order.created")]
struct OrderCreated {
    id: u64,
}

#[consumer("order.created")]
async fn charge(order: OrderCreated) {
    println!("charged order {}", order.id);
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::connect(lapine::topology!(), Settings::load()?).await?;
    bus.publisher().publish(&OrderCreated { id: 7 }).await?;
    Ok(bus.service("billing").run().await?)
}
