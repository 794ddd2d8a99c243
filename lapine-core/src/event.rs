//! Typed events.

/// A type that is published under a registered routing key. Derive it.
///
/// ```
/// use lapine::Event;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Event, Serialize, Deserialize)]
/// #[event("stock.{region}.low")]
/// struct StockLow {
///     region: String,
///     sku: String,
/// }
///
/// let low = StockLow { region: "eu".into(), sku: "carrot".into() };
/// assert_eq!(low.routing_key(), "stock.eu.low");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event that can be published",
    note = "add `#[derive(lapine::Event, serde::Serialize)]` and `#[event(\"its.key\")]` to it"
)]
pub trait Event {
    /// The routing key, with its placeholders filled in.
    fn routing_key(&self) -> String {
        self.address().key()
    }

    #[doc(hidden)]
    fn address(&self) -> Address;

    #[doc(hidden)]
    fn to_json(&self) -> serde_json::Result<Vec<u8>>;
}

impl<E: Event + ?Sized> Event for &E {
    fn address(&self) -> Address {
        E::address(self)
    }

    fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        E::to_json(self)
    }
}

/// Where one event goes.
#[derive(Debug)]
pub struct Address {
    /// The key as `#[event]` spells it.
    pub template: &'static str,
    /// Its `exchange = "…"`.
    pub exchange: Option<&'static str>,
    /// The value of each placeholder, in order.
    pub values: Vec<String>,
}

impl Address {
    pub(crate) fn key(&self) -> String {
        if self.values.is_empty() {
            return self.template.to_owned();
        }
        let mut values = self.values.iter().map(String::as_str);
        let mut fill =
            |word| if is_placeholder(str::as_bytes(word)) { values.next() } else { None };
        self.template
            .split('.')
            .map(|word| fill(word).unwrap_or(word))
            .collect::<Vec<_>>()
            .join(".")
    }
}

/// The routing keys that a payload type can be decoded from.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    /// Any key.
    Any,
    /// The keys of one template.
    One(&'static str),
    /// Those of an enum's variants.
    Either(&'static [Keys]),
}

impl Keys {
    /// Whether these include all of `key`, which may hold placeholders itself.
    ///
    /// A macro cannot see a type's keys, so the compiler evaluates this instead.
    pub const fn cover(self, key: &str) -> bool {
        match self {
            Self::Any => true,
            Self::One(template) => template_covers(template.as_bytes(), key.as_bytes()),
            Self::Either(mut variants) => {
                while let [variant, rest @ ..] = variants {
                    if variant.cover(key) {
                        return true;
                    }
                    variants = rest;
                }
                false
            }
        }
    }
}

const fn template_covers(template: &[u8], key: &[u8]) -> bool {
    let (word, template_rest) = first_word(template);
    let (key_word, key_rest) = first_word(key);
    let word_matches = is_placeholder(word) || are_equal(word, key_word);
    match (template_rest, key_rest) {
        (Some(template), Some(key)) => word_matches && template_covers(template, key),
        (None, None) => word_matches,
        _ => false,
    }
}

const fn first_word(key: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut end = 0;
    while end < key.len() && key[end] != b'.' {
        end += 1;
    }
    match key.split_at(end) {
        (word, [_dot, rest @ ..]) => (word, Some(rest)),
        (word, []) => (word, None),
    }
}

const fn is_placeholder(word: &[u8]) -> bool {
    matches!(word, [b'{', _, .., b'}'])
}

const fn are_equal(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right)
        && *a == *b
    {
        (left, right) = (left_rest, right_rest);
    }
    left.is_empty() && right.is_empty()
}

#[cfg(test)]
mod tests {
    use lapine_topology::Pattern;

    use super::*;

    #[test]
    fn const_coverage_agrees_with_the_topology_crate() {
        let keys = ["a", "a.b", "a.bc", "a.{x}", "{x}.b", "a.{y}.c", "a.b.c", "a.", "a..c"];
        for template in keys {
            for key in keys {
                let expected = Pattern::key(template).covers(&Pattern::key(key));
                assert_eq!(Keys::One(template).cover(key), expected, "{template} over {key}");
            }
        }
    }
}
