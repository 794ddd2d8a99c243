//! The limits that make a queue discard messages, from its arguments and policies together.

use std::collections::BTreeMap;

use serde_json::Value;

use super::changes::Change;
use super::live::LiveQueue;
use crate::layout::QueueSpec;
use crate::model::{Policy, QueueKind};
use crate::policy::DISCARDING_KEYS;

/// The policy and the operator policy that apply to one queue.
#[derive(Clone, Copy)]
pub(super) struct Applied<'p> {
    pub(super) policy: Option<&'p Policy>,
    pub(super) operator: Option<&'p Policy>,
}

/// How much a queue keeps ready before it drops or refuses messages. The default has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    messages: Option<u64>,
    bytes: Option<u64>,
}

impl Capacity {
    /// Whether it keeps this many messages, whose bodies have this size in all.
    pub fn holds(self, messages: u64, bytes: u64) -> bool {
        self.messages.is_none_or(|most| messages <= most)
            && self.bytes.is_none_or(|most| bytes <= most)
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Limits {
    /// Of an argument and a policy, the lower value wins.
    values: BTreeMap<&'static str, Value>,
    /// Whether a full queue refuses new messages and keeps the old.
    rejects: bool,
}

impl Limits {
    pub(super) fn of(queue: &QueueSpec, applied: Applied<'_>) -> Self {
        let in_policies = |key: &'static str| {
            let policies = [applied.operator, applied.policy].into_iter().flatten();
            policies.filter_map(move |policy| policy.definition.get(key))
        };
        let lowest = |key: &'static str| {
            let values = in_policies(key).chain(queue.arguments.get(&format!("x-{key}")));
            Some((key, values.min_by_key(|value| magnitude(value))?.clone()))
        };
        let (argument, policy) =
            (queue.arguments.get("x-overflow"), in_policies("overflow").next());
        let overflow = |value: Option<&Value>| value.and_then(Value::as_str).map(str::to_owned);
        let rejects = match queue.kind {
            QueueKind::Quorum => {
                overflow(policy.or(argument)).is_some_and(|o| o == "reject-publish")
            }
            _ => overflow(argument.or(policy)).is_some_and(|o| o.starts_with("reject-publish")),
        };
        Self { values: DISCARDING_KEYS.into_iter().filter_map(lowest).collect(), rejects }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.values.keys().copied()
    }

    pub(super) fn capacity(&self) -> Capacity {
        let limit = |key| self.values.get(key).map(magnitude);
        Capacity { messages: limit("max-length"), bytes: limit("max-length-bytes") }
    }

    /// What could discard the backlog of `queue` if a policy put these limits in place of `before`.
    pub(super) fn discarding_in_place(&self, before: &Self, queue: &LiveQueue) -> Vec<Change> {
        // A classic queue that gets a limit and `reject-publish` at once drops its head first.
        let keeps_excess = self.rejects && (before.rejects || queue.spec.kind == QueueKind::Quorum);
        self.select(before, queue, |key, is_tighter| match fits(key, &self.values[key], queue) {
            Some(fits) => !fits && !keeps_excess && (is_tighter || before.rejects),
            None => is_tighter,
        })
    }

    /// What stops a new queue with these limits from taking the whole backlog of `queue`.
    pub(super) fn discarding_on_move(&self, before: &Self, queue: &LiveQueue) -> Vec<Change> {
        self.select(before, queue, |key, is_tighter| {
            is_tighter && fits(key, &self.values[key], queue) != Some(true)
        })
    }

    fn select(
        &self,
        before: &Self,
        queue: &LiveQueue,
        discards: impl Fn(&str, bool) -> bool,
    ) -> Vec<Change> {
        if queue.backlog == Some(0) {
            return Vec::new();
        }
        let change = |(&key, value): (&&str, &Value)| {
            let found = before.values.get(key);
            let is_tighter = found.is_none_or(|found| magnitude(value) < magnitude(found));
            let (wanted, found) = (Some(value.clone()), found.cloned());
            discards(key, is_tighter).then(|| Change { property: key.to_owned(), wanted, found })
        };
        self.values.iter().filter_map(change).collect()
    }
}

/// Whether the backlog is known to be within a length limit; `None` for a limit on time.
fn fits(key: &str, limit: &Value, queue: &LiveQueue) -> Option<bool> {
    let size = match key {
        "max-length" => queue.backlog,
        "max-length-bytes" => queue.backlog_bytes,
        _ => return None,
    };
    Some(size.is_some_and(|size| size <= magnitude(limit)))
}

/// A limit as a number. A stream's age, such as `7D`, is in seconds; what is neither limits nothing.
pub(super) fn magnitude(limit: &Value) -> u64 {
    const DAY: u64 = 86_400;
    const UNITS: [(char, u64); 6] =
        [('Y', 365 * DAY), ('M', 30 * DAY), ('D', DAY), ('h', 3_600), ('m', 60), ('s', 1)];
    let age = |&(unit, seconds): &(char, u64)| {
        Some(limit.as_str()?.strip_suffix(unit)?.parse::<u64>().ok()?.saturating_mul(seconds))
    };
    limit.as_u64().or_else(|| UNITS.iter().find_map(age)).unwrap_or(u64::MAX)
}
