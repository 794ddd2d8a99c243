//! A consumer, as both transports present it.

use std::sync::Arc;

use lapine_topology::layout::{BindingSpec, QueueSpec};
use tokio::sync::{mpsc, oneshot};

use super::BrokerError;
use crate::message::Message;

/// What to consume.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subscribe {
    /// Names the connection and the consumer.
    pub(crate) service: String,
    pub(crate) queue: String,
    /// The most unsettled deliveries.
    pub(crate) prefetch: u16,
    /// The consumer's `x-priority`.
    pub(crate) priority: Option<i32>,
    /// Set for a queue that is created first, and deleted by [`Subscription::close`].
    pub(crate) own: Option<OwnQueue>,
}

/// A queue that exists for one consumer.
#[derive(Clone, Debug)]
pub(crate) struct OwnQueue {
    pub(crate) spec: QueueSpec,
    pub(crate) bindings: Vec<BindingSpec>,
}

/// A message that the broker holds until its ticket is settled or the subscription ends.
#[derive(Debug)]
pub(crate) struct Delivery {
    pub(crate) message: Arc<Message>,
    /// Whether the broker has handed it out before.
    pub(crate) redelivered: bool,
    pub(crate) ticket: Ticket,
}

/// The right to settle one delivery. Dropping it leaves the message held until the subscription ends.
#[derive(Debug)]
pub(crate) struct Ticket {
    /// Counts the subscription's deliveries from 1.
    pub(super) tag: u64,
    pub(super) commands: mpsc::UnboundedSender<Command>,
}

impl Ticket {
    /// Lets the broker forget the message.
    pub(crate) fn ack(self) {
        let _ = self.commands.send(Command::Ack(self.tag));
    }

    /// Returns the message to its queue.
    pub(crate) fn give_back(self) {
        let _ = self.commands.send(Command::GiveBack(self.tag));
    }

    /// Whether the subscription has ended, so that the broker has taken the message back.
    pub(crate) fn is_void(&self) -> bool {
        self.commands.is_closed()
    }

    /// Resolves once [`Self::is_void`].
    pub(crate) async fn voided(&self) {
        self.commands.closed().await;
    }
}

/// What a transport's task for one subscription is asked to do, in order.
#[derive(Debug)]
pub(crate) enum Command {
    Ack(u64),
    GiveBack(u64),
    /// Deliver no more.
    Cancel(oneshot::Sender<()>),
    /// Flush the acks, return the rest, and end.
    Close(oneshot::Sender<()>),
}

/// Deliveries, then the reason why they ended.
pub(crate) type Feed = mpsc::UnboundedSender<Result<Delivery, BrokerError>>;

/// A running consumer. Dropping it returns every unsettled message.
#[derive(Debug)]
pub(crate) struct Subscription {
    deliveries: mpsc::UnboundedReceiver<Result<Delivery, BrokerError>>,
    commands: mpsc::UnboundedSender<Command>,
    /// The end that [`Self::next_arrived`] came upon, kept for [`Self::next`] to report.
    end: Option<BrokerError>,
}

impl Subscription {
    pub(super) fn new(
        deliveries: mpsc::UnboundedReceiver<Result<Delivery, BrokerError>>,
        commands: mpsc::UnboundedSender<Command>,
    ) -> Self {
        Self { deliveries, commands, end: None }
    }

    /// The next delivery, or why there are no more. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Delivery, BrokerError> {
        if let Some(cause) = self.end.take() {
            return Err(cause);
        }
        self.deliveries.recv().await.unwrap_or(Err(BrokerError::Closed))
    }

    /// A delivery that has arrived already.
    pub(crate) fn next_arrived(&mut self) -> Option<Delivery> {
        self.deliveries.try_recv().ok()?.map_err(|cause| self.end = Some(cause)).ok()
    }

    /// Stops new deliveries. Those that arrived before it returns can still be settled.
    pub(crate) async fn cancel(&self) {
        self.ask(Command::Cancel).await;
    }

    /// Returns once the broker has every ack made so far, and has taken back the rest.
    pub(crate) async fn close(self) {
        self.ask(Command::Close).await;
    }

    async fn ask(&self, command: fn(oneshot::Sender<()>) -> Command) {
        let (done, answer) = oneshot::channel();
        let _ = self.commands.send(command(done));
        // No answer means that the subscription has ended by itself.
        let _ = answer.await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Close(oneshot::channel().0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_look_at_what_has_arrived_keeps_the_cause_of_the_end() {
        let (feed, deliveries) = mpsc::unbounded_channel();
        let mut subscription = Subscription::new(deliveries, mpsc::unbounded_channel().0);
        feed.send(Err(BrokerError::Cancelled)).unwrap();
        drop(feed);
        assert!(subscription.next_arrived().is_none());
        assert_eq!(subscription.next().await.unwrap_err(), BrokerError::Cancelled);
    }
}
