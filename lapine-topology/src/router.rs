//! Which queues a key reaches.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::index::PatternIndex;
use crate::layout::{BindingSpec, Destination, ExchangeSpec};
use crate::model::{Arguments, Exchange, ExchangeKind, Vhost};
use crate::pattern::Pattern;
use crate::policy::{ALTERNATE, Policies};

/// Routes as RabbitMQ does, through exchange-to-exchange bindings and alternate exchanges.
#[derive(Clone, Debug, Default)]
pub struct Router {
    exchanges: HashMap<String, Junction>,
}

#[derive(Clone, Debug)]
struct Junction {
    kind: ExchangeKind,
    alternate: Option<String>,
    bindings: PatternIndex<(Pattern, BindingSpec)>,
}

/// One way from an exchange to a queue.
#[derive(Clone, Debug)]
pub struct Route<'r> {
    /// Where it ends.
    pub queue: &'r str,
    /// The part of the key that goes this way.
    pub key: Pattern,
    /// The steps, in order.
    pub hops: Vec<Hop<'r>>,
}

/// One step of a [`Route`].
#[derive(Clone, Copy, Debug)]
pub enum Hop<'r> {
    /// Along this binding.
    Binding(&'r BindingSpec),
    /// To this alternate exchange, as no binding matched.
    Alternate(&'r str),
}

impl ExchangeKind {
    /// The keys that can pass a binding with this key. A plugin's exchange may pass any.
    pub fn pattern(&self, binding_key: &str) -> Pattern {
        match self {
            Self::Topic => Pattern::binding(binding_key),
            Self::Direct => Pattern::literal(binding_key),
            Self::Fanout | Self::Headers | Self::Plugin(_) => Pattern::binding("#"),
        }
    }
}

impl Router {
    /// Routes between these resources. A binding from an exchange not among them is left out.
    pub fn new(
        exchanges: impl IntoIterator<Item = ExchangeSpec>,
        bindings: impl IntoIterator<Item = BindingSpec>,
    ) -> Self {
        let junction = |exchange: ExchangeSpec| {
            let alternate = exchange.arguments.get(ALTERNATE);
            let alternate = alternate.and_then(|name| name.as_str()).map(str::to_owned);
            let bindings = PatternIndex::default();
            (exchange.name, Junction { kind: exchange.kind, alternate, bindings })
        };
        let mut exchanges: HashMap<_, _> = exchanges.into_iter().map(junction).collect();
        for binding in bindings {
            if let Some(junction) = exchanges.get_mut(&binding.source) {
                let pattern = junction.kind.pattern(&binding.key);
                junction.bindings.insert(&pattern.clone(), (pattern, binding));
            }
        }
        Self { exchanges }
    }

    /// Routes events as the file says, with a per-instance queue under the name it has there.
    pub fn of(vhost: &Vhost) -> Self {
        let to_queues = vhost.queues.iter().flat_map(|queue| queue.binding_specs(&queue.name));
        let to_exchanges = vhost.exchanges.iter().flat_map(Exchange::binding_specs);
        let policies = Policies::of(vhost);
        let exchanges = vhost.exchanges.iter().map(|exchange| {
            let mut spec = exchange.spec();
            let alternate = policies.alternate_of(exchange);
            spec.arguments.extend(alternate.map(|name| (ALTERNATE.to_owned(), name.into())));
            spec
        });
        Self::new(exchanges, to_queues.chain(to_exchanges))
    }

    /// Whether it knows this exchange.
    pub fn has_exchange(&self, name: &str) -> bool {
        self.exchanges.contains_key(name)
    }

    /// Where this exchange sends what no binding takes.
    pub fn alternate_of(&self, name: &str) -> Option<&str> {
        self.exchanges.get(name)?.alternate.as_deref()
    }

    /// Every way that `key`, which may hold placeholders, can go from `exchange`.
    ///
    /// `headers_match` judges each binding of a headers exchange by its arguments.
    pub fn routes<'r>(
        &'r self,
        exchange: &str,
        key: &Pattern,
        headers_match: impl Fn(&Arguments) -> bool,
    ) -> Vec<Route<'r>> {
        self.trace(exchange, key, headers_match, |_, _| {})
    }

    /// As [`Self::routes`], telling `arrive` of each exchange on the way and what reaches it.
    pub fn trace<'r>(
        &'r self,
        exchange: &str,
        key: &Pattern,
        headers_match: impl Fn(&Arguments) -> bool,
        mut arrive: impl FnMut(&'r str, &Pattern),
    ) -> Vec<Route<'r>> {
        let mut routes = Vec::new();
        let mut visited = HashSet::new();
        let mut pending = VecDeque::from([(exchange, key.clone(), Vec::new())]);
        while let Some((exchange, key, hops)) = pending.pop_front() {
            let Some((name, junction)) = self.exchanges.get_key_value(exchange) else { continue };
            if !visited.insert((exchange, key.clone())) {
                continue;
            }
            arrive(name, &key);
            let then = |hop: Hop<'r>| [hops.as_slice(), &[hop]].concat();
            let mut all_taken = false;
            for (pattern, binding) in junction.bindings.overlapping(&key) {
                if junction.kind == ExchangeKind::Headers && !headers_match(&binding.arguments) {
                    continue;
                }
                for part in pattern.narrow(&key) {
                    all_taken |= part == key;
                    let hops = then(Hop::Binding(binding));
                    match &binding.destination {
                        Destination::Queue(queue) => routes.push(Route { queue, key: part, hops }),
                        Destination::Exchange(next) => pending.push_back((next, part, hops)),
                    }
                }
            }
            if let (false, Some(alternate)) = (all_taken, &junction.alternate) {
                pending.push_back((alternate, key, then(Hop::Alternate(alternate))));
            }
        }
        routes
    }
}
