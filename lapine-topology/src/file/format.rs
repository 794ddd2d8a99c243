//! The one description of the file's fields. The reader checks a file against it, and the JSON
//! Schema is printed from it.

/// What a value may look like.
pub(super) enum Shape {
    Text,
    /// Text, or nothing.
    Description,
    /// A binding's pattern.
    Pattern,
    Flag,
    Integer {
        min: i64,
        max: i64,
    },
    Duration,
    Choice(&'static [&'static str]),
    /// One of [`EXCHANGE_TYPES`], or a plugin's `x-…`.
    ExchangeType,
    RuleName,
    /// A map that goes to the broker as it is.
    Arguments,
    /// A list, or one item alone. Nothing at all is an empty list.
    List(&'static Shape),
    /// As `List`, but nothing at all is an error, since it could mean several things.
    StatedList(&'static Shape),
    /// A map whose names the user chooses.
    Named(&'static Shape),
    Record(&'static Record),
    /// The first shape for a map, and the second for anything else.
    MapOr(&'static Shape, &'static Shape),
}

/// A map with known fields.
pub(super) struct Record {
    /// What messages call it.
    pub title: &'static str,
    pub required: &'static [&'static str],
    /// Whether fields named `x-…` are ignored.
    pub extensible: bool,
    pub fields: &'static [Field],
}

/// A name, a shape, and the sentence that an editor shows.
pub(super) struct Field(pub &'static str, pub Shape, pub &'static str);

use Shape::{
    Arguments, Choice, Description, Duration, ExchangeType, Flag, Integer, List, MapOr, Named,
    Pattern, RuleName, StatedList, Text,
};

pub(super) const EXCHANGE_TYPES: &[&str] = &["topic", "direct", "fanout", "headers"];
const POLICY_TARGETS: &[&str] =
    &["all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"];
const WORDS: Shape = Integer { min: 1, max: 128 };
const COUNT: Shape = Integer { min: 1, max: u16::MAX as i64 };

const fn record(
    title: &'static str,
    required: &'static [&'static str],
    fields: &'static [Field],
) -> Record {
    Record { title, required, extensible: false, fields }
}

#[rustfmt::skip]
pub(super) const FILE: Shape = Shape::Record(&Record { extensible: true, ..record("a topology", &["vhosts"], &[
    Field("grammar", Shape::Record(&GRAMMAR), "What a well-formed routing key looks like."),
    Field("vhosts", Named(&Shape::Record(&VHOST)), "The virtual hosts, by name."),
])});

#[rustfmt::skip]
const GRAMMAR: Record = record("the grammar", &[], &[
    Field("style", Choice(&["lower", "any"]), "lower (default): words of a-z, 0-9, _ and -. any: whatever AMQP allows."),
    Field("min_words", WORDS, "The fewest words in a key. Default: 2."),
    Field("max_words", WORDS, "The most words in a key."),
    Field("verbs", List(&Text), "An event key's last word must be one of these."),
]);

#[rustfmt::skip]
const VHOST: Record = record("a vhost", &[], &[
    Field("exchanges", Named(&Shape::Record(&EXCHANGE)), "The exchanges, by name."),
    Field("queues", Named(&Shape::Record(&QUEUE)), "The queues, by name."),
    Field("policies", Named(&Shape::Record(&POLICY)), "The policies, by name."),
    Field("permissions", Named(&Shape::Record(&PERMISSION)), "What each user may do. The users must exist."),
    Field("delete_queues", List(&Text), "Queues to retire."),
]);

#[rustfmt::skip]
const EXCHANGE: Record = record("an exchange", &[], &[
    Field("keys", MapOr(&Named(&Description), &List(&Text)), "The registry: a list of keys, or a map of key to description. {name} stands for one word. Without it the exchange is open."),
    Field("type", ExchangeType, "How it routes. Default: topic."),
    Field("internal", Flag, "Whether only other exchanges may publish to it. Default: false."),
    DURABLE, AUTO_DELETE, ARGUMENTS, BINDINGS, ALLOW,
]);

#[rustfmt::skip]
const QUEUE: Record = record("a queue", &[], &[
    Field("service", Text, "The service that consumes it. This makes it a work queue, with retry and dead queues."),
    Field("type", Choice(&["quorum", "classic", "stream"]), "Default: quorum for a work queue, classic for any other."),
    Field("retry", StatedList(&Duration), "The wait before each retry. Default: [5s, 1m, 10m]. [] parks at the first failure."),
    Field("concurrency", COUNT, "The most handler calls at once in one process. Default: 32."),
    Field("prefetch", COUNT, "The most unacknowledged messages in one process. Default: 12 x concurrency."),
    Field("timeout", Duration, "The longest that one handler call may take. Default: 2m."),
    Field("serves", StatedList(&Text), "The request keys that it answers, or http."),
    Field("per_instance", Flag, "Whether each process gets its own copy of every message. Default: false."),
    Field("renamed_from", Text, "The queue whose messages this one takes over."),
    DURABLE, AUTO_DELETE, ARGUMENTS, BINDINGS, ALLOW,
]);

#[rustfmt::skip]
const BINDING: Record = record("a binding", &[], &[
    Field("key", Pattern, "The pattern. It may be left out when there are arguments."),
    ARGUMENTS,
]);

#[rustfmt::skip]
const POLICY: Record = record("a policy", &["pattern", "definition"], &[
    Field("pattern", Text, "A regular expression for the names that it applies to."),
    Field("apply_to", Choice(POLICY_TARGETS), "Default: all."),
    Field("priority", Integer { min: i32::MIN as i64, max: i32::MAX as i64 }, "Only the highest policy that matches applies. Default: 0."),
    Field("definition", Arguments, "What it sets, such as max-length."),
]);

#[rustfmt::skip]
const PERMISSION: Record = record("a permission", &["configure", "write", "read"], &[
    Field("configure", Text, "A regular expression for what the user may declare and delete."),
    Field("write", Text, "A regular expression for what the user may publish to."),
    Field("read", Text, "A regular expression for what the user may consume from."),
]);

const DURABLE: Field = Field("durable", Flag, "Whether it survives a restart. Default: true.");
const AUTO_DELETE: Field =
    Field("auto_delete", Flag, "Whether it goes once nothing uses it. Default: false.");
const ARGUMENTS: Field = Field("arguments", Arguments, "Arguments for the broker.");
const ALLOW: Field = Field("allow", List(&RuleName), "Lint rules to silence here.");
const BINDINGS: Field = Field(
    "bindings",
    Named(&StatedList(&MapOr(&Shape::Record(&BINDING), &Pattern))),
    "For each exchange that it receives from: a pattern, a list, or items of {key, arguments}.",
);
