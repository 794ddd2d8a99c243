//! Checks that the parts of a vhost agree with each other.

use std::collections::{BTreeMap, HashMap};

use super::node::{Entry, Node, Value};
use super::{Errors, names, read};
use crate::diagnostic::Diagnostic;
use crate::layout::DIRECT_EXCHANGE;
use crate::model::{ExchangeKind, Role, Vhost};
use crate::policy::{ALTERNATE, Policies, harmful_keys};
use crate::rule::Rule;
use crate::source::Spanned;
use crate::suggest::{MAX_SUGGESTIONS, suggest};

/// The arguments and policy keys that name an exchange to send messages on to.
const TARGETS: [&str; 3] = [ALTERNATE, "x-dead-letter-exchange", "dead-letter-exchange"];

pub(super) fn check(vhost: &Vhost, node: &Node, errors: &mut Errors) {
    check_exchanges(vhost, node, errors);
    check_queue_names(vhost, errors);
    check_requests(vhost, errors);
    check_policies(vhost, node, errors);
}

fn check_exchanges(vhost: &Vhost, node: &Node, errors: &mut Errors) {
    let kinds: BTreeMap<&str, _> =
        vhost.exchanges.iter().map(|e| (e.name.as_str(), &e.kind)).collect();
    let undeclared = |name: &Spanned<String>, rule, errors: &mut Errors| {
        let candidates =
            kinds.keys().take(if errors.0.len() < MAX_SUGGESTIONS { usize::MAX } else { 0 });
        let help = match name.as_str() {
            "" => "the default exchange takes no bindings".to_owned(),
            _ => suggest(name, candidates, format!("add `{name}:` under `exchanges`")),
        };
        let error = Diagnostic::error(
            &name.span,
            format!("vhost `{}` has no exchange `{name}`", vhost.name),
        );
        errors.0.push(Diagnostic { rule, ..error.help(help) });
    };
    let owners = || node.section("exchanges").iter().chain(node.section("queues"));
    for Entry { name, node, .. } in owners().flat_map(|owner| owner.node.section("bindings")) {
        let is_empty = matches!(&node.value, Value::List(items) if items.is_empty());
        match kinds.get(name.as_str()) {
            None => undeclared(name, None, errors),
            Some(ExchangeKind::Fanout) if is_empty => {
                let help = "write \"\" to receive from a fanout exchange, or remove this entry";
                errors.add(&node.span, "an empty list binds nothing", help);
            }
            Some(_) => {}
        }
    }
    let is_undeclared = |target: &Spanned<String>| {
        let is_given =
            ["", DIRECT_EXCHANGE].contains(&target.as_str()) || read::built_in(target).is_some();
        !is_given && !kinds.contains_key(target.as_str())
    };
    let rule = Rule::UndeclaredTarget;
    let arguments = owners().filter(|owner| !read::allow(&owner.node).contains(&rule));
    let arguments = arguments.map(|owner| (owner.node.section("arguments"), Some(rule)));
    let definitions = node.section("policies").iter().map(|p| (p.node.section("definition"), None));
    for (settings, rule) in arguments.chain(definitions) {
        let targets = settings.iter().filter(|setting| TARGETS.contains(&setting.name.as_str()));
        for target in targets.filter_map(|setting| setting.node.text()).filter(is_undeclared) {
            undeclared(&target, rule, errors);
        }
    }
}

/// A name is a queue of the file, a queue that lapine adds, an old name or one to delete: never two.
fn check_queue_names(vhost: &Vhost, errors: &mut Errors) {
    let mut uses = HashMap::new();
    for queue in &vhost.queues {
        for member in queue.family().into_iter().skip(1) {
            uses.insert(member.name, format!("a queue that lapine adds for `{}`", queue.name));
        }
    }
    let mut claim = |name: &Spanned<String>, purpose: String, errors: &mut Errors| {
        if let Some(first) = uses.get(name.as_str()) {
            errors.add(
                &name.span,
                format!("`{name}` is already {first}"),
                "remove or rename one of them",
            );
        } else {
            uses.insert(name.value.clone(), purpose);
        }
    };
    for queue in &vhost.queues {
        claim(&queue.name, "declared under `queues`".to_owned(), errors);
    }
    for queue in &vhost.queues {
        if let Some(old) = &queue.renamed_from {
            names::check_existing(old, "a queue", errors);
            claim(old, format!("the old name of `{}`", queue.name), errors);
        }
    }
    for name in &vhost.delete_queues {
        names::check_existing(name, "a queue", errors);
        claim(name, "listed under `delete_queues`".to_owned(), errors);
    }
}

fn check_requests(vhost: &Vhost, errors: &mut Errors) {
    let mut servers = HashMap::new();
    for queue in &vhost.queues {
        for key in queue.served() {
            if let Some(first) = servers.insert(key.as_str(), &queue.name) {
                let message = format!("queue `{first}` already serves `{key}`");
                errors.add(&key.span, message, "a request key has exactly one queue; remove one");
            }
        }
    }
}

fn check_policies(vhost: &Vhost, node: &Node, errors: &mut Errors) {
    if vhost.policies.is_empty() {
        return;
    }
    let policies = Policies::of(vhost);
    let mut first_victims = BTreeMap::new();
    for queue in vhost.queues.iter().filter(|queue| queue.role == Role::Work) {
        for member in queue.family() {
            for policy in policies.on_queue(&member) {
                for key in harmful_keys(&policy.definition, &queue.name, &member) {
                    first_victims.entry((policy.name.as_str(), key)).or_insert(member.name.clone());
                }
            }
        }
    }
    for policy in node.section("policies") {
        for Entry { name: key, .. } in policy.node.section("definition") {
            if let Some(victim) = first_victims.get(&(policy.name.as_str(), key.as_str())) {
                let message = format!(
                    "`{key}` in policy `{}` would lose messages in `{victim}`",
                    policy.name
                );
                let help = format!(
                    "narrow the `pattern` so that it leaves out `{victim}`; `$` ends a name"
                );
                errors.add(&key.span, message, help);
            }
        }
    }
}
