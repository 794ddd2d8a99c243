//! Reads the configuration file of the Ruby lapine gem.

use std::collections::{BTreeMap, BTreeSet};

use lapine_topology::{Arguments, Binding, Exchange, Queue, Role, Vhost, yaml_to_json};
use serde_json::Value;

use crate::admin::error::{AdminError, Result};

pub(super) fn read(
    name: &str,
    text: &str,
    vhost: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Vhost> {
    let invalid = |cause: String| AdminError::Invalid(format!("cannot import {name}: {cause}"));
    // The usual rendering quotes the line, and this file holds a password.
    let config = yaml_to_json(name, text).map_err(|errors| {
        let line = errors
            .diagnostics
            .first()
            .map_or(1, |first| errors.source.position(first.span.start).line);
        invalid(format!("line {line} is not valid YAML; correct it, or give a definitions export"))
    })?;
    if ["topics", "queues", "delete_queues"].iter().all(|section| config[section].is_null()) {
        return Err(invalid(
            "it is neither a definitions export, which is JSON, nor a lapine gem configuration, \
             which has `topics` or `queues`"
                .to_owned(),
        ));
    }
    let items = |section: &str| match &config[section] {
        Value::Null => Ok(&[][..]),
        Value::Array(items) => Ok(items.as_slice()),
        _ => Err(invalid(format!("`{section}` must be a list, with `- ` before each entry"))),
    };
    let text = |value: &Value, what: String| {
        let text =
            value.as_str().ok_or_else(|| invalid(format!("{what} is missing, or is not text")))?;
        match text.contains("<%") {
            true => {
                Err(invalid(format!("{what} is an ERB template; render the file with `erb` first")))
            }
            false => Ok(text.to_owned()),
        }
    };

    let mut topics = BTreeSet::new();
    for (topic, n) in items("topics")?.iter().zip(1..) {
        topics.insert(text(topic, format!("entry {n} of `topics`"))?);
    }
    let mut queues = BTreeMap::new();
    for (entry, n) in items("queues")?.iter().zip(1..) {
        let field =
            |field: &str| text(&entry[field], format!("`{field}` in entry {n} of `queues`"));
        let (name, topic) = (field("q")?, field("topic")?);
        let key = if entry["routing_key"].is_null() {
            notes.push(format!(
                "queue {name} has no routing_key (an unquoted # is a comment), so the gem binds the \
                 empty key, and so does this topology"
            ));
            String::new()
        } else {
            field("routing_key")?
        };
        topics.insert(topic.clone());
        let binding =
            Binding { source: topic.into(), key: key.into(), arguments: Arguments::new() };
        let queue = queues
            .entry(name.clone())
            .or_insert_with(|| Queue::new(name.into(), None, Role::Plain));
        queue.bindings.push(binding);
    }
    let mut delete_queues = BTreeSet::new();
    for (entry, n) in items("delete_queues")?.iter().zip(1..) {
        delete_queues.insert(text(&entry["q"], format!("`q` in entry {n} of `delete_queues`"))?);
    }

    notes.push("left out the connection settings, `require` and the handlers".to_owned());
    let in_file = config["connection"]["vhost"]
        .as_str()
        .filter(|name| !name.is_empty() && !name.contains("<%"));
    let vhost = vhost.or(in_file).unwrap_or_else(|| {
        notes.push(
            "assumed the vhost name /, as the file gives none; set LAPINE_VHOST for another"
                .to_owned(),
        );
        "/"
    });
    Ok(Vhost {
        name: vhost.to_owned().into(),
        exchanges: topics.into_iter().map(|name| Exchange::new(name.into())).collect(),
        queues: queues.into_values().collect(),
        delete_queues: delete_queues.into_iter().map(Into::into).collect(),
        ..Vhost::default()
    })
}
