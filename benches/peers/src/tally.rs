//! The handler that every contestant calls. It knows when each message has been through it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::{Notify, SetOnce};
use tokio::time::sleep;

use crate::{Handler, JOB, Meter, Order, Outcome, Work};

static SEEN: LazyLock<Vec<AtomicBool>> =
    LazyLock::new(|| (0..JOB.count).map(|_| AtomicBool::new(false)).collect());
static DISTINCT: AtomicUsize = AtomicUsize::new(0);
static METER: OnceLock<Meter> = OnceLock::new();
static OUTCOME: SetOnce<Outcome> = SetOnce::const_new();
static ARRIVAL: Mutex<Option<Instant>> = Mutex::new(None);
static ARRIVED: Notify = Notify::const_new();

/// Does what the job says a handler does.
pub async fn handle(order: &Order) -> Result<()> {
    let handler = match JOB.work {
        Work::Consume(handler) => handler,
        Work::Relay => {
            *ARRIVAL.lock().unwrap() = Some(Instant::now());
            ARRIVED.notify_one();
            return Ok(());
        }
        _ => Handler::Returns,
    };
    let meter = METER.get_or_init(Meter::start);
    match handler {
        Handler::SometimesStalls if order.id.is_multiple_of(100) => {
            sleep(Duration::from_secs(1)).await;
        }
        Handler::SometimesStalls | Handler::Waits5Ms => sleep(Duration::from_millis(5)).await,
        Handler::Returns | Handler::SometimesFails => {}
    }
    if !SEEN[order.id].swap(true, Relaxed) && DISTINCT.fetch_add(1, Relaxed) + 1 == JOB.count {
        OUTCOME.set(meter.stop())?;
    }
    ensure!(handler != Handler::SometimesFails || !order.id.is_multiple_of(10), "a tenth order");
    Ok(())
}

/// Waits until every id has been handled. The time runs from the first handler to the last.
pub async fn all_handled() -> Outcome {
    *OUTCOME.wait().await
}

pub(crate) async fn next_arrival() -> Instant {
    ARRIVED.notified().await;
    ARRIVAL.lock().unwrap().take().expect("an arrival")
}
