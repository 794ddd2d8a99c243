//! Turns the tree into the model. A value of the wrong shape has been reported, and is passed over.

use super::node::{Entry, Node, Value};
use super::{Errors, arguments, names, queue, references};
use crate::grammar::{Grammar, Style};
use crate::model::{Binding, Exchange, ExchangeKind, Key, Permission, Policy, Topology, Vhost};
use crate::rule::Rule;
use crate::source::Spanned;

pub(super) fn topology(root: &Node, errors: &mut Errors) -> Topology {
    if let Some(vhosts) = root.entry("vhosts").filter(|entry| is_blank(&entry.node)) {
        errors.add(
            &vhosts.name.span,
            "the file has no vhost",
            "name one, such as `/`, below this line",
        );
    }
    Topology {
        grammar: root.get("grammar").map(|node| grammar(node, errors)).unwrap_or_default(),
        vhosts: root.section("vhosts").iter().map(|entry| vhost(entry, errors)).collect(),
        ..Topology::default()
    }
}

fn is_blank(node: &Node) -> bool {
    node.is_null() || matches!(&node.value, Value::Map(entries) if entries.is_empty())
}

fn grammar(node: &Node, errors: &mut Errors) -> Grammar {
    let mut grammar = Grammar::default();
    if node.get("style").and_then(Node::str) == Some("any") {
        grammar.style = Style::Any;
    }
    grammar.min_words = node.get("min_words").and_then(Node::integer).unwrap_or(grammar.min_words);
    if let Some(max) = node.get("max_words") {
        grammar.max_words = max.integer();
        if grammar.max_words.is_some_and(|max| max < grammar.min_words) {
            let message =
                format!("`max_words` is below `min_words`, which is {}", grammar.min_words);
            errors.add(&max.span, message, "raise the one or lower the other");
        }
    }
    for verb in node.texts("verbs") {
        if let Err(cause) = grammar.check_word(&verb) {
            errors.add(
                &verb.span,
                format!("no key can end with this verb: {cause}"),
                "list single words",
            );
        }
        grammar.verbs.push(verb.value);
    }
    grammar
}

fn vhost(Entry { name, node, .. }: &Entry, errors: &mut Errors) -> Vhost {
    names::check(name, "a vhost", errors);
    let vhost = Vhost {
        name: name.clone(),
        exchanges: node.section("exchanges").iter().map(|e| exchange(e, errors)).collect(),
        queues: node.section("queues").iter().map(|e| queue::read(e, errors)).collect(),
        policies: node.section("policies").iter().filter_map(|e| policy(e, errors)).collect(),
        permissions: node.section("permissions").iter().map(|e| permission(e, errors)).collect(),
        delete_queues: node.texts("delete_queues"),
    };
    references::check(&vhost, node, errors);
    vhost
}

/// The exchange of this name that the broker makes itself.
pub(super) fn built_in(name: &Spanned<String>) -> Option<Exchange> {
    let (kind, internal) = match name.strip_prefix("amq.")? {
        kind @ ("topic" | "direct" | "fanout" | "headers") => (ExchangeKind::named(kind), false),
        "match" => (ExchangeKind::Headers, false),
        "rabbitmq.trace" | "rabbitmq.log" | "rabbitmq.event" => (ExchangeKind::Topic, true),
        _ => return None,
    };
    Some(Exchange { kind, internal, ..Exchange::new(name.clone()) })
}

fn exchange(Entry { name, node, .. }: &Entry, errors: &mut Errors) -> Exchange {
    let built_in = built_in(name);
    let default = built_in.clone().unwrap_or_else(|| Exchange::new(name.clone()));
    let flag = |field| node.get(field).and_then(Node::flag);
    let exchange = Exchange {
        name: default.name,
        kind: node.get("type").and_then(Node::str).map_or(default.kind, ExchangeKind::named),
        durable: flag("durable").unwrap_or(default.durable),
        auto_delete: flag("auto_delete").unwrap_or(default.auto_delete),
        internal: flag("internal").unwrap_or(default.internal),
        arguments: arguments::settings(node.section("arguments"), errors),
        keys: node.get("keys").map(|node| keys(node, errors)),
        bindings: bindings(node, errors),
        allow: allow(node),
    };
    match built_in {
        None => names::check_new(name, "an exchange", errors),
        Some(real) if real.spec() != exchange.spec() => {
            let message = format!(
                "`{name}` is the broker's own {} exchange, and cannot be changed",
                real.kind.as_str()
            );
            errors.add(&name.span, message, "give it only `keys` and `bindings`");
        }
        Some(_) => {}
    }
    exchange
}

fn keys(node: &Node, errors: &mut Errors) -> Vec<Key> {
    let listed =
        node.items().iter().filter_map(Node::text).map(|text| Key { text, description: None });
    let described = node.entries().iter().map(|Entry { name, node, .. }| Key {
        text: name.clone(),
        description: node.str().map(|text| text.trim_end().to_owned()),
    });
    let keys: Vec<Key> = listed.chain(described).collect();
    keys.iter().for_each(|key| names::check_length(&key.text, "this key", errors));
    names::check_distinct(keys.iter().map(|key| &key.text), errors);
    keys
}

/// The `bindings` of a queue or an exchange.
pub(super) fn bindings(owner: &Node, errors: &mut Errors) -> Vec<Binding> {
    let mut bindings = Vec::new();
    for Entry { name: source, node, .. } in owner.section("bindings") {
        for item in node.items() {
            let arguments = arguments::free(item.section("arguments"), errors);
            let key = match item.get("key") {
                Some(key) => key.text(),
                None if !arguments.is_empty() => {
                    Some(Spanned { value: String::new(), span: item.span.clone() })
                }
                None => item.text(),
            };
            if let Some(key) = key {
                names::check_length(&key, "this pattern", errors);
                bindings.push(Binding { source: source.clone(), key, arguments });
            } else if matches!(&item.value, Value::Map(fields) if fields.iter().all(|f| *f.name == "arguments"))
            {
                errors.add(
                    &item.span,
                    "a binding needs `key` or `arguments`",
                    "write `key: \"\"` for the empty key",
                );
            }
        }
    }
    bindings
}

pub(super) fn allow(owner: &Node) -> Vec<Rule> {
    owner.texts("allow").iter().filter_map(|name| Rule::named(name)).collect()
}

fn regex(owner: &Node, field: &str, errors: &mut Errors) -> Option<Spanned<String>> {
    let pattern = owner.get(field)?.text()?;
    if let Err(cause) = crate::policy::regex(&pattern) {
        let help = "this is not a topic pattern: `.*` matches anything, and `\\.` a dot";
        errors.add(&pattern.span, format!("invalid regular expression: {cause}"), help);
    }
    Some(pattern)
}

fn policy(Entry { name, node, .. }: &Entry, errors: &mut Errors) -> Option<Policy> {
    names::check(name, "a policy", errors);
    if let Some(definition) = node.entry("definition").filter(|entry| is_blank(&entry.node)) {
        let help = "set something, such as `max-length: 1000`, or remove the policy";
        errors.add(&definition.name.span, "the broker refuses an empty definition", help);
    }
    for Entry { name: key, .. } in node.section("definition") {
        if let Some(bare) = key.strip_prefix("x-") {
            errors.add(&key.span, "the keys of a policy have no `x-`", format!("write `{bare}`"));
        }
    }
    Some(Policy {
        name: name.clone(),
        definition: arguments::settings(node.section("definition"), errors),
        pattern: regex(node, "pattern", errors)?,
        apply_to: node.get("apply_to").and_then(Node::str).unwrap_or("all").to_owned(),
        priority: node.get("priority").and_then(Node::integer).unwrap_or(0),
    })
}

fn permission(Entry { name, node, .. }: &Entry, errors: &mut Errors) -> Permission {
    names::check(name, "a user", errors);
    let [configure, write, read] = ["configure", "write", "read"]
        .map(|right| regex(node, right, errors).unwrap_or_default().value);
    Permission { user: name.clone(), configure, write, read }
}
