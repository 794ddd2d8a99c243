//! The keys that a vhost's exchanges register.

use std::collections::BTreeMap;

use crate::grammar::{Grammar, GrammarError};
use crate::index::PatternIndex;
use crate::model::Vhost;
use crate::pattern::{Pattern, Word};
use crate::rule::Rule;
use crate::suggest::{did_you_mean, nearest, quoted};

/// Says which exchange an event key belongs to, and which queue serves a request key.
#[derive(Clone, Debug)]
pub struct Registry {
    grammar: Grammar,
    keys: Vec<Registered>,
    index: PatternIndex<usize>,
    /// Each exchange, and whether it is open.
    exchanges: BTreeMap<String, bool>,
    /// The exchanges that have `allow: [unregistered_key]`.
    lenient: Vec<String>,
    /// Each request key, and its queue.
    requests: BTreeMap<String, String>,
    /// Whether an error looks for the nearest key, which means reading them all.
    pub(crate) suggests: bool,
}

/// A key in the registry.
#[derive(Clone, Debug)]
pub struct Registered {
    /// The exchange that registers it.
    pub exchange: String,
    /// The key as the file spells it.
    pub text: String,
    /// The keys that it stands for.
    pub pattern: Pattern,
    grammar_applies: bool,
}

/// Why a key cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum KeyError {
    #[error("`{}` is outside the grammar: {cause}{}", key.escape_debug(), did_you_mean(suggestion))]
    Grammar { key: String, cause: Box<GrammarError>, suggestion: Option<String> },
    #[error("`{}` {} registered key{}", key.escape_debug(), is_not_a(key), did_you_mean(suggestion))]
    Unregistered { key: String, suggestion: Option<String> },
    #[error("no queue serves the request `{}`{}", key.escape_debug(), did_you_mean(suggestion))]
    Unserved { key: String, suggestion: Option<String> },
    #[error("`{key}` is registered on {}; name the exchange that you mean", quoted(exchanges))]
    Ambiguous { key: String, exchanges: Vec<String> },
    #[error("the topology has no exchange `{}`{}", name.escape_debug(), did_you_mean(suggestion))]
    UnknownExchange { name: String, suggestion: Option<String> },
}

fn is_not_a(key: &str) -> &'static str {
    if Pattern::binding(key).is_literal() { "is not a" } else { "matches no" }
}

impl Registry {
    /// Indexes the keys of `vhost`.
    pub fn new(grammar: &Grammar, vhost: &Vhost) -> Self {
        let mut keys = Vec::new();
        for exchange in &vhost.exchanges {
            keys.extend(exchange.keys.iter().flatten().map(|key| Registered {
                exchange: exchange.name.value.clone(),
                text: key.text.value.clone(),
                pattern: Pattern::key(&key.text),
                grammar_applies: !exchange.allow.contains(&Rule::KeyGrammar),
            }));
        }
        let mut requests = BTreeMap::new();
        for queue in &vhost.queues {
            requests
                .extend(queue.served().iter().map(|key| (key.to_string(), queue.name.to_string())));
        }
        let exchanges = vhost.exchanges.iter().map(|e| (e.name.to_string(), e.keys.is_none()));
        let lenient = vhost.exchanges.iter().filter(|e| e.allow.contains(&Rule::UnregisteredKey));
        Self {
            lenient: lenient.map(|exchange| exchange.name.to_string()).collect(),
            grammar: grammar.clone(),
            index: keys.iter().map(|key| &key.pattern).zip(0..).collect(),
            keys,
            exchanges: exchanges.collect(),
            requests,
            suggests: true,
        }
    }

    /// The grammar that it enforces.
    pub fn grammar(&self) -> &Grammar {
        &self.grammar
    }

    /// Every registered key, in the file's order.
    pub fn keys(&self) -> &[Registered] {
        &self.keys
    }

    /// The registered keys that `pattern` matches, wholly or in part.
    pub fn matching(&self, pattern: &Pattern) -> impl Iterator<Item = &Registered> + use<'_> {
        self.index.overlapping(pattern).map(|&position| &self.keys[position])
    }

    /// The entry under which `key` may be published; `None` if `exchange` is open and takes any.
    pub fn resolve(
        &self,
        key: &Pattern,
        exchange: Option<&str>,
    ) -> Result<Option<&Registered>, KeyError> {
        if exchange.map(|name| self.is_open(name)).transpose()? == Some(true) {
            return Ok(None);
        }
        let on_exchange = |entry: &&Registered| exchange.is_none_or(|name| name == entry.exchange);
        let entries: Vec<&Registered> = (self.matching(key).filter(on_exchange))
            .filter(|entry| entry.pattern.covers(key))
            .collect();
        let exact = entries.iter().find(|entry| entry.pattern == *key);
        let Some(&entry) = exact.or(entries.first()) else {
            let is_lenient = self.lenient.iter().any(|name| Some(name.as_str()) == exchange);
            return if is_lenient { Ok(None) } else { Err(self.not_found(key, exchange)) };
        };
        if entries.iter().any(|other| other.exchange != entry.exchange) {
            let mut exchanges: Vec<_> = entries.iter().map(|e| e.exchange.clone()).collect();
            exchanges.dedup();
            return Err(KeyError::Ambiguous { key: key.to_string(), exchanges });
        }
        if entry.grammar_applies {
            self.grammar.check_event(key).map_err(|cause| KeyError::Grammar {
                key: key.to_string(),
                cause: Box::new(cause),
                suggestion: None,
            })?;
        }
        Ok(Some(entry))
    }

    /// The queue that serves the request `key`.
    pub fn server(&self, key: &str) -> Result<&str, KeyError> {
        self.requests.get(key).map(String::as_str).ok_or_else(|| KeyError::Unserved {
            key: key.to_owned(),
            suggestion: nearest(key, self.requests.keys()).cloned(),
        })
    }

    /// Whether a queue serves the request `key`.
    pub fn is_served(&self, key: &str) -> bool {
        self.requests.contains_key(key)
    }

    /// Whether someone else owns the keys of this exchange.
    pub fn is_open(&self, exchange: &str) -> Result<bool, KeyError> {
        self.exchanges.get(exchange).copied().ok_or_else(|| KeyError::UnknownExchange {
            name: exchange.to_owned(),
            suggestion: nearest(exchange, self.exchanges.keys()).cloned(),
        })
    }

    /// Explains a key or pattern that matches nothing here.
    pub fn not_found(&self, pattern: &Pattern, exchange: Option<&str>) -> KeyError {
        let key = pattern.to_string();
        let candidates = (self.keys.iter())
            .filter(|entry| exchange.is_none_or(|name| name == entry.exchange))
            .map(|entry| &entry.pattern);
        let suggestion = self.suggests.then(|| nearest_key(pattern, candidates)).flatten();
        match self.grammar.check_event(pattern) {
            // The nearest key says more than the list of verbs.
            Err(GrammarError::UnknownVerb { .. }) if suggestion.is_some() => {
                KeyError::Unregistered { key, suggestion }
            }
            Err(cause) => KeyError::Grammar { key, cause: Box::new(cause), suggestion },
            Ok(()) => KeyError::Unregistered { key, suggestion },
        }
    }
}

/// What `typed` would be if it were a typo for one of `keys`.
pub fn nearest_key<'k>(typed: &Pattern, keys: impl Iterator<Item = &'k Pattern>) -> Option<String> {
    let text = typed.to_string();
    nearest(&text, keys.map(|key| respell(key, typed)).filter(|candidate| *candidate != text))
}

/// `entry` with the wildcards and placeholder values of `typed`, so that only typos differ.
fn respell(entry: &Pattern, typed: &Pattern) -> String {
    let (known, typed) = (entry.words(), typed.words());
    let ends_open = typed.last() == Some(&Word::Many) && typed.len() <= known.len();
    if known.len() != typed.len() && !ends_open {
        return entry.to_string();
    }
    let words = known.iter().zip(typed).map(|pair| match pair {
        (Word::One(_), Word::Literal(value)) => value.to_lowercase(),
        (known, Word::Literal(_)) | (known @ Word::Literal(_), Word::One(Some(_))) => {
            known.to_string()
        }
        (_, wildcard) => wildcard.to_string(),
    });
    words.collect::<Vec<_>>().join(".")
}
