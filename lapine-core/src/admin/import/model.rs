//! Turns a broker's resources into a topology's, folding lapine's own layout back into its queues.

use std::collections::{HashMap, HashSet};

use lapine_topology::diff::names::{OWN_PREFIX, is_built_in};
use lapine_topology::diff::{Live, LiveQueue};
use lapine_topology::layout::{BindingSpec, Destination, ExchangeSpec, RPC_EXCHANGE};
use lapine_topology::{Binding, Exchange, Queue, Role, Vhost};

pub(super) fn vhosts(found: Vec<(String, Live)>, notes: &mut Vec<String>) -> Vec<Vhost> {
    found.into_iter().map(|(name, live)| vhost(name, &live, notes)).collect()
}

fn vhost(name: String, live: &Live, notes: &mut Vec<String>) -> Vhost {
    let mut note = |text: String| notes.push(format!("vhost {name}: {text}"));
    let mut inflow: HashMap<&Destination, Vec<&BindingSpec>> = HashMap::new();
    live.bindings
        .iter()
        .for_each(|binding| inflow.entry(&binding.destination).or_default().push(binding));
    let mut bindings_of = |destination| inflow.remove(&destination).unwrap_or_default();

    let mut queues = Vec::new();
    // Names are in order, so a work queue comes before the queues that it implies.
    let mut implied = HashSet::new();
    for (name, found) in &live.queues {
        let bindings = bindings_of(Destination::Queue(name.clone()));
        let is_instance =
            name.contains(".instance.") && found.spec.arguments.contains_key("x-expires");
        if found.exclusive || is_instance || is_built_in(name) {
            note(format!("left out queue {name}, which belongs to one connection or process"));
        } else if !name.starts_with(OWN_PREFIX) && !implied.contains(name) {
            let queue = queue(found, &bindings, live);
            implied.extend(queue.family().into_iter().map(|member| member.name));
            if let Some(service) = &queue.service {
                note(format!("assumed that queue {name} belongs to the service {service}"));
            }
            queues.push(queue);
        }
    }
    let mut exchanges = Vec::new();
    for (name, found) in &live.exchanges {
        if !is_built_in(name) && !name.starts_with(OWN_PREFIX) {
            exchanges.push(exchange(found, &bindings_of(Destination::Exchange(name.clone()))));
        }
    }
    let mut loose: Vec<_> = inflow.into_values().flatten().collect();
    loose.sort_by_cached_key(ToString::to_string);
    for binding in loose.into_iter().filter(|binding| !binding.source.starts_with(OWN_PREFIX)) {
        note(format!("left out binding {binding}, whose destination is not declared"));
    }
    let mut policies = live.policies.clone().unwrap_or_default();
    policies.sort_by(|a, b| a.name.cmp(&b.name));
    Vhost { name: name.into(), exchanges, queues, policies, ..Vhost::default() }
}

fn exchange(found: &ExchangeSpec, bindings: &[&BindingSpec]) -> Exchange {
    let ExchangeSpec { name, kind, durable, auto_delete, internal, arguments } = found.clone();
    let bindings = written(bindings);
    Exchange {
        kind,
        durable,
        auto_delete,
        internal,
        arguments,
        bindings,
        ..Exchange::new(name.into())
    }
}

fn queue(found: &LiveQueue, bindings: &[&BindingSpec], live: &Live) -> Queue {
    let spec = &found.spec;
    let requests = bindings.iter().filter(|binding| binding.source == RPC_EXCHANGE);
    let requests: Vec<_> = requests.map(|binding| binding.key.clone().into()).collect();
    let is_reached_by_name = bindings.contains(&&BindingSpec::direct(&spec.name));
    let role = match live.dead_queue_of(&spec.name) {
        Some(_) if is_reached_by_name => Role::Work,
        _ if !requests.is_empty() => Role::Requests(requests),
        _ => Role::Plain,
    };
    let first_word = spec.name.split('.').find(|word| !word.is_empty()).unwrap_or(&spec.name);
    let service = (role != Role::Plain).then(|| first_word.to_owned().into());
    let mut queue = Queue {
        kind: spec.kind,
        durable: spec.durable,
        auto_delete: spec.auto_delete,
        arguments: spec.arguments.clone(),
        bindings: written(bindings),
        ..Queue::new(spec.name.clone().into(), service, role)
    };
    if queue.role == Role::Work {
        queue.retry = live.delay_queues_of(&spec.name).map(|(delay, _)| delay).collect();
        queue.retry.sort();
        let implied = queue.implied_arguments();
        queue.arguments.retain(|name, _| !implied.contains_key(name));
    }
    queue
}

/// The bindings that a file spells out; those on lapine's own exchanges are implied.
fn written(bindings: &[&BindingSpec]) -> Vec<Binding> {
    let foreign = bindings.iter().filter(|binding| !binding.source.starts_with(OWN_PREFIX));
    let binding = |binding: &&BindingSpec| Binding {
        source: binding.source.clone().into(),
        key: binding.key.clone().into(),
        arguments: binding.arguments.clone(),
    };
    foreign.map(binding).collect()
}

/// Sorts the bindings, declares the built-in exchanges that they use, and drops those with no source.
pub(super) fn drop_loose_bindings(vhost: &mut Vhost, notes: &mut Vec<String>) {
    const BUILT_IN: [&str; 8] = [
        "direct",
        "fanout",
        "headers",
        "match",
        "topic",
        "rabbitmq.event",
        "rabbitmq.log",
        "rabbitmq.trace",
    ];
    let mut declared: HashSet<String> =
        vhost.exchanges.iter().map(|e| e.name.to_string()).collect();
    let mut built_in = Vec::new();
    let queues = vhost.queues.iter_mut().map(|queue| (&queue.name, &mut queue.bindings));
    let exchanges =
        vhost.exchanges.iter_mut().map(|exchange| (&exchange.name, &mut exchange.bindings));
    for (owner, bindings) in queues.chain(exchanges) {
        let order =
            |b: &Binding| (b.source.to_string(), b.key.to_string(), format!("{:?}", b.arguments));
        bindings.sort_by_cached_key(order);
        bindings.dedup();
        bindings.retain(|Binding { source, .. }| {
            let is_built_in = source.strip_prefix("amq.").is_some_and(|rest| BUILT_IN.contains(&rest));
            if is_built_in && declared.insert(source.to_string()) {
                built_in.push(Exchange::new(source.clone()));
            }
            if !declared.contains(source.as_str()) {
                let vhost = &vhost.name;
                notes.push(format!("vhost {vhost}: left out the bindings of {owner} to the undeclared exchange {source}"));
            }
            declared.contains(source.as_str())
        });
    }
    vhost.exchanges.extend(built_in);
}
