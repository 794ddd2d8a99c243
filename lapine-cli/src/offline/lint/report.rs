//! Prints findings for people, for scripts and for GitHub.

use std::sync::Arc;

use lapine_topology::diff::plural;
use lapine_topology::{Diagnostic, InvalidTopology, Level, Rule, Source};
use serde::Serialize;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::output::{self, escape, escape_lines};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    /// As rustc prints errors
    #[default]
    Human,
    /// One JSON document
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Default)]
pub(super) struct Report {
    findings: Vec<(Arc<Source>, Diagnostic)>,
    has_invalid_file: bool,
    /// How many of each kind of file were checked.
    pub topologies: usize,
    pub sources: usize,
}

pub(super) struct Summary {
    pub errors: usize,
    pub warnings: usize,
}

#[derive(Serialize)]
struct Finding<'r> {
    level: &'static str,
    rule: Option<&'static str>,
    message: &'r str,
    help: Option<&'r str>,
    file: &'r str,
    line: usize,
    column: usize,
    end_line: usize,
    end_column: usize,
}

impl Report {
    pub(super) fn add(&mut self, source: &Arc<Source>, diagnostic: Diagnostic) {
        self.findings.push((Arc::clone(source), diagnostic));
    }

    pub(super) fn add_invalid(&mut self, invalid: &InvalidTopology) {
        self.has_invalid_file = true;
        invalid.diagnostics.iter().for_each(|error| self.add(&invalid.source, error.clone()));
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.has_invalid_file |= other.has_invalid_file;
        self.topologies += other.topologies;
        self.sources += other.sources;
    }

    /// Prints the findings, then fails if a topology was invalid.
    pub(super) fn print(mut self, format: Format) -> Result<Summary> {
        self.findings
            .sort_by(|(a, x), (b, y)| (&a.name, x.span.start).cmp(&(&b.name, y.span.start)));
        let errors = self.findings.iter().filter(|(_, found)| found.level == Level::Error).count();
        let warnings = self.findings.len() - errors;
        let summary = format!(
            "Checked {} and {}: {}, {}.",
            plural(self.topologies as u64, "topology file"),
            plural(self.sources as u64, "Rust file"),
            plural(errors as u64, "error"),
            plural(warnings as u64, "warning"),
        );
        let findings = || self.findings.iter().map(|(source, found)| Finding::new(source, found));
        match format {
            Format::Human => {
                let rendered = self
                    .findings
                    .iter()
                    .map(|(source, found)| found.render_in_colour(source) + "\n\n");
                let text = rendered.collect::<String>() + &summary;
                if self.has_invalid_file {
                    return Err(Failure::invalid(text));
                }
                output::print(&text)?;
            }
            Format::Json => output::print_json(&json!({
                "errors": errors,
                "warnings": warnings,
                "findings": findings().collect::<Vec<_>>(),
            }))?,
            Format::Github => {
                output::print(
                    &(findings().map(|f| f.annotation()).collect::<String>() + &summary),
                )?;
            }
        }
        if self.has_invalid_file {
            return Err(Failure::usage("a topology file is invalid; see the findings"));
        }
        Ok(Summary { errors, warnings })
    }
}

impl<'r> Finding<'r> {
    fn new(source: &'r Source, found: &'r Diagnostic) -> Self {
        let (start, end) = (source.position(found.span.start), source.position(found.span.end));
        Self {
            level: if found.level == Level::Error { "error" } else { "warning" },
            rule: found.rule.map(Rule::name),
            message: &found.message,
            help: found.help.as_deref(),
            file: &source.name,
            line: start.line,
            column: start.column,
            end_line: end.line,
            end_column: end.column,
        }
    }

    /// A workflow command. Its text escapes `%` and line breaks, and a property `:` and `,` too.
    fn annotation(&self) -> String {
        let Self { level, line, end_line, column, end_column, .. } = self;
        let data = |text: &str| escape_lines(text).replace('%', "%25").replace('\n', "%0A");
        let file = data(self.file).replace(':', "%3A").replace(',', "%2C");
        let columns = if line == end_line {
            format!(",col={column},endColumn={end_column}")
        } else {
            String::new()
        };
        let title = self.rule.unwrap_or("lapine");
        let help = self.help.map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        let text = data(&format!("{}{help}", escape(self.message)));
        format!(
            "::{level} file={file},line={line},endLine={end_line}{columns},title={title}::{text}\n"
        )
    }
}
