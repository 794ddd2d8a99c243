//! Files as people write them.

use lapine_topology::{Topology, lint};
use proptest::prelude::*;

use crate::{FULL, file_with, parse, seeded};

#[test]
fn how_a_file_is_saved_makes_no_difference() {
    let clean = parse(FULL).vhosts;
    for text in [
        FULL.replace('\n', "\r\n"),
        format!("\u{feff}{FULL}"),
        format!("%YAML 1.2\n---\n{FULL}...\n"),
        format!("---\n{FULL}---\n"),
        FULL.replace('\n', "  # é, a note\n\n"),
        format!("{}{FULL}", "# ...\n".repeat(5_000)),
        format!("x-notes: {{owner: platform}}\n{FULL}"),
        FULL.trim_end().to_owned(),
    ] {
        assert_eq!(parse(&text).vhosts, clean, "{text}");
    }
}

#[test]
fn anchors_merges_and_flow_style_mean_what_they_expand_to() {
    let plain = "exchanges:\n  e:\nqueues:\n  a:\n    service: s\n    retry:\n      - 1s\n    bindings:\n      e:\n        - a.b\n  b:\n    service: t\n    retry: [1s]";
    let clever = "x-base: &base {service: s, retry: &delays [1s]}
x-other: &other {service: ignored}
vhosts: {v: {exchanges: {e: {}}, queues: {
  a: {<<: [*base, *other], bindings: {e: [
    a.b, # the only one, for now
  ]}},
  b: {service: t, <<: *base, retry: *delays}}}}";
    assert_eq!(parse(clever).vhosts, parse(&file_with(plain)).vhosts);
}

#[test]
fn empty_sections_are_as_if_absent() {
    let sparse = "exchanges:\npolicies: ~\npermissions: {}\ndelete_queues:\nqueues:\n  q:\n    bindings:\n    arguments:\n    allow:";
    let topology = parse(&format!("grammar:\n{}", file_with(sparse)));
    assert_eq!(topology.vhosts, parse(&file_with("queues: {q: {}}")).vhosts);
}

#[test]
fn names_stay_as_typed() {
    for name in ["no", "1.10", "007", "true", "1e3", "0x1F", "größe.注文", "a b"] {
        let body = format!(
            "exchanges:\n  {name}:\n    keys: [{name}]\nqueues:\n  {name}:\n    service: {name}\n    bindings:\n      {name}: {name}"
        );
        let vhost = parse(&file_with(&body)).vhosts.remove(0);
        let (queue, key) = (&vhost.queues[0], &vhost.exchanges[0].keys.as_ref().unwrap()[0]);
        let binding = &queue.bindings[0];
        for found in
            [&queue.name, queue.service.as_ref().unwrap(), &binding.source, &binding.key, &key.text]
        {
            assert_eq!(found.as_str(), name);
        }
    }
}

/// Whatever the text, there is a topology that can be linted, or errors that can be shown.
fn read_to_the_end(text: &str) {
    match Topology::parse("t.yml", text) {
        Ok(topology) => lint::check_file(&topology).iter().for_each(|finding| {
            assert!(finding.render(&topology.source).contains("t.yml:"));
        }),
        Err(invalid) => {
            let shown = invalid.to_string();
            assert!(shown.starts_with("error"), "{shown}");
            assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
        }
    }
}

const NOISE: &str = "([\\[\\]{}:,#*&!|>'\"\\-?. \t\r\n\u{1b}\u{9b}\u{feff}é注a0~]|<<: |: |\n  |&a |\\*a|---|null){0,6}";

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn any_text_gives_a_result_or_an_error(parts in prop::collection::vec(NOISE, 0..8), other in ".{0,9}") {
        read_to_the_end(&parts.concat());
        read_to_the_end(&other);
    }

    #[test]
    fn any_edit_gives_a_result_or_an_error(at in 0..FULL.len(), removed in 0..12_usize, added in NOISE) {
        let mut text = FULL.to_owned();
        text.replace_range(at..FULL.len().min(at + removed), &added);
        read_to_the_end(&text);
    }
}
