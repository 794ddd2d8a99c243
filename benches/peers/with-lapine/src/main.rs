//! lapine through its public API, with every default left on.

use anyhow::{Result, ensure};
use lapine::{Bus, Event, Json, Publisher, Request, Running, Service, Settings, Topology};
use lapine::{consumer, handlers, responder};
use peers::{JOB, Meter, Order, Outcome, Work};
use serde::{Deserialize, Serialize};

#[derive(Event, Serialize, Deserialize)]
#[event("order.created")]
#[serde(transparent)]
struct Created {
    order: Order,
}

#[derive(Request, Serialize, Deserialize)]
#[request("order.quote", reply = Order)]
#[serde(transparent)]
struct Quote {
    order: Order,
}

#[consumer("order.created")]
async fn take(created: Created) -> Result<()> {
    peers::handle(&created.order).await
}

#[responder("order.quote")]
async fn quote(request: Quote) -> Order {
    request.order
}

include!(concat!(env!("OUT_DIR"), "/wide.rs"));

fn main() -> Result<()> {
    peers::compete(async {
        let bus = &*Box::leak(Box::new(connect().await?));
        let publisher = &*Box::leak(Box::new(bus.publisher()));
        match JOB.work {
            Work::Consume(_) => drain(consume(bus).await?).await,
            Work::Fill | Work::PublishAll => {
                publish(publisher, JOB.count).await?;
                publish_all(publisher).await
            }
            Work::Publish => peers::callers(move |id| publish(publisher, id)).await,
            Work::Relay => {
                let _running = consume(bus).await?;
                peers::relay(|id| publish(publisher, id)).await
            }
            Work::Flow | Work::FlowInMemory => {
                let running = consume(bus).await?;
                publish_all(publisher).await?;
                drain(running).await
            }
            Work::Call => call(bus).await,
            Work::Get | Work::GetAfresh => get(bus).await,
        }
    })
}

async fn connect() -> Result<Bus> {
    let topology = Topology::parse("topology.yml", &JOB.topology)?;
    if JOB.work == Work::FlowInMemory {
        return Ok(Bus::in_memory(topology));
    }
    let mut settings = Settings::default();
    (settings.url, settings.vhost) = (JOB.url.clone(), Some(JOB.vhost.clone()));
    Ok(Bus::connect(topology, settings).await?)
}

async fn consume(bus: &Bus) -> Result<Running> {
    let service = bus.service("orders");
    let service = if JOB.keys == 1 { service.handlers(handlers![take]) } else { wide(service) };
    Ok(service.start().await?)
}

async fn drain(running: Running) -> Result<Outcome> {
    let outcome = peers::all_handled().await;
    running.shutdown().await;
    Ok(outcome)
}

async fn publish(publisher: &Publisher, id: usize) -> Result<()> {
    publisher.publish(&Created { order: Order::new(id) }).await?;
    Ok(())
}

async fn publish_all(publisher: &Publisher) -> Result<Outcome> {
    let meter = Meter::start();
    let events = (0..JOB.count).map(|id| Created { order: Order::new(id) });
    ensure!(publisher.publish_all(events).await.iter().all(Result::is_ok), "a publish failed");
    Ok(meter.stop())
}

// A responder has a bus of its own, as it would in a process of its own, and as the peer's has.
async fn call(bus: &'static Bus) -> Result<Outcome> {
    let _running = connect().await?.service("quotes").start().await?;
    peers::callers(move |id| async move {
        bus.call(&Quote { order: Order::new(id) }).await?.answers(id)
    })
    .await
}

async fn get(bus: &'static Bus) -> Result<Outcome> {
    let _running = connect().await?.service("web").http(peers::app()).start().await?;
    peers::callers(move |id| async move {
        let response = bus.http().get(format!("amqp://web/orders/{id}")).await?;
        response.body().json::<Order>()?.answers(id)
    })
    .await
}
