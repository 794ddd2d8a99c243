//! What a policy applies to, and what it can destroy there.

use fancy_regex::{Regex, RegexBuilder};

use crate::layout::QueueSpec;
use crate::model::{Arguments, Exchange, Policy, QueueKind, Vhost};

/// The argument and the policy key that name an exchange's alternate.
pub(crate) const ALTERNATE: &str = "alternate-exchange";

/// The keys of a definition under which the broker discards messages that are only waiting.
pub(crate) const DISCARDING_KEYS: [&str; 5] =
    ["message-ttl", "expires", "max-length", "max-length-bytes", "max-age"];

/// A policy's `pattern` and `apply_to`, compiled once to be asked about many names.
#[derive(Clone, Debug)]
pub struct Scope {
    pattern: Regex,
    apply_to: String,
}

/// A pattern that is not a regular expression.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidRegex(String);

pub(crate) fn regex(pattern: &str) -> Result<Regex, InvalidRegex> {
    let regex = RegexBuilder::new(pattern).backtrack_limit(100_000).build();
    regex.map_err(|error| InvalidRegex(error.to_string()))
}

impl Scope {
    /// The scope of a policy, whether it comes from a file or from a broker.
    pub fn new(pattern: &str, apply_to: &str) -> Result<Self, InvalidRegex> {
        Ok(Self { pattern: regex(pattern)?, apply_to: apply_to.to_owned() })
    }

    /// Whether the pattern matches `name`. One that is too costly to decide counts as a match.
    pub fn matches(&self, name: &str) -> bool {
        self.pattern.is_match(name).unwrap_or(true)
    }

    /// Whether it takes in this queue.
    pub fn has_queue(&self, name: &str, kind: QueueKind) -> bool {
        let own = match kind {
            QueueKind::Classic => "classic_queues",
            QueueKind::Quorum => "quorum_queues",
            QueueKind::Stream => "streams",
        };
        ["all", "queues", own].contains(&self.apply_to.as_str()) && self.matches(name)
    }

    /// Whether it takes in this exchange.
    pub fn has_exchange(&self, name: &str) -> bool {
        matches!(self.apply_to.as_str(), "all" | "exchanges") && self.matches(name)
    }
}

impl Policy {
    /// What it applies to. This fails for no policy of a valid topology.
    pub fn scope(&self) -> Result<Scope, InvalidRegex> {
        Scope::new(&self.pattern, &self.apply_to)
    }
}

/// The keys of `definition` that would lose messages on `member`, one of the
/// [family](crate::Queue::family) of the work queue named `work_queue`.
pub fn harmful_keys<'d>(
    definition: &'d Arguments,
    work_queue: &str,
    member: &QueueSpec,
) -> Vec<&'d str> {
    let is_at_least_once = member.arguments.contains_key("x-dead-letter-strategy");
    let is_harmful = |key: &str, value: &serde_json::Value| match key {
        "expires" => true,
        // On a quorum queue the policy wins over the argument.
        "overflow" => is_at_least_once && value != "reject-publish",
        // Looking at a parked message counts as a delivery.
        "delivery-limit" => member.name == crate::layout::dead_queue(work_queue),
        _ => member.name != work_queue && DISCARDING_KEYS.contains(&key),
    };
    let harmful = definition.iter().filter(|(key, value)| is_harmful(key, value));
    harmful.map(|(key, _)| key.as_str()).collect()
}

impl QueueKind {
    /// Whether it takes this policy key, which is an argument's name without the `x-`.
    ///
    /// The broker refuses any other argument, and skips the whole of a policy with any other key.
    pub fn supports(self, key: &str) -> bool {
        match key {
            "message-ttl"
            | "expires"
            | "max-length"
            | "overflow"
            | "dead-letter-exchange"
            | "dead-letter-routing-key"
            | "single-active-consumer" => self != Self::Stream,
            "dead-letter-strategy" | "delivery-limit" | "quorum-initial-group-size" => {
                self == Self::Quorum
            }
            "max-priority" | "queue-mode" | "queue-version" | "ha-mode" => self == Self::Classic,
            "max-age" | "stream-max-segment-size-bytes" | "initial-cluster-size" => {
                self == Self::Stream
            }
            _ => true,
        }
    }
}

/// A vhost's policies, highest priority first. Only one applies to each resource.
pub(crate) struct Policies<'v>(Vec<(&'v Policy, Scope)>);

impl<'v> Policies<'v> {
    pub(crate) fn of(vhost: &'v Vhost) -> Self {
        Self::new(&vhost.policies)
    }

    /// Those of equal priority keep their order.
    pub(crate) fn new(policies: impl IntoIterator<Item = &'v Policy>) -> Self {
        let scoped = policies.into_iter().filter_map(|p| Some((p, p.scope().ok()?)));
        let mut policies: Vec<_> = scoped.collect();
        policies.sort_by_key(|(policy, _)| std::cmp::Reverse(policy.priority));
        Self(policies)
    }

    /// The policies that may apply to `queue`: the broker breaks a tie as it likes.
    pub(crate) fn on_queue(&self, queue: &QueueSpec) -> Vec<&'v Policy> {
        let mut found: Vec<&Policy> = Vec::new();
        for (policy, scope) in &self.0 {
            if found.first().is_some_and(|best| best.priority > policy.priority) {
                break;
            }
            let fits = policy.definition.keys().all(|key| queue.kind.supports(key));
            if fits && scope.has_queue(&queue.name, queue.kind) {
                found.push(policy);
            }
        }
        found
    }

    pub(crate) fn first_on_queue(&self, queue: &QueueSpec) -> Option<&'v Policy> {
        self.on_queue(queue).first().copied()
    }

    pub(crate) fn on_exchange(&self, name: &str) -> Option<&'v Policy> {
        self.0.iter().find(|(_, scope)| scope.has_exchange(name)).map(|(policy, _)| *policy)
    }

    /// Where `exchange` sends what no binding takes. Its argument wins over a policy.
    pub(crate) fn alternate_of(&self, exchange: &'v Exchange) -> Option<&'v str> {
        let by_policy = || self.on_exchange(&exchange.name)?.definition.get(ALTERNATE);
        exchange.arguments.get(ALTERNATE).or_else(by_policy)?.as_str()
    }
}
