//! The file format as a JSON Schema, for editors.

use serde_json::{Map, Value, json};

use super::format::{EXCHANGE_TYPES, FILE, Field, Record, Shape};
use crate::rule::Rule;

/// The JSON Schema (draft 7) of `topology.yml`.
pub fn json_schema() -> Value {
    let mut schema = describe(&FILE);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("lapine topology, format 1");
    schema
}

fn describe(shape: &Shape) -> Value {
    let list = |item| json!({"type": "array", "items": describe(item)});
    match shape {
        // An editor takes a name such as `007` for a number, where lapine keeps it as typed.
        Shape::Text | Shape::Pattern => json!({"type": ["string", "number", "boolean"]}),
        Shape::Description => json!({"type": ["string", "number", "boolean", "null"]}),
        Shape::Flag => json!({"type": "boolean"}),
        Shape::Integer { min, max } => json!({"type": "integer", "minimum": min, "maximum": max}),
        Shape::Duration => json!({"type": "string", "pattern": "^([0-9.]+ *[a-z]+ *)+$"}),
        Shape::Choice(choices) => json!({"enum": choices}),
        Shape::ExchangeType => {
            json!({"anyOf": [{"enum": EXCHANGE_TYPES}, {"type": "string", "pattern": "^x-"}]})
        }
        Shape::RuleName => {
            let names = Rule::ALL.iter().map(|rule| rule.name());
            let spellings = names.flat_map(|name| [name.to_owned(), name.replace('_', "-")]);
            json!({"enum": spellings.collect::<Vec<_>>()})
        }
        Shape::Arguments => json!({"type": ["object", "null"]}),
        Shape::List(item) => json!({"anyOf": [list(item), describe(item), {"type": "null"}]}),
        Shape::StatedList(item) => json!({"anyOf": [list(item), describe(item)]}),
        Shape::Named(entry) => {
            json!({"type": ["object", "null"], "additionalProperties": describe(entry)})
        }
        Shape::Record(record) => describe_record(record),
        Shape::MapOr(map, other) => {
            json!({"if": {"type": "object"}, "then": describe(map), "else": describe(other)})
        }
    }
}

fn describe_record(record: &Record) -> Value {
    let property = |Field(name, shape, description): &Field| {
        let mut schema = describe(shape);
        schema["description"] = json!(description);
        ((*name).to_owned(), schema)
    };
    let properties: Map<_, _> = record.fields.iter().map(property).collect();
    let ignored = if record.extensible { "^(<<$|x-)" } else { "^<<$" };
    json!({
        "type": if record.required.is_empty() { json!(["object", "null"]) } else { json!("object") },
        "properties": properties,
        "patternProperties": {ignored: {}},
        "additionalProperties": false,
        "required": record.required,
    })
}
