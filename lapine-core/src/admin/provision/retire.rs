//! Deletes queues once they are unbound, unused and proven empty.

use std::time::Duration;

use futures_util::future::join_all;
use lapine_topology::QueueKind;
use lapine_topology::diff::{Difference, Retirement, names};

use super::drain::{Drain, Halt, traffic_of};
use super::plan::Plan;
use super::preflight::NO_STATISTICS;
use crate::admin::error::Result;
use crate::admin::report::{Finding, Status};

pub(super) const AT_ONCE: usize = 32;
/// Long enough for statistics to arrive. Anything slower is left for the next run.
const PATIENCE: Duration = Duration::from_secs(20);

impl Plan<'_> {
    /// Whether the queues are worth the proof. A look at a message counts as a delivery, so a
    /// backlog rules it out, unless that may be the sentinel of a run that was killed.
    pub(super) fn may_be_empty(&self, retirement: &Retirement) -> bool {
        retirement.queues.iter().all(|queue| {
            let was_interrupted = self.live.exchanges.contains_key(&names::inlet(&queue.spec.name));
            queue.spec.kind != QueueKind::Stream
                && (queue.looks_idle() || was_interrupted && queue.consumers == Some(0))
        })
    }

    pub(super) async fn retire(
        &self,
        difference: &Difference,
        retirement: &Retirement,
    ) -> Result<Option<Finding>> {
        for binding in &retirement.inflow {
            self.remove_binding(binding).await?;
        }
        if !self.holds_lock || !self.may_be_empty(retirement) {
            return Ok(self.finding(Status::Draining, difference));
        }
        let mut description = self.describe(difference);
        if !self.site.has_statistics().await? {
            description.fix = Some(format!("delete it by hand: {NO_STATISTICS}"));
            return Ok(Some(Finding::new(Status::Draining, description)));
        }
        self.options.observer.step(&retirement.name, "proving that it is empty");
        let mut drains = Vec::new();
        for queue in &retirement.queues {
            drains.push(
                Drain::open(&self.site, &self.options.observer, &queue.spec.name, None).await?,
            );
        }
        let outcome = self.prove_and_delete(retirement, &mut drains).await;
        for drain in drains {
            drain.close().await?;
        }
        let status = match outcome {
            Ok(()) => Status::Remove,
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::NotEmpty | Halt::DefaultExchange) => {
                description.detail += "; a message is still in it, unacknowledged or held";
                Status::Draining
            }
        };
        Ok(Some(Finding::new(status, description)))
    }

    async fn prove_and_delete(
        &self,
        retirement: &Retirement,
        drains: &mut [Drain<'_>],
    ) -> Result<(), Halt> {
        let amqp = self.site.amqp().await?;
        let proofs: Vec<_> = drains.iter_mut().map(|drain| drain.prove_empty(PATIENCE)).collect();
        // A proof that was dropped halfway would leave its sentinel behind.
        join_all(proofs).await.into_iter().collect::<Result<(), _>>()?;
        let mut last_bindings = Vec::new();
        for queue in &retirement.queues {
            // One consumer is the drain's own.
            if amqp.depth(&queue.spec.name).await?.consumers > 1 {
                return Err(Halt::NotEmpty);
            }
            last_bindings.extend(traffic_of(&self.site, &queue.spec.name).await?);
        }
        for binding in &last_bindings {
            self.remove_binding(binding).await?;
        }
        // The proofs were not taken at one instant, and a message may have passed between queues.
        let flushes: Vec<_> = drains.iter_mut().map(Drain::flush).collect();
        if let Err(halt) = join_all(flushes).await.into_iter().collect::<Result<Vec<_>, _>>() {
            self.bind_again(&last_bindings).await?;
            return Err(halt);
        }
        for queue in &retirement.queues {
            amqp.delete_queue(&queue.spec.name).await?;
        }
        Ok(())
    }
}
