//! The proof that the drills can fail: a consumer that acknowledges before it does the work.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use lapine::Settings;
use support::Client;
use tokio::signal::unix::{SignalKind, signal};

use crate::services::Ticket;

pub(crate) async fn acking_before_handling_turns_the_suite_red() {
    let row = crate::faults::kill_consumers("careless").await;
    row.enter("Control: `kill -9`, three times, of a consumer that acks first");
    assert!(row.verdict().is_err_and(|why| why.contains("were lost")), "{row:?}");
}

pub(crate) async fn consume(settings: &Settings) -> Result<()> {
    let mut stop = signal(SignalKind::terminate())?;
    let url = format!("{}/{}", settings.url, settings.vhost.as_deref().unwrap());
    let client = Client::connect(&url).await;
    let (options, arguments) = Default::default();
    let deliveries =
        client.channel().basic_consume("tickets".into(), "".into(), options, arguments);
    let consuming = deliveries.await?.try_for_each_concurrent(None, async |delivery| {
        delivery.ack(Default::default()).await?;
        // Wide enough that no kill falls between two messages.
        tokio::time::sleep(Duration::from_millis(50)).await;
        serde_json::from_slice::<Ticket>(&delivery.data).unwrap().work().await;
        Ok(())
    });
    tokio::select! {
        ended = consuming => Ok(ended?),
        _ = stop.recv() => Ok(()),
    }
}
