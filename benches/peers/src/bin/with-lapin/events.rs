//! Publishing and consuming.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::BasicPublishOptions;
use lapin::{BasicProperties, Channel, Confirmation};
use peers::{JOB, Meter, Order, Outcome, Work};

use crate::Inbox;

pub async fn drain() -> Result<Outcome> {
    let mut inbox = Inbox::open("orders").await?;
    for _ in 0..JOB.count {
        peers::handle(&serde_json::from_slice(&inbox.next().await?.data)?).await?;
    }
    inbox.ack().await?;
    inbox.channel.close(200, "done".into()).await?;
    Ok(peers::all_handled().await)
}

pub async fn publish_all() -> Result<Outcome> {
    let channel = confirming().await?;
    if JOB.work != Work::Fill {
        send(channel, JOB.count).await?;
    }
    let meter = Meter::start();
    let sends = stream::iter(0..JOB.count).map(|id| send(channel, id));
    sends.buffer_unordered(JOB.concurrency).try_collect::<()>().await?;
    Ok(meter.stop())
}

pub async fn publish() -> Result<Outcome> {
    let channel = confirming().await?;
    peers::callers(move |id| send(channel, id)).await
}

pub async fn relay() -> Result<Outcome> {
    let (channel, mut inbox) = (confirming().await?, Inbox::open("orders").await?);
    tokio::spawn(async move {
        while let Ok(delivery) = inbox.next_live().await {
            peers::handle(&serde_json::from_slice(&delivery.data)?).await?;
        }
        anyhow::Ok(())
    });
    peers::relay(|id| send(channel, id)).await
}

async fn confirming() -> Result<&'static Channel> {
    let channel = crate::channel().await?;
    channel.confirm_select(Default::default()).await?;
    Ok(Box::leak(Box::new(channel)))
}

/// Sends the properties that lapine sends.
async fn send(channel: &Channel, id: usize) -> Result<()> {
    let properties = BasicProperties::default()
        .with_content_type("application/json".into())
        .with_delivery_mode(2)
        .with_message_id(uuid::Uuid::now_v7().to_string().into())
        .with_timestamp(SystemTime::UNIX_EPOCH.elapsed()?.as_secs())
        .with_app_id("lapine".into());
    let key = match JOB.keys {
        1 => "order.created".into(),
        keys => format!("wide.k{}", id % keys).into(),
    };
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let body = serde_json::to_vec(&Order::new(id))?;
    let confirm = channel.basic_publish("events".into(), key, options, &body, properties).await?;
    ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "order {id} was not stored");
    Ok(())
}
