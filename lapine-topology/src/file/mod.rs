//! From the text of `topology.yml` to a [`Topology`].
//!
//! [`yaml`] builds a tree with spans, [`shape`] checks it against the description in [`format`],
//! and [`read`] turns it into the model. Each goes on past an error, so one run reports them all.

mod arguments;
mod format;
mod json;
mod names;
mod node;
mod queue;
mod read;
mod references;
mod schema;
mod shape;
mod syntax;
mod yaml;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use json::yaml_to_json;
pub use schema::json_schema;

use crate::diagnostic::{Diagnostic, printable};
use crate::model::Topology;
use crate::source::{Source, Span};

const MAX_MEBIBYTES: usize = 16;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;

/// Everything that makes a topology file invalid. It prints as rustc's errors do.
#[derive(Clone)]
#[non_exhaustive]
pub struct InvalidTopology {
    /// The file.
    pub source: Arc<Source>,
    /// Its errors, in the file's order.
    pub diagnostics: Vec<Diagnostic>,
}

/// Why [`Topology::load`] failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file could not be read as text.
    #[error("cannot read {}: {cause}{}", printable(&path.to_string_lossy()), next_step(cause))]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is not a valid topology.
    #[error(transparent)]
    Invalid(#[from] InvalidTopology),
}

fn next_step(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound => "; check the path, or write a first topology with `lapine init`",
        io::ErrorKind::InvalidData => "; save it as UTF-8",
        io::ErrorKind::IsADirectory => "; name the topology.yml in it",
        _ => "",
    }
}

fn too_large() -> String {
    format!("a topology may have at most {MAX_MEBIBYTES} MiB")
}

impl Topology {
    /// Reads a topology from `text`. Errors call the file `name`.
    ///
    /// ```
    /// use lapine_topology::Topology;
    ///
    /// let topology = Topology::parse("topology.yml", "vhosts: {shop: {queues: {mail: }}}")?;
    /// assert!(topology.vhosts[0].queue("mail").is_some());
    /// # Ok::<(), lapine_topology::InvalidTopology>(())
    /// ```
    pub fn parse(name: &str, text: &str) -> Result<Self, InvalidTopology> {
        let source = Arc::new(Source::new(name, text));
        let mut errors = Errors::default();
        let mut topology = Self::default();
        if let Some(root) = yaml::parse(&source, &mut errors) {
            shape::check(&root, &source.text, &mut errors);
            topology = read::topology(&root, &mut errors);
        }
        errors.into_result(&source)?;
        Ok(Self { source, ..topology })
    }

    /// Reads the topology file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let source = Source::load(path.as_ref())?;
        Ok(Self::parse(&source.name, &source.text)?)
    }
}

impl Source {
    /// Reads the text of a topology file.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let text = read_text(path).map_err(|cause| LoadError::Read { path: path.into(), cause })?;
        Ok(Self::new(path.to_string_lossy(), &text))
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut limited = File::open(path)?.take(MAX_BYTES as u64 + 1);
    let text = io::read_to_string(&mut limited);
    if limited.limit() == 0 { Err(io::Error::other(too_large())) } else { text }
}

/// The errors found so far.
#[derive(Default)]
struct Errors(Vec<Diagnostic>);

impl Errors {
    fn into_result(self, source: &Arc<Source>) -> Result<(), InvalidTopology> {
        let Self(mut diagnostics) = self;
        if diagnostics.is_empty() {
            return Ok(());
        }
        // A later stage, or a second use of an anchor, may trip over the same text again.
        diagnostics.sort_by_key(|diagnostic| (diagnostic.span.start, diagnostic.span.end));
        diagnostics.dedup_by(|a, b| a.span == b.span);
        Err(InvalidTopology { source: Arc::clone(source), diagnostics })
    }

    fn add(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.0.push(Diagnostic::error(span, message).help(help));
    }
}

impl fmt::Display for InvalidTopology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered: Vec<_> = self.diagnostics.iter().map(|d| d.render(&self.source)).collect();
        f.write_str(&rendered.join("\n\n"))
    }
}

impl std::error::Error for InvalidTopology {}

// `fn main() -> Result` and `unwrap` print with `Debug`.
impl fmt::Debug for InvalidTopology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
