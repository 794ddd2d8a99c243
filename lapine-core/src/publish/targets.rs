//! Which exchange each key goes to, worked out once.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use lapine_topology::{KeyError, Pattern, Registry, Vhost};

use crate::telemetry::Meters;

/// Stands for any key of an open exchange in metrics and span names.
const ANY_KEY: &str = "#";

/// A registered key on its exchange, or an open exchange.
pub(crate) struct Target {
    pub(super) exchange: String,
    /// The key as the registry spells it.
    pub(super) label: String,
    /// Whether only other exchanges may send to it.
    pub(super) is_internal: bool,
    /// Whether the label is itself a valid key that leads here and nowhere else.
    is_shortcut: bool,
    meters: OnceLock<Meters>,
}

impl Target {
    pub(super) fn meters(&self) -> &Meters {
        self.meters.get_or_init(|| Meters::of_publishes(&self.exchange, &self.label))
    }
}

/// Every target, by label.
pub(crate) struct Targets(HashMap<String, Vec<Target>>);

impl Targets {
    pub(crate) fn new(vhost: &Vhost, registry: &Registry) -> Self {
        let registered = registry.keys().iter().map(|key| {
            let is_shortcut =
                key.pattern.is_literal() && registry.resolve(&key.pattern, None).is_ok();
            (key.exchange.as_str(), key.text.as_str(), is_shortcut)
        });
        let open = vhost.exchanges.iter().filter(|exchange| exchange.keys.is_none());
        let open = open.map(|exchange| (exchange.name.as_str(), ANY_KEY, false));
        let internal = vhost.exchanges.iter().filter(|exchange| exchange.internal);
        let internal: HashSet<&str> = internal.map(|exchange| exchange.name.as_str()).collect();
        let mut targets = HashMap::<String, Vec<Target>>::new();
        for (exchange, label, is_shortcut) in registered.chain(open) {
            let is_internal = internal.contains(exchange);
            let (exchange, label) = (exchange.to_owned(), label.to_owned());
            let target =
                Target { exchange, label, is_internal, is_shortcut, meters: OnceLock::new() };
            targets.entry(target.label.clone()).or_default().push(target);
        }
        Self(targets)
    }

    pub(super) fn find(
        &self,
        registry: &Registry,
        key: &str,
        exchange: Option<&str>,
    ) -> Result<&Target, KeyError> {
        if let Some(target) = self.get(key, exchange).filter(|target| target.is_shortcut) {
            return Ok(target);
        }
        let target = match registry.resolve(&Pattern::literal(key), exchange)? {
            Some(entry) => self.get(&entry.text, Some(&entry.exchange)),
            None => self.get(ANY_KEY, exchange),
        };
        Ok(target.expect("each registered key and open exchange has a target"))
    }

    /// The exchange that registers this template. Its values must not move an event to another.
    pub(super) fn exchange_of(&self, template: &str) -> Option<&str> {
        match self.0.get(template)?.as_slice() {
            [only] => Some(&only.exchange),
            _ => None,
        }
    }

    fn get(&self, label: &str, exchange: Option<&str>) -> Option<&Target> {
        self.0.get(label)?.iter().find(|target| exchange.is_none_or(|name| name == target.exchange))
    }
}
