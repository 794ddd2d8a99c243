//! Topic patterns, and keys with placeholders.

use std::collections::BTreeSet;
use std::fmt;

/// One dot-separated part of a [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Word {
    /// Exactly this text.
    Literal(String),
    /// Any one word: `*`, or `{name}` when it has a name.
    One(Option<String>),
    /// Any number of words, none included: `#`.
    Many,
}

/// A set of routing keys: a binding's pattern, a consumer's pattern or a registered key.
///
/// ```
/// use lapine_topology::Pattern;
///
/// assert!(Pattern::binding("stock.#").matches("stock.eu.low"));
/// assert!(Pattern::binding("stock.#").covers(&Pattern::key("stock.{region}.low")));
/// assert!(!Pattern::binding("stock.eu.*").covers(&Pattern::key("stock.{region}.low")));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Vec<Word>);

/// Splits as RabbitMQ does: the empty key has no words, but empty words count in any other.
pub(crate) fn split(key: &str) -> impl Iterator<Item = &str> + Clone {
    key.split('.').skip(usize::from(key.is_empty()))
}

fn wildcard(word: &str) -> Option<Word> {
    match word {
        "*" => Some(Word::One(None)),
        "#" => Some(Word::Many),
        _ => None,
    }
}

fn placeholder(word: &str) -> Option<Word> {
    let name = word.strip_prefix('{')?.strip_suffix('}')?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    is_name.then(|| Word::One(Some(name.to_owned())))
}

impl Pattern {
    fn read(text: &str, special: impl Fn(&str) -> Option<Word>) -> Self {
        let word = |word| special(word).unwrap_or_else(|| Word::Literal(word.to_owned()));
        Self(split(text).map(word).collect())
    }

    /// A topic binding: `*` and `#` are wildcards.
    pub fn binding(text: &str) -> Self {
        Self::read(text, wildcard)
    }

    /// A registered key or an event's key: `{name}` stands for one word.
    pub fn key(text: &str) -> Self {
        Self::read(text, placeholder)
    }

    /// A consumer's pattern, which may hold both wildcards and placeholders.
    pub fn consumer(text: &str) -> Self {
        Self::read(text, |word| wildcard(word).or_else(|| placeholder(word)))
    }

    /// One key exactly, whatever signs it holds.
    pub fn literal(text: &str) -> Self {
        Self::read(text, |_| None)
    }

    /// The words, in order.
    pub fn words(&self) -> &[Word] {
        &self.0
    }

    /// Whether this stands for a single key.
    pub fn is_literal(&self) -> bool {
        self.0.iter().all(|word| matches!(word, Word::Literal(_)))
    }

    /// This pattern as the broker needs it, with `*` for each placeholder.
    pub fn to_binding(&self) -> Self {
        let unnamed = |word: &Word| match word {
            Word::One(_) => Word::One(None),
            other => other.clone(),
        };
        Self(self.0.iter().map(unnamed).collect())
    }

    /// This pattern with `#` in place of one `*`, for each of them from the last.
    pub fn widenings(&self) -> impl Iterator<Item = Self> {
        (0..self.0.len()).rev().filter(|&at| self.0[at] == Word::One(None)).map(|at| {
            let mut wider = self.clone();
            wider.0[at] = Word::Many;
            wider
        })
    }

    /// The message and the help for a word such as `order*`, if there is one.
    pub(crate) fn wildcard_inside_word(&self) -> Option<(String, String)> {
        let has_sign =
            |word: &&Word| matches!(word, Word::Literal(text) if text.contains(['*', '#']));
        let word = self.0.iter().find(has_sign)?.to_string();
        let help = match word.trim_matches(['*', '#']) {
            "" => "write one `*` for one word, or one `#` for any number".to_owned(),
            bare if word.starts_with(bare) => format!("put a dot before it, as in `{bare}.#`"),
            bare => format!("put a dot after it, as in `#.{bare}`"),
        };
        Some((format!("a wildcard must be a whole word, so `{word}` matches only itself"), help))
    }

    /// Whether a message with this routing key matches.
    pub fn matches(&self, key: &str) -> bool {
        self.covers(&Self::literal(key))
    }

    /// Whether every key of `other` matches.
    ///
    /// Exact when `other` has no `#`. With one, `true` is always right, but a rare pair such as
    /// `*.#` and `#.*` gives `false`.
    pub fn covers(&self, other: &Self) -> bool {
        self.align(&other.0).is_some()
    }

    /// The word of `key` that stands where this pattern has `{name}`.
    pub fn capture<'k>(&self, name: &str, key: &'k str) -> Option<&'k str> {
        let is_named = |word: &Word| matches!(word, Word::One(Some(own)) if own == name);
        let position = self.0.iter().position(is_named)?;
        split(key).nth(self.align(&Self::literal(key).0)?[position])
    }

    /// For each of our words, the position in `other` at which it starts to match.
    fn align(&self, other: &[Word]) -> Option<Vec<usize>> {
        let mut starts = Vec::with_capacity(self.0.len());
        let mut at = 0;
        // The last `#` passed, and where its match ends. Only that one ever needs to grow.
        let mut stretch = None;
        loop {
            match (self.0.get(starts.len()), other.get(at)) {
                (None, None) => return Some(starts),
                (Some(Word::Many), _) => {
                    starts.push(at);
                    stretch = Some((starts.len(), at));
                }
                (Some(ours), Some(theirs))
                    if ours == theirs || matches!(ours, Word::One(_)) && *theirs != Word::Many =>
                {
                    starts.push(at);
                    at += 1;
                }
                _ => {
                    let (kept, end) = stretch.filter(|&(_, end)| end < other.len())?;
                    starts.truncate(kept);
                    at = end + 1;
                    stretch = Some((kept, at));
                }
            }
        }
    }

    /// The parts of `key` that match: `stock.eu.*` narrows `stock.{region}.low` to `stock.eu.low`.
    ///
    /// `key` must hold no `#`. The result is empty when nothing matches.
    pub fn narrow(&self, key: &Self) -> Vec<Self> {
        if self.covers(key) {
            return vec![key.clone()];
        }
        if key.is_literal() {
            return Vec::new();
        }
        // Every way to have matched our words so far, as the part of the key that it consumed.
        let mut ways = BTreeSet::from([Vec::new()]);
        for ours in &self.0 {
            let mut next = BTreeSet::new();
            for way in ways {
                let rest = &key.0[way.len()..];
                let mut extend = |words: &[Word]| next.insert([&way, words].concat());
                match (ours, rest.first()) {
                    (Word::Many, _) => (0..=rest.len()).for_each(|n| _ = extend(&rest[..n])),
                    (Word::Literal(_), Some(Word::One(_))) => {
                        extend(std::slice::from_ref(ours));
                    }
                    (_, Some(theirs)) if ours == theirs || matches!(ours, Word::One(_)) => {
                        extend(&rest[..1]);
                    }
                    _ => {}
                }
            }
            ways = next;
        }
        ways.into_iter().filter(|way| way.len() == key.0.len()).map(Self).collect()
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(text) => f.write_str(text),
            Self::One(None) => f.write_str("*"),
            Self::One(Some(name)) => write!(f, "{{{name}}}"),
            Self::Many => f.write_str("#"),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, word) in self.0.iter().enumerate() {
            write!(f, "{}{word}", if position == 0 { "" } else { "." })?;
        }
        Ok(())
    }
}
