//! Lists, replays and drops the parked messages of a work queue.

use std::time::{Duration, SystemTime};

use lapine_topology::diff::{Capacity, capacity};
use lapine_topology::layout::dead_queue;
use lapine_topology::{Pattern, Role, Topology, Vhost, nearest};
use tokio::time::{Instant, timeout};

use super::amqp::Amqp;
use super::conveyor::{Conveyor, STALL, prefetch_for};
use super::error::{AdminError, Result};
use super::progress::Observer;
use super::site::Site;
use super::survey::POLL_INTERVAL;
use crate::transport::{Delivery, Subscribe, Subscription, Ticket};
use crate::{HeaderValue, Message, Settings, wire};

/// The parked messages of one work queue.
///
/// Each operation looks at the messages that were parked when it began, oldest first.
pub struct DeadLetters {
    sites: Vec<Site>,
    queue: String,
    capacity: Capacity,
}

/// Which parked messages an operation takes. The default takes them all.
#[derive(Clone, Debug, Default)]
pub struct DeadFilter {
    /// A topic pattern for the original routing key.
    pub key: Option<String>,
    /// The message id.
    pub id: Option<String>,
    /// Text that the error holds, in any case.
    pub error: Option<String>,
    /// The most to take.
    pub limit: Option<u64>,
}

/// A parked message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parked {
    /// The message, with the exchange and key under which it was first published.
    pub message: Message,
    /// Why it was parked.
    pub error: Option<String>,
    /// How many calls of its handler are known to have failed.
    pub attempts: u32,
    /// When it was parked.
    pub failed_at: Option<SystemTime>,
}

impl DeadLetters {
    /// Finds `queue` in the topology: a work queue, its dead queue, or one that is being retired.
    pub fn of(topology: &Topology, settings: &Settings, queue: &str) -> Result<Self, AdminError> {
        let deployments = settings.deployments(topology)?;
        let names =
            || deployments.iter().flat_map(|d| work_queues(d.vhost).map(move |name| (d, name)));
        let mut found = names().filter(|(_, name)| *name == queue || dead_queue(name) == queue);
        let (deployment, name) = found.next().ok_or_else(|| {
            let hint = match nearest(queue, names().map(|(_, name)| name)) {
                Some(name) => format!("did you mean `{name}`?"),
                None => "only a queue with a `service` and retries parks messages".to_owned(),
            };
            AdminError::Invalid(format!(
                "{} has no work queue `{queue}`; {hint}",
                topology.source.name
            ))
        })?;
        if let Some((other, _)) = found.next() {
            return Err(AdminError::Invalid(format!(
                "the vhosts {:?} and {:?} both have `{name}`; pick one with --vhost or LAPINE_VHOST",
                deployment.name, other.name
            )));
        }
        let vhost = deployment.vhost;
        Ok(Self {
            sites: Site::on_each_node(settings, &deployment.name)?,
            queue: name.to_owned(),
            capacity: vhost.queue(name).map(|q| capacity(vhost, &q.spec())).unwrap_or_default(),
        })
    }

    /// Looks at parked messages, and leaves them parked.
    pub async fn list(self, filter: &DeadFilter) -> Result<Vec<Parked>, AdminError> {
        let mut all = Vec::new();
        self.each(filter, Action::List(&mut all)).await?;
        Ok(all)
    }

    /// Sends parked messages to their work queue and no other, with a fresh retry schedule.
    /// Each leaves the dead queue only once its copy is confirmed. Returns how many did.
    pub async fn replay(self, filter: &DeadFilter, observer: &Observer) -> Result<u64, AdminError> {
        self.each(filter, Action::Replay(observer)).await
    }

    /// Deletes parked messages for good. Returns how many.
    pub async fn discard(self, filter: &DeadFilter) -> Result<u64, AdminError> {
        self.each(filter, Action::Discard).await
    }

    async fn each(self, filter: &DeadFilter, mut action: Action<'_>) -> Result<u64> {
        // Fail on a node that is down before any other is changed.
        for site in &self.sites {
            site.amqp().await?;
        }
        let mut taken = 0;
        for site in &self.sites {
            let limit = filter.limit.unwrap_or(u64::MAX) - taken;
            let outcome = self.each_on(site, filter, limit, &mut action).await;
            site.close().await;
            taken += outcome?;
        }
        Ok(taken)
    }

    async fn each_on(
        &self,
        site: &Site,
        filter: &DeadFilter,
        limit: u64,
        action: &mut Action<'_>,
    ) -> Result<u64> {
        let amqp = site.amqp().await?;
        let mut scan = Scan::open(site, dead_queue(&self.queue)).await?;
        let mut conveyor = Conveyor::new(amqp, &self.queue, self.capacity);
        let (total, pattern) = (scan.left.min(limit), filter.key.as_deref().map(Pattern::binding));
        let mut taken = 0;
        let outcome = async {
            while taken < limit {
                // The broker sends no more until it has the acks of what it sent.
                while !scan.has_arrived() && conveyor.land_oldest().await? {}
                let Some(Delivery { message, ticket, .. }) = scan.next().await? else { break };
                if message.is_sentinel() {
                    ticket.ack();
                    continue;
                }
                let is_taken =
                    pattern.as_ref().is_none_or(|pattern| pattern.matches(message.origin().key))
                        && filter.matches_id_and_error(&message);
                taken += u64::from(is_taken);
                match action {
                    _ if !is_taken => scan.keep(ticket),
                    Action::List(all) => {
                        all.push(Parked::from(&*message));
                        scan.keep(ticket);
                    }
                    Action::Discard => ticket.ack(),
                    Action::Replay(observer) => {
                        let mut copy = message.copy_for(&self.queue);
                        let failure = [wire::ATTEMPT, wire::ERROR, wire::FAILED_AT];
                        copy.properties.headers.retain(|name, _| !failure.contains(&name.as_str()));
                        conveyor.carry(ticket, copy).await?;
                        observer.moved(&scan.request.queue, conveyor.moved, total);
                    }
                }
            }
            conveyor.land_all().await
        };
        let outcome = outcome.await;
        let closed = scan.close().await;
        outcome.and(closed).map(|()| taken)
    }
}

enum Action<'a> {
    List(&'a mut Vec<Parked>),
    Replay(&'a Observer),
    Discard,
}

fn work_queues(vhost: &Vhost) -> impl Iterator<Item = &str> {
    let current =
        vhost.queues.iter().filter(|queue| queue.role == Role::Work).map(|queue| &queue.name);
    let renamed = vhost.queues.iter().filter_map(|queue| queue.renamed_from.as_ref());
    current.chain(renamed).chain(&vhost.delete_queues).map(|name| name.as_str())
}

impl DeadFilter {
    fn matches_id_and_error(&self, message: &Message) -> bool {
        let has_error = |text: &String| {
            why_parked(message)
                .is_some_and(|error| error.to_lowercase().contains(&text.to_lowercase()))
        };
        (self.id.is_none() || self.id == message.properties.message_id)
            && self.error.as_ref().is_none_or(has_error)
    }
}

fn why_parked(message: &Message) -> Option<String> {
    message.why_broker_parked().or_else(|| message.error().map(str::to_owned))
}

impl From<&Message> for Parked {
    fn from(parked: &Message) -> Self {
        let origin = parked.origin();
        let by_broker = || match parked.last_death_entry()?.get("time")? {
            HeaderValue::Timestamp(seconds) => {
                SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(*seconds))
            }
            _ => None,
        };
        let by_service =
            || humantime::parse_rfc3339(parked.header(wire::FAILED_AT)?.as_str()?).ok();
        let mut message = Message::new(origin.exchange, origin.key, parked.body.clone());
        message.properties = parked.properties.clone();
        Self {
            message,
            error: why_parked(parked),
            attempts: origin.failed_attempts,
            failed_at: if parked.why_broker_parked().is_some() {
                by_broker()
            } else {
                by_service()
            },
        }
    }
}

/// One pass over a queue. What is not acked stays held until the end, and then returns in order.
struct Scan<'a> {
    amqp: &'a Amqp,
    request: Subscribe,
    /// How many of the messages that were there at the start are still to come.
    left: u64,
    arrived: Option<Delivery>,
    /// The last one is live. The others only hold what they have kept.
    subscriptions: Vec<Subscription>,
    /// How many messages the live subscription keeps.
    kept: u16,
    is_cancelled: bool,
}

impl<'a> Scan<'a> {
    async fn open(site: &'a Site, queue: String) -> Result<Self> {
        let amqp = site.amqp().await?;
        let Some(counts) = amqp.look(&queue).await? else {
            let vhost = &site.vhost;
            return Err(AdminError::Failed(format!(
                "vhost {vhost} has no queue {queue}; run `lapine provision`"
            )));
        };
        // These commands work without the management API, only with less care for memory.
        let prefetch = prefetch_for(site.mean_size(&queue).await.ok().flatten());
        let request =
            Subscribe { service: "dead".to_owned(), queue, prefetch, ..Subscribe::default() };
        let left = counts.ready;
        Ok(Self {
            amqp,
            request,
            left,
            arrived: None,
            subscriptions: Vec::new(),
            kept: prefetch,
            is_cancelled: false,
        })
    }

    fn has_arrived(&mut self) -> bool {
        if self.arrived.is_none() {
            self.arrived = self.subscriptions.last_mut().and_then(Subscription::next_arrived);
        }
        self.arrived.is_some()
    }

    async fn next(&mut self) -> Result<Option<Delivery>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if let Some(delivery) = self.arrived.take() {
            return Ok(Some(delivery));
        }
        // Kept messages use up the prefetch, so a subscription gives way before it slows down.
        if self.kept > self.request.prefetch / 2 {
            if let Some(spent) = self.subscriptions.last_mut() {
                if !std::mem::replace(&mut self.is_cancelled, true) {
                    spent.cancel().await;
                }
                if let Some(delivery) = spent.next_arrived() {
                    return Ok(Some(delivery));
                }
            }
            self.subscriptions.push(self.amqp.connection.subscribe(&self.request).await?);
            (self.kept, self.is_cancelled) = (0, false);
        }
        let Some(subscription) = self.subscriptions.last_mut() else { return Ok(None) };
        let deadline = Instant::now() + STALL;
        let mut looked_empty = false;
        while Instant::now() < deadline {
            if let Ok(delivery) = timeout(POLL_INTERVAL * 5, subscription.next()).await {
                return Ok(Some(delivery?));
            } else if looked_empty {
                // Another consumer has the rest.
                return Ok(None);
            }
            looked_empty = self.amqp.depth(&self.request.queue).await?.ready == 0;
        }
        Err(AdminError::Unreachable(format!(
            "the broker stopped delivering from {}",
            self.request.queue
        )))
    }

    /// Leaves a message unacknowledged.
    fn keep(&mut self, _: Ticket) {
        self.kept += 1;
    }

    async fn close(self) -> Result<()> {
        // Or it would be sent what the others return.
        if let Some(live) = self.subscriptions.last().filter(|_| !self.is_cancelled) {
            live.cancel().await;
        }
        for subscription in self.subscriptions {
            subscription.close().await;
        }
        // An answer on the same connection shows that the acks were not lost with it.
        Ok(self.amqp.depth(&self.request.queue).await.map(drop)?)
    }
}
