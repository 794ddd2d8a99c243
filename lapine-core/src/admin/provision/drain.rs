//! Empties a queue, and proves that it is empty.
//!
//! No count that the broker offers is safe to delete on: AMQP leaves out unacknowledged messages
//! and held dead letters, and statistics are seconds old. So a drain holds a sentinel of a random
//! size, and waits for statistics that show that message and no other.

use std::sync::Arc;
use std::time::Duration;

use lapine_topology::diff::Capacity;
use lapine_topology::diff::names::{self, INLET_PREFIX};
use lapine_topology::layout::{BindingSpec, DIRECT_EXCHANGE, ExchangeSpec};
use lapine_topology::{Exchange, ExchangeKind};
use tokio::time::{Instant, timeout};

use crate::admin::amqp::{Amqp, Declaration};
use crate::admin::conveyor::{Conveyor, STALL, prefetch_for};
use crate::admin::error::{AdminError, Result};
use crate::admin::progress::Observer;
use crate::admin::site::Site;
use crate::admin::survey::POLL_INTERVAL;
use crate::transport::{Delivery, Subscribe, Subscription, Ticket};
use crate::{Message, wire};

/// Above any application's consumer, so that whatever arrives comes here.
const PRIORITY: i32 = 1000;
/// Room for two sentinels and one message to look at.
const WATCH_PREFETCH: u16 = 3;
const SENTINEL_SIZES: std::ops::Range<u64> = 500..8000;
/// A sentinel that another consumer took is sent again after this long.
const SENTINEL_RESEND: Duration = Duration::from_secs(2);
const QUIET: Duration = Duration::from_millis(20);
/// How long messages are moved before the deadlines are looked at.
const TURN: Duration = Duration::from_secs(1);

/// How messages reach their new queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    /// By the queue's name on `lapine.direct`, with their key in a header that services read.
    Direct,
    /// Through the queue's inlet, under their own key.
    Inlet,
}

/// Where a drain sends what it takes.
pub(super) struct Outlet<'a> {
    pub(super) queue: &'a str,
    pub(super) way: Way,
    pub(super) capacity: Capacity,
}

/// Why a drain did not get to the end.
pub(super) enum Halt {
    /// A sender addresses the queue by name, which no binding can divert.
    DefaultExchange,
    /// It holds a message, or could not be shown to hold none.
    NotEmpty,
    Error(AdminError),
}

impl<E: Into<AdminError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(super) struct Drain<'a> {
    site: &'a Site,
    amqp: &'a Amqp,
    observer: &'a Observer,
    queue: &'a str,
    subscription: Subscription,
    /// Absent when the drain only watches.
    outlet: Option<(Outlet<'a>, Conveyor<'a>)>,
    /// How many messages were ready at the start.
    total: u64,
    /// The id of the sentinel on its way.
    awaited: Option<String>,
    held: Vec<Ticket>,
}

impl<'a> Drain<'a> {
    /// Starts consuming `queue`. With no outlet, the first message halts it.
    pub(super) async fn open(
        site: &'a Site,
        observer: &'a Observer,
        queue: &'a str,
        outlet: Option<Outlet<'a>>,
    ) -> Result<Self> {
        let amqp = site.amqp().await?;
        let mut prefetch = WATCH_PREFETCH;
        if let Some(outlet) = &outlet {
            match outlet.way {
                Way::Inlet => open_inlet(amqp, outlet.queue).await?,
                Way::Direct => {
                    amqp.declare(Declaration::Binding(&BindingSpec::direct(outlet.queue))).await?;
                }
            }
            prefetch = prefetch.max(prefetch_for(site.mean_size(queue).await?));
        }
        let total = amqp.depth(queue).await?.ready;
        let request = Subscribe {
            service: "provision".to_owned(),
            queue: queue.to_owned(),
            prefetch,
            priority: Some(PRIORITY),
            own: None,
        };
        let subscription = amqp.connection.subscribe(&request).await?;
        let outlet = outlet.map(|outlet| {
            let conveyor = Conveyor::new(amqp, outlet.queue, outlet.capacity);
            (outlet, conveyor)
        });
        let (awaited, held) = (None, Vec::new());
        Ok(Self { site, amqp, observer, queue, subscription, outlet, total, awaited, held })
    }

    /// Moves messages until none is ready. It gives up on a queue that something keeps filling.
    pub(super) async fn take_ready(&mut self) -> Result<(), Halt> {
        let mut deadline = Instant::now() + STALL;
        loop {
            let is_moving = self.pump(QUIET).await?;
            if !is_moving && self.amqp.depth(self.queue).await?.ready == 0 {
                return Ok(());
            } else if is_moving && self.moved() <= self.total {
                deadline = Instant::now() + STALL;
            } else if Instant::now() > deadline {
                return Err(Halt::NotEmpty);
            }
        }
    }

    fn moved(&self) -> u64 {
        self.outlet.as_ref().map_or(0, |(_, conveyor)| conveyor.moved)
    }

    /// Sends a sentinel and takes everything ahead of it. Returns its size, and holds on to it.
    pub(super) async fn flush(&mut self) -> Result<u64, Halt> {
        open_inlet(self.amqp, self.queue).await?;
        let deadline = Instant::now() + STALL;
        while Instant::now() < deadline {
            let (id, size) = (wire::new_id(), fastrand::u64(SENTINEL_SIZES));
            let body = vec![b' '; size as usize];
            let mut sentinel = Message::new(names::inlet(self.queue), self.queue, body);
            sentinel.properties.kind = Some(wire::SENTINEL_TYPE.to_owned());
            sentinel.properties.message_id = Some(id.clone());
            self.awaited = Some(id);
            // Whatever the verdict, only its arrival counts.
            self.amqp.sender.send(Arc::new(sentinel), deadline).await;
            while self.awaited.is_some()
                && self.pump(SENTINEL_RESEND).await?
                && Instant::now() < deadline
            {}
            if self.awaited.is_none() {
                return Ok(size);
            }
        }
        Err(Halt::NotEmpty)
    }

    /// Returns once nothing in the queue is ready, unacknowledged or held, but for the sentinel.
    pub(super) async fn prove_empty(&mut self, patience: Duration) -> Result<(), Halt> {
        const FRESHEST: &str = "disable_stats=true&enable_queue_totals=true";
        let deadline = Instant::now() + patience;
        // A sentinel behind a backlog would be left for the application to find.
        self.take_ready().await?;
        let stale = self.site.statistics(self.queue, "").await?.message_bytes;
        let mut size = self.flush().await?;
        while Some(size) == stale {
            self.held.drain(..).for_each(Ticket::ack);
            size = self.flush().await?;
        }
        // Bodies may be empty, so equal bytes only show that the statistics are new enough.
        let mut is_fresh = false;
        while Instant::now() < deadline {
            while self.pump(POLL_INTERVAL).await? && Instant::now() < deadline {}
            is_fresh =
                is_fresh || self.site.statistics(self.queue, "").await?.message_bytes == Some(size);
            if is_fresh && self.site.statistics(self.queue, FRESHEST).await?.messages == Some(1) {
                return Ok(());
            }
        }
        Err(Halt::NotEmpty)
    }

    /// Handles what has arrived, or else what arrives within `wait`. Returns whether anything did.
    /// By then, every copy that it sent is confirmed.
    async fn pump(&mut self, wait: Duration) -> Result<bool, Halt> {
        let Ok(first) = timeout(wait, self.subscription.next()).await else { return Ok(false) };
        let (mut next, turn_ends) = (Some(first?), Instant::now() + TURN);
        loop {
            if let Some(delivery) = next {
                self.handle(delivery).await?;
            } else if let Some((_, conveyor)) = &mut self.outlet
                && conveyor.land_oldest().await?
            {
                self.observer.moved(self.queue, conveyor.moved, self.total);
            } else {
                return Ok(true);
            }
            let has_time = Instant::now() < turn_ends;
            next = if has_time { self.subscription.next_arrived() } else { None };
        }
    }

    async fn handle(&mut self, Delivery { message, ticket, .. }: Delivery) -> Result<(), Halt> {
        if message.is_sentinel() {
            match self.awaited.take_if(|id| message.properties.message_id.as_ref() == Some(id)) {
                Some(_) => self.held.push(ticket),
                // It was sent too late, or by a run that was killed.
                None => ticket.ack(),
            }
            return Ok(());
        }
        let Some((outlet, conveyor)) = &mut self.outlet else { return Err(Halt::NotEmpty) };
        if message.exchange.is_empty() && !self.queue.starts_with(names::HOLDING_PREFIX) {
            return Err(self.put_back(message, ticket).await);
        }
        conveyor.carry(ticket, outlet.copy(&message)).await?;
        self.observer.moved(self.queue, conveyor.moved, self.total);
        Ok(())
    }

    /// Stops consuming, and settles all that has arrived. A plain return would count against the
    /// delivery limit, and a deploy that is tried again and again would use that up.
    async fn put_back(&mut self, message: Arc<Message>, ticket: Ticket) -> Halt {
        self.subscription.cancel().await;
        let mut next = Some((message, ticket));
        while let Some(((message, ticket), (outlet, conveyor))) = next.zip(self.outlet.as_mut()) {
            let mut copy = Message::clone(&message);
            if message.exchange.is_empty() {
                copy.key = self.queue.to_owned();
                copy.properties.make_republishable();
            } else {
                copy = outlet.copy(&message);
            }
            if conveyor.carry(ticket, copy).await.is_err() {
                break;
            }
            next = self.subscription.next_arrived().map(|next| (next.message, next.ticket));
        }
        Halt::DefaultExchange
    }

    /// Stops consuming and removes the queue's inlet. Returns how many messages were moved.
    pub(super) async fn close(mut self) -> Result<u64> {
        if let Some((_, conveyor)) = &mut self.outlet {
            // What is not confirmed is not acked either, and goes back to the queue.
            let _ = conveyor.land_all().await;
        }
        let moved = self.moved();
        self.held.drain(..).for_each(Ticket::ack);
        self.subscription.close().await;
        self.amqp.delete_exchange(&names::inlet(self.queue)).await?;
        Ok(moved)
    }
}

impl Outlet<'_> {
    fn copy(&self, message: &Message) -> Message {
        if self.way == Way::Direct {
            let mut copy = match message.why_broker_parked() {
                Some(reason) => message.failed_copy_for(self.queue, &reason),
                None => message.copy_for(self.queue),
            };
            copy.properties.persistent = message.properties.persistent;
            return copy;
        }
        let mut copy =
            Message::new(names::inlet(self.queue), message.origin().key, message.body.clone());
        copy.properties = message.properties.clone();
        copy.properties.make_republishable();
        if message.exchange == DIRECT_EXCHANGE {
            copy.properties.headers.retain(|name, _| name != wire::KEY && name != wire::EXCHANGE);
        }
        copy
    }
}

/// The inlet goes with its queue. One that outlives a run shows that a sentinel may have too.
async fn open_inlet(amqp: &Amqp, queue: &str) -> Result<()> {
    let name = names::inlet(queue);
    let inlet = ExchangeSpec {
        kind: ExchangeKind::Fanout,
        auto_delete: true,
        ..Exchange::new(name.clone().into()).spec()
    };
    amqp.declare(Declaration::Exchange(&inlet)).await?;
    Ok(amqp.declare(Declaration::Binding(&BindingSpec::to_queue(&name, "", queue))).await?)
}

/// The bindings that bring `queue` its traffic.
pub(super) async fn traffic_of(site: &Site, queue: &str) -> Result<Vec<BindingSpec>> {
    let mut bindings = site.bindings_of(queue).await?;
    bindings.retain(|binding| !binding.source.starts_with(INLET_PREFIX));
    Ok(bindings)
}
