//! Another team's program: plain lapin, with none of lapine's habits.

use lapin::message::Delivery;
use lapin::options::{
    BasicGetOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions,
};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection, ExchangeKind, Queue};

use crate::{DEADLINE, eventually, within};

/// A plain AMQP client.
pub struct Client {
    connection: Connection,
    channel: Channel,
}

impl Client {
    /// Connects to the vhost that `url` names.
    pub async fn connect(url: &str) -> Self {
        let connecting = Connection::connect(url, Default::default());
        let connection = within(DEADLINE, "a plain connection", connecting).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        Self { connection, channel }
    }

    /// Its connection, for more channels.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Its channel, in confirm mode, for whatever has no method here.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Publishes a body with no properties, and waits for the confirm.
    pub async fn publish(&self, exchange: &str, key: &str, body: impl AsRef<[u8]>) {
        self.publish_with(exchange, key, body, BasicProperties::default()).await;
    }

    /// Publishes, and waits for the confirm.
    pub async fn publish_with(
        &self,
        exchange: &str,
        key: &str,
        body: impl AsRef<[u8]>,
        properties: BasicProperties,
    ) {
        self.publish_all(exchange, key, [body], properties).await;
    }

    /// Publishes many bodies, and waits for their confirms a batch at a time.
    pub async fn publish_all(
        &self,
        exchange: &str,
        key: &str,
        bodies: impl IntoIterator<Item: AsRef<[u8]>>,
        properties: BasicProperties,
    ) {
        let publish = async |body: &[u8]| {
            let (options, properties) = (BasicPublishOptions::default(), properties.clone());
            let sent =
                self.channel.basic_publish(exchange.into(), key.into(), options, body, properties);
            assert!(sent.await.unwrap().await.unwrap().is_ack(), "the broker refused {key}");
        };
        let mut bodies = bodies.into_iter().peekable();
        while bodies.peek().is_some() {
            let batch: Vec<_> = bodies.by_ref().take(1000).collect();
            let confirms = batch.iter().map(|body| publish(body.as_ref()));
            within(DEADLINE, "confirms", futures_util::future::join_all(confirms)).await;
        }
    }

    /// Takes a queue's next message, if it has one now.
    pub async fn get(&self, queue: &str) -> Option<Delivery> {
        let got = self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await;
        got.unwrap().map(|message| message.delivery)
    }

    /// Waits for a queue's next message, and takes it.
    pub async fn take(&self, queue: &str) -> Delivery {
        let mut message = None;
        eventually(&format!("a message in {queue}"), async || {
            message = self.get(queue).await;
            message.is_some()
        })
        .await;
        message.unwrap()
    }

    /// Takes every message that is ready in a queue.
    pub async fn drain(&self, queue: &str) -> Vec<Delivery> {
        let mut messages = Vec::new();
        while let Some(message) = self.get(queue).await {
            messages.push(message);
        }
        messages
    }

    /// How many messages are ready in a queue; unacknowledged ones do not count.
    pub async fn count(&self, queue: &str) -> u32 {
        self.inspect(queue).await.message_count()
    }

    /// How many consumers a queue has.
    pub async fn consumers(&self, queue: &str) -> u32 {
        self.inspect(queue).await.consumer_count()
    }

    /// Declares a durable queue.
    pub async fn declare_queue(&self, queue: &str, arguments: FieldTable) {
        let options = QueueDeclareOptions::durable();
        self.channel.queue_declare(queue.into(), options, arguments).await.unwrap();
    }

    /// Declares a durable exchange.
    pub async fn declare_exchange(&self, exchange: &str, kind: ExchangeKind) {
        let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let arguments = FieldTable::default();
        self.channel.exchange_declare(exchange.into(), kind, options, arguments).await.unwrap();
    }

    /// Binds a queue.
    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        let (options, arguments) = Default::default();
        self.channel.queue_bind(queue, exchange, key, options, arguments).await.unwrap();
    }

    /// Removes a binding that has no arguments.
    pub async fn unbind(&self, queue: &str, exchange: &str, key: &str) {
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        self.channel.queue_unbind(queue, exchange, key, FieldTable::default()).await.unwrap();
    }

    /// Deletes a queue with whatever is in it.
    pub async fn delete_queue(&self, queue: &str) {
        self.channel.queue_delete(queue.into(), Default::default()).await.unwrap();
    }

    /// Deletes an exchange.
    pub async fn delete_exchange(&self, exchange: &str) {
        self.channel.exchange_delete(exchange.into(), Default::default()).await.unwrap();
    }

    async fn inspect(&self, queue: &str) -> Queue {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.channel.queue_declare(queue.into(), passive, FieldTable::default()).await.unwrap()
    }
}
