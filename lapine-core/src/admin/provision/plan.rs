//! What is to be done in one vhost on one node.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use lapine_topology::diff::names::LOCK_QUEUE;
use lapine_topology::diff::{self, Description, Difference, Live, Remedy};
use lapine_topology::layout::BindingSpec;
use lapine_topology::{Topology, Vhost};
use tokio::time::{Instant, sleep};

use super::ProvisionOptions;
use crate::admin::amqp::Amqp;
use crate::admin::error::{AdminError, Result};
use crate::admin::report::{Finding, Status, VhostReport};
use crate::admin::site::Site;
use crate::admin::survey::POLL_INTERVAL;
use crate::transport::BrokerError;

/// A vhost that another run is creating exists a moment before anyone may connect to it.
const NEW_VHOST_GRACE: Duration = Duration::from_secs(3);

pub(super) struct Plan<'a> {
    pub(super) site: Site,
    pub(super) vhost: &'a Vhost,
    pub(super) options: &'a ProvisionOptions,
    pub(super) live: Live,
    /// The bindings of `live`, for look-up.
    pub(super) bound: HashSet<BindingSpec>,
    pub(super) differences: Vec<Difference>,
    /// Conflicts that AMQP alone has revealed, which no [`Difference`] can express.
    pub(super) conflicts: Vec<Description>,
    pub(super) unchecked: Vec<String>,
    pub(super) holds_lock: bool,
    /// The command line that provisions the file.
    command: String,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        site: Site,
        topology: &Topology,
        vhost: &'a Vhost,
        options: &'a ProvisionOptions,
    ) -> Self {
        let mut command = "lapine provision".to_owned();
        if topology.source.name != "topology.yml" {
            command = format!("{command} {}", shell_word(&topology.source.name));
        }
        if let Some(service) = &options.service {
            command = format!("{command} --service {}", shell_word(service));
        }
        Self {
            site,
            vhost,
            options,
            live: Live::default(),
            bound: HashSet::new(),
            differences: Vec::new(),
            conflicts: Vec::new(),
            unchecked: Vec::new(),
            holds_lock: false,
            command,
        }
    }

    /// Finds the differences, and makes sure that the broker will let us act on them.
    pub(super) async fn prepare(&mut self) -> Result<()> {
        if self.options.amqp_only {
            return self.probe().await;
        }
        let reach = async {
            match self.site.try_amqp().await? {
                // The plan itself may mend these.
                Ok(_) | Err(BrokerError::NoSuchVhost { .. } | BrokerError::Forbidden(_)) => Ok(()),
                Err(BrokerError::Unreachable { cause, .. }) if cause.contains("vhost") => Ok(()),
                Err(error) => Err(AdminError::from(error)),
            }
        };
        let (reached, live) = tokio::join!(reach, self.site.read());
        reached?;
        self.compare(live?).await?;
        let is_granted = self.vhost.permissions.iter().any(|p| *p.user == self.site.username());
        if self.live.exists && !is_granted && self.needs_amqp() {
            self.patient_amqp().await?;
        }
        Ok(())
    }

    pub(super) async fn survey(&mut self) -> Result<()> {
        let live = self.site.read().await?;
        self.compare(live).await
    }

    async fn compare(&mut self, mut live: Live) -> Result<()> {
        let (site, service) = (&self.site, self.options.service.as_deref());
        let diff = |live: &Live| diff::diff(self.vhost, &site.vhost, service, live);
        let unscoped = Vhost::default();
        let wanted = if service.is_none() { self.vhost } else { &unscoped };
        self.unchecked = site.read_extras(wanted, &mut live).await?;
        let mut differences = diff(&live);

        let to_count = names_to_count(&differences, |difference| match difference {
            // A look would renew its lease.
            Difference::UndeclaredQueue(queue) => !queue.spec.arguments.contains_key("x-expires"),
            _ => true,
        });
        if !to_count.is_empty() {
            site.count(&mut live, &to_count).await?;
            differences = diff(&live);
        }
        let to_weigh = names_to_count(&differences, Difference::depends_on_bytes);
        let to_estimate = names_to_count(
            &differences,
            |difference| matches!(difference, Difference::UndeclaredQueue(queue) if queue.backlog.is_none()),
        );
        if !to_weigh.is_empty() {
            self.options.observer.step(&site.vhost, "waiting for the size of a backlog");
            site.weigh(&mut live, &to_weigh).await?;
            differences = diff(&live);
        }
        // Stale statistics are good enough for a note, and for nothing else.
        if !to_estimate.is_empty() {
            let statistics = site.all_statistics().await?.unwrap_or_default();
            let statistics: HashMap<_, _> =
                statistics.iter().map(|q| (&q.name, q.counts)).collect();
            for difference in &mut differences {
                if let Difference::UndeclaredQueue(queue) = difference
                    && queue.backlog.is_none()
                    && let Some(counts) = statistics.get(&queue.spec.name)
                {
                    (queue.backlog, queue.consumers) = (counts.messages_ready, counts.consumers);
                }
            }
        }
        self.bound = live.bindings.drain(..).collect();
        (self.live, self.differences) = (live, differences);
        Ok(())
    }

    /// Takes the lock if queues are to be moved or deleted, and checks each rebuild on the broker.
    pub(super) async fn secure(&mut self) -> Result<()> {
        let migrates = self.options.migrate && self.differences.iter().any(is_migration);
        let deletes = !self.has_conflict()
            && self.differences.iter().any(|difference| match difference {
                Difference::Retirement(retirement) => {
                    self.status(difference) != Status::Stale && self.may_be_empty(retirement)
                }
                _ => false,
            });
        if (migrates || deletes) && !self.options.dry_run {
            self.lock().await?;
            // Whoever had the lock may have done the work.
            self.survey().await?;
        }
        if self.options.migrate {
            let mut differences = std::mem::take(&mut self.differences);
            for difference in &mut differences {
                if let Difference::Rebuild(rebuild) = difference
                    && rebuild.refusal.is_none()
                {
                    rebuild.refusal = self.live_refusal(rebuild).await?;
                }
            }
            self.differences = differences;
        }
        Ok(())
    }

    async fn lock(&mut self) -> Result<()> {
        let amqp = self.site.amqp().await?;
        let deadline = Instant::now() + self.options.patience;
        let mut is_announced = false;
        while !amqp.try_lock(LOCK_QUEUE).await? {
            if Instant::now() > deadline {
                return Err(AdminError::Failed(format!(
                    "another run is still moving or deleting queues in vhost {}: it holds the \
                     exclusive queue {LOCK_QUEUE}; run this again when it has ended",
                    self.site.vhost
                )));
            }
            if !std::mem::replace(&mut is_announced, true) {
                self.options.observer.step(&self.site.vhost, "waiting for another run to end");
            }
            sleep(POLL_INTERVAL).await;
        }
        self.holds_lock = true;
        Ok(())
    }

    pub(super) fn needs_amqp(&self) -> bool {
        self.differences.iter().any(|difference| {
            !matches!(
                difference,
                Difference::MissingVhost(_)
                    | Difference::Policy { .. }
                    | Difference::Permission { .. }
            ) && self.status(difference).is_action()
        })
    }

    pub(super) async fn patient_amqp(&self) -> Result<&Amqp> {
        let deadline = Instant::now() + NEW_VHOST_GRACE;
        loop {
            match self.site.try_amqp().await? {
                Err(_) if Instant::now() < deadline => sleep(POLL_INTERVAL).await,
                outcome => return Ok(outcome?),
            }
        }
    }

    /// What this run is to do about `difference`.
    pub(super) fn status(&self, difference: &Difference) -> Status {
        match (difference.remedy(), difference) {
            (Remedy::Nothing, _) => Status::Note,
            (Remedy::Manual, _) => Status::Problem,
            (Remedy::Migrate, _) if self.options.migrate => Status::Migrate,
            (Remedy::Migrate | Remedy::Conflict, _) => Status::Conflict,
            (Remedy::Prune, _) if !self.options.prune => Status::Stale,
            (_, Difference::Retirement(retirement)) if retirement.remains().is_some() => {
                Status::Draining
            }
            (Remedy::Prune, _) | (_, Difference::Retirement(_)) => Status::Remove,
            (_, Difference::Policy { changes, .. } | Difference::Permission { changes, .. })
                if !changes.is_empty() =>
            {
                Status::Update
            }
            (_, Difference::MissingMarker(_)) => Status::Update,
            (Remedy::Provision, _) => Status::Create,
        }
    }

    pub(super) fn has_conflict(&self) -> bool {
        !self.conflicts.is_empty()
            || self.differences.iter().any(|difference| self.status(difference) == Status::Conflict)
    }

    /// The findings of a run that goes as planned.
    pub(super) fn forecast(&self) -> Vec<Finding> {
        self.findings(|difference| self.status(difference))
    }

    pub(super) fn findings(&self, status: impl Fn(&Difference) -> Status) -> Vec<Finding> {
        let conflicts = self.conflicts.iter().map(|c| Finding::new(Status::Conflict, c.clone()));
        let differences = self.differences.iter().filter_map(|d| self.finding(status(d), d));
        differences.chain(conflicts).collect()
    }

    /// Reports leave out markers, and bindings that were made without knowing whether they existed.
    pub(super) fn finding(&self, status: Status, difference: &Difference) -> Option<Finding> {
        let is_listed = match difference {
            Difference::StaleMarker(_) => false,
            Difference::MissingBinding { binding, .. } => !self.is_unknowable(binding),
            _ => true,
        };
        is_listed.then(|| Finding::new(status, self.describe(difference)))
    }

    pub(super) fn describe(&self, difference: &Difference) -> Description {
        difference.describe(&self.command)
    }

    pub(super) fn report(&self, findings: Vec<Finding>) -> VhostReport {
        let (vhost, unchecked) = (self.site.vhost.clone(), self.unchecked.clone());
        VhostReport { vhost, node: self.site.node(), findings, unchecked }
    }

    /// Removes a binding after its marker, so that no marker ever vouches for a missing binding.
    pub(super) async fn remove_binding(&self, binding: &BindingSpec) -> Result<()> {
        let marker = binding.marker();
        if self.bound.contains(&marker) {
            self.site.unbind(&marker).await?;
        }
        self.site.unbind(binding).await
    }
}

fn is_migration(difference: &Difference) -> bool {
    matches!(difference, Difference::Rebuild(_) | Difference::Rename(_))
}

fn names_to_count(
    differences: &[Difference],
    pick: impl Fn(&Difference) -> bool,
) -> BTreeSet<String> {
    let queues = differences.iter().filter(|d| pick(d)).flat_map(Difference::queues_to_count);
    queues.map(|queue| queue.spec.name.clone()).collect()
}

/// `text` as one word of a shell command.
fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
