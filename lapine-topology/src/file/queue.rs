//! Reads one queue, and refuses the settings that would lose its messages or do nothing.

use super::node::{Entry, Node};
use super::{Errors, arguments, names, read};
use crate::model::{Queue, QueueKind, Role};
use crate::source::Spanned;

/// As long as the id that a process gives its own copy of a per-instance queue.
const INSTANCE_ID: &str = "00000000000000000000000000000000";

pub(super) fn read(Entry { name, node, .. }: &Entry, errors: &mut Errors) -> Queue {
    let service = node.get("service").and_then(Node::text);
    let default = Queue::new(name.clone(), service, role(node, errors));
    let flag = |field| node.get(field).and_then(Node::flag);
    let count = |field| node.get(field).and_then(Node::integer);
    let concurrency = count("concurrency").unwrap_or(default.concurrency);
    let delays = |node: &Node| node.items().iter().filter_map(Node::duration).collect();
    let queue = Queue {
        kind: node
            .get("type")
            .and_then(Node::str)
            .and_then(QueueKind::named)
            .unwrap_or(default.kind),
        durable: flag("durable").unwrap_or(default.durable),
        auto_delete: flag("auto_delete").unwrap_or(default.auto_delete),
        arguments: arguments::settings(node.section("arguments"), errors),
        bindings: read::bindings(node, errors),
        retry: node.get("retry").map_or(default.retry, delays),
        concurrency,
        prefetch: count("prefetch").unwrap_or(Queue::default_prefetch(concurrency)),
        timeout: node.get("timeout").and_then(Node::duration).unwrap_or(default.timeout),
        renamed_from: node.get("renamed_from").and_then(Node::text),
        allow: read::allow(node),
        ..default
    };
    check_names(&queue, errors);
    check_fields(&queue, node, errors);
    check_arguments(&queue, node, errors);
    queue
}

fn role(node: &Node, errors: &mut Errors) -> Role {
    match node.get("serves") {
        _ if node.get("service").is_none() => Role::Plain,
        Some(serves) if serves.str() == Some("http") => Role::Http,
        Some(serves) => {
            if serves.items().is_empty() && !serves.is_null() {
                errors.add(
                    &serves.span,
                    "this queue serves nothing",
                    "list request keys, or write `http`",
                );
            }
            Role::Requests(node.texts("serves"))
        }
        None if is_per_instance(node) => Role::PerInstance,
        None => Role::Work,
    }
}

fn is_per_instance(node: &Node) -> bool {
    node.get("per_instance").and_then(Node::flag) == Some(true)
}

fn check_names(queue: &Queue, errors: &mut Errors) {
    names::check_new(&queue.name, "a queue", errors);
    if let Some(service) = &queue.service {
        names::check(service, "a service", errors);
    }
    let longest = match &queue.role {
        Role::Work => queue.family().into_iter().map(|member| member.name).max_by_key(String::len),
        Role::PerInstance => Some(queue.instance_name(INSTANCE_ID)),
        Role::Requests(keys) => {
            return keys.iter().for_each(|key| names::check_length(key, "this key", errors));
        }
        Role::Plain | Role::Http => None,
    };
    if let Some(value) = longest {
        let what = format!("with the `{}` that lapine adds, this name", &value[queue.name.len()..]);
        names::check_length(&Spanned { value, span: queue.name.span.clone() }, &what, errors);
    }
}

fn check_fields(queue: &Queue, node: &Node, errors: &mut Errors) {
    let mut refuse = |field: &str, message: &str, help: &str| {
        if let Some(entry) = node.entry(field) {
            errors.add(&entry.name.span, message, help);
        }
    };
    let is_set = |field: &str| match field {
        "per_instance" => is_per_instance(node),
        "retry" => !queue.retry.is_empty(),
        "bindings" => !queue.bindings.is_empty(),
        _ => true,
    };
    let (unused, reason, help): (&[&str], _, _) = match queue.role {
        Role::Work => (&[], "", ""),
        Role::Plain => (
            &["serves", "per_instance", "retry", "concurrency", "prefetch", "timeout"],
            "a queue with no `service`",
            "name the service that consumes it, or remove this field",
        ),
        Role::PerInstance => (
            &["retry", "renamed_from"],
            "a `per_instance` queue",
            "remove it: such a queue lasts only as long as its process, and failures there are logged",
        ),
        Role::Requests(_) | Role::Http => (
            &["per_instance", "retry", "bindings"],
            "a queue that `serves`",
            "remove it: callers get the failures, and events need a queue of their own",
        ),
    };
    for field in unused.iter().filter(|field| is_set(field)) {
        refuse(field, &format!("`{field}` does not apply to {reason}"), help);
    }
    if queue.kind == QueueKind::Stream && queue.service.is_some() {
        let message =
            "a service cannot consume a stream: it would skip what came while it was down";
        refuse(
            "type",
            message,
            "remove `type`, or remove `service` and read it with a stream client",
        );
    } else if queue.role == Role::PerInstance && queue.kind != QueueKind::Quorum {
        refuse("type", "a `per_instance` queue is always a quorum queue", "remove `type`");
    }
    let transient = [("durable", !queue.durable), ("auto_delete", queue.auto_delete)];
    for (field, _) in transient.into_iter().filter(|(_, is_set)| *is_set) {
        if queue.role == Role::Work {
            let message =
                format!("with this `{field}`, a work queue would vanish with its messages");
            refuse(
                field,
                &message,
                "remove it; for a queue that goes with its process, write `per_instance: true`",
            );
        } else if queue.kind != QueueKind::Classic {
            let message = format!(
                "a {} queue is always durable, and never auto-deleted",
                queue.kind.as_str()
            );
            refuse(field, &message, &format!("remove `{field}`"));
        }
    }
}

fn check_arguments(queue: &Queue, node: &Node, errors: &mut Errors) {
    let implied = queue.implied_arguments();
    for Entry { name, node, .. } in node.section("arguments") {
        let (problem, help) = if **name == "x-queue-type" {
            (
                "has a field of its own".into(),
                format!("write `type: {}`", node.str().unwrap_or("quorum")),
            )
        } else if implied.contains_key(&**name) {
            (
                "is set by lapine on this queue".into(),
                "remove it: retries and parking depend on lapine's value".into(),
            )
        } else if **name == "x-expires" && queue.role == Role::Work {
            ("would delete a work queue with its messages".into(), "remove it".into())
        } else if name.strip_prefix("x-").is_some_and(|key| !queue.kind.supports(key)) {
            (
                format!("does not apply to a {} queue", queue.kind.as_str()),
                "remove it, or change the queue's `type`".into(),
            )
        } else {
            continue;
        };
        errors.add(&name.span, format!("`{name}` {problem}"), help);
    }
}
