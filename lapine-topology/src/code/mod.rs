//! How Rust code uses a topology.
//!
//! The macros and the source scan of `lapine lint-keys` both find the file, read attributes and
//! judge them here, so they cannot disagree.

mod attribute;
mod checker;
pub mod project;

pub use attribute::{Arguments, Kind, Part, Usage};
pub use checker::{Checker, Fault, Feed};
