//! The in-memory transport, for tests and for trying things with nothing installed.

mod broker;
mod queue;

use std::sync::Arc;

use async_trait::async_trait;
use lapine_topology::Vhost;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use self::broker::Broker;
use super::{
    BrokerError, Command, Echo, Echoes, Line, Obstacle, Publication, Subscribe, Subscription,
    Transport, Verdict,
};
use crate::message::Message;
use crate::wire;

/// A provisioned vhost in this process.
#[derive(Clone)]
pub(crate) struct MemoryTransport {
    broker: Arc<Mutex<Broker>>,
    /// Rung whenever a consumer has less to do than before.
    settled: Arc<Notify>,
}

impl MemoryTransport {
    pub(crate) fn new(vhost: &Vhost) -> Self {
        Self { broker: Broker::provisioned(vhost), settled: Arc::default() }
    }

    /// Resolves once no queue with a consumer has a message ready or unsettled.
    pub(crate) async fn idle(&self) {
        loop {
            let settled = self.settled.notified();
            if self.broker.lock().is_idle() {
                return;
            }
            settled.await;
        }
    }

    /// Every event published so far.
    pub(crate) fn published(&self) -> Vec<Arc<Message>> {
        self.broker.lock().published.clone()
    }

    /// The ready messages of a queue, if it exists.
    pub(crate) fn waiting_in(&self, queue: &str) -> Option<Vec<Arc<Message>>> {
        self.broker.lock().waiting_in(queue)
    }

    async fn settle(
        self,
        request: Subscribe,
        consumer: u64,
        mut inbox: mpsc::UnboundedReceiver<Command>,
    ) {
        let mut commands = Vec::new();
        let mut is_closed = false;
        while !is_closed && inbox.recv_many(&mut commands, usize::MAX).await > 0 {
            let mut broker = self.broker.lock();
            for command in commands.drain(..) {
                is_closed |= matches!(command, Command::Close(_));
                broker.obey(&request, consumer, command);
            }
            self.settled.notify_waiters();
        }
    }
}

#[async_trait]
impl Transport for MemoryTransport {
    async fn connect(&self) -> Result<(), BrokerError> {
        Ok(())
    }

    fn publish(&self, publication: Publication) {
        let mut broker = self.broker.lock();
        if !broker.is_closed && publication.begin_sending() {
            let verdict = broker.publish(&publication.message);
            publication.settle(verdict);
        }
    }

    async fn has_queue(&self, _: &str, queue: &str) -> Result<bool, BrokerError> {
        Ok(self.broker.lock().has_queue(queue))
    }

    async fn subscribe(&self, request: &Subscribe) -> Result<Subscription, BrokerError> {
        let (feed, deliveries) = mpsc::unbounded_channel();
        let (commands, inbox) = mpsc::unbounded_channel();
        let consumer = self.broker.lock().subscribe(request, feed, commands.clone())?;
        tokio::spawn(self.clone().settle(request.clone(), consumer, inbox));
        Ok(Subscription::new(deliveries, commands))
    }

    async fn open_line(&self) -> Result<(Arc<dyn Line>, Echoes), BrokerError> {
        let (echo, echoes) = mpsc::unbounded_channel();
        let address = format!("reply-to.{}", wire::new_id());
        self.broker.lock().open_line(&address, echo.clone())?;
        Ok((Arc::new(MemoryLine { broker: self.broker.clone(), address, echo }), echoes))
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.broker.lock().is_closed.then_some(Obstacle::Disconnected(BrokerError::Closed))
    }

    async fn close(&self) {
        self.broker.lock().close();
    }
}

struct MemoryLine {
    broker: Arc<Mutex<Broker>>,
    address: String,
    echo: mpsc::UnboundedSender<Echo>,
}

#[async_trait]
impl Line for MemoryLine {
    fn reply_to(&self) -> &str {
        &self.address
    }

    fn is_open(&self) -> bool {
        !self.broker.lock().is_closed
    }

    async fn send(&self, message: &Message) -> Result<(), BrokerError> {
        let verdict = self.broker.lock().publish(&Arc::new(message.clone()));
        if verdict == Verdict::Returned && message.properties.reply_to.is_some() {
            let _ = self.echo.send(Echo::Returned(message.clone()));
        }
        Ok(())
    }
}
