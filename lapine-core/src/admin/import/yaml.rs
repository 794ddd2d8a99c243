//! Writes vhosts as a person would: nothing that is the default, and quotes only where needed.

use lapine_topology::layout::short_duration;
use lapine_topology::{Arguments, Binding, Exchange, Policy, Queue, Role, Rule, Spanned, Vhost};
use serde_json::Value;

const LINE_WIDTH: usize = 100;

/// Part of a list of vhosts: the position of the vhost, then that of the entry in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Vhost(usize),
    Exchange(usize, usize),
    Queue(usize, usize),
    Policy(usize, usize),
    Deletion(usize, usize),
}

/// The text, and the offset at which each place starts.
pub(super) fn write(vhosts: &[Vhost]) -> (String, Vec<(usize, Place)>) {
    let mut out = Writer::default();
    out.line(0, "vhosts:");
    for (index, vhost) in vhosts.iter().enumerate() {
        out.places.push((out.text.len(), Place::Vhost(index)));
        let is_empty = *vhost == Vhost { name: vhost.name.clone(), ..Vhost::default() };
        out.line(1, &format!("{}:{}", scalar(&vhost.name), if is_empty { " {}" } else { "" }));
        out.section("exchanges", &vhost.exchanges, |at| Place::Exchange(index, at), exchange);
        out.section("queues", &vhost.queues, |at| Place::Queue(index, at), queue);
        out.section("policies", &vhost.policies, |at| Place::Policy(index, at), policy);
        let deletion = |name: &Spanned<String>| vec![format!("- {}", scalar(name))];
        out.section(
            "delete_queues",
            &vhost.delete_queues,
            |at| Place::Deletion(index, at),
            deletion,
        );
    }
    (out.text, out.places)
}

#[derive(Default)]
struct Writer {
    text: String,
    places: Vec<(usize, Place)>,
}

impl Writer {
    fn line(&mut self, depth: usize, line: &str) {
        self.text.extend(["  ".repeat(depth).as_str(), line, "\n"]);
    }

    fn section<T>(
        &mut self,
        title: &str,
        entries: &[T],
        place: impl Fn(usize) -> Place,
        lines: impl Fn(&T) -> Vec<String>,
    ) {
        if !entries.is_empty() {
            self.line(2, &format!("{title}:"));
        }
        for (at, entry) in entries.iter().enumerate() {
            self.places.push((self.text.len(), place(at)));
            lines(entry).iter().for_each(|line| self.line(3, line));
        }
    }
}

/// The lines of one map.
#[derive(Default)]
struct Fields(Vec<String>);

impl Fields {
    fn text(mut self, name: &str, value: Option<String>) -> Self {
        self.0.extend(value.map(|value| format!("{name}: {value}")));
        self
    }

    fn unless_default<T: PartialEq + ToString>(self, name: &str, value: T, default: T) -> Self {
        self.text(name, (value != default).then(|| value.to_string()))
    }

    fn nested(mut self, name: &str, lines: Vec<String>) -> Self {
        if !lines.is_empty() {
            self.0.extend(Self(lines).under(name));
        }
        self
    }

    fn arguments(self, name: &str, arguments: &Arguments) -> Self {
        self.nested(name, arguments.iter().map(entry).collect())
    }

    fn bindings(self, bindings: &[Binding]) -> Self {
        let item = |Binding { key, arguments, .. }: &Binding| match arguments.is_empty() {
            true => scalar(key),
            false => format!("{{key: {}, arguments: {}}}", scalar(key), flow_map(arguments)),
        };
        let by_source = bindings.chunk_by(|a, b| a.source == b.source).flat_map(|bindings| {
            let (source, items) = (&bindings[0].source, Vec::from_iter(bindings.iter().map(item)));
            let inline = match bindings {
                [only] if only.arguments.is_empty() => scalar(&only.key),
                _ => list(items.iter().cloned()),
            };
            let line = format!("{}: {inline}", scalar(source));
            match items.len() == 1 || line.len() + 10 <= LINE_WIDTH {
                true => vec![line],
                false => Self(items.iter().map(|item| format!("- {item}")).collect()).under(source),
            }
        });
        self.nested("bindings", by_source.collect())
    }

    fn allow(self, rules: &[Rule]) -> Self {
        let names = rules.iter().map(|rule| rule.name().to_owned());
        self.text("allow", (!rules.is_empty()).then(|| list(names)))
    }

    fn under(self, name: &str) -> Vec<String> {
        let head = format!("{}:{}", scalar(name), if self.0.is_empty() { " {}" } else { "" });
        std::iter::once(head).chain(self.0.into_iter().map(|line| format!("  {line}"))).collect()
    }
}

fn exchange(exchange: &Exchange) -> Vec<String> {
    let default = Exchange::new(exchange.name.clone());
    Fields::default()
        .unless_default("type", scalar(exchange.kind.as_str()), scalar(default.kind.as_str()))
        .unless_default("durable", exchange.durable, default.durable)
        .unless_default("auto_delete", exchange.auto_delete, default.auto_delete)
        .unless_default("internal", exchange.internal, default.internal)
        .arguments("arguments", &exchange.arguments)
        .bindings(&exchange.bindings)
        .allow(&exchange.allow)
        .under(&exchange.name)
}

fn queue(queue: &Queue) -> Vec<String> {
    let default = Queue::new(queue.name.clone(), None, queue.role.clone());
    let retry = |queue: &Queue| list(queue.retry.iter().copied().map(short_duration));
    let serves = match &queue.role {
        Role::Requests(keys) => Some(list(keys.iter().map(|key| scalar(key)))),
        _ => None,
    };
    Fields::default()
        .text("service", queue.service_name().map(scalar))
        .text("serves", serves)
        .unless_default("type", queue.kind.as_str(), default.kind.as_str())
        .unless_default("durable", queue.durable, default.durable)
        .unless_default("auto_delete", queue.auto_delete, default.auto_delete)
        .unless_default("retry", retry(queue), retry(&default))
        .arguments("arguments", &queue.arguments)
        .bindings(&queue.bindings)
        .allow(&queue.allow)
        .under(&queue.name)
}

fn policy(policy: &Policy) -> Vec<String> {
    Fields::default()
        .text("pattern", Some(scalar(&policy.pattern)))
        .text("apply_to", Some(scalar(&policy.apply_to)))
        .unless_default("priority", policy.priority, 0)
        .text("definition", Some(flow_map(&policy.definition)))
        .under(&policy.name)
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

fn entry((name, value): (&String, &Value)) -> String {
    format!("{}: {}", scalar(name), flow(value))
}

fn flow_map<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    format!("{{{}}}", entries.into_iter().map(entry).collect::<Vec<_>>().join(", "))
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => list(items.iter().map(flow)),
        Value::Object(entries) => flow_map(entries),
        other => other.to_string(),
    }
}

/// Text that every YAML reader takes for text, and for just this text.
fn scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '/' || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "._-/@".contains(c))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
        {
            format!("\\u{:04x}", u32::from(c))
        }
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
