//! Which queue feeds which handler.
//!
//! The macros, `lint-keys` and a service's start-up all ask here.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::grammar::Grammar;
use crate::index::PatternIndex;
use crate::model::{Role, Vhost};
use crate::pattern::{Pattern, Word};
use crate::policy::Policies;
use crate::registry::{KeyError, Registry};
use crate::router::Router;
use crate::rule::Rule;
use crate::suggest::{did_you_mean, nearest, quoted};

/// What each queue of a vhost receives.
#[derive(Clone, Debug)]
pub struct Wiring {
    pub(crate) registry: Registry,
    router: Router,
    queues: BTreeMap<String, Intake>,
}

/// What one queue receives.
#[derive(Clone, Debug, Default)]
struct Intake {
    /// Set for a queue that can have consumers: a work queue or a per-instance one.
    service: Option<String>,
    /// Registered keys, narrowed by the bindings on the way, or the request keys that it serves.
    keys: BTreeSet<Pattern>,
    /// The exchanges that register those keys.
    origins: HashSet<String>,
    /// Patterns of bindings through which unregistered keys can come.
    open: BTreeSet<Pattern>,
    allow: Vec<Rule>,
}

/// What `#[consumer]` says of a handler.
#[derive(Clone, Copy, Debug)]
pub struct Consumer<'a> {
    /// The key or pattern.
    pub pattern: &'a str,
    /// Its `queue = "…"`.
    pub queue: Option<&'a str>,
    /// Its crate's `[package.metadata.lapine] service`.
    pub service: Option<&'a str>,
    /// Its `allow(…)`.
    pub allow: &'a [Rule],
}

/// The queue that feeds a handler.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement<'w> {
    /// The queue.
    pub queue: &'w str,
    /// The service that consumes it.
    pub service: &'w str,
    /// The registered keys that reach the handler, which its payload type must cover.
    pub keys: Vec<Pattern>,
    /// What may reach it from open exchanges, which its payload type must cover too.
    pub open: Vec<Pattern>,
}

/// Why a handler has no queue.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum PlacementError {
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("the topology has no queue `{name}`{}", did_you_mean(suggestion))]
    UnknownQueue { name: String, suggestion: Option<String> },
    #[error("queue `{0}` takes no consumers: it needs a `service`, and no `serves`")]
    NotConsumable(String),
    #[error("no queue takes events for service `{name}`{}", did_you_mean(suggestion))]
    UnknownService { name: String, suggestion: Option<String> },
    #[error("no binding of queue `{queue}` lets `{pattern}` through")]
    NotBound { queue: String, pattern: String },
    /// `closest` is the queue that receives the most of the handler's keys, and `missing` holds
    /// the exchange and the key of each one that it lacks.
    #[error("no queue{} receives {}", service.as_ref().map(|s| format!(" of service `{s}`")).unwrap_or_default(), quoted(missing.iter().map(|(_, key)| key)))]
    Unfed { service: Option<String>, closest: Option<String>, missing: Vec<(String, Pattern)> },
    #[error("several queues could feed it: {}; choose one with `queue = \"…\"`", quoted(.0))]
    Ambiguous(Vec<String>),
}

/// A fault in the set of handlers on one queue.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// The queue receives this, and no handler takes it.
    Unhandled(Pattern),
    /// Two handlers, by their position in the list, both take `key`.
    Overlap {
        /// A key or pattern that both take.
        key: Pattern,
        /// The earlier handler and the later.
        handlers: (usize, usize),
    },
}

impl Wiring {
    /// Follows every registered key of `vhost` to its queues.
    pub fn new(grammar: &Grammar, vhost: &Vhost) -> Self {
        let (registry, router) = (Registry::new(grammar, vhost), Router::of(vhost));
        let kinds: HashMap<_, _> = vhost.exchanges.iter().map(|e| (&*e.name, &e.kind)).collect();
        let open = open_to_any_key(vhost);
        let mut queues = BTreeMap::new();
        for queue in &vhost.queues {
            let takes_events = matches!(queue.role, Role::Work | Role::PerInstance);
            let intake = Intake {
                service: queue.service_name().filter(|_| takes_events).map(str::to_owned),
                open: (queue.bindings.iter().filter(|b| open.contains(b.source.as_str())))
                    .map(|binding| kinds[&*binding.source].pattern(&binding.key))
                    .collect(),
                keys: queue.served().iter().map(|key| Pattern::literal(key)).collect(),
                allow: queue.allow.clone(),
                ..Intake::default()
            };
            queues.insert(queue.name.value.clone(), intake);
        }
        for entry in registry.keys() {
            for route in router.routes(&entry.exchange, &entry.pattern, |_| true) {
                if let Some(intake) = queues.get_mut(route.queue) {
                    intake.keys.insert(route.key);
                    intake.origins.insert(entry.exchange.clone());
                }
            }
        }
        Self { registry, router, queues }
    }

    /// The vhost's keys.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Whether the file declares this queue.
    pub fn has_queue(&self, name: &str) -> bool {
        self.queues.contains_key(name)
    }

    /// The vhost's bindings.
    pub fn router(&self) -> &Router {
        &self.router
    }

    /// Finds the one queue that feeds a handler.
    pub fn place(&self, consumer: &Consumer<'_>) -> Result<Placement<'_>, PlacementError> {
        let pattern = Pattern::consumer(consumer.pattern);
        let queue = match consumer.queue {
            Some(queue) => queue,
            None => self.only_covering_queue(&pattern, consumer.service)?,
        };
        let (queue, intake) =
            self.queues.get_key_value(queue).ok_or_else(|| PlacementError::UnknownQueue {
                name: queue.to_owned(),
                suggestion: nearest(queue, self.queues.keys()).cloned(),
            })?;
        let service = (intake.service.as_deref())
            .ok_or_else(|| PlacementError::NotConsumable(queue.clone()))?;
        let keys: Vec<Pattern> = intake.keys.iter().flat_map(|key| pattern.narrow(key)).collect();
        let mut open = Vec::new();
        for bound in intake.open.iter().filter(|bound| bound.overlaps(&pattern)) {
            let has_hash = bound.words().contains(&Word::Many);
            open.extend(if has_hash { vec![pattern.clone()] } else { pattern.narrow(bound) });
        }
        if consumer.queue.is_some() && open.is_empty() {
            let is_allowed = |rule| consumer.allow.contains(&rule) || intake.allow.contains(&rule);
            let fault = self.check_named_queue(&pattern, queue, !keys.is_empty());
            fault.or_else(|e| if is_allowed(e.rule()) { Ok(()) } else { Err(e) })?;
        }
        Ok(Placement { queue, service, keys, open })
    }

    /// For each key that `pattern` asks for, an exchange that registers it and the queues it reaches.
    fn demand(&self, pattern: &Pattern) -> BTreeMap<Pattern, (Vec<&str>, BTreeSet<&str>)> {
        let mut demand = BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new();
        for entry in self.registry.matching(pattern) {
            for key in pattern.narrow(&entry.pattern) {
                let routes = self.router.routes(&entry.exchange, &key, |_| true);
                let (exchanges, queues) = demand.entry(key).or_default();
                exchanges.push(entry.exchange.as_str());
                queues.extend(routes.iter().map(|route| route.queue));
            }
        }
        demand
    }

    fn only_covering_queue(
        &self,
        pattern: &Pattern,
        service: Option<&str>,
    ) -> Result<&str, PlacementError> {
        let demand = self.demand(pattern);
        if demand.is_empty() {
            return Err(self.registry.not_found(pattern, None).into());
        }
        let mut keys_received = BTreeMap::<&str, usize>::new();
        for &queue in demand.values().flat_map(|(_, queues)| queues) {
            let owner = self.queues[queue].service.as_deref();
            if owner.is_some() && (service.is_none() || owner == service) {
                *keys_received.entry(queue).or_default() += 1;
            }
        }
        let covering = keys_received.iter().filter(|(_, count)| **count == demand.len());
        match covering.map(|(queue, _)| *queue).collect::<Vec<_>>()[..] {
            [] => {}
            [queue] => return Ok(queue),
            ref several => {
                let names = several.iter().map(|&queue| queue.to_owned());
                return Err(PlacementError::Ambiguous(names.collect()));
            }
        }
        let mut closest = keys_received.iter().max_by_key(|(_, count)| **count).map(|(q, _)| *q);
        if let (None, Some(name)) = (closest, service) {
            let owned = self.queues.iter().find(|(_, intake)| intake.service.as_deref() == service);
            let services = self.queues.values().filter_map(|intake| intake.service.as_ref());
            let (queue, _) = owned.ok_or_else(|| PlacementError::UnknownService {
                name: name.to_owned(),
                suggestion: nearest(name, services).cloned(),
            })?;
            closest = Some(queue);
        }
        let missing = (demand.into_iter())
            .filter(|(_, (_, queues))| closest.is_none_or(|queue| !queues.contains(queue)))
            .map(|(key, (exchanges, _))| (exchanges[0].to_owned(), key));
        Err(PlacementError::Unfed {
            service: service.map(str::to_owned),
            closest: closest.map(str::to_owned),
            missing: missing.collect(),
        })
    }

    /// A named queue must receive all that the pattern matches on the exchanges it listens to.
    fn check_named_queue(
        &self,
        pattern: &Pattern,
        queue: &str,
        receives_some: bool,
    ) -> Result<(), PlacementError> {
        let intake = &self.queues[queue];
        let demand = self.demand(pattern);
        if demand.is_empty() && intake.open.is_empty() {
            return Err(self.registry.not_found(pattern, None).into());
        }
        let listens = |exchanges: &[&str]| exchanges.iter().any(|&e| intake.origins.contains(e));
        let lacking = demand.iter().find(|(_, (exchanges, queues))| {
            !queues.contains(queue) && (!receives_some || listens(exchanges))
        });
        if receives_some && lacking.is_none() {
            return Ok(());
        }
        let pattern = lacking.map_or(pattern, |(key, _)| key).to_string();
        Err(PlacementError::NotBound { queue: queue.to_owned(), pattern })
    }

    /// Checks that each key that `queue` receives has exactly one of these handlers, unless the
    /// queue allows otherwise.
    pub fn gaps(&self, queue: &str, handlers: &[Pattern]) -> Vec<Gap> {
        let Some(intake) = self.queues.get(queue) else { return Vec::new() };
        let index: PatternIndex<usize> = handlers.iter().zip(0..).collect();
        let mut unhandled = Vec::new();
        let mut overlaps = BTreeMap::new();
        let mut note_overlaps = |first: usize, key: &Pattern| {
            for &second in index.overlapping(key).filter(|&&second| second > first) {
                overlaps.entry((first, second)).or_insert_with(|| key.clone());
            }
        };
        for key in &intake.keys {
            let takers: Vec<usize> = index.overlapping(key).copied().collect();
            if !takers.iter().any(|&taker| handlers[taker].covers(key)) {
                unhandled.push(Gap::Unhandled(key.clone()));
            }
            for taker in takers {
                handlers[taker].narrow(key).iter().for_each(|part| note_overlaps(taker, part));
            }
        }
        // Nobody can list the keys of an open exchange, so any handler for the binding will do.
        for open in &intake.open {
            let takers: Vec<usize> = index.overlapping(open).copied().collect();
            if takers.is_empty() {
                unhandled.push(Gap::Unhandled(open.clone()));
            }
            takers.into_iter().for_each(|taker| note_overlaps(taker, &handlers[taker]));
        }
        let overlaps = overlaps.into_iter().map(|(handlers, key)| Gap::Overlap { key, handlers });
        let gaps = unhandled.into_iter().chain(overlaps);
        gaps.filter(|gap| !intake.allow.contains(&gap.rule())).collect()
    }
}

impl Gap {
    /// The rule that this breaks.
    pub fn rule(&self) -> Rule {
        match self {
            Self::Unhandled(_) => Rule::UnhandledKey,
            Self::Overlap { .. } => Rule::OverlappingHandlers,
        }
    }
}

impl PlacementError {
    /// The rule that this breaks.
    pub fn rule(&self) -> Rule {
        match self {
            Self::Key(KeyError::Grammar { .. }) => Rule::KeyGrammar,
            Self::Key(_) => Rule::UnregisteredKey,
            _ => Rule::UnfedHandler,
        }
    }
}

/// The exchanges that unregistered keys can reach: the open ones that clients can publish to, those
/// that the broker itself publishes to, and those that any of these feed.
pub(crate) fn open_to_any_key(vhost: &Vhost) -> HashSet<&str> {
    let policies = Policies::of(vhost);
    let mut feeds = HashMap::<&str, Vec<&str>>::new();
    let mut pending = Vec::new();
    for exchange in &vhost.exchanges {
        let name = exchange.name.as_str();
        feeds.entry(name).or_default().extend(policies.alternate_of(exchange));
        for binding in &exchange.bindings {
            feeds.entry(&binding.source).or_default().push(name);
        }
        if exchange.keys.is_none() && (!exchange.internal || name.starts_with("amq.")) {
            pending.push(name);
        }
    }
    let by_argument = vhost.queues.iter().map(|q| q.arguments.get("x-dead-letter-exchange"));
    let by_policy = vhost.policies.iter().map(|p| p.definition.get("dead-letter-exchange"));
    pending.extend(by_argument.chain(by_policy).filter_map(|target| target?.as_str()));
    let mut open = HashSet::new();
    while let Some(name) = pending.pop() {
        if let Some(fed) = feeds.remove(name) {
            open.insert(name);
            pending.extend(fed);
        }
    }
    open
}
