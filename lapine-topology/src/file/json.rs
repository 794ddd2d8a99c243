//! Reads YAML that is not a topology, such as the configuration of another tool.

use std::sync::Arc;

use serde_json::Value as Json;

use super::node::{Node, Value};
use super::{Errors, InvalidTopology, yaml};
use crate::source::Source;

/// Any YAML document, with its anchors and merges resolved and every scalar as text or null.
pub fn yaml_to_json(name: &str, text: &str) -> Result<Json, InvalidTopology> {
    let source = Arc::new(Source::new(name, text));
    let mut errors = Errors::default();
    let root = yaml::parse(&source, &mut errors);
    errors.into_result(&source)?;
    Ok(root.as_ref().map(json).unwrap_or_default())
}

fn json(node: &Node) -> Json {
    match &node.value {
        Value::List(items) => items.iter().map(json).collect(),
        Value::Map(entries) => entries.iter().map(|e| (e.name.as_str(), json(&e.node))).collect(),
        _ => node.str().into(),
    }
}
