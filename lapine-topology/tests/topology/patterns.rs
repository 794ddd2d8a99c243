//! The matcher, against a table and against the definition of matching.

use lapine_topology::{Pattern, PatternIndex};
use proptest::prelude::*;

use crate::seeded;

#[test]
fn edge_cases_match_as_rabbitmq_does() {
    for (pattern, matched, unmatched) in [
        ("#", &["", "a", "a.b", "."][..], &[][..]),
        ("*", &["a", "*"], &["", "a.b", "."]),
        ("", &[""], &["a", "."]),
        ("a.*", &["a.b", "a."], &["a", "a.b.c"]),
        ("a.#", &["a", "a.", "a.b.c"], &["ab", "A.b"]),
        ("#.a.#", &["a", "b.a", "b.a.a.c"], &["b", "aa"]),
        ("*.*.*", &["a..b", ".."], &["a.b"]),
        ("a*", &["a*"], &["a", "ab"]),
        ("a.b", &["a.b"], &["a.*", "#"]),
    ] {
        let pattern = Pattern::binding(pattern);
        matched.iter().for_each(|key| assert!(pattern.matches(key), "{pattern} {key:?}"));
        unmatched.iter().for_each(|key| assert!(!pattern.matches(key), "{pattern} {key:?}"));
    }
}

#[test]
fn many_hashes_take_no_exponential_time() {
    let (pattern, key) = (Pattern::binding(&("#.a.".repeat(60) + "b")), ["a"; 120].join("."));
    assert!(!pattern.matches(&key) && !pattern.overlaps(&Pattern::literal(&key)));
}

#[test]
fn a_placeholder_is_captured_wherever_it_stands() {
    assert_eq!(Pattern::consumer("#.{region}.low").capture("region", "a.b.eu.low"), Some("eu"));
    assert_eq!(Pattern::consumer("a.{x}").capture("x", "b.c"), None);
}

/// Matching by its definition, with no regard for speed.
fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        ([], _) => key.is_empty(),
        (["#", rest @ ..], _) => {
            (0..=key.len()).any(|skipped| by_definition(rest, &key[skipped..]))
        }
        ([word, rest @ ..], [first, others @ ..]) => {
            (*word == "*" || word == first) && by_definition(rest, others)
        }
        _ => false,
    }
}

fn words(
    choices: &'static [&'static str],
    most: usize,
) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(choices), 0..=most)
}

fn pattern() -> impl Strategy<Value = Pattern> {
    words(&["a", "b", "*", "#"], 3).prop_map(|words| Pattern::binding(&words.join(".")))
}

/// Long enough to tell apart any two patterns of three words. No pattern names `z`.
fn all_keys() -> Vec<String> {
    let longer = |keys: &Vec<Vec<&'static str>>| {
        Some(
            keys.iter()
                .flat_map(|key| ["a", "b", "z"].map(|word| [key, &[word][..]].concat()))
                .collect(),
        )
    };
    std::iter::successors(Some(vec![Vec::new()]), longer)
        .take(5)
        .flatten()
        .map(|key| key.join("."))
        .collect()
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn matching_follows_its_definition(pattern in words(&["a", "b", "*", "#"], 6), key in words(&["a", "b", "*"], 6)) {
        let matches = Pattern::binding(&pattern.join(".")).matches(&key.join("."));
        prop_assert_eq!(matches, by_definition(&pattern, &key));
    }

    #[test]
    fn the_index_finds_what_a_search_would(patterns in prop::collection::vec(pattern(), 0..8), key in words(&["a", "b"], 4)) {
        let key = key.join(".");
        let index: PatternIndex<&Pattern> = patterns.iter().zip(&patterns).collect();
        let found: Vec<_> = index.overlapping(&Pattern::literal(&key)).copied().collect();
        prop_assert_eq!(found, Vec::from_iter(patterns.iter().filter(|pattern| pattern.matches(&key))));
    }

    #[test]
    fn set_operations_agree_with_the_keys_that_match(a in pattern(), b in pattern()) {
        let keys: Vec<_> = all_keys().into_iter().filter(|key| b.matches(key)).collect();
        let is_subset = keys.iter().all(|key| a.matches(key));
        prop_assert_eq!(a.overlaps(&b), keys.iter().any(|key| a.matches(key)));
        prop_assert!(is_subset || !a.covers(&b));
        if !b.to_string().contains('#') {
            prop_assert_eq!(a.covers(&b), is_subset);
            let parts = a.narrow(&b);
            for key in keys {
                prop_assert_eq!(parts.iter().any(|part| part.matches(&key)), a.matches(&key));
            }
        }
    }
}
