//! Moves messages between queues: publish a copy, wait for its confirm, and only then ack.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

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
    /// The destination's length limit, past which it might drop its oldest messages.
    capacity: Option<u64>,
    /// How many more are known to fit.
    room: u64,
    /// How many copies have been confirmed.
    pub(super) moved: u64,
}

impl<'a> Conveyor<'a> {
    pub(super) fn new(amqp: &'a Amqp, destination: &str, capacity: Option<u64>) -> Self {
        let destination = destination.to_owned();
        Self { amqp, destination, flying: VecDeque::new(), capacity, room: 0, moved: 0 }
    }

    /// Sends `copy`, and acks `original` once the broker has confirmed it.
    pub(super) async fn carry(&mut self, original: Ticket, copy: Message) -> Result<()> {
        self.make_room().await?;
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

    async fn make_room(&mut self) -> Result<()> {
        let Some(capacity) = self.capacity else { return Ok(()) };
        if self.room == 0 {
            self.land_all().await?;
        }
        let deadline = Instant::now() + STALL;
        while self.room == 0 {
            self.room = capacity.saturating_sub(self.amqp.depth(&self.destination).await?.ready);
            if self.room == 0 && Instant::now() > deadline {
                return Err(
                    self.stopped(&Verdict::Rejected("it is at its length limit".to_owned()))
                );
            } else if self.room == 0 {
                sleep(POLL_INTERVAL).await;
            }
        }
        self.room -= 1;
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
