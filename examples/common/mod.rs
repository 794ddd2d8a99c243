//! What the examples share: they run in memory unless they are given a broker.

use std::time::Duration;

use lapine::{Bus, Settings, Topology};

pub(crate) async fn connect(topology: Topology) -> anyhow::Result<Bus> {
    let mut settings = Settings::load()?;
    if std::env::var_os("LAPINE_URL").is_none_or(|url| url.is_empty()) || settings.is_memory() {
        println!("Using the in-memory bus. Set LAPINE_URL to use RabbitMQ.");
        return Ok(Bus::in_memory(topology));
    }
    // A real service keeps the default, and waits longer for a broker that is still starting.
    settings.connect_timeout = Duration::from_secs(5);
    let bus = Bus::connect(topology, settings).await?;
    println!("Using RabbitMQ.");
    Ok(bus)
}
