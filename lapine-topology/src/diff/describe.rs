//! A difference in words.

use serde::Serialize;

use super::changes::Change;
use super::difference::{Difference, Rebuild, Remedy, Retirement, RetirementCause};
use super::live::LiveQueue;
use crate::layout::{BindingSpec, Destination};
use crate::model::QueueKind;

/// A difference as a report shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Description {
    /// `vhost`, `exchange`, `queue`, `binding`, `policy` or `permission`.
    pub kind: &'static str,
    /// Which one.
    pub name: String,
    /// What is the matter with it.
    pub detail: String,
    /// Each property that differs.
    pub changes: Vec<Change>,
    /// The command, or the steps, that resolve it.
    pub fix: Option<String>,
}

impl Description {
    /// A description with no changes and no fix.
    pub fn new(kind: &'static str, name: impl ToString, detail: impl Into<String>) -> Self {
        Self { kind, name: name.to_string(), detail: detail.into(), changes: Vec::new(), fix: None }
    }

    fn with(self, changes: &[Change]) -> Self {
        Self { changes: changes.to_vec(), ..self }
    }

    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

impl Difference {
    /// Puts this in words. `provision` is the command line that provisions the file, less any flag.
    pub fn describe(&self, provision: &str) -> Description {
        let description = self.words(provision);
        match self.remedy() {
            _ if description.fix.is_some() => description,
            Remedy::Provision => description.fix(provision),
            Remedy::Prune => description.fix(format!("{provision} --prune")),
            Remedy::Migrate => description.fix(format!("{provision} --migrate")),
            Remedy::Conflict | Remedy::Manual | Remedy::Nothing => description,
        }
    }

    fn words(&self, provision: &str) -> Description {
        const MISSING: &str = "missing";
        const UNDECLARED: &str = "undeclared";
        let state = |changes: &[Change]| if changes.is_empty() { MISSING } else { "changed" };
        match self {
            Self::MissingVhost(name) => Description::new("vhost", name, MISSING),
            Self::MissingExchange(wanted) => Description::new("exchange", &wanted.name, MISSING),
            Self::MissingQueue(wanted) => Description::new("queue", &wanted.name, MISSING),
            Self::MissingBinding { binding, .. } => Description::new("binding", binding, MISSING),
            Self::MissingMarker(binding) => {
                Description::new("binding", binding, "not yet recorded for its service's start-up")
            }
            Self::StaleBinding(binding) | Self::StaleMarker(binding) => {
                Description::new("binding", binding, "stale: the file does not have it")
            }
            Self::Policy { wanted, changes } => {
                Description::new("policy", &wanted.name, state(changes)).with(changes)
            }
            Self::Permission { wanted, changes } => {
                Description::new("permission", &wanted.user, state(changes)).with(changes)
            }
            Self::MissingUser(user) => Description::new("permission", user, "no such user")
                .fix("create the user with `rabbitmqctl add_user`; lapine never creates users"),
            Self::ChangedExchange { name, changes } => {
                Description::new("exchange", name, "changed").with(changes).fix(
                    "an exchange cannot be migrated; make the file say what the broker has, or \
                     declare an exchange of another name and move the publishers to it",
                )
            }
            Self::Rebuild(rebuild) => rebuild.describe(),
            Self::AbandonedRebuild(holding) => {
                let detail = format!("left by an unfinished migration ({})", holding.counts());
                Description::new("queue", &holding.spec.name, detail).fix(format!(
                    "declare the queue that it stands in for again, and run {provision} --migrate"
                ))
            }
            Self::Rename(rename) => {
                let detail = format!("rename to {} is pending", rename.to);
                refused(Description::new("queue", &rename.from, detail), &rename.refusal)
            }
            Self::Retirement(retirement) => retirement.describe(),
            Self::PolicyDiscards { policy, queue, changes } => {
                let (name, counts) = (&queue.spec.name, queue.counts());
                let detail = format!("could discard the backlog of {name} ({counts})");
                Description::new("policy", policy, detail)
                    .with(changes)
                    .fix("let the queue drain first, or set the policy by hand to accept the loss")
            }
            Self::PolicyOverrides { policy, by_operator, target, changes } => {
                let detail = format!("overrides what the file says of {target}");
                foreign_policy(policy, *by_operator, detail).with(changes)
            }
            Self::PolicyEndangers { policy, by_operator, queue, changes } => {
                let detail = format!("could discard the messages kept in {queue}");
                foreign_policy(policy, *by_operator, detail).with(changes)
            }
            Self::FewReplicas { queue, wanted, found } => {
                let (wanted, found) = (Some((*wanted).into()), Some((*found).into()));
                Description::new("queue", queue, "too few replicas for its cluster")
                    .with(&[Change { property: "replicas".to_owned(), wanted, found }])
                    .fix("run `rabbitmq-queues grow NODE all` for each node that lacks a replica")
            }
            Self::UndeclaredQueue(queue) => {
                let detail = format!("{UNDECLARED} ({})", queue.counts());
                Description::new("queue", &queue.spec.name, detail)
            }
            Self::UndeclaredExchange(name) => Description::new("exchange", name, UNDECLARED),
            Self::UndeclaredPolicy(name) => Description::new("policy", name, UNDECLARED),
        }
    }
}

fn foreign_policy(name: &str, by_operator: bool, detail: String) -> Description {
    if by_operator {
        return Description::new("operator policy", name, detail)
            .fix("narrow its pattern, or remove it with `rabbitmqctl clear_operator_policy`");
    }
    Description::new("policy", name, detail).fix(
        "narrow its pattern, remove it with `rabbitmqctl clear_policy`, or outrank it with a \
         higher `priority` in the file; the broker breaks a tie as it likes",
    )
}

fn refused(description: Description, refusal: &Option<String>) -> Description {
    match refusal {
        Some(refusal) => description.fix(format!("--migrate cannot do this safely: {refusal}")),
        None => description,
    }
}

impl Rebuild {
    fn describe(&self) -> Description {
        let detail = match &self.holding {
            Some(holding) => {
                format!("migration is unfinished; {} has {}", holding.spec.name, holding.counts())
            }
            None => "changed".to_owned(),
        };
        let description = Description::new("queue", &self.wanted.name, detail).with(&self.changes);
        refused(description, &self.refusal)
    }
}

impl Retirement {
    fn describe(&self) -> Description {
        let cause = match &self.cause {
            RetirementCause::Listed => "listed under delete_queues".to_owned(),
            RetirementCause::UnusedDelay => "stale: no retry uses this delay".to_owned(),
            RetirementCause::RenamedTo(new) => format!("renamed to {new}"),
        };
        let remains = self.remains().map(|remains| format!("; {remains}")).unwrap_or_default();
        Description::new("queue", &self.name, cause + &remains)
    }

    /// What keeps these queues from being deleted, as far as their counts show.
    pub fn remains(&self) -> Option<String> {
        if self.queues.iter().any(|queue| queue.spec.kind == QueueKind::Stream) {
            return Some("a stream never empties, so delete it by hand".to_owned());
        }
        let busy = self.queues.iter().filter(|queue| !queue.looks_idle());
        let busy: Vec<_> = busy.map(|q| format!("{} has {}", q.spec.name, q.counts())).collect();
        (!busy.is_empty()).then(|| busy.join("; "))
    }
}

impl LiveQueue {
    fn counts(&self) -> String {
        let count = |count: Option<u64>, noun: &str| match count {
            Some(count) => plural(count, noun),
            None => format!("an unknown number of {noun}s"),
        };
        format!("{}, {}", count(self.backlog, "message"), count(self.consumers, "consumer"))
    }
}

/// A count with its noun, as in `1 message` and `2 messages`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl std::fmt::Display for BindingSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind =
            if matches!(self.destination, Destination::Exchange(_)) { "exchange " } else { "" };
        write!(f, "{} -> {kind}{} on \"{}\"", self.source, self.destination.name(), self.key)?;
        if !self.arguments.is_empty() {
            write!(f, " with {}", serde_json::json!(self.arguments))?;
        }
        Ok(())
    }
}
