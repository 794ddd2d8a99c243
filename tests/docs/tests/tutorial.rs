//! Runs the tests that docs/tutorial.md shows.
#![allow(dead_code, reason = "a page shows code without calling it")]

include!(concat!(env!("OUT_DIR"), "/tutorial/page.rs"));
