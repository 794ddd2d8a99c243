//! A problem and its place, shown as rustc would show it.

use std::borrow::Cow;

use annotate_snippets::{AnnotationKind, Renderer, Snippet};

use crate::rule::{Level, Rule};
use crate::source::{Source, Span};

/// How many bytes of a long line are shown on each side of a problem's start.
const CONTEXT: usize = 400;

/// One problem in a topology or in Rust code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// How bad it is.
    pub level: Level,
    /// The lint rule that found it; `None` for what no `allow` can silence.
    pub rule: Option<Rule>,
    /// What is wrong.
    pub message: String,
    /// The text to change.
    pub span: Span,
    /// What to do about it. It may have several lines.
    pub help: Option<String>,
}

impl Diagnostic {
    /// An error that belongs to no rule.
    pub fn error(span: &Span, message: impl Into<String>) -> Self {
        let (message, span) = (message.into(), span.clone());
        Self { level: Level::Error, rule: None, message, span, help: None }
    }

    /// A breach of `rule`.
    pub fn of_rule(rule: Rule, span: &Span, message: impl Into<String>) -> Self {
        Self { level: rule.level(), rule: Some(rule), ..Self::error(span, message) }
    }

    /// Adds the next step.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The message, the underlined line of `source` and the help, with no final line break.
    pub fn render(&self, source: &Source) -> String {
        self.render_with(&Renderer::plain(), source)
    }

    /// As [`Self::render`], in a terminal's colours.
    pub fn render_in_colour(&self, source: &Source) -> String {
        self.render_with(&Renderer::styled(), source)
    }

    fn render_with(&self, renderer: &Renderer, source: &Source) -> String {
        let text = &source.text;
        let (number, line) = source.line_at(self.span.start);
        let within_line = |at: usize| text.floor_char_boundary(at.clamp(line.start, line.end));
        let start = within_line(self.span.start);
        let last = within_line(start + CONTEXT);
        let end = within_line(self.span.end).clamp(start, last);
        let first = within_line(start.saturating_sub(CONTEXT));
        let [before, marked, after] = [first..start, start..end, end..last]
            .map(|part| text[part].replace(is_hidden, "\u{fffd}"));
        let snippet = Snippet::source(format!("{before}{marked}{after}"))
            .line_start(number)
            .path(printable(&source.name))
            .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()));
        let level = match self.level {
            Level::Error => annotate_snippets::Level::ERROR,
            Level::Warning => annotate_snippets::Level::WARNING,
        };
        let mut title = level.primary_title(printable(&self.message));
        if let Some(rule) = self.rule {
            title = title.id(rule.name());
        }
        let help = self.help.as_ref().map(|help| {
            let lines: Vec<_> = help.split('\n').map(printable).collect();
            annotate_snippets::Level::HELP.message(lines.join("\n"))
        });
        renderer.render(&[title.element(snippet).elements(help)])
    }
}

/// Whether a terminal would act on this character, or reorder text for it, and not show it.
fn is_hidden(c: char) -> bool {
    c.is_control() && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with its control characters escaped, so that it is safe on one line of a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let show = |c: char| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(show).collect::<String>().into()
}
