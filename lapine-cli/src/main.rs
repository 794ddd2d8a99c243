//! The `lapine` command.

fn main() {}
