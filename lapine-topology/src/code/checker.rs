//! Judges one mention of a key against a topology.

use std::collections::BTreeMap;

use super::attribute::{Kind, Part, Usage};
use crate::model::{Topology, Vhost};
use crate::pattern::Pattern;
use crate::registry::KeyError;
use crate::rule::Rule;
use crate::wiring::{Consumer, PlacementError, Wiring};

/// A topology, indexed for questions from code.
#[derive(Clone, Debug)]
pub struct Checker {
    topology: Topology,
    wirings: Vec<Wiring>,
}

/// A queue that feeds a handler.
#[derive(Clone, Debug)]
pub struct Feed<'c> {
    /// The position of its vhost in the file.
    pub vhost: usize,
    /// The queue.
    pub queue: &'c str,
    /// The service that consumes it.
    pub service: &'c str,
    /// The keys that reach the handler, which its payload type must cover.
    pub keys: Vec<Pattern>,
}

/// Why a mention of a key is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The rule that it breaks.
    pub rule: Rule,
    /// What to underline.
    pub part: Part,
    /// What is wrong.
    pub message: String,
    /// What to do. It may have several lines.
    pub help: String,
    /// How far the check got, so that of several vhosts the likeliest one is reported.
    progress: u8,
}

impl Checker {
    /// Indexes every vhost of `topology`.
    pub fn new(topology: Topology) -> Self {
        let wirings = topology.vhosts.iter().map(|v| Wiring::new(&topology.grammar, v)).collect();
        Self { topology, wirings }
    }

    /// A copy that does not look for the nearest key, which is slow for a flood of errors.
    #[must_use]
    pub fn without_suggestions(&self) -> Self {
        let mut terse = self.clone();
        terse.wirings.iter_mut().for_each(|wiring| wiring.registry.suggests = false);
        terse
    }

    /// The topology.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Each vhost with its wiring, in the file's order.
    pub fn vhosts(&self) -> impl Iterator<Item = (&Vhost, &Wiring)> {
        self.topology.vhosts.iter().zip(&self.wirings)
    }

    /// Checks `usage`, found in a crate of `service`. It need suit only one vhost.
    ///
    /// For a handler, the answer has its queue in each vhost that it suits.
    pub fn check(&self, usage: &Usage, service: Option<&str>) -> Result<Vec<Feed<'_>>, Fault> {
        let ask =
            |(position, (vhost, wiring))| Question { position, vhost, wiring, usage, service };
        let mut questions: Vec<_> = self.vhosts().enumerate().map(ask).collect();
        // Explaining a miss is slow, so the vhosts that it is not about are left out.
        if questions.iter().any(Question::is_relevant) {
            questions.retain(Question::is_relevant);
        }
        let (mut feeds, mut faults) = (Vec::new(), Vec::new());
        for question in &questions {
            match question.answer() {
                Ok(feed) => feeds.extend(feed),
                Err(fault) => faults.push(fault),
            }
        }
        let suits_none = faults.len() == questions.len();
        match faults.into_iter().rev().max_by_key(|fault| fault.progress) {
            Some(fault) if suits_none && !usage.allow.contains(&fault.rule) => Err(fault),
            _ => Ok(feeds),
        }
    }
}

/// One usage, put to one vhost.
struct Question<'c, 'u> {
    position: usize,
    vhost: &'c Vhost,
    wiring: &'c Wiring,
    usage: &'u Usage,
    service: Option<&'u str>,
}

impl<'c> Question<'c, '_> {
    /// Whether the vhost has what the usage names. If not, the usage cannot suit it.
    fn is_relevant(&self) -> bool {
        let (Usage { kind, key, target, .. }, registry) = (self.usage, self.wiring.registry());
        match (kind, target) {
            (Kind::Request | Kind::Responder, _) => registry.is_served(key),
            (Kind::Consumer, Some(queue)) => self.wiring.has_queue(queue),
            (_, Some(exchange)) => self.wiring.router().has_exchange(exchange),
            (_, None) => registry.matching(&Pattern::consumer(key)).next().is_some(),
        }
    }

    fn answer(&self) -> Result<Option<Feed<'c>>, Fault> {
        let Usage { kind, key, target, .. } = self.usage;
        let registry = self.wiring.registry();
        let checked = match kind {
            Kind::Consumer => return self.consumer().map(Some),
            Kind::Responder => return self.responder().map(Some),
            Kind::Request => registry.server(key).map(drop),
            Kind::Event => registry.resolve(&Pattern::key(key), target.as_deref()).map(drop),
            Kind::Key | Kind::Publish => {
                registry.resolve(&Pattern::literal(key), target.as_deref()).map(drop)
            }
        };
        match checked {
            // The exchange may be named where the key is used.
            Err(KeyError::Ambiguous { .. }) if *kind == Kind::Key => Ok(None),
            other => other.map(|()| None).map_err(|error| self.explain(error.into())),
        }
    }

    fn consumer(&self) -> Result<Feed<'c>, Fault> {
        let Usage { key, target, allow, .. } = self.usage;
        let consumer =
            Consumer { pattern: key, queue: target.as_deref(), service: self.service, allow };
        let placed = self.wiring.place(&consumer);
        let pattern = Pattern::consumer(key);
        if let Some((message, help)) = pattern.wildcard_inside_word()
            && !placed.as_ref().is_ok_and(|placed| !placed.keys.is_empty())
            && !allow.contains(&Rule::MisplacedWildcard)
        {
            let rule = Rule::MisplacedWildcard;
            return Err(Fault { rule, part: Part::Key, message, help, progress: 0 });
        }
        let placed = placed.map_err(|error| self.explain(error))?;
        let keys = [placed.keys, placed.open].concat();
        Ok(Feed { vhost: self.position, queue: placed.queue, service: placed.service, keys })
    }

    fn responder(&self) -> Result<Feed<'c>, Fault> {
        let key = &self.usage.key;
        let queue =
            self.wiring.registry().server(key).map_err(|error| self.explain(error.into()))?;
        let owner =
            self.vhost.queue(queue).and_then(|queue| queue.service_name()).unwrap_or_default();
        let (part, message, help) = match (self.usage.target.as_deref(), self.service) {
            (Some(named), _) if named != queue => (
                Part::Target,
                format!("`{key}` is served by queue `{queue}`, not `{named}`"),
                "remove `queue`: a request key has only one".to_owned(),
            ),
            (None, Some(service)) if service != owner => (
                Part::Key,
                format!("`{key}` is served by service `{owner}`, and this crate is `{service}`"),
                format!("move the responder, or add `queue = {queue:?}`"),
            ),
            _ => {
                let keys = vec![Pattern::literal(key)];
                return Ok(Feed { vhost: self.position, queue, service: owner, keys });
            }
        };
        Err(Fault { rule: Rule::UnfedHandler, part, message, help, progress: 3 })
    }

    fn explain(&self, error: PlacementError) -> Fault {
        let (part, progress, help) = match &error {
            PlacementError::Key(error) => self.advise_on_key(error),
            PlacementError::UnknownQueue { .. } => {
                (Part::Target, 0, "name one of the `queues` in topology.yml".into())
            }
            PlacementError::NotConsumable(_) => {
                (Part::Target, 3, "name a work queue, or give this one a `service`".into())
            }
            PlacementError::UnknownService { name, .. } => {
                let help = format!(
                    "correct `[package.metadata.lapine] service` in Cargo.toml, or give a queue `service: {name}`"
                );
                (Part::Key, 2, help)
            }
            PlacementError::NotBound { queue, pattern } => {
                let pattern = Pattern::consumer(pattern);
                let entry = self.wiring.registry().matching(&pattern).next();
                let exchange = entry.map_or("<exchange>", |entry| &entry.exchange);
                (Part::Key, 3, bindings_to_add(Some(queue), &[(exchange.to_owned(), pattern)]))
            }
            PlacementError::Unfed { closest, missing, .. } => {
                (Part::Key, 3, bindings_to_add(closest.as_deref(), missing))
            }
            PlacementError::Ambiguous(queues) => {
                let help =
                    format!("write `#[consumer({:?}, queue = {:?})]`", self.usage.key, queues[0]);
                let in_manifest =
                    ", or put `[package.metadata.lapine] service = \"…\"` in Cargo.toml";
                (Part::Key, 3, help + if self.service.is_none() { in_manifest } else { "" })
            }
        };
        Fault { rule: error.rule(), part, message: error.to_string(), help, progress }
    }

    fn advise_on_key(&self, error: &KeyError) -> (Part, u8, String) {
        let Usage { kind, key, target, .. } = self.usage;
        let progress = |suggestion: &Option<String>| 1 + u8::from(suggestion.is_some());
        match error {
            KeyError::UnknownExchange { .. } => {
                (Part::Target, 0, "name one of the `exchanges` in topology.yml".into())
            }
            KeyError::Ambiguous { exchanges, .. } if *kind == Kind::Publish => {
                (Part::Key, 3, format!("call `publish_to({:?}, …)`", exchanges[0]))
            }
            KeyError::Ambiguous { exchanges, .. } => {
                (Part::Key, 3, format!("add `exchange = {:?}`", exchanges[0]))
            }
            KeyError::Unserved { suggestion, .. } => (
                Part::Key,
                progress(suggestion),
                format!("if it is new, give a queue `serves: [{key:?}]` in topology.yml"),
            ),
            KeyError::Grammar { suggestion, .. } => (
                Part::Key,
                progress(suggestion),
                "correct the key, or change `grammar` in topology.yml".into(),
            ),
            KeyError::Unregistered { suggestion, .. } => {
                let mut help =
                    "if it is new, add it to an exchange's `keys` in topology.yml".to_owned();
                let open = self.vhost.exchanges.iter().find(|e| e.keys.is_none() && !e.internal);
                if let (Some(open), None, None) = (open, target, suggestion) {
                    let option = match kind {
                        Kind::Consumer => "add `queue = \"…\"`".to_owned(),
                        Kind::Publish => "call `publish_to`".to_owned(),
                        _ => format!("add `exchange = {:?}`", *open.name),
                    };
                    help += &format!("; for a key of an open exchange, {option}");
                }
                if let Some(wider) = self.wider_pattern() {
                    help = format!("`*` is exactly one word; for any number, write \"{wider}\"");
                }
                (Part::Key, progress(suggestion), help)
            }
        }
    }

    /// A consumer's pattern with `#` for a `*`, if that would match a key.
    fn wider_pattern(&self) -> Option<Pattern> {
        let pattern = Pattern::consumer(&self.usage.key);
        let matches_a_key =
            |wider: &Pattern| self.wiring.registry().matching(wider).next().is_some();
        pattern.widenings().find(matches_a_key).filter(|_| self.usage.kind == Kind::Consumer)
    }
}

/// The YAML that would bring `missing`, pairs of an exchange and a key, to `queue` or to a new one.
fn bindings_to_add(queue: Option<&str>, missing: &[(String, Pattern)]) -> String {
    let mut by_exchange = BTreeMap::<_, Vec<_>>::new();
    for (exchange, key) in missing {
        by_exchange.entry(exchange).or_default().push(key.to_binding().to_string());
    }
    let (lead, indent) = match queue {
        Some(queue) => (format!("in topology.yml, add to the `bindings` of `{queue}`:"), "  "),
        None => {
            let lead = "in topology.yml, add under `queues`:\n  <queue>:\n    service: <service>\n    bindings:";
            (lead.to_owned(), "      ")
        }
    };
    let lines =
        by_exchange.iter().map(|(exchange, keys)| format!("\n{indent}{exchange}: {keys:?}"));
    lead + &lines.collect::<String>()
}
