//! Carries out `renamed_from`: the traffic and the messages move, and the old queues then retire.

use lapine_topology::diff::{Capacity, LiveQueue, Rename, names, plural};
use lapine_topology::layout::{BindingSpec, Destination};

use super::drain::{Drain, Halt, Outlet, Way, traffic_of};
use super::plan::Plan;
use super::rebuild::SENT_BY_NAME;
use crate::admin::amqp::Declaration;
use crate::admin::error::{AdminError, Result};
use crate::transport::has_single_active_consumer;

impl Plan<'_> {
    /// The new queues exist already. Returns what was done, in words.
    pub(super) async fn rename(&self, rename: &Rename) -> Result<String> {
        let Rename { from, to, .. } = rename;
        let amqp = self.site.amqp().await?;
        self.options.observer.step(from, "diverting its traffic");
        let mut diverted = Vec::new();
        for (old, successor) in &rename.moves {
            let old = &old.spec.name;
            // Consumers that remain on the old queue still retry and park by these names.
            let traffic = traffic_of(&self.site, old).await?.into_iter();
            for binding in traffic.filter(|binding| *binding != BindingSpec::direct(old)) {
                // A binding that the file lacks moves too: only pruning removes one.
                let destination = Destination::Queue(successor.clone());
                amqp.declare(Declaration::Binding(&BindingSpec { destination, ..binding.clone() }))
                    .await?;
                diverted.push(binding);
            }
        }
        for binding in &diverted {
            self.remove_binding(binding).await?;
        }

        self.options.observer.step(from, "moving its messages");
        let mut moved = 0;
        for (old, successor) in &rename.moves {
            let way = if rename.is_work { Way::Direct } else { Way::Inlet };
            let capacity = if successor == to { rename.capacity } else { Capacity::default() };
            match self.move_ready(old, Outlet { queue: successor, way, capacity }).await {
                Ok(count) => moved += count,
                // What is left keeps the old queue from retiring, and is reported then.
                Err(Halt::NotEmpty) => {}
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::DefaultExchange) => {
                    self.bind_again(&diverted).await?;
                    return Err(AdminError::Failed(format!(
                        "the queue is back in service beside {to}, which keeps what has moved: \
                         {SENT_BY_NAME}; have its senders use {to}, and let it drain"
                    )));
                }
            }
        }
        Ok(format!("renamed to {to}, {} moved", plural(moved, "message")))
    }

    async fn move_ready(&self, old: &LiveQueue, outlet: Outlet<'_>) -> Result<u64, Halt> {
        // A second consumer would only wait, while the active one drains it anyway.
        if has_single_active_consumer(&old.spec.arguments) && old.consumers != Some(0) {
            return Ok(0);
        }
        let inlet = names::inlet(outlet.queue);
        let observer = &self.options.observer;
        let mut drain = Drain::open(&self.site, observer, &old.spec.name, Some(outlet)).await?;
        let outcome = drain.take_ready().await;
        let moved = drain.close().await;
        outcome?;
        self.site.amqp().await?.delete_exchange(&inlet).await?;
        Ok(moved?)
    }

    /// Undoes [`Self::remove_binding`].
    pub(super) async fn bind_again(&self, bindings: &[BindingSpec]) -> Result<()> {
        let amqp = self.site.amqp().await?;
        for binding in bindings {
            amqp.declare(Declaration::Binding(binding)).await?;
            if let Some(marker) = self.bound.get(&binding.marker()) {
                amqp.declare(Declaration::Binding(marker)).await?;
            }
        }
        Ok(())
    }
}
