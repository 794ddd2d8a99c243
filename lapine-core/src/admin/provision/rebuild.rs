//! Gives a live queue other properties, by way of a holding queue.
//!
//! The broker's own state says how far a run got: while the holding queue exists the job is
//! unfinished, and while the queue differs from the file it is still the old one. Every step can be
//! repeated, and every binding is made before the one that it replaces is removed.

use std::time::Duration;

use lapine_topology::Arguments;
use lapine_topology::diff::{Capacity, Rebuild, names, plural};
use lapine_topology::layout::{BindingSpec, DIRECT_EXCHANGE, Destination, QueueSpec};
use tokio::time::{Instant, sleep_until};

use super::drain::{Drain, Halt, Outlet, Way, traffic_of};
use super::plan::Plan;
use crate::admin::amqp::Declaration;
use crate::admin::error::{AdminError, Result};

/// A message that was routed before an unbind can still arrive after it, above all from another node.
const LAST_ARRIVALS: Duration = Duration::from_secs(1);

pub(super) const SENT_BY_NAME: &str = "a message in it came through the default exchange, which cannot be \
    diverted, so such messages would be lost when it is deleted";

impl Plan<'_> {
    /// Returns what was done, in words.
    pub(super) async fn rebuild(&self, rebuild: &Rebuild) -> Result<String> {
        let (queue, holding) = (rebuild.wanted.name.as_str(), rebuild.holding_name());
        let step = |step| self.options.observer.step(queue, step);
        let amqp = self.site.amqp().await?;
        let way = if rebuild.is_work { Way::Direct } else { Way::Inlet };

        if !rebuild.changes.is_empty() {
            step("declaring a holding queue");
            let no_limit = Arguments::from([("x-delivery-limit".to_owned(), i32::MAX.into())]);
            amqp.declare(Declaration::Queue(&QueueSpec::quorum(holding.clone(), no_limit))).await?;
            step("diverting its traffic");
            self.hand_over(queue, &holding).await?;
            let cause = match self.empty_and_delete(queue, &holding, way).await {
                Ok(()) => None,
                Err(Halt::DefaultExchange) => Some(format!(
                    "{SENT_BY_NAME}; have its senders publish to a named exchange, and let it drain"
                )),
                Err(Halt::NotEmpty) => Some(
                    "it did not become empty in time; a consumer may hold messages for longer than \
                     --patience, or a client may have bound it again"
                        .to_owned(),
                ),
                Err(Halt::Error(error)) => return Err(error),
            };
            if let Some(cause) = cause {
                // Only lapine's consumers would find the key in a header.
                let was_work = [queue, &holding].iter().any(|to| {
                    self.bound.contains(&BindingSpec::to_queue(DIRECT_EXCHANGE, queue, to))
                });
                let way = if was_work { way } else { Way::Inlet };
                self.restore(queue, &holding, way, Capacity::default()).await?;
                return Err(AdminError::Failed(format!(
                    "the queue is back in service unchanged: {cause}"
                )));
            }
        }
        step("declaring it anew");
        amqp.declare(Declaration::Queue(&rebuild.wanted)).await?;
        let moved = self.restore(queue, &holding, way, rebuild.capacity).await?;
        Ok(format!("rebuilt, {} moved", plural(moved, "message")))
    }

    async fn empty_and_delete(&self, queue: &str, holding: &str, way: Way) -> Result<(), Halt> {
        let observer = &self.options.observer;
        observer.step(queue, "moving its messages out");
        let outlet = Outlet { queue: holding, way, capacity: Capacity::default() };
        let mut drain = Drain::open(&self.site, observer, queue, Some(outlet)).await?;
        let outcome = async {
            drain.take_ready().await?;
            observer.step(queue, "waiting until nothing in it is unacknowledged");
            drain.prove_empty(self.options.patience).await?;
            // Another deploy may have bound it again meanwhile.
            if !traffic_of(&self.site, queue).await?.is_empty() {
                self.hand_over(queue, holding).await?;
                return Err(Halt::NotEmpty);
            }
            observer.step(queue, "deleting the old queue");
            drain.flush().await?;
            Ok(self.site.amqp().await?.delete_queue(queue).await?)
        };
        let outcome = outcome.await;
        let closed = drain.close().await;
        outcome?;
        Ok(closed.map(drop)?)
    }

    /// Gives `queue` the bindings and messages of `holding`, and deletes that.
    async fn restore(
        &self,
        queue: &str,
        holding: &str,
        way: Way,
        capacity: Capacity,
    ) -> Result<u64> {
        let (amqp, observer) = (self.site.amqp().await?, &self.options.observer);
        observer.step(queue, "restoring its traffic");
        self.site.unbind(&BindingSpec::direct(holding)).await?;
        self.hand_over(holding, queue).await?;
        let is_settled_at = Instant::now() + LAST_ARRIVALS;
        observer.step(queue, "moving its messages back");
        let outlet = Outlet { queue, way, capacity };
        let mut drain = Drain::open(&self.site, observer, holding, Some(outlet)).await?;
        // A quorum queue counts a consumer for as long as it holds a message, and this one has no
        // dead letters, so being its only consumer is proof enough.
        let outcome = async {
            drain.take_ready().await?;
            sleep_until(is_settled_at).await;
            drain.take_ready().await?;
            if amqp.depth(holding).await?.consumers > 1 {
                drain.prove_empty(self.options.patience).await?;
            }
            drain.flush().await?;
            observer.step(queue, "deleting the holding queue");
            amqp.delete_exchange(&names::inlet(queue)).await?;
            Ok(amqp.delete_queue(holding).await?)
        };
        let outcome: Result<(), Halt> = outcome.await;
        let moved = drain.close().await;
        match outcome {
            Ok(()) => moved,
            Err(Halt::Error(error)) => Err(error),
            Err(Halt::NotEmpty | Halt::DefaultExchange) => Err(AdminError::Failed(format!(
                "{holding} still holds messages; detach any consumer from it, and run this again"
            ))),
        }
    }

    /// Binds `to` as `from` is bound, then unbinds `from`. Markers stay, as the traffic is kept.
    async fn hand_over(&self, from: &str, to: &str) -> Result<()> {
        let amqp = self.site.amqp().await?;
        let bindings = traffic_of(&self.site, from).await?;
        for binding in &bindings {
            let twin =
                BindingSpec { destination: Destination::Queue(to.to_owned()), ..binding.clone() };
            amqp.declare(Declaration::Binding(&twin)).await?;
        }
        for binding in &bindings {
            self.site.unbind(binding).await?;
        }
        Ok(())
    }
}
