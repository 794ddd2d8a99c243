//! RabbitMQ's JSON for its resources, as the management API lists them and an export holds them.
//!
//! Versions from 2.8 on differ in what they leave out, so nearly every field is optional.

use lapine_topology::diff::LiveQueue;
use lapine_topology::layout::{BindingSpec, Destination, ExchangeSpec, QueueSpec};
use lapine_topology::{Arguments, ExchangeKind, Permission, Policy, QueueKind};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Deserialize)]
pub(super) struct QueueEntry {
    pub(super) name: String,
    pub(super) vhost: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    durable: Option<bool>,
    #[serde(default, deserialize_with = "flag")]
    auto_delete: Option<bool>,
    #[serde(default, deserialize_with = "flag")]
    exclusive: Option<bool>,
    #[serde(default, deserialize_with = "table")]
    arguments: Arguments,
    members: Option<Vec<Value>>,
    #[serde(flatten)]
    pub(super) counts: Counts,
}

/// Statistics lag by seconds, and a new queue has none.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Counts {
    #[serde(deserialize_with = "count")]
    pub(super) messages: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub(super) messages_ready: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub(super) messages_unacknowledged: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub(super) message_bytes: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub(super) consumers: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct ExchangeEntry {
    pub(super) name: String,
    pub(super) vhost: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default, deserialize_with = "flag")]
    durable: Option<bool>,
    #[serde(default, deserialize_with = "flag")]
    auto_delete: Option<bool>,
    #[serde(default, deserialize_with = "flag")]
    internal: Option<bool>,
    #[serde(default, deserialize_with = "table")]
    arguments: Arguments,
}

#[derive(Deserialize)]
pub(super) struct BindingEntry {
    pub(super) vhost: Option<String>,
    pub(super) source: String,
    destination: String,
    destination_type: Option<String>,
    routing_key: Option<String>,
    #[serde(default, deserialize_with = "table")]
    arguments: Arguments,
    /// Tells apart bindings whose arguments differ only in the width of an integer.
    pub(super) properties_key: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct PolicyEntry {
    pub(super) name: String,
    pub(super) vhost: Option<String>,
    pattern: String,
    #[serde(rename = "apply-to")]
    apply_to: Option<String>,
    priority: Option<i64>,
    #[serde(default, deserialize_with = "table")]
    definition: Arguments,
}

#[derive(Deserialize)]
pub(super) struct PermissionEntry {
    user: String,
    configure: String,
    write: String,
    read: String,
}

/// Leaves out the binding that each queue has on the default exchange.
pub(super) fn explicit_bindings(
    entries: impl IntoIterator<Item = BindingEntry>,
) -> impl Iterator<Item = BindingSpec> {
    entries.into_iter().filter(|entry| !entry.source.is_empty()).map(Into::into)
}

/// Erlang cannot tell an empty table from an empty list.
fn table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arguments, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Object(entries) => Ok(entries.into_iter().collect()),
        Value::Array(items) if items.is_empty() => Ok(Arguments::new()),
        Value::Null => Ok(Arguments::new()),
        _ => Err(serde::de::Error::custom("expected an object of arguments")),
    }
}

/// The broker takes a flag as text too, and 3.13 lists one that was never given as `"undefined"`.
fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) if text == "undefined" => Ok(None),
        Value::String(text) => text.parse().map(Some).map_err(serde::de::Error::custom),
        other => serde_json::from_value(other).map_err(serde::de::Error::custom),
    }
}

/// A queue whose node is down has text in place of its counts.
fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_u64())
}

impl From<QueueEntry> for LiveQueue {
    fn from(mut entry: QueueEntry) -> Self {
        let argument = entry.arguments.remove("x-queue-type");
        let kind = entry.kind.as_deref().or(argument.as_ref().and_then(Value::as_str));
        let spec = QueueSpec {
            name: entry.name,
            kind: kind.and_then(QueueKind::named).unwrap_or(QueueKind::Classic),
            durable: entry.durable.unwrap_or(true),
            auto_delete: entry.auto_delete.unwrap_or(false),
            arguments: entry.arguments,
        };
        Self {
            exclusive: entry.exclusive.unwrap_or(false),
            replicas: entry.members.map(|members| members.len()),
            ..spec.into()
        }
    }
}

impl From<ExchangeEntry> for ExchangeSpec {
    fn from(entry: ExchangeEntry) -> Self {
        Self {
            name: entry.name,
            kind: entry.kind.as_deref().map_or(ExchangeKind::Direct, ExchangeKind::named),
            durable: entry.durable.unwrap_or(true),
            auto_delete: entry.auto_delete.unwrap_or(false),
            internal: entry.internal.unwrap_or(false),
            arguments: entry.arguments,
        }
    }
}

impl From<BindingEntry> for BindingSpec {
    fn from(entry: BindingEntry) -> Self {
        let destination = match entry.destination_type.as_deref() {
            Some("exchange") => Destination::Exchange(entry.destination),
            _ => Destination::Queue(entry.destination),
        };
        let key = entry.routing_key.unwrap_or_default();
        Self { source: entry.source, destination, key, arguments: entry.arguments }
    }
}

impl From<PolicyEntry> for Policy {
    fn from(entry: PolicyEntry) -> Self {
        Self {
            name: entry.name.into(),
            pattern: entry.pattern.into(),
            apply_to: entry.apply_to.unwrap_or_else(|| "all".to_owned()),
            priority: entry.priority.unwrap_or(0),
            definition: entry.definition,
        }
    }
}

impl From<PermissionEntry> for Permission {
    fn from(PermissionEntry { user, configure, write, read }: PermissionEntry) -> Self {
        Self { user: user.into(), configure, write, read }
    }
}
