//! How a command ends, and the exit code for each ending.

use std::fmt::Display;
use std::process::ExitCode;

use crate::output::{self, ERROR, escape_lines, paint};

/// What every command returns.
pub(crate) type Result<T = Outcome> = std::result::Result<T, Failure>;

/// The verdict of a command that did its job and printed its report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Exit 0.
    Fine,
    /// Exit 1.
    Findings,
}

impl Outcome {
    pub(crate) fn findings_if(found: bool) -> Self {
        if found { Self::Findings } else { Self::Fine }
    }
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Fine => Self::SUCCESS,
            Outcome::Findings => Self::FAILURE,
        }
    }
}

/// Why a command stopped early.
#[derive(Debug)]
pub(crate) struct Failure {
    code: u8,
    /// Ready for stderr: escaped, and in colour that is stripped where it is not wanted.
    text: String,
}

impl Failure {
    /// Exit 1: the command was right, and the answer is no.
    pub(crate) fn findings(message: impl Display) -> Self {
        Self::new(1, message)
    }

    /// Exit 2: bad usage, or a file that cannot be used.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(2, message)
    }

    /// Exit 2, with diagnostics that are rendered and escaped already.
    pub(crate) fn invalid(rendered: String) -> Self {
        Self { code: 2, text: rendered }
    }

    /// Exit 3: the broker is unreachable or refused us.
    pub(crate) fn broker(message: impl Display) -> Self {
        Self::new(3, message)
    }

    /// Exit 0 with no message: the reader has all that it wants.
    pub(crate) fn closed_pipe() -> Self {
        Self { code: 0, text: String::new() }
    }

    /// Adds a line about what happened before the failure.
    pub(crate) fn and(self, note: impl Display) -> Self {
        Self { text: format!("{}\n{}", self.text, escape_lines(&note.to_string())), ..self }
    }

    fn new(code: u8, message: impl Display) -> Self {
        let text = format!("{}: {}", paint(ERROR, "error"), escape_lines(&message.to_string()));
        Self { code, text }
    }

    pub(crate) fn report(self) -> ExitCode {
        if !self.text.is_empty() {
            output::note(self.text.trim_end());
        }
        ExitCode::from(self.code)
    }
}
