//! Publishing events.

mod outcome;
mod targets;

use std::collections::VecDeque;
use std::sync::Arc;

use lapine_topology::{KeyError, Role};
use serde::Serialize;
use tokio::time::Instant;
use tracing::Span;

pub use self::outcome::{PublishError, Receipt};
use self::targets::Target;
pub(crate) use self::targets::Targets;
use crate::bus::Bus;
use crate::event::Event;
use crate::message::{HeaderValue, Message, Properties};
use crate::settings::Settings;
use crate::telemetry::Stopwatch;
use crate::trace::{self, Flow};
use crate::transport::{Confirm, Verdict};
use crate::{routing, wire};

/// Publishes persistent messages and waits for the broker's confirm of each.
///
/// It is cheap to clone, and publishes from many tasks overlap. During an outage a publish waits,
/// up to [`Settings::publish_timeout`](crate::Settings::publish_timeout).
///
/// ```
/// use lapine::{Bus, Event};
///
/// #[derive(Event, serde::Serialize)]
/// #[event("order.created")]
/// struct OrderCreated {
///     id: u64,
/// }
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let publisher = Bus::in_memory(lapine::topology!()).publisher();
/// let receipt = publisher.publish(&OrderCreated { id: 7 }).await?;
/// assert!(receipt.is_routed());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Publisher {
    bus: Bus,
    /// What the `with_…` methods have set.
    preset: Option<Arc<Properties>>,
}

/// A message that has passed every check.
struct Draft<'p> {
    message: Arc<Message>,
    target: &'p Target,
    span: Span,
}

/// A message that awaits its verdict.
struct InFlight<'p> {
    draft: Draft<'p>,
    /// `None` if there was no room for it in time.
    confirm: Option<Confirm>,
    deadline: Instant,
    stopwatch: Stopwatch,
}

impl Publisher {
    pub(crate) fn new(bus: Bus) -> Self {
        Self { bus, preset: None }
    }

    /// Publishes an event, on the exchange that registers its key.
    pub fn publish<'p, E: Event + ?Sized>(
        &'p self,
        event: &E,
    ) -> impl Future<Output = Result<Receipt, PublishError>> + Send + use<'p, E> {
        self.send(self.draft_event(event))
    }

    /// Publishes any value under a key that is checked now, against the grammar and the registry.
    pub fn publish_with_key<'p, T: Serialize + ?Sized>(
        &'p self,
        key: &str,
        value: &T,
    ) -> impl Future<Output = Result<Receipt, PublishError>> + Send + use<'p, T> {
        self.send(self.draft(None, key.to_owned(), serde_json::to_vec(value)))
    }

    /// Publishes any value on the exchange named. An open exchange takes any key.
    pub fn publish_to<'p, T: Serialize + ?Sized>(
        &'p self,
        exchange: &str,
        key: &str,
        value: &T,
    ) -> impl Future<Output = Result<Receipt, PublishError>> + Send + use<'p, T> {
        self.send(self.draft(Some(exchange), key.to_owned(), serde_json::to_vec(value)))
    }

    /// Publishes events in order without waiting for each, and gives every outcome in that order.
    ///
    /// Once one of them runs out of time, those not yet begun fail at once as not sent.
    pub async fn publish_all(
        &self,
        events: impl IntoIterator<Item = impl Event>,
    ) -> Vec<Result<Receipt, PublishError>> {
        let Settings { max_in_flight, max_in_flight_bytes, .. } = self.bus.0.settings;
        let mut outcomes = Vec::new();
        let mut in_flight = VecDeque::new();
        // A body is held until its outcome is read, which may be long after its confirm.
        let mut held_bytes = 0;
        let mut is_stuck = false;
        for event in events {
            let draft = self.draft_event(&event);
            drop(event);
            let size = draft.as_ref().map_or(0, |draft| draft.message.body.len());
            held_bytes += size;
            while (in_flight.len() >= max_in_flight as usize
                || held_bytes > max_in_flight_bytes as usize)
                && let Some((oldest, size)) = in_flight.pop_front()
            {
                held_bytes -= size;
                let outcome = self.finish(oldest).await;
                is_stuck |= matches!(
                    outcome,
                    Err(PublishError::NotSent { .. } | PublishError::OutcomeUnknown { .. })
                );
                outcomes.push(outcome);
            }
            let started = match draft {
                Ok(draft) if is_stuck => Ok(self.in_flight(draft)),
                draft => self.start(draft).await,
            };
            is_stuck |= started.as_ref().is_ok_and(|started| started.confirm.is_none());
            in_flight.push_back((started, size));
        }
        for (started, _) in in_flight {
            outcomes.push(self.finish(started).await);
        }
        outcomes
    }

    /// A publisher that adds this header to each message.
    #[must_use]
    pub fn with_header(&self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.with(|preset| _ = preset.headers.insert(name.into(), value.into()))
    }

    /// A publisher that gives each message this correlation id.
    #[must_use]
    pub fn with_correlation_id(&self, id: impl Into<String>) -> Self {
        self.with(|preset| preset.correlation_id = Some(id.into()))
    }

    /// A publisher that gives each message this id in place of a new one, to send one again.
    #[must_use]
    pub fn with_message_id(&self, id: impl Into<String>) -> Self {
        self.with(|preset| preset.message_id = Some(id.into()))
    }

    fn with(&self, change: impl FnOnce(&mut Properties)) -> Self {
        let mut preset = self.preset.clone().unwrap_or_default();
        change(Arc::make_mut(&mut preset));
        Self { bus: self.bus.clone(), preset: Some(preset) }
    }

    fn draft_event(&self, event: &(impl Event + ?Sized)) -> Result<Draft<'_>, PublishError> {
        let address = event.address();
        let key = address.key();
        // A value with a dot in it would make another key, which might well be registered too.
        for value in &address.values {
            self.bus.0.wiring.registry().grammar().check_word(value).map_err(|cause| {
                KeyError::Grammar { key: key.clone(), cause: Box::new(cause), suggestion: None }
            })?;
        }
        let registering = || {
            address.values.first().and_then(|_| self.bus.0.targets.exchange_of(address.template))
        };
        self.draft(address.exchange.or_else(registering), key, event.to_json())
    }

    fn draft(
        &self,
        exchange: Option<&str>,
        key: String,
        body: serde_json::Result<Vec<u8>>,
    ) -> Result<Draft<'_>, PublishError> {
        let bus = &self.bus.0;
        let target = bus.targets.find(bus.wiring.registry(), &key, exchange)?;
        if target.is_internal {
            let reason =
                format!("`{}` is an internal exchange, which takes no publishes", target.exchange);
            return Err(PublishError::InvalidMessage { key, reason });
        }
        let mut message = match body {
            Ok(body) => Message::new(&target.exchange, key, body),
            Err(cause) => {
                return Err(PublishError::InvalidMessage { key, reason: cause.to_string() });
            }
        };
        message.properties = self.preset.as_deref().cloned().unwrap_or_default();
        message.properties.content_type = Some(wire::JSON.to_owned());
        message.properties.persistent = true;
        bus.stamp.apply(&mut message);
        let span = trace::sending(&mut message, &target.label, Flow::OneWay);
        match message.check_sendable() {
            Ok(()) => Ok(Draft { message: Arc::new(message), target, span }),
            Err(reason) => Err(PublishError::InvalidMessage { key: message.key, reason }),
        }
    }

    async fn send(&self, draft: Result<Draft<'_>, PublishError>) -> Result<Receipt, PublishError> {
        self.finish(self.start(draft).await).await
    }

    fn in_flight<'p>(&self, draft: Draft<'p>) -> InFlight<'p> {
        let deadline = Instant::now() + self.bus.0.settings.publish_timeout;
        InFlight { stopwatch: draft.target.meters().start(), draft, confirm: None, deadline }
    }

    async fn start<'p>(
        &self,
        draft: Result<Draft<'p>, PublishError>,
    ) -> Result<InFlight<'p>, PublishError> {
        let mut started = self.in_flight(draft?);
        let message = started.draft.message.clone();
        started.confirm = self.bus.0.outbound.sender.submit(message, started.deadline).await;
        Ok(started)
    }

    async fn finish(
        &self,
        started: Result<InFlight<'_>, PublishError>,
    ) -> Result<Receipt, PublishError> {
        let InFlight { draft, confirm, deadline, stopwatch } = started?;
        let verdict = Confirm::verdict_of(confirm, deadline).await;
        let (name, outcome) = self.judge(verdict, &draft.message);
        draft.target.meters().stop(stopwatch);
        draft.target.meters().count(name);
        if outcome.is_err() {
            trace::mark_failed(&draft.span);
        }
        outcome
    }

    /// What a verdict means to the caller, and its name in the metrics.
    fn judge(
        &self,
        verdict: Verdict,
        message: &Message,
    ) -> (&'static str, Result<Receipt, PublishError>) {
        let message_id = message.properties.message_id.clone().unwrap_or_default();
        let (exchange, key) = (|| message.exchange.clone(), || message.key.clone());
        let cause = || match self.bus.0.outbound.transport().obstacle() {
            Some(obstacle) => obstacle.to_string(),
            None => format!("no confirm came in {:?}", self.bus.0.settings.publish_timeout),
        };
        match verdict {
            Verdict::Stored => ("confirmed", Ok(Receipt { message_id, is_routed: true })),
            Verdict::Returned => match self.expected_queue(message) {
                Some(queue) => (
                    "unroutable",
                    Err(PublishError::Unroutable { exchange: exchange(), key: key(), queue }),
                ),
                None => ("unsubscribed", Ok(Receipt { message_id, is_routed: false })),
            },
            Verdict::Rejected(reason) => (
                "rejected",
                Err(PublishError::Rejected {
                    exchange: exchange(),
                    key: key(),
                    message_id,
                    reason,
                }),
            ),
            Verdict::NotSent => {
                ("not_sent", Err(PublishError::NotSent { key: key(), cause: cause() }))
            }
            Verdict::Unknown => (
                "unknown",
                Err(PublishError::OutcomeUnknown { key: key(), message_id, cause: cause() }),
            ),
        }
    }

    /// A queue that the topology binds this message to, and that should always be there.
    fn expected_queue(&self, message: &Message) -> Option<String> {
        let bus = &self.bus.0;
        let is_lasting =
            |name: &&str| bus.vhost.queue(name).is_some_and(|q| q.role != Role::PerInstance);
        routing::queues_for(bus.wiring.router(), message)
            .into_iter()
            .find(is_lasting)
            .map(str::to_owned)
    }
}
