//! Moves messages between queues: publish a copy, wait for its confirm, and only then ack.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lapine_topology::diff::Capacity;
use lapine_topology::layout::{DIRECT_EXCHANGE, dead_queue};
use tokio::time::{Instant, sleep};

use super::amqp::Amqp;
use super::error::{AdminError, Result};
use super::survey::POLL_INTERVAL;
use crate::Message;
use crate::transport::{Confirm, Ticket, Verdict};

/// The most copies that await their confirm.
const WINDOW: usize = 1000;
/// How long a queue may stay full, or a confirm stay out, before the move stops.
pub(super) const STALL: Duration = Duration::from_secs(30);

/// A prefetch that keeps the conveyor fed, and holds about 64 MiB at most.
pub(super) fn prefetch_for(mean_size: Option<u64>) -> u16 {
    let fitting = (64 << 20) / mean_size.unwrap_or(1).max(1);
    fitting.clamp(1, 2 * WINDOW as u64) as u16
}

pub(super) struct Conveyor<'a> {
    amqp: &'a Amqp,
    destination: String,
    flying: VecDeque<(Confirm, Arc<Message>, Ticket)>,
    /// The destination's length limits, past which it might drop its oldest messages.
    capacity: Capacity,
    /// Its ready messages when it was last looked at, and those carried since.
    ready: Option<u64>,
    carried: u64,
    carried_bytes: u64,
    /// How many copies have been confirmed.
    pub(super) moved: u64,
}

impl<'a> Conveyor<'a> {
    pub(super) fn new(amqp: &'a Amqp, destination: &str, capacity: Capacity) -> Self {
        let destination = destination.to_owned();
        Self {
            amqp,
            destination,
            flying: VecDeque::new(),
            capacity,
            ready: None,
            carried: 0,
            carried_bytes: 0,
            moved: 0,
        }
    }

    /// Sends `copy`, and acks `original` once the broker has confirmed it.
    pub(super) async fn carry(&mut self, original: Ticket, copy: Message) -> Result<()> {
        self.make_room(copy.body.len() as u64).await?;
        if self.flying.len() >= WINDOW {
            self.land_oldest().await?;
        }
        let copy = Arc::new(copy);
        let confirm = self.amqp.sender.submit(copy.clone(), Instant::now() + STALL).await;
        let confirm = confirm.ok_or_else(|| self.stopped(&Verdict::NotSent))?;
        self.flying.push_back((confirm, copy, original));
        Ok(())
    }

    /// Waits for the oldest confirm. Returns whether there was one to wait for.
    pub(super) async fn land_oldest(&mut self) -> Result<bool> {
        let Some((confirm, copy, original)) = self.flying.pop_front() else { return Ok(false) };
        let deadline = Instant::now() + STALL;
        let mut verdict = confirm.verdict(deadline).await;
        let mut pause = Duration::ZERO;
        // A full queue empties as it is consumed, and a new binding takes a moment to reach each node.
        while matches!(verdict, Verdict::Rejected(_) | Verdict::Returned)
            && Instant::now() + POLL_INTERVAL < deadline
            && !original.is_void()
        {
            sleep(std::mem::replace(&mut pause, POLL_INTERVAL)).await;
            verdict = self.amqp.sender.send(copy.clone(), deadline + STALL).await;
        }
        if verdict != Verdict::Stored {
            return Err(self.stopped(&verdict));
        }
        original.ack();
        self.moved += 1;
        Ok(true)
    }

    pub(super) async fn land_all(&mut self) -> Result<()> {
        while self.land_oldest().await? {}
        Ok(())
    }

    /// Waits until one more message fits. AMQP does not tell the size of a queue, so its messages
    /// are taken to be of the mean size of those carried.
    async fn make_room(&mut self, size: u64) -> Result<()> {
        self.carried += 1;
        self.carried_bytes += size;
        let (capacity, count, bytes) = (self.capacity, self.carried, self.carried_bytes);
        let fits = |ready: u64| {
            capacity.holds(ready + 1, (ready + 1).saturating_mul(bytes).div_ceil(count))
        };
        if capacity != Capacity::default() && !self.ready.is_some_and(fits) {
            self.land_all().await?;
            let deadline = Instant::now() + STALL;
            while !fits(*self.ready.insert(self.amqp.depth(&self.destination).await?.ready)) {
                if Instant::now() > deadline {
                    let reason = "it is at its length limit".to_owned();
                    return Err(self.stopped(&Verdict::Rejected(reason)));
                }
                sleep(POLL_INTERVAL).await;
            }
        }
        self.ready = self.ready.map(|ready| ready + 1);
        Ok(())
    }

    fn stopped(&self, verdict: &Verdict) -> AdminError {
        let queue = &self.destination;
        let safe = "the messages that did not move are still where they were";
        match verdict {
            Verdict::Rejected(reason) => AdminError::Failed(format!(
                "{queue} takes no more messages: {reason}; {safe}, so run this again when it can"
            )),
            Verdict::Returned => AdminError::Failed(format!(
                "{queue} is missing or not bound; {safe}, so run `lapine provision` and then this again"
            )),
            Verdict::Stored | Verdict::NotSent | Verdict::Unknown => {
                let obstacle = self.amqp.sender.transport.obstacle();
                let cause = obstacle.map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
                AdminError::Unreachable(format!(
                    "the broker confirmed no message for {queue} in {STALL:?}{cause}; {safe}"
                ))
            }
        }
    }
}

impl Message {
    /// Why the broker itself parked this message, which then has no `lapine-error` of its own.
    pub(super) fn why_broker_parked(&self) -> Option<String> {
        let death = self.last_death_entry()?;
        let (queue, reason) = (death.get("queue")?.as_str()?, death.get("reason")?.as_str()?);
        (self.exchange == DIRECT_EXCHANGE && self.key == dead_queue(queue)).then(|| match reason {
            "delivery_limit" => {
                "parked by the broker: delivered too often without being settled".into()
            }
            reason => format!("parked by the broker: {reason}"),
        })
    }
}
