//! The topology file of the lapine message bus, and everything that follows from it.
//!
//! This crate does no networking. The macros, the running service, the in-memory bus and the
//! `lapine` command all read `topology.yml` through it, so they cannot disagree. Services depend on
//! `lapine`, which re-exports what they need from here.

#[cfg(feature = "code")]
pub mod code;
mod diagnostic;
pub mod diff;
mod file;
mod grammar;
mod index;
pub mod layout;
pub mod lint;
mod model;
mod pattern;
pub mod policy;
mod registry;
mod router;
mod rule;
mod source;
mod suggest;
pub mod wiring;

pub use diagnostic::{Diagnostic, printable};
pub use file::{InvalidTopology, LoadError, json_schema, yaml_to_json};
pub use grammar::{Grammar, GrammarError, MAX_NAME_BYTES, Style};
pub use index::PatternIndex;
pub use model::*;
pub use pattern::{Pattern, Word};
pub use registry::{KeyError, Registered, Registry, nearest_key};
pub use router::{Hop, Route, Router};
pub use rule::{Level, Rule};
pub use source::{Position, Source, Span, Spanned};
pub use suggest::{MAX_SUGGESTIONS, nearest, quoted};
