//! Many patterns, searched at once.

use std::collections::{HashMap, HashSet};

use crate::pattern::{Pattern, Word};

/// A trie of patterns. A search costs what it finds, not what the index holds.
#[derive(Clone, Debug)]
pub struct PatternIndex<T> {
    nodes: Vec<Node>,
    values: Vec<T>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    literals: HashMap<String, usize>,
    one: Option<usize>,
    many: Option<usize>,
    /// Reached by a `#`, so it can take further words and stay.
    loops: bool,
    values: Vec<usize>,
}

impl<T> Default for PatternIndex<T> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], values: Vec::new() }
    }
}

impl<T> PatternIndex<T> {
    /// Files `value` under `pattern`.
    pub fn insert(&mut self, pattern: &Pattern, value: T) {
        let mut at = 0;
        for word in pattern.words() {
            let fresh = self.nodes.len();
            let node = &mut self.nodes[at];
            at = match word {
                Word::Literal(text) => *node.literals.entry(text.clone()).or_insert(fresh),
                Word::One(_) => *node.one.get_or_insert(fresh),
                Word::Many => *node.many.get_or_insert(fresh),
            };
            if at == fresh {
                self.nodes.push(Node { loops: *word == Word::Many, ..Node::default() });
            }
        }
        self.nodes[at].values.push(self.values.len());
        self.values.push(value);
    }

    /// The values whose pattern shares a key with `query`, in the order they were inserted.
    pub fn overlapping(&self, query: &Pattern) -> impl Iterator<Item = &T> + use<'_, T> {
        let words = query.words();
        let mut found: Vec<usize> = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![(0, 0)];
        while let Some((at, position)) = pending.pop() {
            let node = &self.nodes[at];
            let word = words.get(position);
            // Only a `#` gives two ways to reach one state.
            let may_repeat = node.loops || word == Some(&Word::Many);
            if may_repeat && !seen.insert((at, position)) {
                continue;
            }
            pending.extend(node.many.map(|child| (child, position)));
            let next = position + 1;
            if word.is_some() && (node.loops || word == Some(&Word::Many)) {
                pending.push((at, next));
            }
            let children = node.literals.values().chain(&node.one);
            match word {
                None => found.extend(&node.values),
                Some(Word::Literal(text)) => {
                    let matching = node.literals.get(text).into_iter().chain(&node.one);
                    pending.extend(matching.map(|&child| (child, next)));
                }
                Some(Word::One(_)) => pending.extend(children.map(|&child| (child, next))),
                Some(Word::Many) => pending.extend(children.map(|&child| (child, position))),
            }
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|position| &self.values[position])
    }
}

impl<'p, T> FromIterator<(&'p Pattern, T)> for PatternIndex<T> {
    fn from_iter<I: IntoIterator<Item = (&'p Pattern, T)>>(entries: I) -> Self {
        let mut index = Self::default();
        for (pattern, value) in entries {
            index.insert(pattern, value);
        }
        index
    }
}

impl Pattern {
    /// Whether some key matches both patterns.
    pub fn overlaps(&self, other: &Self) -> bool {
        PatternIndex::from_iter([(self, ())]).overlapping(other).next().is_some()
    }
}
