//! Keeps one queue subscribed on one node, and passes its deliveries to the workers.

use std::sync::Arc;
use std::time::Duration;

use lapine_topology::{Queue, Role};
use tokio::time::Instant;

use super::health::Problem;
use super::worker::{Crew, Job};
use crate::bus::Node;
use crate::message::HeaderValue;
use crate::transport::{Backoff, BrokerError, Delivery, OwnQueue, Subscribe, Subscription};

/// From this many unsettled deliveries on, a message may be what keeps killing the process.
const SUSPECT_DELIVERIES: i64 = 3;
const LONGEST_SUSPECT_WAIT: Duration = Duration::from_secs(1);

/// How this process consumes `queue`. A per-instance queue keeps its name through outages.
pub(super) fn subscription_for(queue: &Queue) -> Subscribe {
    let mut spec = queue.spec();
    let own = (queue.role == Role::PerInstance).then(|| {
        spec.name = queue.instance_name(&uuid::Uuid::now_v7().simple().to_string());
        OwnQueue { bindings: queue.binding_specs(&spec.name), spec: spec.clone() }
    });
    Subscribe {
        service: queue.service_name().unwrap_or_default().to_owned(),
        queue: spec.name,
        prefetch: queue.prefetch,
        priority: None,
        own,
    }
}

pub(super) struct Intake {
    pub(super) crew: Arc<Crew>,
    pub(super) node: Arc<Node>,
    pub(super) request: Subscribe,
    pub(super) jobs: flume::Sender<Job>,
    pub(super) problem: Problem,
}

impl Intake {
    /// Runs until the service stops, and gives the subscription, which must outlive the handlers.
    pub(super) async fn run(self, mut subscription: Option<Subscription>) -> Option<Subscription> {
        self.crew.stopping.run_until_cancelled(self.consume(&mut subscription)).await;
        *self.problem.lock() = Some("the service has stopped".to_owned());
        let mut subscription = subscription?;
        // A cancel would pass the queue to the next consumer while our last message still runs.
        if !self.crew.keeps_order() {
            subscription.cancel().await;
            while let Some(delivery) = subscription.next_arrived() {
                self.crew.release(self.job(delivery));
            }
        }
        Some(subscription)
    }

    async fn consume(&self, current: &mut Option<Subscription>) {
        loop {
            let subscription = match current {
                Some(subscription) => subscription,
                None => match self.resubscribe().await {
                    Some(subscription) => current.insert(subscription),
                    None => return,
                },
            };
            let cause = loop {
                match subscription.next().await {
                    Ok(delivery) => self.pass_on(delivery),
                    Err(cause) => break cause,
                }
            };
            self.report(&cause);
            *current = None;
        }
    }

    /// Tries for as long as it takes; `None` once the bus is closed.
    async fn resubscribe(&self) -> Option<Subscription> {
        let mut backoff = Backoff::new();
        loop {
            backoff.pause().await;
            match self.node.transport().subscribe(&self.request).await {
                Ok(subscription) => {
                    tracing::info!(queue = self.request.queue, "consuming again");
                    *self.problem.lock() = None;
                    return Some(subscription);
                }
                Err(BrokerError::Closed) => return None,
                Err(cause) => self.report(&cause),
            }
        }
    }

    /// Logs a cause once, however many attempts meet it.
    fn report(&self, cause: &BrokerError) {
        let cause = cause.to_string();
        if self.problem.lock().replace(cause.clone()).as_ref() != Some(&cause) {
            tracing::warn!(queue = self.request.queue, cause, "not consuming");
        }
    }

    fn job(&self, delivery: Delivery) -> Job {
        let lifetime = delivery.message.properties.lifetime();
        let expires = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime));
        Job { delivery, node: self.node.clone(), expires }
    }

    fn pass_on(&self, delivery: Delivery) {
        if !self.is_suspect(&delivery) {
            let _ = self.jobs.send(self.job(delivery));
            return;
        }
        // A crash counts against every prefetched message, and at the limit the broker would park
        // them all. In a new random order each time, the innocent soon get their turn first.
        let (jobs, job) = (self.jobs.clone(), self.job(delivery));
        tokio::spawn(self.crew.stopping.clone().run_until_cancelled_owned(async move {
            tokio::time::sleep(LONGEST_SUSPECT_WAIT.mul_f64(fastrand::f64())).await;
            let _ = jobs.send(job);
        }));
    }

    fn is_suspect(&self, delivery: &Delivery) -> bool {
        let deliveries =
            || delivery.message.header("x-delivery-count").and_then(HeaderValue::as_i64);
        delivery.redelivered && deliveries() >= Some(SUSPECT_DELIVERIES) && !self.crew.keeps_order()
    }
}
