//! Checks the tree against the description of the format: field names and the types of values.

use super::arguments::MAX_TTL;
use super::format::{EXCHANGE_TYPES, FILE, Field, Record, Shape};
use super::node::{Node, Value};
use super::{Errors, syntax};
use crate::rule::Rule;
use crate::source::{Span, Spanned};
use crate::suggest::{nearest, quoted, suggest};

pub(super) fn check(root: &Node, text: &str, errors: &mut Errors) {
    let start = root.span.start;
    let name = Spanned { value: "the file".to_owned(), span: start..start };
    Checker { text, errors }.check(root, &FILE, &name);
}

struct Checker<'a> {
    text: &'a str,
    errors: &'a mut Errors,
}

impl Checker<'_> {
    /// Checks `node`, which stands under `name`.
    fn check(&mut self, node: &Node, shape: &Shape, name: &Spanned<String>) {
        let is_map = matches!(node.value, Value::Map(_));
        match shape {
            _ if matches!(node.value, Value::Broken) => {}
            Shape::MapOr(map, other) => self.check(node, if is_map { map } else { other }, name),
            Shape::StatedList(item) if node.is_null() => self.check(node, item, name),
            Shape::List(item) | Shape::StatedList(item) => {
                node.items().iter().for_each(|node| self.check(node, item, name));
            }
            Shape::Named(entry) if is_map || node.is_null() => {
                node.entries().iter().for_each(|e| self.check(&e.node, entry, &e.name));
            }
            Shape::Record(record) if is_map || node.is_null() => self.record(node, record, name),
            Shape::Arguments if is_map || node.is_null() => {}
            Shape::Description if node.is_null() => {}
            _ if node.is_null() => self.missing(node, shape, name),
            _ => self.scalar(node, shape),
        }
    }

    fn record(&mut self, node: &Node, record: &Record, name: &Spanned<String>) {
        let names = || record.fields.iter().map(|Field(name, ..)| *name);
        for entry in node.entries() {
            match record.fields.iter().find(|Field(name, ..)| *name == *entry.name) {
                Some(Field(_, shape, _)) => self.check(&entry.node, shape, &entry.name),
                None if record.extensible && entry.name.starts_with("x-") => {}
                None => {
                    let absent = names().filter(|name| node.get(name).is_none());
                    entry.meant.set(nearest(&entry.name, absent));
                    let message = format!("{} has no field `{}`", record.title, entry.name);
                    let otherwise = match names().any(|name| name == "arguments") {
                        true if entry.name.starts_with("x-") => "put it under `arguments`".into(),
                        _ => format!("its fields are {}", quoted(names())),
                    };
                    let help = suggest(&entry.name, names(), otherwise);
                    self.errors.add(&entry.name.span, message, help);
                }
            }
        }
        let absent: Vec<_> = record.required.iter().filter(|f| node.get(f).is_none()).collect();
        if !absent.is_empty() {
            let message = format!("{} needs {}", record.title, quoted(absent));
            let help = if record.extensible {
                "`lapine init` writes an example"
            } else {
                "add what is missing"
            };
            self.errors.add(&name.span, message, help);
        }
    }

    fn missing(&mut self, node: &Node, shape: &Shape, name: &Spanned<String>) {
        if let Some(word) = node.plain() {
            let help = format!("write {}; to mean the word, put it in quotes", expectation(shape));
            return self.errors.add(&node.span, format!("YAML reads `{word}` as no value"), help);
        }
        let help = match shape {
            Shape::Pattern => {
                if let Some(comment) =
                    syntax::hash_for_value(self.text, &name.span, node.span.start)
                {
                    return self.errors.0.push(comment);
                }
                "write a pattern: \"#\" for every key, or \"\" for the empty key".to_owned()
            }
            Shape::Duration if **name == "retry" => {
                "write a duration, or `[]` for no retries".to_owned()
            }
            _ => format!("write {}, or remove it", expectation(shape)),
        };
        self.errors.add(&name.span, format!("a value is missing under `{name}`"), help);
    }

    fn scalar(&mut self, node: &Node, shape: &Shape) {
        let Some(text) = node.str() else {
            let (found, help) = match (&node.value, shape) {
                (Value::List(_), Shape::Named(_) | Shape::Record(_) | Shape::Arguments) => {
                    ("a list", "write `name: value` entries, with no `-` or `[`")
                }
                (Value::List(_), _) => ("a list", "write one value"),
                _ => ("a map", "check the indentation; text with `: ` or `{` in it needs quotes"),
            };
            return self.mismatch(&node.span, shape, found, help.to_owned());
        };
        let one_of =
            |choices: &[&str]| suggest(text, choices, format!("write one of {}", quoted(choices)));
        let help = match *shape {
            Shape::Text | Shape::Description | Shape::Pattern => return,
            Shape::Flag if node.flag().is_some() => return,
            Shape::Flag => "write `true` or `false`, with no quotes".to_owned(),
            Shape::Integer { min, max } => match node.integer() {
                Some(number) if (min..=max).contains(&number) => return,
                _ => "write a number in that range, in digits with no quotes".to_owned(),
            },
            Shape::Duration => return self.duration(node, text),
            Shape::Choice(choices) if choices.contains(&text) => return,
            Shape::Choice(choices) => one_of(choices),
            Shape::ExchangeType if EXCHANGE_TYPES.contains(&text) || text.starts_with("x-") => {
                return;
            }
            Shape::ExchangeType => one_of(EXCHANGE_TYPES),
            Shape::RuleName if Rule::named(text).is_some() => return,
            Shape::RuleName => one_of(&Vec::from_iter(Rule::ALL.iter().map(|rule| rule.name()))),
            _ => "write `name: value` entries, with a space after each colon".to_owned(),
        };
        self.mismatch(&node.span, shape, &format!("`{text}`"), help);
    }

    fn mismatch(&mut self, span: &Span, shape: &Shape, found: &str, help: String) {
        self.errors.add(span, format!("expected {}, found {found}", expectation(shape)), help);
    }

    fn duration(&mut self, node: &Node, text: &str) {
        let (problem, help) = match node.duration() {
            _ if text.parse::<f64>().is_ok_and(|number| number > 0.0) => (
                "has no unit",
                format!("write `{text}s` for seconds, or `{text}ms`, `{text}m` or `{text}h`"),
            ),
            None => ("is not a duration", "write one such as `250ms`, `5s`, `10m` or `1h`".into()),
            Some(_) if text.contains('M') => ("would be in months", "write `m` for minutes".into()),
            Some(time) if time.is_zero() => ("is no time at all", "write `1ms` or more".into()),
            Some(time) if time.subsec_nanos() % 1_000_000 != 0 => {
                ("is finer than the broker counts", "write whole milliseconds".into())
            }
            Some(time) if time > MAX_TTL => {
                ("is longer than the broker allows", "write at most `3650d`".into())
            }
            Some(_) => return,
        };
        self.errors.add(&node.span, format!("`{text}` {problem}"), help);
    }
}

fn expectation(shape: &Shape) -> String {
    match shape {
        Shape::Text | Shape::Description => "text".into(),
        Shape::Pattern => "a pattern".into(),
        Shape::Flag => "true or false".into(),
        Shape::Integer { min, max } => format!("a whole number from {min} to {max}"),
        Shape::Duration => "a duration".into(),
        Shape::Choice(choices) => format!("one of {}", quoted(*choices)),
        Shape::ExchangeType => "an exchange type".into(),
        Shape::RuleName => "the name of a lint rule".into(),
        Shape::List(_) | Shape::StatedList(_) => "a list".into(),
        Shape::Record(record) => format!("the fields of {}", record.title),
        Shape::Arguments | Shape::Named(_) | Shape::MapOr(..) => "a map".into(),
    }
}
