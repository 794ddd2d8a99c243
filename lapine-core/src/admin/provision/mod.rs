//! Makes a broker match a topology.

mod amqp_only;
mod create;
mod drain;
mod plan;
mod preflight;
mod rebuild;
mod rename;
mod retire;

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use lapine_topology::diff::{Difference, Remedy};
use lapine_topology::{Topology, nearest};

use self::plan::Plan;
use super::error::{AdminError, Result};
use super::progress::Observer;
use super::report::{Finding, Report, Status};
use super::site::Site;
use crate::Settings;

const MIGRATIONS_AT_ONCE: usize = 8;
const UNFINISHED: &str = "a migration is unfinished: no message is lost, but consumers may get none \
    until you run the same command again";

/// What [`provision`] may do beyond creating what is missing.
#[derive(Clone, Debug)]
pub struct ProvisionOptions {
    /// Only report what would be done.
    pub dry_run: bool,
    /// Remove stale bindings, and delay queues that no retry uses once they are empty.
    pub prune: bool,
    /// Rebuild queues whose properties changed, and carry out renames.
    pub migrate: bool,
    /// Touch only this service's queues, and create the exchanges that they lack.
    pub service: Option<String>,
    /// Do without the management API. This deletes nothing, and cannot check everything.
    pub amqp_only: bool,
    /// How long to wait for another run's lock, or for consumers to finish the messages they hold.
    pub patience: Duration,
    /// Hears of each step of a migration.
    pub observer: Observer,
}

impl Default for ProvisionOptions {
    fn default() -> Self {
        Self {
            dry_run: false,
            prune: false,
            migrate: false,
            service: None,
            amqp_only: false,
            // The broker retries a held dead letter after three minutes.
            patience: Duration::from_secs(300),
            observer: Observer::default(),
        }
    }
}

/// Makes the broker match `topology`.
///
/// It plans every vhost on every node first, and changes nothing if it finds a
/// [conflict](Status::Conflict). It can be interrupted and run again, or run twice at once.
pub async fn provision(
    topology: &Topology,
    settings: &Settings,
    options: &ProvisionOptions,
) -> Result<Report, AdminError> {
    if options.amqp_only && (options.prune || options.migrate) {
        let message = "pruning and migrating take the management API; leave out --amqp-only";
        return Err(AdminError::Invalid(message.to_owned()));
    }
    let mut plans = plans(topology, settings, options)?;
    let outcome = async {
        try_join_all(plans.iter_mut().map(Plan::prepare).collect::<Vec<_>>()).await?;
        // One at a time and in the file's order, so that two runs never wait for each other's lock.
        for plan in &mut plans {
            plan.secure().await?;
        }
        let applied = !options.dry_run && !plans.iter().any(Plan::has_conflict);
        let mut vhosts = Vec::new();
        for plan in &mut plans {
            let findings = if applied { plan.apply().await? } else { plan.forecast() };
            vhosts.push(plan.report(findings));
        }
        Ok(Report { applied, vhosts })
    };
    let outcome = outcome.await;
    close(&plans).await;
    outcome
}

/// Reports every difference between the broker and `topology`, and changes nothing.
pub async fn drift(topology: &Topology, settings: &Settings) -> Result<Report, AdminError> {
    let options = ProvisionOptions::default();
    let mut plans = plans(topology, settings, &options)?;
    let surveyed = try_join_all(plans.iter_mut().map(Plan::survey).collect::<Vec<_>>()).await;
    close(&plans).await;
    surveyed?;
    let status = |difference: &Difference| match difference.remedy() {
        Remedy::Nothing => Status::Note,
        _ => Status::Drift,
    };
    let vhosts = plans.iter().map(|plan| plan.report(plan.findings(status))).collect();
    Ok(Report { applied: false, vhosts })
}

fn plans<'a>(
    topology: &'a Topology,
    settings: &Settings,
    options: &'a ProvisionOptions,
) -> Result<Vec<Plan<'a>>> {
    let mut deployments = settings.deployments(topology)?;
    if let Some(service) = &options.service {
        let queues = deployments.iter().flat_map(|deployment| &deployment.vhost.queues);
        let hint = match nearest(service, queues.filter_map(|queue| queue.service_name())) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "give the `service` of one of its queues".to_owned(),
        };
        deployments.retain(|deployment| deployment.vhost.queues_of(service).next().is_some());
        if deployments.is_empty() {
            let file = &topology.source.name;
            return Err(AdminError::Invalid(format!("{file} has no service `{service}`; {hint}")));
        }
    }
    let mut plans = Vec::new();
    for deployment in deployments {
        let sites = Site::on_each_node(settings, &deployment.name)?.into_iter();
        plans.extend(sites.map(|site| Plan::new(site, topology, deployment.vhost, options)));
    }
    Ok(plans)
}

async fn close(plans: &[Plan<'_>]) {
    join_all(plans.iter().map(|plan| plan.site.close()).collect::<Vec<_>>()).await;
}

impl Plan<'_> {
    /// Creates, then migrates, then removes: at no moment does a message have nowhere to go.
    async fn apply(&mut self) -> Result<Vec<Finding>> {
        let mut findings = self.create().await?;
        let migrated = self.migrate().await?;
        let has_failed = migrated.iter().any(|finding| finding.status == Status::Problem);
        if !migrated.is_empty() {
            findings.extend(migrated);
            self.survey().await?;
            findings.extend(self.create().await?);
        }
        let mut retirements = Vec::new();
        for difference in &self.differences {
            let status = self.status(difference);
            match difference {
                Difference::Retirement(retirement) if status != Status::Stale => {
                    retirements.push(self.retire(difference, retirement));
                    continue;
                }
                Difference::StaleBinding(binding) | Difference::StaleMarker(binding)
                    if status == Status::Remove =>
                {
                    self.remove_binding(binding).await?;
                }
                // Its old consumers have made more retries or parked messages meanwhile.
                Difference::Rename(_) if !has_failed => {
                    findings.extend(self.finding(Status::Draining, difference));
                    continue;
                }
                Difference::Rename(_) | Difference::Rebuild(_) => continue,
                _ if status.is_action() => continue,
                _ => {}
            }
            findings.extend(self.finding(status, difference));
        }
        for finding in in_batches(retirements, retire::AT_ONCE).await {
            findings.extend(finding?);
        }
        findings.extend(self.restrict_own_user().await?);
        Ok(findings)
    }

    /// Rebuilds come first, since a renamed queue's successor may be among them.
    async fn migrate(&self) -> Result<Vec<Finding>> {
        let (mut rebuilds, mut renames) = (Vec::new(), Vec::new());
        for difference in &self.differences {
            match difference {
                Difference::Rebuild(rebuild) => rebuilds.push((difference, self.rebuild(rebuild))),
                Difference::Rename(rename) => renames.push((difference, self.rename(rename))),
                _ => {}
            }
        }
        let (mut differences, rebuilds): (Vec<_>, Vec<_>) = rebuilds.into_iter().unzip();
        let (renamed, renames): (Vec<_>, Vec<_>) = renames.into_iter().unzip();
        differences.extend(renamed);
        let mut outcomes = in_batches(rebuilds, MIGRATIONS_AT_ONCE).await;
        outcomes.extend(in_batches(renames, MIGRATIONS_AT_ONCE).await);

        let finding = |(difference, outcome): (&Difference, Result<String>)| {
            let mut description = self.describe(difference);
            let status;
            (status, description.detail, description.fix) = match outcome {
                Ok(done) => (Status::Migrate, done, None),
                Err(AdminError::Failed(why)) => {
                    (Status::Problem, "migration stopped".into(), Some(why))
                }
                Err(error) => return Err(error.and(UNFINISHED)),
            };
            Ok(Finding::new(status, description))
        };
        differences.into_iter().zip(outcomes).map(finding).collect()
    }
}

/// Runs every job to its end, some at a time: one that is dropped halfway leaves work behind.
async fn in_batches<F: Future>(mut jobs: Vec<F>, at_once: usize) -> Vec<F::Output> {
    let mut outcomes = Vec::new();
    while !jobs.is_empty() {
        let rest = jobs.split_off(at_once.min(jobs.len()));
        outcomes.extend(join_all(std::mem::replace(&mut jobs, rest)).await);
    }
    outcomes
}
