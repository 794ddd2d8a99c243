//! What becomes of a message that failed, that needs a reply, or that never got its turn.

use std::sync::Arc;
use std::time::Duration;

use lapine_topology::layout::{dead_queue, delay_queue};
use lapine_topology::{Queue, Role};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::dispatch::Route;
use super::worker::{Crew, Job};
use crate::bus::Node;
use crate::handler::outcome::{Failure, Handled};
use crate::message::Message;
use crate::transport::{Backoff, BrokerError, Verdict, patiently};
use crate::wire;

/// A copy is waited for as long as its original is held: giving up and sending another would only
/// pile up duplicates behind an alarm. The broker's own consumer timeout is half of this.
const COPY_TIMEOUT: Duration = Duration::from_secs(3600);
/// The least time that a reply gets to leave. It gets more while its caller is still waiting.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// What to do with an event whose handler failed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Decision {
    Retry(Duration),
    Park,
    /// A broadcast is of use only now, and has nowhere to wait.
    Discard,
}

fn decide(queue: &Queue, failed_before: u32, is_permanent: bool) -> Decision {
    match queue.retry.get(failed_before as usize) {
        _ if queue.role == Role::PerInstance => Decision::Discard,
        Some(&delay) if !is_permanent => Decision::Retry(delay),
        _ => Decision::Park,
    }
}

impl Crew {
    pub(super) fn settle_failed(self: &Arc<Self>, job: Job, route: &Arc<Route>, failure: Failure) {
        let message = &job.delivery.message;
        let origin = message.origin();
        let decision = decide(&self.queue, origin.failed_attempts, failure.is_permanent());
        let (queue, key, id) =
            (self.queue.name.as_str(), origin.key, &message.properties.message_id);
        let (attempt, error) = (origin.failed_attempts.saturating_add(1), failure.loggable());
        match decision {
            Decision::Retry(delay) => {
                tracing::warn!(queue, key, id, attempt, error, "retrying in {delay:?}");
            }
            Decision::Park => tracing::error!(queue, key, id, attempt, error, "parking"),
            Decision::Discard => {
                tracing::error!(queue, key, id, error, "failed, and a broadcast is not retried");
                route.meters().count("failed");
                return job.delivery.ticket.ack();
            }
        }
        let (crew, route) = (self.clone(), route.clone());
        let settling = async move {
            let Job { delivery, node, .. } = job;
            let reason = failure.reason();
            tokio::select! {
                stored = crew.store_copy(&node, &delivery.message, decision, &reason) => {
                    // With no copy there is no ack, and the original returns to its queue.
                    let Some(outcome) = stored else { return };
                    route.meters().count(outcome);
                }
                () = delivery.ticket.voided() => return,
            }
            delivery.ticket.ack();
        };
        self.copies.spawn(settling.in_current_span());
    }

    /// Tries until the broker confirms a copy, and names the outcome; `None` if the service stops first.
    async fn store_copy(
        &self,
        node: &Node,
        original: &Message,
        decision: Decision,
        reason: &str,
    ) -> Option<&'static str> {
        let store = async |queue: &str| {
            let copy = Arc::new(original.failed_copy_for(queue, reason));
            node.sender.send(copy, Instant::now() + COPY_TIMEOUT).await
        };
        let dead = dead_queue(&self.queue.name);
        let mut backoff = Backoff::new();
        let mut is_reported = false;
        loop {
            if let Decision::Retry(delay) = decision {
                let queue = delay_queue(&self.queue.name, delay);
                match store(&queue).await {
                    Verdict::Stored => return Some("retried"),
                    _ if is_reported => {}
                    verdict => tracing::error!(
                        queue,
                        ?verdict,
                        "cannot retry, so parking; run `lapine provision`"
                    ),
                }
            }
            match store(&dead).await {
                Verdict::Stored => return Some("parked"),
                _ if is_reported => {}
                verdict => tracing::error!(
                    queue = dead,
                    ?verdict,
                    "cannot park, so the message stays in its queue, unacknowledged; run `lapine provision`"
                ),
            }
            is_reported = true;
            self.stopping.run_until_cancelled(backoff.pause()).await?;
        }
    }

    /// Answers a request, on the node that it came from.
    pub(super) async fn reply(
        &self,
        node: &Node,
        request: &Message,
        expires: Option<Instant>,
        result: Result<Handled, Failure>,
    ) {
        let check = |handled: Handled| {
            let reply = handled.reply.ok_or("a layer skipped the handler and gave no reply")?;
            let refusal = self.bus.check_request_or_reply(&reply).err();
            refusal.map_or(Ok(*reply), |cause| {
                Err(format!("the reply cannot be sent: {cause}").into())
            })
        };
        let mut reply =
            result.and_then(|handled| check(handled).map_err(Failure)).unwrap_or_else(|failure| {
                let (queue, id) = (self.queue.name.as_str(), &request.properties.message_id);
                tracing::error!(
                    queue,
                    key = request.key,
                    id,
                    error = failure.loggable(),
                    "the request failed"
                );
                self.failure_reply(&failure)
            });
        let asked = &request.properties;
        let Some(reply_to) = &asked.reply_to else { return };
        reply.key.clone_from(reply_to);
        reply.properties.correlation_id =
            asked.correlation_id.clone().or_else(|| asked.message_id.clone());
        let soonest = Instant::now() + REPLY_TIMEOUT;
        let deadline = expires.map_or(soonest, |expires| expires.max(soonest));
        let sending = async {
            let circuit = patiently(deadline, || node.switchboard.circuit()).await?;
            let sent = timeout_at(deadline, circuit.line.send(&reply)).await;
            sent.unwrap_or(Err(BrokerError::TimedOut("a reply")))
        };
        if let Err(error) = sending.await {
            tracing::warn!(queue = self.queue.name.as_str(), %error, "cannot reply");
        }
    }

    fn failure_reply(&self, failure: &Failure) -> Message {
        #[cfg(feature = "http")]
        if self.queue.role == Role::Http {
            return crate::http::failure_reply(failure);
        }
        let mut reply = Message::default();
        // The caller may well log it.
        reply.properties.headers.insert(wire::ERROR.to_owned(), failure.loggable().into());
        reply
    }

    /// Lets another process have a message that this one will not start.
    pub(super) fn release(&self, job: Job) {
        let Job { delivery, node, expires } = job;
        if !self.serves_requests() || delivery.redelivered {
            return delivery.ticket.give_back();
        }
        let time_left = expires.map(|at| at.saturating_duration_since(Instant::now()));
        if time_left == Some(Duration::ZERO) {
            return delivery.ticket.ack();
        }
        // No responder runs a redelivered request, so this one goes back as new.
        self.copies.spawn(async move {
            if delivery.ticket.is_void() {
                return;
            }
            let mut request = Message::clone(&delivery.message);
            request.properties.make_republishable();
            request.properties.expiration = time_left.map(|time| time.as_millis().to_string());
            let deadline = Instant::now() + REPLY_TIMEOUT;
            if node.sender.send_once(Arc::new(request), deadline).await == Verdict::Stored {
                delivery.ticket.ack();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_follows_the_schedule_and_is_then_parked() {
        let queue = Queue::new("q".to_owned().into(), None, Role::Work);
        let retry = |seconds| Decision::Retry(Duration::from_secs(seconds));
        let decisions = [0, 1, 2, 3, u32::MAX].map(|failed| decide(&queue, failed, false));
        assert_eq!(decisions, [retry(5), retry(60), retry(600), Decision::Park, Decision::Park]);
        assert_eq!(decide(&queue, 0, true), Decision::Park);
    }
}
