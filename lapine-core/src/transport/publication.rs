//! A message on its way to the broker, and the bound on how many may be.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};

use super::Transport;
use crate::message::Message;
use crate::settings::Settings;

/// What became of a publish.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Every queue that it matches has it.
    Stored,
    /// It matches no queue.
    Returned,
    /// The broker would not take it, for this reason.
    Rejected(String),
    /// The wait ended before it left this process, and now it never will.
    NotSent,
    /// The wait ended after it may have left.
    Unknown,
}

impl Verdict {
    /// A broker's nack, which gives no reason.
    pub(crate) fn nack() -> Self {
        Self::Rejected("a queue that it matches is full or unavailable".to_owned())
    }
}

/// What to do with a message whose channel failed before its confirm came.
#[derive(Clone, Copy, PartialEq)]
enum InDoubt {
    SendAgain,
    GiveUp,
}

const WAITING: u8 = 0;
const SENT: u8 = 1;
const WITHDRAWN: u8 = 2;

/// The transport's end of a publish.
pub(crate) struct Publication {
    pub(crate) message: Arc<Message>,
    in_doubt: InDoubt,
    progress: Arc<AtomicU8>,
    verdict: oneshot::Sender<Verdict>,
    /// Held until the broker answers, not until the caller gives up: the memory is in use till then.
    _room: OwnedSemaphorePermit,
}

impl Publication {
    /// Whether the caller has stopped waiting.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.verdict.is_closed()
    }

    /// Claims the right to send it, which is gone once the caller has been told "not sent".
    pub(crate) fn begin_sending(&self) -> bool {
        let is_spent =
            self.in_doubt == InDoubt::GiveUp && self.progress.load(Ordering::Acquire) == SENT;
        !is_spent && !self.is_abandoned() && advance(&self.progress, SENT)
    }

    pub(crate) fn settle(self, verdict: Verdict) {
        let _ = self.verdict.send(verdict);
    }
}

/// Moves on from waiting to `next`, unless the other end got there first with something else.
fn advance(progress: &AtomicU8, next: u8) -> bool {
    let result = progress.compare_exchange(WAITING, next, Ordering::AcqRel, Ordering::Acquire);
    result.err().is_none_or(|current| current == next)
}

/// The caller's end of a publish.
pub(crate) struct Confirm {
    progress: Arc<AtomicU8>,
    verdict: oneshot::Receiver<Verdict>,
}

impl Confirm {
    /// The verdict on what [`Sender::submit`] gave.
    pub(crate) async fn verdict_of(confirm: Option<Self>, deadline: Instant) -> Verdict {
        match confirm {
            Some(confirm) => confirm.verdict(deadline).await,
            None => Verdict::NotSent,
        }
    }

    pub(crate) async fn verdict(self, deadline: Instant) -> Verdict {
        match timeout_at(deadline, self.verdict).await {
            Ok(Ok(verdict)) => verdict,
            _ if advance(&self.progress, WITHDRAWN) => Verdict::NotSent,
            _ => Verdict::Unknown,
        }
    }
}

/// Bounds the publishes in flight by count and by bytes at once: each costs at least its equal share.
#[derive(Clone)]
pub(crate) struct Budget {
    room: Arc<Semaphore>,
    total: u32,
    least_cost: u32,
}

impl Budget {
    pub(crate) fn new(settings: &Settings) -> Self {
        let most = u32::try_from(Semaphore::MAX_PERMITS).unwrap_or(u32::MAX);
        let total = settings.max_in_flight_bytes.clamp(1, most);
        let least_cost = (total / settings.max_in_flight.max(1)).max(1);
        let total = total.min(least_cost.saturating_mul(settings.max_in_flight.max(1)));
        Self { room: Arc::new(Semaphore::new(total as usize)), total, least_cost }
    }

    async fn take(&self, cost: u32) -> Option<OwnedSemaphorePermit> {
        self.room.clone().acquire_many_owned(cost).await.ok()
    }
}

/// A transport with its budget.
#[derive(Clone)]
pub(crate) struct Sender {
    pub(crate) transport: Arc<dyn Transport>,
    budget: Budget,
}

impl Sender {
    pub(crate) fn new(transport: Arc<dyn Transport>, budget: Budget) -> Self {
        Self { transport, budget }
    }

    /// Waits for room, then hands the message over; `None` if the deadline comes first. Messages
    /// submitted one after another are sent in that order.
    pub(crate) async fn submit(&self, message: Arc<Message>, deadline: Instant) -> Option<Confirm> {
        self.hand_over(message, InDoubt::SendAgain, deadline).await
    }

    async fn hand_over(
        &self,
        message: Arc<Message>,
        in_doubt: InDoubt,
        deadline: Instant,
    ) -> Option<Confirm> {
        let size = u32::try_from(message.body.len()).unwrap_or(u32::MAX);
        let cost = size.clamp(self.budget.least_cost, self.budget.total);
        let room = timeout_at(deadline, self.budget.take(cost)).await.ok()??;
        let (sender, verdict) = oneshot::channel();
        let progress = Arc::new(AtomicU8::new(WAITING));
        let publication = Publication {
            message,
            in_doubt,
            progress: progress.clone(),
            verdict: sender,
            _room: room,
        };
        self.transport.publish(publication);
        Some(Confirm { progress, verdict })
    }

    /// Publishes one message and waits for its verdict.
    pub(crate) async fn send(&self, message: Arc<Message>, deadline: Instant) -> Verdict {
        Confirm::verdict_of(self.submit(message, deadline).await, deadline).await
    }

    /// As [`Self::send`], but the message is never sent again, so it cannot arrive twice.
    pub(crate) async fn send_once(&self, message: Arc<Message>, deadline: Instant) -> Verdict {
        Confirm::verdict_of(self.hand_over(message, InDoubt::GiveUp, deadline).await, deadline)
            .await
    }

    /// Waits until everything submitted so far has a verdict. New publishes wait behind it.
    pub(crate) async fn flush(&self, deadline: Instant) {
        let _ = timeout_at(deadline, self.budget.take(self.budget.total)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_message_that_may_be_repeated_is_sent_a_second_time() {
        for (in_doubt, is_sent_again) in [(InDoubt::SendAgain, true), (InDoubt::GiveUp, false)] {
            let _room = Budget::new(&Settings::default()).take(1).await.unwrap();
            let (verdict, _caller) = oneshot::channel();
            let (message, progress) = (Arc::default(), Arc::new(WAITING.into()));
            let publication = Publication { message, in_doubt, progress, verdict, _room };
            assert!(publication.begin_sending());
            assert_eq!(publication.begin_sending(), is_sent_again);
        }
    }
}
