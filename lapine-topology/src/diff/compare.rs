//! The comparison itself.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::changes;
use super::difference::Difference;
use super::live::Live;
use super::names::{self, HOLDING_PREFIX, INLET_PREFIX, OWN_PREFIX};
use super::policies::{PolicySets, keep_mirroring};
use crate::layout::{BindingSpec, Destination, MARKER_QUEUE, Resources};
use crate::model::{Policy, Queue, Role, Vhost};

/// Every way in which `live` differs from `vhost`, or from the part of it that `service` uses.
/// `name` is the vhost's name on the broker.
pub fn diff(vhost: &Vhost, name: &str, service: Option<&str>, live: &Live) -> Vec<Difference> {
    let wanted = scoped_resources(vhost, service);
    let to_set = if service.is_none() { keep_mirroring(&vhost.policies, live) } else { Vec::new() };
    let comparison = Comparison::new(vhost, service, &wanted, &to_set, live);
    let mut found = Vec::new();
    if !live.exists {
        found.push(Difference::MissingVhost(name.to_owned()));
    }
    if service.is_none() {
        found.extend(comparison.permissions());
        found.extend(comparison.policy_changes(&to_set));
    }
    found.extend(comparison.exchanges());
    found.extend(comparison.queue_changes());
    found.extend(comparison.missing_bindings());
    found.extend(comparison.stale_bindings());
    found.extend(comparison.departures());
    found.extend(comparison.policy_effects());
    if service.is_none() {
        found.extend(comparison.stale_markers());
        found.extend(comparison.undeclared());
    }
    found
}

/// What `vhost` implies, or what one service needs of it: its queues and the exchanges that they use.
pub fn scoped_resources(vhost: &Vhost, service: Option<&str>) -> Resources {
    let Some(service) = service else { return Resources::of(vhost) };
    let mut used = HashSet::new();
    for queue in vhost.queues_of(service) {
        used.extend(queue.bindings.iter().map(|binding| binding.source.as_str()));
        used.extend(queue.arguments.get("x-dead-letter-exchange").and_then(|name| name.as_str()));
    }
    let mut resources = Resources::of_queues(vhost.queues_of(service));
    let exchanges = vhost.exchanges.iter().filter(|exchange| used.contains(exchange.name.as_str()));
    resources.exchanges.splice(0..0, exchanges.map(|exchange| exchange.spec()));
    resources
}

pub(super) struct Comparison<'a> {
    pub(super) vhost: &'a Vhost,
    pub(super) service: Option<&'a str>,
    pub(super) wanted: &'a Resources,
    pub(super) live: &'a Live,
    pub(super) policies: PolicySets<'a>,
    /// Every queue that the file implies, in scope or not.
    pub(super) declared: HashSet<String>,
    /// The live bindings of each queue.
    inflow: HashMap<&'a str, Vec<&'a BindingSpec>>,
}

impl<'a> Comparison<'a> {
    fn new(
        vhost: &'a Vhost,
        service: Option<&'a str>,
        wanted: &'a Resources,
        to_set: &'a [Policy],
        live: &'a Live,
    ) -> Self {
        let mut inflow: HashMap<&str, Vec<&BindingSpec>> = HashMap::new();
        for binding in live.bindings.iter().filter(|b| !b.source.starts_with(INLET_PREFIX)) {
            if let Destination::Queue(queue) = &binding.destination {
                inflow.entry(queue).or_default().push(binding);
            }
        }
        let shared = vhost.queues.iter().filter(|queue| queue.role != Role::PerInstance);
        let declared = shared.flat_map(Queue::family).map(|queue| queue.name).collect();
        let policies = PolicySets::new(&vhost.policies, to_set, live);
        Self { vhost, service, wanted, live, policies, declared, inflow }
    }

    /// The file's queues that are in scope and that `provision` creates.
    pub(super) fn queues(&self) -> impl Iterator<Item = &'a Queue> + use<'a> {
        let service = self.service;
        self.vhost.queues.iter().filter(move |queue| {
            queue.role != Role::PerInstance
                && (service.is_none() || queue.service_name() == service)
        })
    }

    pub(super) fn bindings_of(&self, queue: &str) -> &[&'a BindingSpec] {
        self.inflow.get(queue).map_or(&[], Vec::as_slice)
    }

    fn permissions(&self) -> Vec<Difference> {
        let Some(live) = &self.live.permissions else { return Vec::new() };
        let differences = self.vhost.permissions.iter().filter_map(|wanted| {
            let found = live.iter().find(|found| found.user == wanted.user);
            let is_unknown = |users: &BTreeSet<_>| !users.contains(&*wanted.user);
            if found.is_none() && self.live.users.as_ref().is_some_and(is_unknown) {
                return Some(Difference::MissingUser(wanted.user.to_string()));
            }
            let changes = found.map(|found| changes::of_permission(wanted, found));
            unless_equal(changes)
                .map(|changes| Difference::Permission { wanted: wanted.clone(), changes })
        });
        differences.collect()
    }

    fn policy_changes(&self, to_set: &[Policy]) -> Vec<Difference> {
        let Some(live) = &self.live.policies else { return Vec::new() };
        let differences = to_set.iter().filter_map(|wanted| {
            let found = live.iter().find(|found| found.name == wanted.name);
            let changes = found.map(|found| changes::of_policy(wanted, found));
            unless_equal(changes)
                .map(|changes| Difference::Policy { wanted: wanted.clone(), changes })
        });
        differences.collect()
    }

    fn exchanges(&self) -> impl Iterator<Item = Difference> {
        let ours = self.wanted.exchanges.iter().filter(|wanted| !names::is_built_in(&wanted.name));
        ours.filter_map(|wanted| {
            let Some(found) = self.live.exchanges.get(&wanted.name) else {
                return Some(Difference::MissingExchange(wanted.clone()));
            };
            let changes = changes::of_exchange(wanted, found);
            let name = wanted.name.clone();
            (!changes.is_empty()).then_some(Difference::ChangedExchange { name, changes })
        })
    }

    fn missing_bindings(&self) -> Vec<Difference> {
        let live: HashSet<&BindingSpec> = self.live.bindings.iter().collect();
        let marked: HashSet<&BindingSpec> = self.wanted.marked.iter().collect();
        let differences = self.wanted.bindings.iter().filter_map(|binding| {
            let marked = marked.contains(binding);
            if live.contains(binding) {
                let is_unmarked = marked && !live.contains(&binding.marker());
                return is_unmarked.then(|| Difference::MissingMarker(binding.clone()));
            }
            // An unfinished rebuild has moved the bindings, and is reported in their place.
            let holding = names::holding_queue(binding.destination.name());
            (!self.live.queues.contains_key(&holding))
                .then(|| Difference::MissingBinding { binding: binding.clone(), marked })
        });
        differences.collect()
    }

    fn stale_bindings(&self) -> Vec<Difference> {
        let wanted: HashSet<&BindingSpec> = self.wanted.bindings.iter().collect();
        let queues = self.wanted.queues.iter().filter(|queue| queue.name != MARKER_QUEUE);
        let of_queues = queues.flat_map(|queue| self.bindings_of(&queue.name)).copied();
        let exchanges = self.vhost.exchanges.iter().map(|exchange| exchange.name.as_str());
        let exchanges: HashSet<&str> =
            exchanges.filter(|name| self.service.is_none() && !names::is_built_in(name)).collect();
        let of_exchanges = self.live.bindings.iter().filter(|binding| {
            matches!(&binding.destination, Destination::Exchange(to) if exchanges.contains(&**to))
        });
        let mut seen = HashSet::new();
        let stale =
            of_queues.chain(of_exchanges).filter(|b| !wanted.contains(b) && seen.insert(*b));
        stale.cloned().map(Difference::StaleBinding).collect()
    }

    fn stale_markers(&self) -> Vec<Difference> {
        let markers = self.bindings_of(MARKER_QUEUE);
        if markers.len() <= self.wanted.marked.len() {
            return Vec::new();
        }
        let bindings = self.live.bindings.iter().chain(&self.wanted.marked);
        let in_use: HashSet<BindingSpec> = bindings.map(BindingSpec::marker).collect();
        let stale = markers.iter().filter(|marker| !in_use.contains(marker));
        stale.map(|&marker| Difference::StaleMarker(marker.clone())).collect()
    }

    fn undeclared(&self) -> Vec<Difference> {
        let is_others = |name: &str| !names::is_built_in(name) && !name.starts_with(OWN_PREFIX);
        let mut known: HashSet<&str> = self.declared.iter().map(String::as_str).collect();
        let renamed = self.vhost.queues.iter().filter_map(|queue| queue.renamed_from.as_ref());
        for name in renamed.chain(&self.vhost.delete_queues) {
            known.extend(self.live.family_of(name).map(|found| found.spec.name.as_str()));
        }
        for queue in self.queues() {
            let delays = self.live.delay_queues_of(&queue.name);
            known.extend(delays.map(|(_, found)| found.spec.name.as_str()));
        }
        let per_instance = self.vhost.queues.iter().filter(|queue| queue.role == Role::PerInstance);
        let instances: Vec<String> = per_instance.map(|queue| queue.instance_name("")).collect();
        let holding: HashSet<String> =
            self.declared.iter().map(|q| names::holding_queue(q)).collect();

        let queues = self.live.queues.iter().filter_map(|(name, found)| {
            if name.starts_with(HOLDING_PREFIX) && !holding.contains(name) {
                return Some(Difference::AbandonedRebuild(found.clone()));
            }
            let is_expected = known.contains(name.as_str())
                || found.exclusive
                || instances.iter().any(|prefix| name.starts_with(prefix));
            (is_others(name) && !is_expected).then(|| Difference::UndeclaredQueue(found.clone()))
        });
        let declared: HashSet<&String> = self.wanted.exchanges.iter().map(|e| &e.name).collect();
        let exchanges = (self.live.exchanges.keys())
            .filter(|name| is_others(name) && !declared.contains(name))
            .map(|name| Difference::UndeclaredExchange(name.clone()));
        let policies = (self.live.policies.iter().flatten())
            .filter(|found| !self.vhost.policies.iter().any(|wanted| wanted.name == found.name))
            .map(|found| Difference::UndeclaredPolicy(found.name.to_string()));
        queues.chain(exchanges).chain(policies).collect()
    }
}

/// The changes to report: an empty list for a missing resource, and none for an equal one.
fn unless_equal<T>(changes: Option<Vec<T>>) -> Option<Vec<T>> {
    changes.map_or(Some(Vec::new()), |changes| (!changes.is_empty()).then_some(changes))
}
