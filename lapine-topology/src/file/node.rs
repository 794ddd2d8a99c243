//! A YAML value with its place. A scalar stays as typed until a field asks for a type.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::source::{Span, Spanned};

/// Cheap to clone, so that an alias costs nothing until it is read.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// Nothing was written.
    Empty,
    /// An error has been reported here already.
    Broken,
    Scalar {
        text: Rc<str>,
        quoted: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub name: Spanned<String>,
    pub node: Node,
    /// The field that a misspelt name is read as, so that one typo gives one error.
    pub meant: Cell<Option<&'static str>>,
}

impl Node {
    /// Whether it is empty, `~` or `null`.
    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Value::Empty)
            || matches!(self.plain(), Some("~" | "null" | "Null" | "NULL"))
    }

    /// The text of a scalar with no quotes.
    pub(super) fn plain(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, quoted: false } => Some(text),
            _ => None,
        }
    }

    pub(super) fn str(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub(super) fn text(&self) -> Option<Spanned<String>> {
        Some(Spanned { value: self.str()?.to_owned(), span: self.span.clone() })
    }

    pub(super) fn flag(&self) -> Option<bool> {
        match self.plain()? {
            "true" | "True" | "TRUE" => Some(true),
            "false" | "False" | "FALSE" => Some(false),
            _ => None,
        }
    }

    pub(super) fn integer<T: std::str::FromStr>(&self) -> Option<T> {
        self.plain()?.parse().ok()
    }

    pub(super) fn duration(&self) -> Option<Duration> {
        humantime::parse_duration(self.str()?).ok()
    }

    /// The items of a list. One value alone counts as a list of it.
    pub(super) fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries of a map; none for anything else.
    pub(super) fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(super) fn entry(&self, field: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.meant.get().unwrap_or(&entry.name) == field)
    }

    pub(super) fn get(&self, field: &str) -> Option<&Self> {
        self.entry(field).map(|entry| &entry.node)
    }

    /// The entries of the map under `field`.
    pub(super) fn section(&self, field: &str) -> &[Entry] {
        self.get(field).map_or(&[], Self::entries)
    }

    /// The texts in the list under `field`.
    pub(super) fn texts(&self, field: &str) -> Vec<Spanned<String>> {
        self.get(field).into_iter().flat_map(Self::items).filter_map(Self::text).collect()
    }
}
