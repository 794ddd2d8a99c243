//! What makes a file invalid, and what the error says.

use lapine_topology::Topology;

use crate::file_with;

/// Each error as the text that it underlines, and all that it says.
fn errors(text: &str) -> Vec<(String, String)> {
    let Err(invalid) = Topology::parse("topology.yml", text) else { return Vec::new() };
    let describe = |error: &lapine_topology::Diagnostic| {
        let said = format!("{}; {}", error.message, error.help.as_ref().unwrap());
        (invalid.source.text[error.span.clone()].to_owned(), said)
    };
    invalid.diagnostics.iter().map(describe).collect()
}

/// Each case is a vhost's fields, the text that its one error underlines, and part of what it says.
fn refused(cases: &[(&str, &str, &str)]) {
    let mut wrong = Vec::new();
    for (body, underlined, said) in cases {
        let found = errors(&file_with(body));
        if !matches!(&found[..], [(place, text)] if place == underlined && text.contains(said)) {
            wrong.push(format!("{body}\n  gave {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn errors_look_like_rustcs_and_come_all_at_once() {
    let text =
        file_with("queues:\n  größe:\n    service: billing\n    retri: [5s]\n    timeout: 30");
    let invalid = Topology::parse("topology.yml", &text).unwrap_err();
    let expected = "\
error: a queue has no field `retri`
 --> topology.yml:6:9
  |
6 |         retri: [5s]
  |         ^^^^^
  |
  = help: did you mean `retry`?

error: `30` has no unit
 --> topology.yml:7:18
  |
7 |         timeout: 30
  |                  ^^
  |
  = help: write `30s` for seconds, or `30ms`, `30m` or `30h`";
    assert_eq!(invalid.to_string(), expected);
    assert_eq!(format!("{invalid:?}"), expected);
}

#[test]
fn signs_that_yaml_takes_for_itself() {
    let bound = |value: &str| format!("exchanges: {{e: }}\nqueues:\n  q:\n    bindings:{value}");
    refused(&[
        (&bound("\n      e: #"), "#", "quotes: \"#\""),
        (&bound("\n      e: #.created"), "#.created", "quotes: \"#.created\""),
        (&bound("\n      e:\n        - a.b\n        - #"), "#", "comment"),
        (&bound("\n      e:\n        - #.b\n        - a.b"), "#.b", "comment"),
        (&bound("\n      e:\n        - key: #"), "#", "comment"),
        (&bound(" {e: #}"), "#", "comment"),
        (&bound("\n      e: [a.b, #]"), "#", "comment"),
        (&bound("\n      e: [#.b]"), "#.b", "comment"),
        (&bound("\n      e: [\n        a.b,\n        #.c,\n      ]"), "#.c", "comment"),
        (&bound("\n      e: *.created"), "*.created", "quotes: \"*.created\""),
        (&bound("\n      e: [a.b, *]"), "*", "quotes: \"*\""),
        (&bound("\n      e: *patterns"), "*patterns", "no anchor `&patterns`"),
        (&bound("\n      e:"), "e", "\"\" for the empty key"),
        (&bound("\n      e: ~"), "~", "no value"),
        (&bound("\n      e: [{}]"), "{}", "needs `key`"),
        ("exchanges:\n  e:\n    keys: [stock.{region}.low]", "stock.{region}.low", "quotes"),
        ("exchanges:\n  e:\n    keys:\n      - {region}.low", "{region}.low", "quotes"),
        ("queues:\n\tq:", "\t", "indent with spaces"),
        ("queues:\n  q:\n    service:\u{a0}a\n    retry: []", "\u{a0}", "ordinary space"),
        ("queues:\n  q:\n    retry: []\n    service:\u{a0}a", "\u{a0}", "ordinary space"),
        ("queues: {q: {service: !env NAME}}", "NAME", "`!env` as a tag"),
        ("queues: &a {q: *a}", "*a", "inside its own anchor"),
    ]);
}

#[test]
fn fields_and_types() {
    refused(&[
        ("queus: {}", "queus", "did you mean `queues`?"),
        (
            "exchange: {e: }\nqueues: {q: {bindings: {e: a.b}}}",
            "exchange",
            "did you mean `exchanges`?",
        ),
        ("queues: {q: {servce: s, retry: [1s]}}", "servce", "did you mean `service`?"),
        ("queues: [a]", "[a]", "expected a map"),
        ("queues: {q: {x-max-length: 5}}", "x-max-length", "under `arguments`"),
        ("queues: {q: {durable: yes}}", "yes", "`true` or `false`"),
        ("queues: {q: {type: qourum}}", "qourum", "did you mean `quorum`?"),
        ("queues: {q: {allow: [dead_bindings]}}", "dead_bindings", "did you mean `dead_binding`?"),
        ("queues: {q: {service: }}", "service", "missing"),
        ("queues: {q: {service: s, retry: }}", "retry", "`[]`"),
        ("queues: {q: {service: s, concurrency: 0}}", "0", "from 1 to 65535"),
        ("queues: {q: {service: s, prefetch: 65536}}", "65536", "from 1 to 65535"),
        ("queues: {q: {service: s, retry: [0s]}}", "0s", "no time"),
        ("queues: {q: {service: s, retry: [5M]}}", "5M", "months"),
        ("queues: {q: {service: s, retry: [1500us]}}", "1500us", "whole milliseconds"),
        ("queues: {q: {service: s, retry: [11y]}}", "11y", "longer than the broker allows"),
        ("queues: {q: {service: s, timeout: soon}}", "soon", "not a duration"),
        ("queues: {q: {arguments: {x-message-ttl: 5s}}}", "5s", "write `5000`"),
        ("queues: {q: {arguments: {x-message-ttl: 315360000001}}}", "315360000001", "milliseconds"),
        ("queues: {q: {arguments: {x-max-length: \"5\"}}}", "\"5\"", "whole number"),
        (
            "queues: {q: {arguments: {x-overflow: reject-publsh}}}",
            "reject-publsh",
            "`reject-publish`?",
        ),
        ("queues: {q: {arguments: {x-queue-type: quorum}}}", "x-queue-type", "`type: quorum`"),
        ("exchanges: {e: {type: topik}}", "topik", "did you mean `topic`?"),
        ("policies: {p: {pattern: \"(\", definition: {a: 1}}}", "\"(\"", "regular expression"),
        (
            "policies: {p: {pattern: a, definition: {x-max-length: 1}}}",
            "x-max-length",
            "`max-length`",
        ),
        ("permissions: {u: {read: a}}", "u", "needs `configure`, `write`"),
    ]);
}

#[test]
fn names_and_references() {
    let [work, instance, any] = [246, 214, 256].map(|length| "q".repeat(length));
    refused(&[
        ("queues:\n  q:\n  q:", "q", "first on line 4"),
        ("exchanges: {e: {keys: [a.b, a.b]}}", "a.b", "twice"),
        (
            "exchanges: {events: }\nqueues: {q: {bindings: {event: a}}}",
            "event",
            "did you mean `events`?",
        ),
        ("queues: {q: {bindings: {amq.topic: a}}}", "amq.topic", "add `amq.topic:`"),
        ("queues: {q: {arguments: {x-dead-letter-exchange: gone}}}", "gone", "no exchange"),
        ("exchanges: {e: {arguments: {alternate-exchange: gone}}}", "gone", "no exchange"),
        ("exchanges: {e: {type: fanout}}\nqueues: {q: {bindings: {e: []}}}", "[]", "binds nothing"),
        ("queues: {..: }", "..", "path"),
        ("queues: {\"a\\nb\": }", "\"a\\nb\"", "line break"),
        ("queues: {amq.mine: }", "amq.mine", "reserves"),
        ("exchanges: {lapine.direct: }", "lapine.direct", "reserves"),
        ("exchanges: {amq.topic: {type: fanout}}", "amq.topic", "own topic exchange"),
        (&format!("queues: {{{any}: }}"), &any, "256 bytes"),
        (&format!("queues: {{{work}: {{service: s}}}}"), &work, "`.retry.10m`"),
        (
            &format!("queues: {{{instance}: {{service: s, per_instance: true}}}}"),
            &instance,
            "256 bytes",
        ),
        ("queues: {q: {service: s}, q.dead: }", "q.dead", "adds for `q`"),
        ("queues: {q: {service: s}}\ndelete_queues: [q.retry.5s]", "q.retry.5s", "adds for `q`"),
        ("queues: {a: , b: {renamed_from: a}}", "a", "already declared"),
        (
            "queues: {a: {service: s, serves: [x.y]}, b: {service: t, serves: [x.y]}}",
            "x.y",
            "`a` already serves",
        ),
    ]);
}

#[test]
fn whatever_would_lose_messages_or_do_nothing() {
    let policy =
        |fields: &str| format!("queues: {{q: {{service: s}}}}\npolicies: {{p: {{{fields}}}}}");
    refused(&[
        ("queues: {q: {service: s, type: stream}}", "type", "stream"),
        ("queues: {q: {service: s, type: classic, durable: false}}", "durable", "vanish"),
        ("queues: {q: {service: s, auto_delete: true}}", "auto_delete", "vanish"),
        ("queues: {q: {service: s, arguments: {x-expires: 5}}}", "x-expires", "would delete"),
        (
            "queues: {q: {service: s, arguments: {x-delivery-limit: 5}}}",
            "x-delivery-limit",
            "set by lapine",
        ),
        ("queues: {q: {service: s, arguments: {x-max-priority: 5}}}", "x-max-priority", "quorum"),
        ("queues: {q: {type: quorum, durable: false}}", "durable", "always durable"),
        ("queues: {q: {retry: [1s]}}", "retry", "no `service`"),
        ("queues: {q: {serves: http}}", "serves", "no `service`"),
        ("queues: {q: {service: s, serves: []}}", "[]", "serves nothing"),
        ("queues: {q: {service: s, serves: http, retry: [1s]}}", "retry", "`serves`"),
        ("queues: {q: {service: s, per_instance: true, type: classic}}", "type", "always a quorum"),
        (&policy("pattern: q, definition: {message-ttl: 5}"), "message-ttl", "`q.dead`"),
        (&policy("pattern: retry, definition: {max-length: 5}"), "max-length", "`q.retry.5s`"),
        (&policy("pattern: ^q$, definition: {overflow: drop-head}"), "overflow", "in `q`"),
        (&policy("pattern: ^q$, definition: {expires: 5}"), "expires", "in `q`"),
        (&policy("pattern: q, definition: {delivery-limit: 5}"), "delivery-limit", "`q.dead`"),
    ]);
}

#[test]
fn whole_files() {
    let laughs: String = (1..9)
        .map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    for (text, said) in [
        (String::new(), "needs `vhosts`"),
        ("vhosts:\n".to_owned(), "no vhost"),
        ("vhosts: {a: }\n---\nvhosts: {b: }".to_owned(), "one YAML document"),
        ("grammar: {max_words: 1}\nvhosts: {a: }".to_owned(), "below `min_words`"),
        ("[".repeat(100_000), "at most 32 deep"),
        (format!("x-0: &a0 a\n{laughs}"), "at most 1000000 values"),
        (" ".repeat((16 << 20) + 1), "at most 16 MiB"),
    ] {
        let found = errors(&text);
        assert!(matches!(&found[..], [(_, text)] if text.contains(said)), "{said}: {found:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_says_what_to_do() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("topology.yml");
    assert!(Topology::load(&path).unwrap_err().to_string().contains("lapine init"));
    std::fs::write(&path, b"\xff\xfev\0").unwrap();
    assert!(Topology::load(&path).unwrap_err().to_string().contains("save it as UTF-8"));
}
