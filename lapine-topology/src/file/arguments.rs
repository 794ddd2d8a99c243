//! Reads `arguments` and a policy's `definition`.

use std::time::Duration;

use serde_json::Value as Json;

use super::Errors;
use super::node::{Entry, Node, Value};
use crate::grammar::MAX_NAME_BYTES;
use crate::model::Arguments;
use crate::suggest::{quoted, suggest};

/// The longest TTL that the broker takes: ten years.
pub(super) const MAX_TTL: Duration = Duration::from_millis(315_360_000_000);

/// Arguments that mean nothing to the broker, such as the headers that a binding matches.
pub(super) fn free(entries: &[Entry], errors: &mut Errors) -> Arguments {
    entries.iter().map(|entry| (entry.name.value.clone(), value(entry, errors))).collect()
}

/// Arguments of a queue or an exchange, or a policy's keys. Those the broker knows are checked.
pub(super) fn settings(entries: &[Entry], errors: &mut Errors) -> Arguments {
    entries.iter().map(|entry| (entry.name.value.clone(), setting(entry, errors))).collect()
}

fn setting(entry: &Entry, errors: &mut Errors) -> Json {
    let Entry { name, node, .. } = entry;
    let value = value(entry, errors);
    if matches!(node.value, Value::Empty | Value::Broken) {
        return value;
    }
    let mut refuse = |wanted: &str, help: String| {
        errors.add(&node.span, format!("`{name}` must be {wanted}"), help);
    };
    let mut one_of = |choices: &[&str]| {
        let text = node.str().unwrap_or_default();
        if !choices.contains(&text) {
            refuse(&format!("one of {}", quoted(choices)), suggest(text, choices, "pick one"));
        }
    };
    match name.strip_prefix("x-").unwrap_or(name) {
        key @ ("message-ttl" | "expires") => {
            let (min, max) = (u128::from(key == "expires"), MAX_TTL.as_millis());
            if !value.as_u64().is_some_and(|millis| (min..=max).contains(&millis.into())) {
                let help = match node.duration().filter(|time| !time.is_zero() && *time <= MAX_TTL)
                {
                    Some(time) => format!("write `{}`", time.as_millis()),
                    None => DIGITS.to_owned(),
                };
                refuse(&format!("a number of milliseconds from {min} to {max}"), help);
            }
        }
        "max-length" | "max-length-bytes" | "max-priority" if !value.is_u64() => {
            refuse("a whole number", DIGITS.to_owned());
        }
        "delivery-limit" if !value.is_i64() => refuse("a whole number", DIGITS.to_owned()),
        "single-active-consumer" if !value.is_boolean() => {
            refuse("true or false", "write it with no quotes".to_owned());
        }
        "overflow" => one_of(&["drop-head", "reject-publish", "reject-publish-dlx"]),
        "dead-letter-strategy" => one_of(&["at-most-once", "at-least-once"]),
        "alternate-exchange" | "dead-letter-exchange" | "dead-letter-routing-key" => {
            match node.str() {
                Some(text) => return text.into(),
                None => refuse("a name", "put it in quotes".to_owned()),
            }
        }
        _ => {}
    }
    value
}

const DIGITS: &str = "write it in digits alone, with no quotes";

fn value(Entry { name, node, .. }: &Entry, errors: &mut Errors) -> Json {
    if name.len() > MAX_NAME_BYTES {
        let message = format!("AMQP allows {MAX_NAME_BYTES} bytes in the name of an argument");
        errors.add(&name.span, message, "shorten it");
    } else if matches!(node.value, Value::Empty) {
        let help = "write one, or `null` to send none; a value that starts with `#` needs quotes";
        errors.add(&name.span, format!("a value is missing under `{name}`"), help);
    }
    json(node, errors)
}

fn json(node: &Node, errors: &mut Errors) -> Json {
    match &node.value {
        Value::List(items) => items.iter().map(|item| json(item, errors)).collect(),
        Value::Map(entries) => free(entries, errors).into_iter().collect(),
        // JSON's idea of a number leaves `007` and `0x1f` as typed.
        _ => (node.flag().map(Json::Bool))
            .or_else(|| node.plain()?.parse().ok().map(Json::Number))
            .unwrap_or_else(|| node.str().into()),
    }
}
