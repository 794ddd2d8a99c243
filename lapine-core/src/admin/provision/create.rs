//! Creates what is missing, and sets policies and permissions.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::try_join_all;
use lapine_topology::diff::Difference;
use lapine_topology::layout::{BindingSpec, Destination};
use lapine_topology::{Permission, Policy};
use serde_json::json;

use super::plan::Plan;
use crate::admin::amqp::{Amqp, Declaration};
use crate::admin::error::{AdminError, Result};
use crate::admin::management::path;
use crate::admin::report::Finding;
use crate::transport::{Backoff, BrokerError};

/// The broker batches the writes of declarations that arrive together.
const AT_ONCE: usize = 32;
/// What another run has just declared can take a moment to be usable.
const ATTEMPTS: usize = 5;

impl Plan<'_> {
    /// Returns what it did.
    pub(super) async fn create(&self) -> Result<Vec<Finding>> {
        let (mut exchanges, mut queues, mut bindings) = (Vec::new(), Vec::new(), Vec::new());
        let (mut markers, mut policies) = (Vec::<BindingSpec>::new(), Vec::new());
        let rebuilt = self.differences.iter().filter_map(|difference| match difference {
            Difference::Rebuild(rebuild) => Some(Destination::Queue(rebuild.wanted.name.clone())),
            _ => None,
        });
        let rebuilt: HashSet<Destination> = rebuilt.collect();
        let mut done = Vec::new();
        for difference in &self.differences {
            match difference {
                // These wait for the new queue, so that a migration that stops leaves the old as it was.
                Difference::MissingBinding { binding, .. }
                    if rebuilt.contains(&binding.destination) =>
                {
                    continue;
                }
                Difference::MissingVhost(name) => self.create_vhost(name).await?,
                Difference::Permission { wanted, .. } if !self.could_lock_us_out(wanted) => {
                    self.grant(wanted).await?;
                }
                Difference::Policy { wanted, .. } => policies.push(wanted),
                Difference::MissingExchange(wanted) => {
                    exchanges.push(Declaration::Exchange(wanted));
                }
                Difference::MissingQueue(wanted) => queues.push(Declaration::Queue(wanted)),
                Difference::MissingBinding { binding, marked } => {
                    bindings.push(Declaration::Binding(binding));
                    markers.extend(marked.then(|| binding.marker()));
                }
                Difference::MissingMarker(binding) => markers.push(binding.marker()),
                _ => continue,
            }
            done.extend(self.finding(self.status(difference), difference));
        }
        // Highest first, or a lower policy would apply for a moment where a higher one shields.
        policies.sort_by_key(|policy| Reverse(policy.priority));
        for policy in policies {
            self.set_policy(policy).await?;
        }
        let markers: Vec<_> = markers.iter().map(Declaration::Binding).collect();
        for stage in [exchanges, queues, bindings, markers] {
            if !stage.is_empty() {
                declare_all(self.patient_amqp().await?, &stage).await?;
            }
        }
        Ok(done)
    }

    /// Sets the permissions of the user who provisions, now that it needs them no longer.
    pub(super) async fn restrict_own_user(&self) -> Result<Option<Finding>> {
        for difference in &self.differences {
            if let Difference::Permission { wanted, .. } = difference
                && self.could_lock_us_out(wanted)
            {
                self.grant(wanted).await?;
                return Ok(self.finding(self.status(difference), difference));
            }
        }
        Ok(None)
    }

    fn could_lock_us_out(&self, wanted: &Permission) -> bool {
        const ALL: &str = ".*";
        let has_all = |p: &Permission| [&p.configure, &p.write, &p.read] == [ALL; 3];
        let found = self.live.permissions.iter().flatten().find(|found| found.user == wanted.user);
        // Whoever creates a vhost has every right in it.
        *wanted.user == self.site.username() && (!self.live.exists || found.is_some_and(has_all))
    }

    async fn create_vhost(&self, name: &str) -> Result<()> {
        let management = self.site.management().await?;
        // A PUT resets the description, tags and default queue type of a vhost that exists.
        let exists = async || {
            let found = management.get::<serde::de::IgnoredAny>(path(["vhosts", name])).await;
            found.is_ok_and(|found| found.is_some())
        };
        if exists().await {
            return Ok(());
        }
        match management.put(path(["vhosts", name]), json!({})).await {
            // Another run was creating it at the same moment.
            Err(_) if exists().await => Ok(()),
            outcome => outcome,
        }
    }

    async fn grant(&self, Permission { user, configure, write, read }: &Permission) -> Result<()> {
        let body = json!({"configure": configure, "write": write, "read": read});
        self.site.management().await?.put(path(["permissions", &self.site.vhost, user]), body).await
    }

    async fn set_policy(&self, policy: &Policy) -> Result<()> {
        let body = json!({
            "pattern": *policy.pattern,
            "apply-to": policy.apply_to,
            "priority": policy.priority,
            "definition": policy.definition,
        });
        let path = path(["policies", &self.site.vhost, &policy.name]);
        self.site.management().await?.put(path, body).await
    }
}

async fn declare_all(amqp: &Amqp, declarations: &[Declaration<'_>]) -> Result<()> {
    let next = AtomicUsize::new(0);
    let workers: Vec<_> = (0..AT_ONCE.min(declarations.len()))
        .map(|_| declare_some(amqp, declarations, &next))
        .collect();
    try_join_all(workers).await.map(drop)
}

async fn declare_some(amqp: &Amqp, all: &[Declaration<'_>], next: &AtomicUsize) -> Result<()> {
    while let Some(&declaration) = all.get(next.fetch_add(1, Ordering::Relaxed)) {
        let mut backoff = Backoff::new();
        for attempt in 1.. {
            match amqp.declare(declaration).await {
                Ok(()) => break,
                Err(BrokerError::NotFound(_)) if attempt < ATTEMPTS => backoff.pause().await,
                Err(BrokerError::Refused { reason, .. } | BrokerError::NotFound(reason)) => {
                    return Err(AdminError::Failed(format!(
                        "the broker refused a declaration: {reason}; correct the file and run this \
                         again, which keeps what has been created"
                    )));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}
