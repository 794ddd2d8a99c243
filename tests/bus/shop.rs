//! The shop's events and handlers. Each handler reports to a [`Probe`], and does as that says.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lapine::{Bus, Event, Json, Meta, Raw, Request, Running, State, consumer, handlers, responder};
use serde::{Deserialize, Serialize};
use support::eventually;
use tokio::sync::watch;

#[derive(Event, Serialize, Deserialize)]
#[event("order.created")]
pub(crate) struct OrderCreated {
    pub(crate) id: u64,
}

#[derive(Event, Serialize, Deserialize)]
#[event("order.paid")]
pub(crate) struct OrderPaid {
    pub(crate) id: u64,
}

#[derive(Event, Serialize, Deserialize)]
#[event("stock.{region}.low")]
pub(crate) struct StockLow {
    pub(crate) region: String,
    pub(crate) id: u64,
}

#[derive(Event)]
pub(crate) enum Order {
    Created(OrderCreated),
    Paid(OrderPaid),
}

#[derive(Request, Serialize, Deserialize)]
#[request("price.quote", reply = u64)]
pub(crate) struct GetQuote {
    pub(crate) id: u64,
}

/// One call of a handler.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) id: u64,
    pub(crate) meta: Meta,
}

type Script = dyn Fn(Call) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Probe {
    calls: Arc<Mutex<Vec<Call>>>,
    script: Arc<Script>,
}

impl Probe {
    pub(crate) fn succeeding() -> Self {
        Self::new(async |_| Ok(()))
    }

    pub(crate) fn new<F>(script: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        Self { calls: Arc::default(), script: Arc::new(move |call| script(call).boxed()) }
    }

    pub(crate) fn failing_once() -> Self {
        Self::new(async |call: Call| match call.meta.attempt() {
            1 => anyhow::bail!("try again"),
            _ => Ok(()),
        })
    }

    /// Holds each call that `is_held` picks until the gate is opened.
    pub(crate) fn gated(is_held: fn(&Call) -> bool) -> (Self, Gate) {
        let (gate, is_open) = watch::channel(false);
        let probe = Self::new(move |call| {
            let mut is_open = is_open.clone();
            async move { Ok(is_open.wait_for(|&open| open || !is_held(&call)).await.map(drop)?) }
        });
        (probe, Gate(gate))
    }

    async fn run(&self, id: u64, meta: Meta) -> anyhow::Result<()> {
        let call = Call { id, meta };
        self.calls.lock().unwrap().push(call.clone());
        (self.script)(call).await
    }

    pub(crate) fn so_far(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Waits until `count` calls have begun.
    pub(crate) async fn calls(&self, count: usize) -> Vec<Call> {
        eventually(&format!("{count} calls"), async || self.calls.lock().unwrap().len() >= count)
            .await;
        self.so_far()
    }

    /// The ids of [`Self::calls`], sorted.
    pub(crate) async fn ids(&self, count: usize) -> Vec<u64> {
        let mut ids: Vec<u64> = self.calls(count).await.iter().map(|call| call.id).collect();
        ids.sort_unstable();
        ids
    }

    /// Starts `service` with its handlers, all reporting here.
    pub(crate) async fn start(&self, bus: &Bus, service: &str) -> Running {
        self.service(bus, service).start().await.unwrap()
    }

    pub(crate) fn service(&self, bus: &Bus, service: &str) -> lapine::Service {
        let handlers = match service {
            "billing" => handlers![billing],
            "mail" => handlers![mail],
            "stock" => handlers![stock],
            "legacy" => handlers![legacy],
            "sorter" => handlers![urgent, rest],
            "web" => handlers![web],
            "pricing" => handlers![pricing],
            _ => panic!("no such service"),
        };
        bus.service(service).state(self.clone()).handlers(handlers)
    }
}

pub(crate) struct Gate(watch::Sender<bool>);

impl Gate {
    pub(crate) fn open(&self) {
        self.0.send_replace(true);
    }

    /// Stops a service, and opens only once the stop has begun.
    pub(crate) async fn open_once_stopping(&self, running: Running) {
        let check = running.health_check();
        let open_late = async {
            eventually("the stop to begin", async || !check.health().is_healthy()).await;
            self.open();
        };
        tokio::join!(running.shutdown(), open_late);
    }
}

pub(crate) async fn publish_orders(bus: &Bus, ids: impl IntoIterator<Item = u64>) {
    for outcome in bus.publisher().publish_all(ids.into_iter().map(|id| OrderCreated { id })).await
    {
        outcome.unwrap();
    }
}

#[consumer("order.created", queue = "billing.orders")]
pub(crate) async fn billing(
    order: OrderCreated,
    meta: Meta,
    probe: State<Probe>,
) -> anyhow::Result<()> {
    probe.run(order.id, meta).await
}

/// A paid order is reported with 1000 added to its id.
#[consumer("order.*", queue = "mail.orders", allow(unfed_handler))]
pub(crate) async fn mail(order: Order, meta: Meta, probe: State<Probe>) -> anyhow::Result<()> {
    match order {
        Order::Created(order) => probe.run(order.id, meta).await,
        Order::Paid(order) => probe.run(order.id + 1000, meta).await,
    }
}

#[consumer("stock.*.low")]
async fn stock(low: StockLow, meta: Meta, probe: State<Probe>) -> anyhow::Result<()> {
    probe.run(low.id, meta).await
}

/// It reports the size of the body.
#[consumer("#", queue = "legacy.inbox")]
async fn legacy(body: Raw, meta: Meta, probe: State<Probe>) -> anyhow::Result<()> {
    probe.run(body.len() as u64, meta).await
}

#[consumer("#", queue = "sorter.urgent")]
async fn urgent(Json(id): Json<u64>, meta: Meta, probe: State<Probe>) -> anyhow::Result<()> {
    probe.run(id, meta).await
}

#[consumer("#", queue = "sorter.rest")]
async fn rest(Json(id): Json<u64>, meta: Meta, probe: State<Probe>) -> anyhow::Result<()> {
    probe.run(id, meta).await
}

#[consumer("order.paid", queue = "web.cache")]
async fn web(order: OrderPaid, meta: Meta, probe: State<Probe>) -> anyhow::Result<()> {
    probe.run(order.id, meta).await
}

/// The price is twice the id.
#[responder("price.quote")]
async fn pricing(request: GetQuote, meta: Meta, probe: State<Probe>) -> anyhow::Result<u64> {
    probe.run(request.id, meta).await.map(|()| request.id * 2)
}
