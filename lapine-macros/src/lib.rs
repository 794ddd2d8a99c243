//! Macros of the lapine message bus. Use them through the `lapine` crate.
