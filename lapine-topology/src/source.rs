//! Text and places in it.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::OnceLock;

/// A file that diagnostics point into.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The path, as messages show it.
    pub name: String,
    /// The whole text.
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

/// A place as an editor shows it, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The character in that line.
    pub column: usize,
}

impl Source {
    /// The file `name`, which holds `text`. A byte-order mark is dropped.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Self { name: name.into(), text, line_starts: OnceLock::new() }
    }

    /// Where the byte at `offset` stands.
    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let (line, span) = self.line_at(offset);
        Position { line, column: self.text[span.start..offset].chars().count() + 1 }
    }

    /// The number and the extent of the line that holds `offset`, without its line break.
    pub(crate) fn line_at(&self, offset: usize) -> (usize, Span) {
        let starts = self.line_starts.get_or_init(|| {
            let breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(breaks).collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        let (start, end) = (starts[line - 1], *starts.get(line).unwrap_or(&self.text.len()));
        (line, start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len())
    }
}

/// A range of bytes in a [`Source`].
pub type Span = Range<usize>;

/// A value and where it was written.
#[derive(Clone, Debug, Default)]
pub struct Spanned<T> {
    /// What was written.
    pub value: T,
    /// Where; empty for a value that no file holds.
    pub span: Span,
}

impl<T> From<T> for Spanned<T> {
    fn from(value: T) -> Self {
        Self { value, span: 0..0 }
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// The place takes no part, so that two spellings of one file compare equal.
impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: fmt::Display> fmt::Display for Spanned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
