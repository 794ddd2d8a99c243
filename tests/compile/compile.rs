//! What the macros accept, and what the compiler says when they do not.
//!
//! These tests belong to `lapine-macros`, so that the cases build against `lapine` and serde alone.
//! After changing a message, run them with `TRYBUILD=overwrite` and read the difference.

mod pass;
mod rebuild;

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("../tests/compile/fail/**/*.rs");
}
