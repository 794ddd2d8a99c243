//! Rules about registered keys.

use std::collections::{BTreeSet, HashMap};

use super::Findings;
use super::stem::{are_inflections, stem};
use crate::grammar::{Grammar, GrammarError};
use crate::model::{Exchange, Vhost};
use crate::pattern::{Pattern, Word};
use crate::router::Router;
use crate::rule::Rule;
use crate::source::Spanned;

/// For each exchange, the registered keys that reach it.
pub(super) type Arrivals = HashMap<String, BTreeSet<Pattern>>;

fn events(vhost: &Vhost) -> impl Iterator<Item = (&Spanned<String>, &Exchange)> {
    (vhost.exchanges.iter()).flat_map(|e| e.keys.iter().flatten().map(move |key| (&key.text, e)))
}

fn requests(vhost: &Vhost) -> impl Iterator<Item = (&Spanned<String>, &[Rule])> {
    vhost
        .queues
        .iter()
        .flat_map(|queue| queue.served().iter().map(|key| (key, queue.allow.as_slice())))
}

pub(super) fn check_grammar(grammar: &Grammar, vhost: &Vhost, findings: &mut Findings) {
    let events =
        events(vhost).map(|(key, e)| (key, &*e.allow, grammar.check_event(&Pattern::key(key))));
    let requests = requests(vhost)
        .map(|(key, allow)| (key, allow, grammar.check_request(&Pattern::literal(key))));
    for (key, allow, verdict) in events.chain(requests) {
        let Err(cause) = verdict else { continue };
        let help = match &cause {
            GrammarError::Wildcard(_) => "list each key, or write `{name}` for a word that varies",
            GrammarError::NotLower { .. } => {
                "rename the key, or write `style: any` under `grammar`"
            }
            GrammarError::UnknownVerb { .. } => "rename the key, or add the word to `verbs`",
            GrammarError::TooFewWords { .. } => {
                "write it as `noun.verb`, or lower `min_words` under `grammar`"
            }
            GrammarError::TooManyWords { .. } => "rename the key, or raise `max_words`",
            _ => "rename the key",
        };
        let message = format!("`{key}` is outside the grammar: {cause}");
        findings.add(Rule::KeyGrammar, allow, &key.span, message, help.to_owned());
    }
}

pub(super) fn check_similar(vhost: &Vhost, findings: &mut Findings) {
    check_similar_among(events(vhost).map(|(key, exchange)| (key, &*exchange.allow)), findings);
    check_similar_among(requests(vhost), findings);
}

fn check_similar_among<'v>(
    keys: impl Iterator<Item = (&'v Spanned<String>, &'v [Rule])>,
    findings: &mut Findings,
) {
    let mut first_of_stem = HashMap::new();
    for (key, allow) in keys.filter(|(_, allow)| !allow.contains(&Rule::SimilarKeys)) {
        let pattern = Pattern::key(key);
        let words = pattern.words().iter().map(|word| match word {
            Word::Literal(text) => text,
            _ => "*",
        });
        let text = words.collect::<Vec<_>>().join(".");
        let (first, first_text) = first_of_stem.entry(stem(&text)).or_insert((key, text.clone()));
        if are_inflections(first_text, &text) {
            let message = format!("`{key}` and `{first}` differ only by plural or tense");
            let help = "keep one: a subscriber to either will miss the other".to_owned();
            findings.add(Rule::SimilarKeys, allow, &key.span, message, help);
        }
    }
}

/// Routes every key, and reports those that reach no queue.
pub(super) fn follow(vhost: &Vhost, findings: &mut Findings) -> Arrivals {
    let router = Router::of(vhost);
    let mut arrivals = Arrivals::new();
    for (key, exchange) in events(vhost) {
        let arrive = |at: &str, part: &Pattern| {
            arrivals.entry(at.to_owned()).or_default().insert(part.clone());
        };
        if router.trace(&exchange.name, &Pattern::key(key), |_| true, arrive).is_empty() {
            let help = format!(
                "bind a queue to it, remove it, or write `allow: [unsubscribed_key]` on `{}`",
                exchange.name
            );
            let message = format!("no queue receives `{key}`");
            findings.add(Rule::UnsubscribedKey, &exchange.allow, &key.span, message, help);
        }
    }
    arrivals
}
