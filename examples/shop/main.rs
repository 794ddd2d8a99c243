//! Orders, billing and mail. One charge fails once and succeeds on retry, and one is parked.

#[path = "../common/mod.rs"]
mod common;

use std::time::Duration;

use anyhow::{Context, bail};
use lapine::{Event, Meta, Publisher, ResultExt, State, consumer};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

#[derive(Event, Serialize, Deserialize)]
#[event("order.created")]
struct OrderCreated {
    id: u64,
    card: Card,
}

#[derive(Serialize, Deserialize)]
enum Card {
    Good,
    BankIsBusy,
    Stolen,
}

#[derive(Event, Serialize, Deserialize)]
#[event("order.paid")]
struct OrderPaid {
    id: u64,
}

#[derive(Event)]
enum OrderEvent {
    Created(OrderCreated),
    Paid(OrderPaid),
}

/// Tells `main` that an order has come to its end.
#[derive(Clone)]
struct Finished(mpsc::UnboundedSender<u64>);

#[consumer("order.created", queue = "billing.orders")]
async fn charge(
    order: OrderCreated,
    meta: Meta,
    out: Publisher,
    State(finished): State<Finished>,
) -> anyhow::Result<()> {
    let (id, attempt) = (order.id, meta.attempt());
    match order.card {
        Card::BankIsBusy if attempt == 1 => {
            println!("billing: order {id} failed, as the bank is busy; it will be retried in 1 s");
            bail!("the bank is busy");
        }
        Card::Stolen => {
            println!("billing: order {id} has a stolen card; it is parked in billing.orders.dead");
            finished.0.send(id)?;
            Err("the card is stolen").permanent()?
        }
        _ => {
            println!("billing: charged order {id} on attempt {attempt}");
            out.publish(&OrderPaid { id }).await?;
            Ok(())
        }
    }
}

#[consumer("order.*")]
async fn send_mail(event: OrderEvent, State(finished): State<Finished>) -> anyhow::Result<()> {
    match event {
        OrderEvent::Created(order) => println!("mail:    thanks for order {}", order.id),
        OrderEvent::Paid(order) => {
            println!("mail:    receipt for order {}", order.id);
            finished.0.send(order.id)?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let bus = common::connect(lapine::topology!()).await?;
    let (finished, mut ends) = mpsc::unbounded_channel();
    let billing = bus.service("billing").state(Finished(finished.clone())).start().await?;
    let mail = bus.service("mail").state(Finished(finished)).start().await?;

    let mut open = vec![1, 2, 3];
    for (&id, card) in open.iter().zip([Card::Good, Card::BankIsBusy, Card::Stolen]) {
        println!("orders:  placing order {id}");
        bus.publisher().publish(&OrderCreated { id, card }).await?;
    }
    while !open.is_empty() {
        let end = tokio::time::timeout(Duration::from_secs(5), ends.recv()).await;
        let id = end.context("an order never finished")?;
        open.retain(|&open| Some(open) != id);
    }

    tokio::join!(billing.shutdown(), mail.shutdown());
    bus.close().await;
    println!("Done: 2 orders paid, 1 parked.");
    Ok(())
}
