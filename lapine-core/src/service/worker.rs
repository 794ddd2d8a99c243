//! The tasks that run one queue's handlers: as many as its `concurrency`.

use std::sync::Arc;

use lapine_topology::{Queue, Role};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

use super::dispatch::{Dispatch, Route, catch_panic};
use super::middleware::{self, Next};
use crate::bus::{Bus, Node};
use crate::handler::meta::{CAUSE, Meta};
use crate::handler::outcome::{Failure, Fault, Handled};
use crate::trace::{self, Flow};
use crate::transport::{Delivery, has_single_active_consumer};

/// A delivery that waits for a worker.
pub(super) struct Job {
    pub(super) delivery: Delivery,
    pub(super) node: Arc<Node>,
    /// If it is a request, the time by which its caller has surely given up.
    pub(super) expires: Option<Instant>,
}

/// What the workers of one queue share.
pub(super) struct Crew {
    pub(super) bus: Bus,
    pub(super) queue: Queue,
    pub(super) dispatch: Dispatch,
    pub(super) stack: Option<Next>,
    /// Cancelled when the service begins to stop.
    pub(super) stopping: CancellationToken,
    /// Copies on their way to the broker. No worker waits for one.
    pub(super) copies: TaskTracker,
}

impl Crew {
    pub(super) fn keeps_order(&self) -> bool {
        has_single_active_consumer(&self.queue.arguments) && !self.serves_requests()
    }

    pub(super) fn serves_requests(&self) -> bool {
        matches!(self.queue.role, Role::Requests(_) | Role::Http)
    }

    /// One worker. It ends when no more jobs can come.
    pub(super) async fn work(self: Arc<Self>, jobs: flume::Receiver<Job>) {
        let flow = if self.serves_requests() { Flow::RoundTrip } else { Flow::OneWay };
        while let Ok(job) = jobs.recv_async().await {
            let Delivery { message, ticket, .. } = &job.delivery;
            if ticket.is_void() {
                // The broker has it back, and gives it to whoever subscribes next.
                continue;
            }
            if message.is_sentinel() {
                job.delivery.ticket.ack();
                continue;
            }
            let route = self.dispatch.route(message.origin());
            let meta = Meta::new(message.clone(), route.context.clone());
            let span = trace::processing(&meta, &route.label, flow);
            match flow {
                Flow::OneWay => self.consume(job, route, meta).instrument(span).await,
                Flow::RoundTrip => self.respond(job, route, meta).instrument(span).await,
            }
            // Handlers that never wait would otherwise keep this thread from the acks and the socket.
            tokio::task::consume_budget().await;
        }
    }

    /// An event is acked after its handler, or after the broker has a copy of it.
    async fn consume(self: &Arc<Self>, job: Job, route: &Arc<Route>, meta: Meta) {
        match self.handle(route, meta).await {
            Ok(_) => {
                route.meters().count("handled");
                job.delivery.ticket.ack();
            }
            Err(failure) => self.settle_failed(job, route, failure),
        }
    }

    /// A request runs at most once, so it is acked before its handler.
    async fn respond(&self, job: Job, route: &Arc<Route>, meta: Meta) {
        let Job { delivery: Delivery { message, redelivered, ticket }, node, expires } = job;
        let _running = self.bus.0.running_requests.token();
        ticket.ack();
        if expires.is_some_and(|at| at < Instant::now()) {
            return;
        }
        // The responder that held it before may have run it, and lost its ack on the way.
        let result = match redelivered {
            true => Err(Failure(Fault::Interrupted.into())),
            false => self.handle(route, meta).await,
        };
        route.meters().count(if result.is_ok() { "handled" } else { "failed" });
        self.reply(&node, &message, expires, result).await;
    }

    async fn handle(&self, route: &Arc<Route>, meta: Meta) -> Result<Handled, Failure> {
        let stopwatch = route.meters().start();
        let handling = CAUSE.scope(meta.clone(), async {
            match &self.stack {
                None => route.invoke(&meta).await,
                Some(stack) => {
                    let delivery = middleware::Delivery { meta, route: route.clone() };
                    Box::pin(catch_panic(stack.run(delivery))).await
                }
            }
        });
        let result = handling.await;
        route.meters().stop(stopwatch);
        result.map_err(|error| {
            trace::mark_failed(&Span::current());
            Failure(error)
        })
    }
}
