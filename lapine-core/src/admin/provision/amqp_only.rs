//! Plans with no management API. AMQP lists nothing, so each resource is asked about by name.

use lapine_topology::Queue;
use lapine_topology::diff::{self, Description, Difference, names};
use lapine_topology::layout::{BindingSpec, Destination, QueueSpec};

use super::in_batches;
use super::plan::Plan;
use crate::admin::amqp::{Amqp, Declaration};
use crate::admin::error::Result;
use crate::transport::BrokerError;

const PROBES_AT_ONCE: usize = 32;

enum Probe {
    Missing,
    /// As far as the broker compares.
    Equal,
    /// The broker's words for the first difference.
    Different(String),
    /// It exists, and comparing takes a permission that the user lacks.
    Hidden,
}

impl Plan<'_> {
    pub(super) async fn probe(&mut self) -> Result<()> {
        let amqp = self.site.amqp().await?;
        let service = self.options.service.as_deref();
        let wanted = diff::scoped_resources(self.vhost, service);
        let mut hidden = Vec::new();
        let mut exists = |kind: &'static str, name: &str, probe: Probe| {
            match &probe {
                Probe::Hidden => hidden.push(format!("{kind} {name}")),
                Probe::Different(reason) => self.conflicts.push(Description {
                    fix: Some("run `lapine drift` with the management API for every change".into()),
                    ..Description::new(kind, name, format!("changed: {reason}"))
                }),
                Probe::Missing | Probe::Equal => {}
            }
            !matches!(probe, Probe::Missing)
        };
        for exchange in &wanted.exchanges {
            let name = &exchange.name;
            let probe = match amqp.has_exchange(name).await? {
                true if names::is_built_in(name) => Probe::Equal,
                true => redeclare(amqp, Declaration::Exchange(exchange)).await?,
                false => Probe::Missing,
            };
            if exists("exchange", name, probe) {
                self.live.exchanges.insert(name.clone(), exchange.clone());
            }
        }
        let probes: Vec<_> = wanted.queues.iter().map(|queue| probe_queue(amqp, queue)).collect();
        for (queue, probe) in wanted.queues.iter().zip(in_batches(probes, PROBES_AT_ONCE).await) {
            if exists("queue", &queue.name, probe?) {
                self.live.queues.insert(queue.name.clone(), queue.clone().into());
            }
        }
        let in_scope = |queue: &&Queue| service.is_none() || queue.service_name() == service;
        let renamed =
            self.vhost.queues.iter().filter(in_scope).filter_map(|q| q.renamed_from.as_ref());
        let renames = renamed.map(|old| (old.to_string(), "its rename is pending"));
        let holding = wanted.queues.iter().map(|queue| names::holding_queue(&queue.name));
        let leftovers: Vec<_> =
            renames.chain(holding.map(|name| (name, "its migration is unfinished"))).collect();
        let names: Vec<&str> = leftovers.iter().map(|(name, _)| name.as_str()).collect();
        for ((name, detail), look) in leftovers.iter().zip(self.site.look_at(&names).await?) {
            match look {
                Ok(None) | Err(BrokerError::Forbidden(_)) => {}
                Ok(Some(_)) => self.conflicts.push(Description {
                    fix: Some("run `lapine provision --migrate` with the management API".into()),
                    ..Description::new("queue", name, *detail)
                }),
                Err(error) => return Err(error.into()),
            }
        }

        self.live.exists = true;
        self.differences = diff::diff(self.vhost, &self.site.vhost, service, &self.live);
        self.differences.retain(|difference| {
            use Difference::{MissingBinding, MissingExchange, MissingQueue};
            matches!(difference, MissingExchange(_) | MissingQueue(_) | MissingBinding { .. })
        });
        self.unchecked = vec![
            "bindings: AMQP cannot list them, so each is made again and stale ones go unseen"
                .into(),
            "arguments that the broker does not compare, such as x-consumer-timeout".into(),
            "policies, permissions, replicas and delete_queues: they take the management API"
                .into(),
        ];
        if !hidden.is_empty() {
            let names = hidden.join(", ");
            self.unchecked
                .push(format!("the properties of {names}: the user may not configure them"));
        }
        Ok(())
    }

    /// Whether there is no telling if `binding` existed: both its ends did, and nothing was listed.
    pub(super) fn is_unknowable(&self, binding: &BindingSpec) -> bool {
        self.options.amqp_only
            && self.live.exchanges.contains_key(&binding.source)
            && match &binding.destination {
                Destination::Queue(name) => self.live.queues.contains_key(name),
                Destination::Exchange(name) => self.live.exchanges.contains_key(name),
            }
    }
}

async fn probe_queue(amqp: &Amqp, queue: &QueueSpec) -> Result<Probe> {
    match amqp.look(&queue.name).await? {
        Some(_) => redeclare(amqp, Declaration::Queue(queue)).await,
        None => Ok(Probe::Missing),
    }
}

/// Declaring what exists never changes it, and is refused if it differs.
async fn redeclare(amqp: &Amqp, declaration: Declaration<'_>) -> Result<Probe> {
    match amqp.declare(declaration).await {
        Ok(()) => Ok(Probe::Equal),
        Err(BrokerError::Refused { reason, .. }) => Ok(Probe::Different(reason)),
        Err(BrokerError::Forbidden(_)) => Ok(Probe::Hidden),
        Err(error) => Err(error.into()),
    }
}
