//! Queues that are missing, must be rebuilt, or are on their way out.

use super::compare::Comparison;
use super::difference::{Difference, Rebuild, Rename, Retirement, RetirementCause};
use super::limits::Limits;
use super::live::LiveQueue;
use super::names;
use crate::layout::{self, BindingSpec, MARKER_QUEUE, QueueSpec};
use crate::model::{Arguments, Queue, QueueKind, Role};

/// How many members RabbitMQ gives a quorum queue unless it is told otherwise.
const USUAL_REPLICAS: usize = 3;

impl Comparison<'_> {
    pub(super) fn queue_changes(&self) -> Vec<Difference> {
        let mut differences = Vec::new();
        for queue in self.queues() {
            for member in queue.family() {
                differences.extend(self.queue_change(&member, queue.role == Role::Work));
            }
        }
        let marker = self.wanted.queues.iter().find(|queue| queue.name == MARKER_QUEUE);
        differences.extend(marker.and_then(|marker| self.queue_change(marker, false)));
        differences
    }

    fn queue_change(&self, wanted: &QueueSpec, is_work: bool) -> Option<Difference> {
        let found = self.live.queues.get(&wanted.name);
        let holding = self.live.queues.get(&names::holding_queue(&wanted.name));
        let changes = found.map(|found| wanted.changes_from(&found.spec)).unwrap_or_default();
        if changes.is_empty() && holding.is_none() {
            return match found {
                Some(found) => self.few_replicas(found),
                None => Some(Difference::MissingQueue(wanted.clone())),
            };
        }
        let old = found.filter(|_| !changes.is_empty());
        Some(Difference::Rebuild(Box::new(Rebuild {
            refusal: old.and_then(|old| self.rebuild_refusal(wanted, old, holding)),
            capacity: self.limits_after(wanted).capacity(),
            wanted: wanted.clone(),
            found: found.cloned(),
            holding: holding.cloned(),
            changes,
            is_work,
        })))
    }

    fn few_replicas(&self, queue: &LiveQueue) -> Option<Difference> {
        let asked = queue.spec.arguments.get("x-quorum-initial-group-size");
        let asked = asked.and_then(|size| usize::try_from(size.as_u64()?).ok());
        let wanted = asked.unwrap_or(USUAL_REPLICAS).min(self.live.nodes?);
        let found = queue.replicas.filter(|_| queue.spec.kind == QueueKind::Quorum)?;
        let queue = queue.spec.name.clone();
        (found < wanted).then_some(Difference::FewReplicas { queue, wanted, found })
    }

    fn rebuild_refusal(
        &self,
        wanted: &QueueSpec,
        found: &LiveQueue,
        holding: Option<&LiveQueue>,
    ) -> Option<String> {
        let mut all = found.clone();
        if let Some(holding) = holding {
            let sum = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
            all.backlog = sum(found.backlog, holding.backlog);
            all.backlog_bytes = sum(found.backlog_bytes, holding.backlog_bytes);
        }
        let is_bound = holding.is_some() || !self.bindings_of(&wanted.name).is_empty();
        let has_one_active = found.spec.arguments.get("x-single-active-consumer");
        let spare = QueueSpec::quorum(names::holding_queue(&wanted.name), Arguments::new());
        self.move_refusal(&all, wanted, is_bound).or_else(|| {
            if has_one_active.is_some_and(|on| on == true) && found.consumers != Some(0) {
                return Some(
                    "its single active consumer would keep the migration from draining it; stop \
                     its consumers first"
                        .to_owned(),
                );
            }
            let limit = self.limits_after(&spare).keys().next()?;
            Some(format!(
                "a policy would put {limit} on {}, which holds the messages meanwhile; keep names \
                 that start with `lapine.` out of that policy's pattern",
                spare.name
            ))
        })
    }

    /// Why the messages of `from` cannot safely move to a new queue `to`.
    fn move_refusal(&self, from: &LiveQueue, to: &QueueSpec, is_bound: bool) -> Option<String> {
        let refusal = if [from.spec.kind, to.kind].contains(&QueueKind::Stream) {
            "a stream cannot be drained or refilled; declare a queue of another name, and move its \
             consumers there"
        } else if from.exclusive {
            "it is exclusive to one connection; close that connection"
        } else if from.spec.auto_delete && from.backlog != Some(0) {
            "it is auto-delete, so an interrupted move would delete its backlog; let its consumers \
             drain it first"
        } else if !is_bound {
            "it has no bindings, so its senders use the default exchange, which cannot be diverted; \
             declare a queue of another name, move the senders, and list this one under \
             `delete_queues`"
        } else {
            let before = Limits::of(&from.spec, self.policies.before(&from.spec));
            let limit =
                self.limits_after(to).discarding_on_move(&before, from).into_iter().next()?;
            return Some(format!(
                "the new {} of {} could discard its backlog; let its consumers drain it first",
                limit.property,
                limit.wanted.unwrap_or_default()
            ));
        };
        Some(refusal.to_owned())
    }

    fn limits_after(&self, queue: &QueueSpec) -> Limits {
        Limits::of(queue, self.policies.after(queue))
    }

    /// Renames, unused delay queues and `delete_queues`.
    pub(super) fn departures(&self) -> Vec<Difference> {
        let mut differences = Vec::new();
        for queue in self.queues() {
            differences.extend(queue.renamed_from.as_ref().and_then(|old| self.rename(old, queue)));
            for (_, delay) in self.live.delay_queues_of(&queue.name) {
                let name = &delay.spec.name;
                if !self.declared.contains(name) {
                    differences.push(Difference::Retirement(Retirement {
                        name: name.clone(),
                        cause: RetirementCause::UnusedDelay,
                        queues: vec![delay.clone()],
                        inflow: self.bindings_of(name).iter().copied().cloned().collect(),
                    }));
                }
            }
        }
        let listed = self.vhost.delete_queues.iter().filter(|_| self.service.is_none());
        let listed = listed.filter_map(|name| self.retirement(name, RetirementCause::Listed));
        differences.extend(listed.map(Difference::Retirement));
        differences
    }

    fn retirement(&self, name: &str, cause: RetirementCause) -> Option<Retirement> {
        let family = self.live.family_of(name).filter(|q| !self.declared.contains(&q.spec.name));
        let queues: Vec<LiveQueue> = family.cloned().collect();
        // Retries and parked copies still have to reach the family while it drains.
        let inflow = queues.iter().filter(|queue| !queue.exclusive).flat_map(|queue| {
            let by_name = BindingSpec::direct(&queue.spec.name);
            let bindings = self.bindings_of(&queue.spec.name).iter().copied();
            bindings.filter(move |&binding| *binding != by_name).cloned()
        });
        let inflow = inflow.collect();
        (!queues.is_empty()).then(|| Retirement { name: name.to_owned(), cause, queues, inflow })
    }

    fn rename(&self, old: &str, queue: &Queue) -> Option<Difference> {
        let rest = self.retirement(old, RetirementCause::RenamedTo(queue.name.to_string()))?;
        let is_work = queue.role == Role::Work;
        let new_exists = self.live.queues.contains_key(queue.name.as_str());
        let is_empty = rest.queues.iter().all(|member| member.backlog == Some(0));
        if new_exists && rest.inflow.is_empty() && is_empty {
            return Some(Difference::Retirement(rest));
        }
        let successor = |member: &LiveQueue| {
            let name = format!("{}{}", queue.name, &member.spec.name[old.len()..]);
            // A retry whose delay is gone from the schedule is due at once.
            if self.declared.contains(&name) { name } else { queue.name.to_string() }
        };
        let parked = self.live.dead_queue_of(old).filter(|dead| dead.backlog != Some(0));
        let wanted = queue.spec();
        let refusal = if parked.is_some() && !is_work {
            Some(format!(
                "{} has parked messages, and the new queue has no dead queue for them; replay or \
                 drop them first",
                layout::dead_queue(old)
            ))
        } else if self.live.queues.contains_key(&names::holding_queue(old)) {
            Some("its own rebuild is unfinished; finish that under the old name first".to_owned())
        } else {
            let is_bound = new_exists || !self.bindings_of(old).is_empty();
            self.live.queues.get(old).and_then(|from| self.move_refusal(from, &wanted, is_bound))
        };
        Some(Difference::Rename(Box::new(Rename {
            from: old.to_owned(),
            to: queue.name.to_string(),
            moves: rest.queues.iter().map(|member| (member.clone(), successor(member))).collect(),
            is_work,
            capacity: self.limits_after(&wanted).capacity(),
            refusal,
        })))
    }
}
