//! The programs under test. Each runs as a child process, and prints the number of every message
//! that it has finished.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use lapine::{Bus, Event, Meta, Request, ResultExt, Settings, Topology, consumer, responder};
use serde::{Deserialize, Serialize};

/// The numbered message of the drills.
#[derive(Event, Serialize, Deserialize)]
#[event("ticket.issued")]
pub(crate) struct Ticket {
    pub(crate) id: u64,
}

/// A message that takes no work.
#[derive(Event, Serialize, Deserialize)]
#[event("parcel.sent")]
pub(crate) struct Parcel {
    pub(crate) id: u64,
}

/// A message whose first delivery stalls.
#[derive(Event, Serialize, Deserialize)]
#[event("alarm.set")]
pub(crate) struct Alarm {
    pub(crate) id: u64,
}

#[derive(Request, Serialize, Deserialize)]
#[request("echo.ask", reply = u64)]
pub(crate) struct Echo {
    pub(crate) id: u64,
}

pub(crate) fn topology() -> Topology {
    lapine::topology!()
}

pub(crate) async fn connect(settings: &Settings) -> Bus {
    Bus::connect(topology(), settings.clone()).await.unwrap()
}

/// Runs the service of this name, or one of the programs that are not services.
pub(crate) async fn play(role: &str) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).init();
    match role {
        "careless" => crate::careless::consume(&Settings::load()?).await,
        "flood" => crate::memory::flood(Settings::load()?).await,
        "broker-owner" => crate::rig::own_a_broker().await,
        service => {
            Ok(Bus::connect(topology(), Settings::load()?).await?.service(service).run().await?)
        }
    }
}

impl Ticket {
    /// So that faults meet retries in flight.
    pub(crate) fn needs_a_retry(&self) -> bool {
        self.id % 50 == 7
    }

    /// So that faults meet messages on their way to the dead queue.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.id % 200 == 99
    }

    /// A killed process must have some in hand for longer than an ack takes to leave, or acking
    /// too early would go unseen.
    pub(crate) async fn work(&self) {
        let millis = if self.id.is_multiple_of(10) { 50 } else { 3 };
        tokio::time::sleep(Duration::from_millis(millis)).await;
        println!("{}", self.id);
    }
}

#[consumer("ticket.issued", queue = "tickets")]
async fn file(ticket: Ticket, meta: Meta) -> Result<()> {
    if ticket.is_hopeless() {
        Err(anyhow!("a hopeless ticket")).permanent()?;
    }
    ensure!(!ticket.needs_a_retry() || meta.attempt() > 1, "a first attempt");
    ticket.work().await;
    Ok(())
}

#[consumer("ticket.issued", queue = "tickets.watch")]
async fn watch(ticket: Ticket) {
    println!("{}", ticket.id);
}

#[consumer("parcel.sent")]
async fn carry(parcel: Parcel) {
    println!("{}", parcel.id);
}

/// The first call never ends. Its message counts as handled only if it returns under the same id.
#[consumer("alarm.set")]
async fn oversleep(alarm: Alarm, meta: Meta) {
    static STALLED: OnceLock<(u64, String)> = OnceLock::new();
    let message = (alarm.id, meta.message_id().unwrap().to_owned());
    if STALLED.set(message.clone()).is_ok() {
        std::future::pending::<()>().await;
    }
    if STALLED.get().is_some_and(|stalled| stalled.0 != alarm.id || *stalled == message) {
        println!("{}", alarm.id);
    }
}

#[responder("echo.ask")]
async fn echo(request: Echo) -> u64 {
    tokio::time::sleep(Duration::from_millis(5)).await;
    request.id
}
