//! A channel for requests and replies, with RabbitMQ's direct reply-to.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt;
use lapin::Channel;
use lapin::options::BasicConsumeOptions;
use tokio::sync::mpsc;

use super::connection::Connection;
use super::encode;
use super::reader::{Arrival, Sink};
use crate::message::Message;
use crate::transport::{BrokerError, Echo, Echoes, Line};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

struct AmqpLine {
    connection: Arc<Connection>,
    channel: Channel,
}

pub(super) async fn open(
    connection: Arc<Connection>,
) -> Result<(Arc<dyn Line>, Echoes), BrokerError> {
    let (sender, echoes) = mpsc::unbounded_channel();
    let sink: Sink = {
        let sender = sender.clone();
        Box::new(move |arrival, message| {
            let _ = sender.send(match arrival {
                Arrival::Delivered { .. } => Echo::Reply(message),
                Arrival::Returned => Echo::Returned(message),
            });
        })
    };
    let channel = connection.channel_into(sink).await?;
    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let consuming = channel.basic_consume(REPLY_TO.into(), "".into(), options, Default::default());
    let mut consumer = connection.call("a subscription to replies", consuming).await?;
    let watched = connection.clone();
    tokio::spawn(async move {
        let cause = tokio::select! {
            end = consumer.next() => match end {
                Some(Err(error)) => watched.explain(&error),
                _ => watched.cause(),
            },
            () = sender.closed() => return,
        };
        let _ = sender.send(Echo::Broken(cause));
    });
    Ok((Arc::new(AmqpLine { connection, channel }), echoes))
}

#[async_trait]
impl Line for AmqpLine {
    fn reply_to(&self) -> &str {
        REPLY_TO
    }

    fn is_open(&self) -> bool {
        self.connection.is_open() && self.channel.status().connected()
    }

    async fn send(&self, message: &Message) -> Result<(), BrokerError> {
        // lapin would keep the message through the alarm, and send it long after its deadline.
        self.connection.unblocked().await;
        // RabbitMQ 3.13 returns every mandatory reply, even one that it delivers.
        let is_request = message.properties.reply_to.is_some();
        let sent = encode::publish(&self.channel, message, is_request).await;
        sent.map(drop).map_err(|error| self.connection.explain(&error))
    }
}
