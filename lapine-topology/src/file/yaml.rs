//! Builds the tree from the YAML parser's events, with anchors, merge keys and limits.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle, Tag};

use super::node::{Entry, Node, Value};
use super::{Errors, MAX_BYTES, syntax, too_large};
use crate::diagnostic::Diagnostic;
use crate::source::{Source, Span, Spanned};

const MAX_DEPTH: usize = 32;
/// How many values all the aliases of a file may stand for.
const MAX_REPEATED: usize = 1_000_000;
/// A long text counts as one value for each of this many bytes.
const BYTES_PER_VALUE: usize = 64;

/// A finished node, with the size that it has once its aliases are expanded.
#[derive(Clone)]
struct Built {
    node: Node,
    values: usize,
    depth: usize,
}

/// A list or a map whose end is still to come.
struct Open {
    start: usize,
    anchor: usize,
    is_flow_list: bool,
    children: Vec<Node>,
    values: usize,
    depth: usize,
}

struct Builder<'a> {
    source: &'a Source,
    errors: &'a mut Errors,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    repeated: usize,
    /// Where the last written value or bracket ends.
    reached: usize,
    root: Option<Node>,
}

/// The file's one document, or `None` after an error that leaves nothing to check.
pub(super) fn parse(source: &Source, errors: &mut Errors) -> Option<Node> {
    if source.text.len() > MAX_BYTES {
        errors.add(&(0..0), too_large(), "give each vhost a file of its own");
        return None;
    }
    let (open, anchors) = (Vec::new(), HashMap::new());
    let mut builder =
        Builder { source, errors, open, anchors, repeated: 0, reached: 0, root: None };
    let options = granit_parser::options! { emit_unresolved_aliases: true };
    for event in Parser::new_from_str_with_options(&source.text, options) {
        let event = event.map_err(|error| syntax::explain(&error, source, builder.reached));
        let taken = event.and_then(|(event, span)| {
            let [start, end] = [span.start, span.end].map(|at| syntax::offset(&at, source));
            builder.take(event, start..end.max(start))
        });
        if let Err(fatal) = taken {
            errors.0.push(fatal);
            return None;
        }
    }
    Some(builder.root.unwrap_or(Node { span: 0..0, value: Value::Empty }))
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Diagnostic> {
        if self.open.last().is_some_and(|open| open.is_flow_list) && self.reached < span.start {
            self.errors.0.extend(syntax::lost_hash(&self.source.text, self.reached..span.start));
        }
        let previous = self.reached;
        self.reached = self.reached.max(span.end);
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            let message = format!("YAML reads `{}` as a tag", tag.original());
            self.errors.add(&span, message, "remove it, or put the whole value in quotes");
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = tag.as_deref().and_then(Tag::core_suffix) == Some("str");
                let quoted = !matches!(style, ScalarStyle::Plain { .. }) || is_text;
                if matches!(style, ScalarStyle::Plain { implicit: true, .. }) {
                    self.reached = previous;
                    return self.leaf(Value::Empty, span, anchor_id);
                }
                self.leaf(Value::Scalar { text: value.into(), quoted }, span, anchor_id)
            }
            Event::UnresolvedAlias { .. } => {
                self.errors.0.push(syntax::unknown_alias(&self.source.text, &span));
                self.leaf(Value::Broken, span, 0)
            }
            Event::Alias { anchor_id, .. } => self.repeat(anchor_id, &span),
            Event::SequenceStart { style, anchor_id, .. } => {
                self.begin(&span, anchor_id, style == StructureStyle::Flow)
            }
            Event::MappingStart { anchor_id, .. } => self.begin(&span, anchor_id, false),
            Event::SequenceEnd { .. } => self.end(&span, |_, items| Value::List(items.into())),
            Event::MappingEnd { .. } => self.end(&span, Self::map),
            _ => Ok(()),
        }
    }

    fn leaf(&mut self, value: Value, span: Span, anchor: usize) -> Result<(), Diagnostic> {
        let values = 1 + span.len() / BYTES_PER_VALUE;
        self.place(Built { node: Node { span, value }, values, depth: 0 }, anchor)
    }

    fn repeat(&mut self, anchor: usize, span: &Span) -> Result<(), Diagnostic> {
        let Some(built) = self.anchors.get(&anchor).cloned() else {
            let error = Diagnostic::error(span, "this alias stands inside its own anchor");
            return Err(error.help("a value cannot contain itself"));
        };
        self.repeated += built.values;
        if self.repeated > MAX_REPEATED {
            let message = format!("aliases may repeat at most {MAX_REPEATED} values in all");
            return Err(Diagnostic::error(span, message).help("use fewer aliases inside anchors"));
        }
        self.check_depth(built.depth, span)?;
        self.place(built, 0)
    }

    fn check_depth(&self, added: usize, span: &Span) -> Result<(), Diagnostic> {
        if self.open.len() + added > MAX_DEPTH { Err(too_deep(span)) } else { Ok(()) }
    }

    fn begin(&mut self, span: &Span, anchor: usize, is_flow_list: bool) -> Result<(), Diagnostic> {
        self.check_depth(1, span)?;
        let (start, children) = (span.start, Vec::new());
        self.open.push(Open { start, anchor, is_flow_list, children, values: 1, depth: 1 });
        Ok(())
    }

    fn end(
        &mut self,
        span: &Span,
        make: impl FnOnce(&mut Self, Vec<Node>) -> Value,
    ) -> Result<(), Diagnostic> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let node = Node { span: open.start..span.end, value: make(self, open.children) };
        self.place(Built { node, values: open.values, depth: open.depth }, open.anchor)
    }

    fn place(&mut self, built: Built, anchor: usize) -> Result<(), Diagnostic> {
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        if let Some(parent) = self.open.last_mut() {
            parent.values += built.values;
            parent.depth = parent.depth.max(built.depth + 1);
            parent.children.push(built.node);
        } else if !built.node.is_null() {
            if self.root.is_some() {
                let error = Diagnostic::error(&built.node.span, "a topology is one YAML document");
                return Err(
                    error.help("remove the `---` above, and list every vhost under one `vhosts`")
                );
            }
            self.root = Some(built.node);
        }
        Ok(())
    }

    /// Pairs names with values. A map's own entries win over merged ones, and earlier over later.
    fn map(&mut self, children: Vec<Node>) -> Value {
        let mut seen = HashMap::<&str, usize>::new();
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        for [key, node] in children.as_chunks().0 {
            let Value::Scalar { text, quoted } = &key.value else {
                if !matches!(key.value, Value::Broken) {
                    self.errors.add(
                        &key.span,
                        "expected a name",
                        "if this is one, put it in quotes",
                    );
                }
                continue;
            };
            if &**text == "<<" && !quoted {
                merged.extend(node.items());
            } else if let Some(&first) = seen.get(&**text) {
                let (line, _) = self.source.line_at(first);
                let help = format!("it is first on line {line}; merge the two, or rename one");
                self.errors.add(&key.span, format!("`{text}` appears twice"), help);
            } else {
                seen.insert(text, key.span.start);
                let name = Spanned { value: text.to_string(), span: key.span.clone() };
                entries.push(Entry { name, node: node.clone(), meant: Cell::default() });
            }
        }
        let mut taken: HashSet<&str> = seen.into_keys().collect();
        for map in merged {
            if !matches!(map.value, Value::Map(_) | Value::Broken) {
                self.errors.add(&map.span, "`<<` merges only maps", "write `<<: *anchor_of_a_map`");
            }
            entries.extend(map.entries().iter().filter(|e| taken.insert(&e.name)).cloned());
        }
        Value::Map(entries.into())
    }
}

pub(super) fn too_deep(span: &Span) -> Diagnostic {
    Diagnostic::error(span, format!("lists and maps may nest at most {MAX_DEPTH} deep"))
        .help("look for brackets that are never closed")
}
