//! Two resources of one name, compared property by property.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::layout::{ExchangeSpec, QueueSpec};
use crate::model::{Arguments, Permission, Policy};

/// A property whose value is not the wanted one. `None` stands for a property that is not set.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The name of the property or argument.
    pub property: String,
    /// What the file says.
    pub wanted: Option<Value>,
    /// What the broker has.
    pub found: Option<Value>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: &Option<Value>| value.as_ref().map_or("none".into(), Value::to_string);
        write!(f, "{}: wanted {}, found {}", self.property, show(&self.wanted), show(&self.found))
    }
}

#[derive(Default)]
struct Changes(Vec<Change>);

impl Changes {
    fn property<T: PartialEq + Into<Value>>(mut self, name: &str, wanted: T, found: T) -> Self {
        if wanted != found {
            let (wanted, found) = (Some(wanted.into()), Some(found.into()));
            self.0.push(Change { property: name.to_owned(), wanted, found });
        }
        self
    }

    fn arguments(mut self, wanted: &Arguments, found: &Arguments) -> Vec<Change> {
        for name in wanted.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
            let (wanted, found) = (wanted.get(name), found.get(name));
            if wanted != found {
                let (wanted, found) = (wanted.cloned(), found.cloned());
                self.0.push(Change { property: name.clone(), wanted, found });
            }
        }
        self.0
    }
}

impl QueueSpec {
    /// Each way in which `found` is not this queue.
    pub fn changes_from(&self, found: &Self) -> Vec<Change> {
        Changes::default()
            .property("type", self.kind.as_str(), found.kind.as_str())
            .property("durable", self.durable, found.durable)
            .property("auto_delete", self.auto_delete, found.auto_delete)
            .arguments(&self.arguments, &found.arguments)
    }
}

pub(super) fn of_exchange(wanted: &ExchangeSpec, found: &ExchangeSpec) -> Vec<Change> {
    Changes::default()
        .property("type", wanted.kind.as_str(), found.kind.as_str())
        .property("durable", wanted.durable, found.durable)
        .property("auto_delete", wanted.auto_delete, found.auto_delete)
        .property("internal", wanted.internal, found.internal)
        .arguments(&wanted.arguments, &found.arguments)
}

pub(super) fn of_policy(wanted: &Policy, found: &Policy) -> Vec<Change> {
    Changes::default()
        .property("pattern", wanted.pattern.as_str(), found.pattern.as_str())
        .property("apply_to", wanted.apply_to.as_str(), found.apply_to.as_str())
        .property("priority", wanted.priority, found.priority)
        .arguments(&wanted.definition, &found.definition)
}

pub(super) fn of_permission(wanted: &Permission, found: &Permission) -> Vec<Change> {
    Changes::default()
        .property("configure", wanted.configure.as_str(), found.configure.as_str())
        .property("write", wanted.write.as_str(), found.write.as_str())
        .property("read", wanted.read.as_str(), found.read.as_str())
        .0
}
