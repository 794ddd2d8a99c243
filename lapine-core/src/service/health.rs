//! Whether a running service can do its work, and if not, why.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use crate::bus::Bus;
use crate::transport::Obstacle;

/// The state of a service at one moment. It displays as one line, and serializes for a `/healthz`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Why it has no connection that confirms publishes.
    pub disconnected: Option<String>,
    /// The alarm for which the broker blocks its publishes.
    pub blocked: Option<String>,
    /// Each of its queues.
    pub queues: Vec<QueueHealth>,
}

/// The state of one queue of a service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QueueHealth {
    /// The queue, as the topology names it.
    pub name: String,
    /// Whether it is consumed; with independent nodes, on at least one.
    pub consuming: bool,
    /// Why it is not consumed, for each node on which it is not.
    pub problems: Vec<String>,
}

impl Health {
    /// Whether it is connected, not blocked, and consuming every queue.
    pub fn is_healthy(&self) -> bool {
        self.disconnected.is_none()
            && self.blocked.is_none()
            && self.queues.iter().all(|q| q.consuming)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let blocked = self.blocked.clone().map(|alarm| Obstacle::Blocked(alarm).to_string());
        let stopped = self.queues.iter().filter(|queue| !queue.consuming);
        let stopped =
            stopped.map(|q| format!("not consuming `{}`: {}", q.name, q.problems.join(", ")));
        let reasons: Vec<String> =
            self.disconnected.clone().into_iter().chain(blocked).chain(stopped).collect();
        if reasons.is_empty() { f.write_str("healthy") } else { f.write_str(&reasons.join("; ")) }
    }
}

/// Why one queue is not consumed on one node; `None` while it is.
pub(super) type Problem = Arc<Mutex<Option<String>>>;

/// Reads a service's [`Health`] from anywhere, such as a web handler. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct HealthCheck {
    pub(super) bus: Bus,
    /// Each queue, with an entry for each node.
    pub(super) queues: Arc<Vec<(String, Vec<Problem>)>>,
}

impl HealthCheck {
    /// The state now. It asks the broker nothing.
    pub fn health(&self) -> Health {
        let queue = |(name, nodes): &(String, Vec<Problem>)| {
            let problems: Vec<String> =
                nodes.iter().filter_map(|node| node.lock().clone()).collect();
            QueueHealth { name: name.clone(), consuming: problems.len() < nodes.len(), problems }
        };
        let (disconnected, blocked) = match self.bus.0.outbound.transport().obstacle() {
            Some(Obstacle::Disconnected(cause)) => (Some(cause.to_string()), None),
            Some(Obstacle::Blocked(alarm)) => (None, Some(alarm)),
            None => (None, None),
        };
        Health { disconnected, blocked, queues: self.queues.iter().map(queue).collect() }
    }
}
