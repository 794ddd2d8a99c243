//! A started service, and its way of stopping.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lapine_topology::Queue;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dispatch::Dispatch;
use super::health::{Health, HealthCheck, Problem};
use super::intake::Intake;
use super::middleware::Next;
use super::worker::{Crew, Job};
use crate::bus::Bus;
use crate::transport::{Subscribe, Subscription};

/// How long the broker gets, after the grace period, to take the last acks, and to confirm.
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(3);

/// A service that is consuming. Dropping it begins a shutdown that nobody waits for.
#[derive(Debug)]
#[must_use = "the service stops when this is dropped"]
pub struct Running {
    name: String,
    check: HealthCheck,
    stopping: CancellationToken,
    queues: Vec<JoinHandle<()>>,
}

impl Running {
    pub(super) fn new(name: &str, bus: &Bus) -> Self {
        let check = HealthCheck { bus: bus.clone(), queues: Arc::default() };
        Self {
            name: name.to_owned(),
            check,
            stopping: CancellationToken::new(),
            queues: Vec::new(),
        }
    }

    /// Sets one queue going. `subscriptions` has an entry for each node, `None` for one that is down.
    pub(super) fn consume(
        &mut self,
        queue: &Queue,
        dispatch: Dispatch,
        stack: Option<Next>,
        request: Subscribe,
        subscriptions: Vec<Option<Subscription>>,
    ) {
        let bus = &self.check.bus;
        let crew = Arc::new(Crew {
            bus: bus.clone(),
            queue: queue.clone(),
            dispatch,
            stack,
            stopping: self.stopping.clone(),
            copies: TaskTracker::new(),
        });
        // The prefetch is what bounds it.
        let (jobs, waiting) = flume::unbounded();
        let workers = (0..queue.concurrency).map(|_| crew.clone().work(waiting.clone())).collect();
        let mut intakes = JoinSet::new();
        let mut problems = Vec::new();
        for (node, subscription) in bus.0.inbound.iter().cloned().zip(subscriptions) {
            let problem =
                Problem::new(subscription.is_none().then(|| "the node is down".to_owned()).into());
            problems.push(problem.clone());
            let (crew, request, jobs) = (crew.clone(), request.clone(), jobs.clone());
            intakes.spawn(Intake { crew, node, request, jobs, problem }.run(subscription));
        }
        Arc::make_mut(&mut self.check.queues).push((queue.name.to_string(), problems));
        self.queues.push(tokio::spawn(wind_down(crew, intakes, waiting, workers)));
    }

    /// Whether it is connected, blocked, and consuming each queue.
    pub fn health(&self) -> Health {
        self.check.health()
    }

    /// A handle that reads [`Running::health`] from elsewhere.
    pub fn health_check(&self) -> HealthCheck {
        self.check.clone()
    }

    /// Stops taking messages, lets running handlers finish within
    /// [`Settings::shutdown_grace`](crate::Settings::shutdown_grace), flushes acks and confirms,
    /// and returns every other message to its queue.
    pub async fn shutdown(mut self) {
        tracing::info!(service = self.name, "stopping");
        let bus = self.check.bus.clone();
        let deadline = Instant::now() + bus.0.settings.shutdown_grace;
        self.stopping.cancel();
        join_all(std::mem::take(&mut self.queues)).await;
        // Others may still be using the bus, and a flush holds them up.
        bus.0.outbound.sender.flush(deadline.min(Instant::now() + GOODBYE_TIMEOUT)).await;
        tracing::info!(service = self.name, "stopped");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.stopping.is_cancelled() {
            tracing::warn!(service = self.name, "stopping, because its `Running` was dropped");
            self.stopping.cancel();
        }
    }
}

/// Waits for the service to stop, and then takes one queue down in order.
async fn wind_down(
    crew: Arc<Crew>,
    mut intakes: JoinSet<Option<Subscription>>,
    waiting: flume::Receiver<Job>,
    mut workers: JoinSet<()>,
) {
    crew.stopping.cancelled().await;
    let deadline = Instant::now() + crew.bus.0.settings.shutdown_grace;
    // Taken from the workers at once, but returned only after the cancel, or they would come back.
    let mut unstarted: Vec<Job> = waiting.drain().collect();
    let mut subscriptions = Vec::new();
    let finishing = async {
        while let Some(subscription) = intakes.join_next().await {
            subscriptions.extend(subscription.into_iter().flatten());
        }
        unstarted.extend(waiting.drain());
        if !crew.keeps_order() {
            unstarted.into_iter().for_each(|job| crew.release(job));
        }
        while workers.join_next().await.is_some() {}
        crew.copies.close();
        crew.copies.wait().await;
    };
    if timeout_at(deadline, finishing).await.is_err() {
        tracing::warn!(
            queue = crew.queue.name.as_str(),
            "the grace period is over; returning unfinished messages"
        );
        workers.abort_all();
    }
    let _ = timeout(GOODBYE_TIMEOUT, join_all(subscriptions.into_iter().map(Subscription::close)))
        .await;
}

/// Resolves on SIGTERM or Ctrl-C. It listens from the moment that it is called.
///
/// Give it to a web server's graceful shutdown, to stop that and a [`Running`] service together.
pub fn shutdown_signal() -> impl Future<Output = ()> + Send + 'static {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::terminate()), signal(SignalKind::interrupt())]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()];
    let arrivals = signals.map(|signal| {
        Box::pin(async move {
            match signal {
                Ok(mut signal) => _ = signal.recv().await,
                // A signal that cannot be caught still ends the process, and that loses nothing.
                Err(_) => std::future::pending().await,
            }
        })
    });
    async move { _ = futures_util::future::select_all(arrivals).await }
}
