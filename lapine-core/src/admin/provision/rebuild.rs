//! Gives a live queue other properties, by way of a holding queue.
//!
//! The broker's own state says how far a run got: while the holding queue exists the job is
//! unfinished, and while the queue differs from the file it is still the old one. Every step can be
//! repeated, and every binding is made before the one that it replaces is removed.

use lapine_topology::Arguments;
use lapine_topology::diff::{Rebuild, names};
use lapine_topology::layout::{BindingSpec, DIRECT_EXCHANGE, Destination, QueueSpec};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::drain::{Drain, Halt, Outlet, Way, traffic_of};
use super::plan::Plan;
use crate::admin::definitions::Named;
use crate::admin::error::{AdminError, Result};
use crate::admin::management::path;
use crate::admin::site::Declaration;
use crate::admin::survey::{POLL_INTERVAL, STATISTICS_LAG};
use crate::transport::BrokerError;
use crate::wire::CONSUMER_TAG_PREFIX;

pub(super) const SENT_BY_NAME: &str = "a message in it came through the default exchange, which cannot be \
    diverted, so such messages would be lost when it is deleted";

#[derive(Deserialize)]
struct Consumer {
    consumer_tag: String,
    queue: Named,
}

impl Plan<'_> {
    /// Why the broker shows a rebuild to be unsafe, beyond what the diff can tell.
    pub(super) async fn live_refusal(&self, rebuild: &Rebuild) -> Result<Option<String>> {
        let is_declared = rebuild.found.is_some() && rebuild.changes.is_empty();
        if is_declared {
            return Ok(None);
        }
        let amqp = self.site.amqp().await?;
        let name = names::scratch_queue(&rebuild.wanted.name);
        let scratch = QueueSpec { name, ..rebuild.wanted.clone() };
        amqp.delete_queue(&scratch.name).await?;
        match amqp.declare(Declaration::Queue(&scratch)).await {
            Ok(()) => amqp.delete_queue(&scratch.name).await?,
            Err(BrokerError::Refused { reason, .. }) => {
                return Ok(Some(format!(
                    "the broker rejects the new queue ({reason}); correct the file"
                )));
            }
            Err(error) => return Err(error.into()),
        }
        self.foreign_consumer(&rebuild.wanted.name).await
    }

    /// Only lapine's consumers are known to subscribe again, and to ignore the sentinel.
    async fn foreign_consumer(&self, queue: &str) -> Result<Option<String>> {
        let (amqp, management) = (self.site.amqp().await?, self.site.management().await?);
        let deadline = Instant::now() + STATISTICS_LAG;
        loop {
            let attached = amqp.depth(queue).await?.consumers;
            if attached == 0 {
                return Ok(None);
            }
            // A consumer takes seconds to be listed.
            let mut listed: Vec<Consumer> =
                management.list(path(["consumers", &self.site.vhost])).await?;
            listed.retain(|consumer| consumer.queue.name == queue);
            let foreign = listed.iter().find(|c| !c.consumer_tag.starts_with(CONSUMER_TAG_PREFIX));
            let who = match foreign {
                Some(consumer) => {
                    format!("its consumer `{}` is not lapine's", consumer.consumer_tag)
                }
                None if listed.len() as u64 >= attached => return Ok(None),
                None if Instant::now() > deadline => {
                    "the broker does not list its consumers".to_owned()
                }
                None => {
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
            };
            return Ok(Some(format!(
                "{who}, and deleting the queue would cancel it for good; stop that consumer for the \
                 migration, or give the queue a new name with `renamed_from`"
            )));
        }
    }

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
                Err(Halt::NotEmpty) => Some(format!(
                    "it was not shown to be empty within {}; a consumer may hold messages, or the \
                     broker's statistics are off",
                    humantime::format_duration(self.options.patience)
                )),
                Err(Halt::Error(error)) => return Err(error),
            };
            if let Some(cause) = cause {
                // Only lapine's consumers would find the key in a header.
                let was_work = [queue, &holding].iter().any(|to| {
                    self.bound.contains(&BindingSpec::to_queue(DIRECT_EXCHANGE, queue, to))
                });
                self.restore(queue, &holding, if was_work { way } else { Way::Inlet }, None)
                    .await?;
                return Err(AdminError::Failed(format!(
                    "the queue is back in service unchanged: {cause}"
                )));
            }
        }
        step("declaring it anew");
        amqp.declare(Declaration::Queue(&rebuild.wanted)).await?;
        let moved = self.restore(queue, &holding, way, rebuild.capacity).await?;
        Ok(format!("rebuilt, {moved} messages moved"))
    }

    async fn empty_and_delete(&self, queue: &str, holding: &str, way: Way) -> Result<(), Halt> {
        let observer = &self.options.observer;
        observer.step(queue, "moving its messages out");
        let outlet = Outlet { queue: holding, way, capacity: None };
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
        capacity: Option<u64>,
    ) -> Result<u64> {
        let (amqp, observer) = (self.site.amqp().await?, &self.options.observer);
        observer.step(queue, "restoring its traffic");
        self.site.unbind(&BindingSpec::direct(holding)).await?;
        self.hand_over(holding, queue).await?;
        observer.step(queue, "moving its messages back");
        let outlet = Outlet { queue, way, capacity };
        let mut drain = Drain::open(&self.site, observer, holding, Some(outlet)).await?;
        // A quorum queue counts a consumer for as long as it holds a message, and this one has no
        // dead letters, so being its only consumer is proof enough.
        let outcome = async {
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
