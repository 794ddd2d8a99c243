//! Writing to the terminal. Results go to stdout; progress and errors go to stderr.
//!
//! Text may carry colour, which is stripped unless the stream is a terminal and `NO_COLOR` is unset.
//! Whatever comes from a file, a broker or a message goes through [`escape`] first.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write as _};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::failure::{Failure, Result};

pub(crate) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const NOTE: Style = AnsiColor::Cyan.on_default();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

/// The `--json` flag of a report.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON, for scripts
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints `report` as JSON, or else the text that `human` makes of it.
    pub(crate) fn print<T: Serialize>(
        self,
        report: &T,
        human: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if self.json { print_json(report) } else { print(&human(report)) }
    }
}

pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints a whole report, ending in a newline. A closed pipe leaves the exit code as it is.
pub(crate) fn print(text: &str) -> Result<()> {
    unless_closed(write_line(text))
}

/// Prints a body as it is, unless a terminal would act on it.
pub(crate) fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        return print(&escape_lines(&String::from_utf8_lossy(bytes).replace("\r\n", "\n")));
    }
    unless_closed(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

fn unless_closed(written: io::Result<()>) -> Result<()> {
    written.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(cannot_write(&error)),
    })
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(Failure::usage)?;
    print(&escape_json(&json))
}

/// Prints one item of many. A closed pipe ends the command quietly.
pub(crate) fn stream(text: &str) -> Result<()> {
    write_line(text).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::closed_pipe(),
        _ => cannot_write(&error),
    })
}

/// Prints a line on stderr.
pub(crate) fn note(text: &str) {
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}

fn write_line(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    if !text.is_empty() && !text.ends_with('\n') {
        stdout.write_all(b"\n")?;
    }
    stdout.flush()
}

fn cannot_write(error: &io::Error) -> Failure {
    Failure::usage(format!("cannot write to standard output: {error}"))
}

/// Spells out whatever could move the cursor, start a line or reorder the text around it.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    replace(text, is_control, |out, c| write!(out, "{}", c.escape_default()))
}

/// Like [`escape`], for text whose line breaks are our own.
pub(crate) fn escape_lines(text: &str) -> String {
    text.split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// Escapes the control characters that JSON allows in a string, keeping its value.
pub(crate) fn escape_json(json: &str) -> Cow<'_, str> {
    replace(json, |c| c != '\n' && is_control(c), |out, c| write!(out, "\\u{:04x}", u32::from(c)))
}

fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(
    text: &str,
    is_unsafe: impl Fn(char) -> bool,
    spell: impl Fn(&mut String, char) -> std::fmt::Result,
) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            spell(&mut out, c).expect("writing to a string cannot fail");
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(escape("é\x1b[2J\r\n\u{9b}\u{202e}"), r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let text = "a\u{7f}\u{9b}\u{202e}\n";
        let json = serde_json::to_string(text).unwrap();
        assert!(escape_json(&json).is_ascii());
        assert_eq!(serde_json::from_str::<String>(&escape_json(&json)).unwrap(), text);
    }
}
