//! The names of what lapine's commands create while they work.
//!
//! A later run finishes an interrupted one by these names, so they must not change.

use crate::grammar::MAX_NAME_BYTES;

/// Starts the name of everything that lapine makes for its own use.
pub const OWN_PREFIX: &str = "lapine.";
/// Starts the name of each [holding queue](holding_queue).
pub const HOLDING_PREFIX: &str = "lapine.migrate.";
/// Starts the name of each [inlet].
pub const INLET_PREFIX: &str = "lapine.inlet.";
/// The exclusive queue held by the one run that is moving or deleting queues in a vhost.
pub const LOCK_QUEUE: &str = "lapine.lock";

/// The queue that has the bindings and messages of `queue` while that is rebuilt.
pub fn holding_queue(queue: &str) -> String {
    prefixed(HOLDING_PREFIX, queue)
}

/// The fanout exchange that reaches `queue` alone and leaves routing keys as they are.
pub fn inlet(queue: &str) -> String {
    prefixed(INLET_PREFIX, queue)
}

/// The queue on which the new arguments of `queue` are tried first.
pub fn scratch_queue(queue: &str) -> String {
    prefixed("lapine.scratch.", queue)
}

/// Whether RabbitMQ itself makes the exchange or names the queue.
pub fn is_built_in(name: &str) -> bool {
    name.is_empty() || name.starts_with("amq.")
}

fn prefixed(prefix: &str, name: &str) -> String {
    if prefix.len() + name.len() <= MAX_NAME_BYTES {
        format!("{prefix}{name}")
    } else {
        format!("{prefix}{}", sha1_smol::Sha1::from(name).digest())
    }
}
