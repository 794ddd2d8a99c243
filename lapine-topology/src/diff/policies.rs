//! What the broker's policies do to the file's queues and exchanges, and the file's to the broker's.

use std::collections::HashSet;

use serde_json::Value;

use super::changes::Change;
use super::compare::Comparison;
use super::difference::Difference;
use super::limits::{Applied, Capacity, Limits, magnitude};
use super::live::Live;
use crate::layout::{MARKER_QUEUE, QueueSpec};
use crate::model::{Policy, QueueKind, Role, Vhost};
use crate::policy::{DISCARDING_KEYS, Policies, harmful_keys};

/// How much the file lets `queue` keep, by argument or by policy.
pub fn capacity(vhost: &Vhost, queue: &QueueSpec) -> Capacity {
    let policy = Policies::of(vhost).first_on_queue(queue);
    Limits::of(queue, Applied { policy, operator: None }).capacity()
}

/// Whether a policy key is one of classic mirroring, which RabbitMQ 4 refuses.
pub fn is_mirroring(key: &str) -> bool {
    key.starts_with("ha-")
}

/// The file's policies, where one that says nothing of mirroring leaves the broker's as it is.
/// One file then serves both 3.x and 4.x, and never takes a queue's mirrors away unasked.
pub(super) fn keep_mirroring(file: &[Policy], live: &Live) -> Vec<Policy> {
    let mut policies = file.to_vec();
    for policy in &mut policies {
        let found = live.policies.iter().flatten().find(|found| found.name == policy.name);
        if let Some(found) = found
            && !policy.definition.keys().any(|key| is_mirroring(key))
        {
            let entries = found.definition.clone().into_iter();
            policy.definition.extend(entries.filter(|(key, _)| is_mirroring(key)));
        }
    }
    policies
}

/// The policies in force before `provision` sets the file's, and after.
pub(super) struct PolicySets<'p> {
    file: Policies<'p>,
    before: Policies<'p>,
    after: Policies<'p>,
    operator: Policies<'p>,
}

impl<'p> PolicySets<'p> {
    pub(super) fn new(file: &'p [Policy], to_set: &'p [Policy], live: &'p Live) -> Self {
        let found = live.policies.as_deref().unwrap_or_default();
        let kept = found.iter().filter(|found| !to_set.iter().any(|new| new.name == found.name));
        Self {
            file: Policies::new(file),
            before: Policies::new(found),
            // The broker breaks a tie as it likes, so assume that the file's policy loses it.
            after: Policies::new(kept.chain(to_set)),
            operator: Policies::new(&live.operator_policies),
        }
    }

    pub(super) fn before(&self, queue: &QueueSpec) -> Applied<'p> {
        Applied {
            policy: self.before.first_on_queue(queue),
            operator: self.operator.first_on_queue(queue),
        }
    }

    pub(super) fn after(&self, queue: &QueueSpec) -> Applied<'p> {
        Applied {
            policy: self.after.first_on_queue(queue),
            operator: self.operator.first_on_queue(queue),
        }
    }
}

impl Comparison<'_> {
    pub(super) fn policy_effects(&self) -> Vec<Difference> {
        let mut differences: Vec<_> = self.discards().collect();
        for queue in self.queues() {
            let work_queue = (queue.role == Role::Work).then_some(queue.name.as_str());
            for member in queue.family() {
                differences.extend(self.effects_on(&member, work_queue));
            }
        }
        let marker = self.wanted.queues.iter().filter(|queue| queue.name == MARKER_QUEUE);
        differences.extend(marker.flat_map(|marker| self.effects_on(marker, None)));
        differences.extend(self.effects_on_exchanges());
        differences
    }

    fn discards(&self) -> impl Iterator<Item = Difference> {
        let queues =
            self.live.queues.values().filter(|q| !q.exclusive && q.spec.name != MARKER_QUEUE);
        queues.filter_map(|queue| {
            let (before, after) =
                (self.policies.before(&queue.spec), self.policies.after(&queue.spec));
            if before.policy == after.policy {
                return None;
            }
            // A policy that stops applying can uncover an operator's limit, or drop `reject-publish`.
            let policy = after.policy.or(before.policy)?.name.to_string();
            let changes = Limits::of(&queue.spec, after)
                .discarding_in_place(&Limits::of(&queue.spec, before), queue);
            (!changes.is_empty()).then(|| Difference::PolicyDiscards {
                policy,
                queue: queue.clone(),
                changes,
            })
        })
    }

    fn effects_on(&self, queue: &QueueSpec, work_queue: Option<&str>) -> Vec<Difference> {
        let Applied { policy, operator } = self.policies.after(queue);
        let intended = self.policies.file.first_on_queue(queue);
        let foreign = policy.filter(|policy| !self.is_in_file(policy));
        let mut differences = Vec::new();
        for (applied, by_operator) in [(foreign, false), (operator, true)] {
            let Some(applied) = applied else { continue };
            let policy = applied.name.to_string();
            let harmful: HashSet<&str> = (work_queue.iter())
                .flat_map(|work_queue| harmful_keys(&applied.definition, work_queue, queue))
                .collect();
            let mut changes = overridden(queue, intended, applied);
            if !by_operator {
                changes
                    .extend(intended.into_iter().flat_map(|intended| displaced(intended, applied)));
            }
            let mut seen = HashSet::new();
            changes.retain(|c| !harmful.contains(&*c.property) && seen.insert(c.property.clone()));
            if !changes.is_empty() {
                let (policy, target) = (policy.clone(), format!("queue {}", queue.name));
                differences.push(Difference::PolicyOverrides {
                    policy,
                    by_operator,
                    target,
                    changes,
                });
            }
            if !harmful.is_empty() {
                let change = |(key, found): (&String, &Value)| Change {
                    property: key.clone(),
                    wanted: queue.arguments.get(&format!("x-{key}")).cloned(),
                    found: Some(found.clone()),
                };
                let entries =
                    applied.definition.iter().filter(|(key, _)| harmful.contains(&***key));
                let (queue, changes) = (queue.name.clone(), entries.map(change).collect());
                differences.push(Difference::PolicyEndangers {
                    policy,
                    by_operator,
                    queue,
                    changes,
                });
            }
        }
        differences
    }

    fn effects_on_exchanges(&self) -> impl Iterator<Item = Difference> {
        self.wanted.exchanges.iter().filter_map(|exchange| {
            let intended = self.policies.file.on_exchange(&exchange.name)?;
            let applied = self.policies.after.on_exchange(&exchange.name)?;
            let changes: Vec<_> = displaced(intended, applied).collect();
            (!self.is_in_file(applied) && !changes.is_empty()).then(|| {
                Difference::PolicyOverrides {
                    policy: applied.name.to_string(),
                    by_operator: false,
                    target: format!("exchange {}", exchange.name),
                    changes,
                }
            })
        })
    }

    fn is_in_file(&self, policy: &Policy) -> bool {
        self.vhost.policies.iter().any(|in_file| in_file.name == policy.name)
    }
}

/// Where `applied` wins over a value that the file gives `queue`, by argument or by `intended`.
fn overridden(queue: &QueueSpec, intended: Option<&Policy>, applied: &Policy) -> Vec<Change> {
    let change = |(key, found): (&String, &Value)| {
        let argument = queue.arguments.get(&format!("x-{key}"));
        let stated = argument.into_iter().chain(intended.and_then(|p| p.definition.get(key)));
        let wanted = stated.min_by_key(|value| magnitude(value))?;
        let wins = match key.as_str() {
            "overflow" => {
                (queue.kind == QueueKind::Quorum || argument.is_none()) && found != wanted
            }
            key if key == "delivery-limit" || DISCARDING_KEYS.contains(&key) => {
                magnitude(found) < magnitude(wanted)
            }
            _ => false,
        };
        let (wanted, found) = (Some(wanted.clone()), Some(found.clone()));
        wins.then(|| Change { property: key.clone(), wanted, found })
    };
    applied.definition.iter().filter_map(change).collect()
}

/// What is lost of `intended` when `applied` outranks it: policies never merge.
fn displaced(intended: &Policy, applied: &Policy) -> impl Iterator<Item = Change> {
    intended.definition.iter().filter_map(|(key, wanted)| {
        let found = applied.definition.get(key);
        let property = key.clone();
        (found != Some(wanted)).then(|| Change {
            property,
            wanted: Some(wanted.clone()),
            found: found.cloned(),
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Topology;
    use crate::diff::{Difference, Live, diff};

    fn with_policy(definition: &str) -> crate::Vhost {
        let policy = format!("{{pattern: q, definition: {{{definition}}}}}");
        let file = format!("vhosts: {{v: {{policies: {{p: {policy}}}}}}}");
        Topology::parse("topology.yml", &file).unwrap().vhosts.remove(0)
    }

    #[test]
    fn mirroring_stays_unless_the_file_speaks_of_it() {
        let policies = Some(with_policy("max-length: 1, ha-mode: exactly, ha-params: 2").policies);
        let live = Live { exists: true, policies, ..Live::default() };
        let to_set = |definition| match &diff(&with_policy(definition), "v", None, &live)[..] {
            [Difference::Policy { wanted, .. }] => json!(wanted.definition),
            others => json!(others.len()),
        };
        assert_eq!(to_set("max-length: 1"), 0);
        assert_eq!(
            to_set("max-length: 5"),
            json!({"max-length": 5, "ha-mode": "exactly", "ha-params": 2})
        );
        assert_eq!(to_set("ha-mode: all"), json!({"ha-mode": "all"}));
    }
}
