//! Says what a YAML syntax error means in a topology, where `#`, `*` and `{` are part of keys.

use granit_parser::{ErrorKind, Marker, ScanError};

use super::yaml::too_deep;
use crate::diagnostic::Diagnostic;
use crate::source::{Source, Span};

/// Enough text to hold any routing key.
const KEY_WINDOW: usize = 300;

pub(super) fn offset(marker: &Marker, source: &Source) -> usize {
    source.text.floor_char_boundary(marker.byte_offset().unwrap_or(source.text.len()))
}

/// Explains `error`. The parser had made sense of the text up to `reached`.
pub(super) fn explain(error: &ScanError, source: &Source, reached: usize) -> Diagnostic {
    let text = &source.text;
    let at = offset(error.marker(), source);
    let here = at..text.ceil_char_boundary(at + 1);
    let (_, line) = source.line_at(at);
    let plain = Diagnostic::error(&here, format!("invalid YAML: {}", error.info()));
    let suspect = source.line_at(reached.min(at)).1.start..line.end;
    let indent = text[line.clone()].split(|c| c != ' ' && c != '\t').next().unwrap_or_default();
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(&here),
        ErrorKind::MissingAnchorOrAliasName if text[at..].starts_with('*') => {
            unknown_alias(text, &here)
        }
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => tab(text, line.start, at),
        _ if indent.contains('\t') => tab(text, line.start, at),
        _ => (lost_hash(text, suspect.clone()).or_else(|| bare_placeholder(text, suspect)))
            .or_else(|| false_space(source, &line))
            .unwrap_or_else(|| {
                plain.help("check the indentation, colons, quotes and brackets here")
            }),
    }
}

fn tab(text: &str, line_start: usize, at: usize) -> Diagnostic {
    let at = text[line_start..].find('\t').map_or(at, |found| line_start + found);
    Diagnostic::error(&(at..at + 1), "YAML does not allow a tab here").help("indent with spaces")
}

/// Finds a space that YAML takes for a letter, as in text copied from a web page. The parser may
/// read on, and stop only in the next line.
fn false_space(source: &Source, line: &Span) -> Option<Diagnostic> {
    let (text, start) = (&source.text, source.line_at(line.start.saturating_sub(1)).1.start);
    let spaces = text[start..line.end].match_indices(|c: char| c.is_whitespace() && !c.is_ascii());
    let mut spans = spaces.map(|(at, space)| start + at..start + at + space.len());
    let span = spans.find(|span| text[..span.start].ends_with([':', '-', ' ', '\n']))?;
    let message = "YAML does not count this character as a space";
    Some(Diagnostic::error(&span, message).help("replace it with an ordinary space"))
}

/// The routing key that starts at `start`, as its author saw it.
fn key_at(text: &str, start: usize) -> Span {
    let mut braces = 0;
    let mut ends = |c: char| {
        braces += i32::from(c == '{') - i32::from(c == '}');
        braces < 0 || c.is_whitespace() || matches!(c, ',' | ']' | ':')
    };
    let window = &text[start..text.floor_char_boundary(start + KEY_WINDOW)];
    start..start + window.find(&mut ends).unwrap_or(window.len())
}

fn needs_quotes(text: &str, key: &Span, message: &str) -> Diagnostic {
    Diagnostic::error(key, message).help(format!("put it in quotes: \"{}\"", &text[key.clone()]))
}

fn comment(text: &str, start: usize) -> Diagnostic {
    needs_quotes(text, &key_at(text, start), "YAML reads an unquoted `#` as the start of a comment")
}

/// Finds a comment in `within` that was meant as a pattern in a list, such as `[a.b, #.c]`.
pub(super) fn lost_hash(text: &str, within: Span) -> Option<Diagnostic> {
    let mut start = within.start;
    for line in text[within].split_inclusive('\n') {
        let opens = |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with([' ', '[', ',']);
        if let Some((at, _)) = line.match_indices('#').find(opens) {
            let rest = &line[at + 1..];
            let has_word = rest.strip_prefix('.').is_some_and(|word| !word.starts_with(['.', ' ']));
            if has_word || rest.trim_start().starts_with([',', ']', '}']) {
                return Some(comment(text, start + at));
            }
        }
        start += line.len();
    }
    None
}

/// Finds the comment that stands where a value under `name` should be. The parser missed it at `at`.
pub(super) fn hash_for_value(text: &str, name: &Span, at: usize) -> Option<Diagnostic> {
    let lines = text.get(name.end..at).unwrap_or_default().rsplit('\n');
    let item = lines.scan(at + 1, |start, line| {
        *start -= line.len() + 1;
        Some((*start, line))
    });
    let last_item =
        item.filter(|(_, line)| line.trim_start().starts_with('-')).map(|(start, _)| start);
    last_item.take(1).chain([at, name.end]).find_map(|start| {
        let rest = text[start..].trim_start_matches([':', '-', ' ', '\t']);
        rest.starts_with('#').then(|| comment(text, text.len() - rest.len()))
    })
}

pub(super) fn unknown_alias(text: &str, span: &Span) -> Diagnostic {
    let key = key_at(text, span.start);
    let name = text[key.clone()].trim_start_matches('*');
    if name.is_empty() || name.contains('.') {
        return needs_quotes(text, &key, "YAML reads an unquoted `*` as the start of an alias");
    }
    Diagnostic::error(&key, format!("there is no anchor `&{name}` above this alias"))
        .help(format!("define it first or, if this is a pattern, put it in quotes: \"*{name}\""))
}

/// Finds a key such as `stock.{region}.low` with no quotes, in a place where `{` opens a map.
fn bare_placeholder(text: &str, within: Span) -> Option<Diagnostic> {
    let is_separator = |c: char| c.is_whitespace() || matches!(c, ',' | '[' | ']');
    let (mut start, mut in_flow) = (within.start, false);
    for word in text[within].split_inclusive(is_separator) {
        let is_key = word.contains(".{") || word.contains("}.");
        if is_key && !word.contains(['"', '\'']) && (in_flow || word.starts_with('{')) {
            let message = "YAML reads an unquoted `{` here as the start of a map";
            return Some(needs_quotes(text, &key_at(text, start), message));
        }
        in_flow = word.ends_with(['[', ',']) || in_flow && word.trim().is_empty();
        start += word.len();
    }
    None
}
