//! The commands that talk to a broker, run as a user runs them. Each test has its own vhost.

mod bad_input;
mod call;
mod dead;
mod drift;
mod import;
mod inspect;
mod migrate;
mod nodes;
mod permissions;
mod project;
mod provision;
mod prune;
mod shop;
mod traffic;
mod watch;
