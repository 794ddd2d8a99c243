//! ruststream-lapin, as its documentation writes a consumer.

use std::num::NonZero;

use anyhow::Result;
use peers::{JOB, Order, Outcome};
use ruststream_lapin::prelude::*;

#[subscriber(RabbitQueue::new("orders"))]
async fn take(order: &Order) -> HandlerOutcome {
    match peers::handle(order).await {
        Ok(()) => HandlerOutcome::ack(),
        Err(_) => HandlerOutcome::retry(),
    }
}

fn main() -> Result<()> {
    peers::compete(consume())
}

async fn consume() -> Result<Outcome> {
    let broker = LapinBroker::new(peers::vhost_url()).prefetch(NonZero::try_from(JOB.prefetch)?);
    let workers = NonZero::try_from(JOB.concurrency)?;
    let app = RustStream::new(AppInfo::new("bench", "0.0.0")).with_broker(broker, |scope| {
        if workers.get() == 1 {
            scope.include(take);
        } else {
            scope.include(take.workers(workers));
        }
    });
    let running = app.start().await?;
    let outcome = peers::all_handled().await;
    // Untimed. Closing at once leaves some of its last acks unapplied.
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    running.shutdown().await?;
    Ok(outcome)
}
