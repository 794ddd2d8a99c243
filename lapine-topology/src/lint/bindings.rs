//! Rules about bindings.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Findings;
use super::keys::Arrivals;
use crate::grammar::Grammar;
use crate::index::PatternIndex;
use crate::model::{Binding, Exchange, ExchangeKind, Vhost};
use crate::pattern::{Pattern, Word};
use crate::registry::nearest_key;
use crate::rule::Rule;
use crate::suggest::{MAX_SUGGESTIONS, some_of};
use crate::wiring::open_to_any_key;

/// One binding, and what the keys that reach its source exchange make of it.
struct Subject<'v> {
    binding: &'v Binding,
    source: &'v Exchange,
    /// Tells apart the queues and exchanges that bindings lead to.
    owner: usize,
    allow: Vec<Rule>,
    pattern: Pattern,
    is_alive: bool,
    /// The pattern with `#` for one `*`, and the keys that only it would bring to the owner.
    wider: Option<(Pattern, Vec<&'v Pattern>)>,
}

pub(super) fn check(
    grammar: &Grammar,
    vhost: &Vhost,
    arrivals: &Arrivals,
    findings: &mut Findings,
) {
    let open = open_to_any_key(vhost);
    let mut by_source = subjects(vhost);
    let no_keys = BTreeSet::new();
    for exchange in &vhost.exchanges {
        let Some(mut subjects) = by_source.remove(exchange.name.as_str()) else { continue };
        let keys = arrivals.get(&*exchange.name).unwrap_or(&no_keys);
        offer(grammar, keys, &mut subjects);
        let is_open = open.contains(exchange.name.as_str());
        subjects.retain(|subject| subject.check_reach(is_open, keys, findings));
        subjects.chunk_by(|a, b| a.owner == b.owner).for_each(|own| check_redundant(own, findings));
    }
}

fn subjects(vhost: &Vhost) -> HashMap<&str, Vec<Subject<'_>>> {
    let exchanges: HashMap<_, _> = vhost.exchanges.iter().map(|e| (e.name.as_str(), e)).collect();
    let queues = vhost.queues.iter().map(|queue| (&queue.bindings, &queue.allow));
    let owners = queues.chain(vhost.exchanges.iter().map(|e| (&e.bindings, &e.allow)));
    let mut by_source = HashMap::<_, Vec<_>>::new();
    for (owner, (bindings, allow)) in owners.enumerate() {
        for binding in bindings {
            let Some(&source) = exchanges.get(binding.source.as_str()) else { continue };
            by_source.entry(source.name.as_str()).or_default().push(Subject {
                binding,
                source,
                owner,
                allow: [allow.as_slice(), &source.allow].concat(),
                pattern: source.kind.pattern(&binding.key),
                is_alive: false,
                wider: None,
            });
        }
    }
    by_source
}

/// Tries each key on all the bindings of one exchange at once.
fn offer<'v>(grammar: &Grammar, keys: &'v BTreeSet<Pattern>, subjects: &mut [Subject<'v>]) {
    let exact: PatternIndex<usize> = subjects.iter().map(|s| &s.pattern).zip(0..).collect();
    let mut widened = PatternIndex::default();
    for (position, subject) in subjects.iter().enumerate() {
        for wider in subject.pattern.widenings() {
            widened.insert(&wider.clone(), (position, wider));
        }
    }
    for key in keys {
        let mut receivers = HashSet::new();
        for &position in exact.overlapping(key) {
            let subject = &mut subjects[position];
            receivers.insert(subject.owner);
            subject.is_alive = subject.is_alive || subject.can_match(grammar, key);
        }
        for (position, wider) in widened.overlapping(key) {
            let subject = &mut subjects[*position];
            if !receivers.contains(&subject.owner) {
                let (chosen, missed) =
                    subject.wider.get_or_insert_with(|| (wider.clone(), Vec::new()));
                missed.extend((chosen == wider).then_some(key));
            }
        }
    }
}

impl Subject<'_> {
    /// `stock.EU.low` fits `stock.{region}.low`, but the grammar lets nobody publish it.
    fn can_match(&self, grammar: &Grammar, key: &Pattern) -> bool {
        let is_legal = |part: &Pattern| part == key || grammar.check_event(part).is_ok();
        self.source.allow.contains(&Rule::KeyGrammar)
            || self.pattern.narrow(key).iter().any(is_legal)
    }

    fn report(&self, rule: Rule, message: String, help: String, findings: &mut Findings) {
        findings.add(rule, &self.allow, &self.binding.key.span, message, help);
    }

    /// Reports a binding that takes less than was meant. Returns whether it takes anything.
    fn check_reach(
        &self,
        is_open: bool,
        keys: &BTreeSet<Pattern>,
        findings: &mut Findings,
    ) -> bool {
        let (key, source) = (&self.binding.key, &self.source.name);
        // With `style: any`, a registered key may itself hold these signs.
        let is_registered =
            self.pattern.is_literal() && !key.contains('{') && keys.contains(&self.pattern);
        if let Some((message, help)) =
            misplaced_wildcard(key, self.source).filter(|_| !is_registered)
        {
            self.report(Rule::MisplacedWildcard, message, help, findings);
            return false;
        }
        let widen =
            |wider: &Pattern| format!("`*` is exactly one word; for any number, write \"{wider}\"");
        if !self.is_alive && !is_open {
            let candidates = keys.iter().filter(|_| findings.0.len() < MAX_SUGGESTIONS);
            let help = match (&self.wider, nearest_key(&self.pattern, candidates)) {
                (Some((wider, missed)), _) => {
                    format!("{}, which matches {}", widen(wider), some_of(missed))
                }
                (None, Some(nearest)) => format!("did you mean `{nearest}`?"),
                (None, None) => {
                    format!("add the key to the `keys` of `{source}`, or remove the binding")
                }
            };
            let message = format!("`{key}` matches no key that reaches `{source}`");
            self.report(Rule::DeadBinding, message, help, findings);
            return false;
        }
        if let Some((wider, missed)) = &self.wider {
            let message = format!("`{key}` misses {}", some_of(missed));
            self.report(Rule::NarrowWildcard, message, widen(wider), findings);
        } else if is_open && self.pattern.words() == [Word::One(None)] {
            let message = "`*` misses every key with a dot in it".to_owned();
            self.report(Rule::NarrowWildcard, message, widen(&Pattern::binding("#")), findings);
        }
        true
    }
}

/// The message and the help for a sign that the broker would take literally.
fn misplaced_wildcard(key: &str, source: &Exchange) -> Option<(String, String)> {
    let pattern = Pattern::consumer(key);
    let mut words = pattern.words().iter();
    match source.kind {
        ExchangeKind::Direct if !pattern.is_literal() || key.contains(['*', '#']) => Some((
            format!("`{}` is a direct exchange, so `{key}` matches only itself", source.name),
            "list each key, or make it a topic exchange".to_owned(),
        )),
        ExchangeKind::Topic => match words.find(|word| matches!(word, Word::One(Some(_)))) {
            Some(placeholder) => Some((
                format!("the broker takes `{placeholder}` in a binding literally"),
                format!("write \"{}\"", pattern.to_binding()),
            )),
            None => pattern.wildcard_inside_word(),
        },
        _ => None,
    }
}

/// Checks the bindings between one exchange and one destination.
fn check_redundant(subjects: &[Subject<'_>], findings: &mut Findings) {
    let index: PatternIndex<usize> = subjects.iter().map(|s| &s.pattern).zip(0..).collect();
    for (position, subject) in subjects.iter().enumerate() {
        let makes_redundant = |&&at: &&usize| {
            let other = &subjects[at];
            let is_alike = match subject.source.kind {
                ExchangeKind::Plugin(_) => other.binding == subject.binding,
                _ => other.binding.arguments == subject.binding.arguments,
            };
            // Of two equal bindings, the later one is the redundant one.
            is_alike
                && other.pattern.covers(&subject.pattern)
                && (at < position || !subject.pattern.covers(&other.pattern))
        };
        if let Some(&other) = index.overlapping(&subject.pattern).find(makes_redundant) {
            let (key, other) = (&subject.binding.key, &subjects[other].binding.key);
            let message = format!("`{key}` adds nothing to the binding `{other}`");
            subject.report(
                Rule::RedundantBinding,
                message,
                "remove one of them".to_owned(),
                findings,
            );
        }
    }
}
