//! What the driver asks of a contestant, and what it gets back. Both sides compile this file.

use serde::{Deserialize, Serialize};

/// One timed run, on a vhost that is provisioned from `topology`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    /// Messages or calls. Work that sends makes one more first, untimed, to open its connections.
    pub count: usize,
    pub body_bytes: usize,
    pub prefetch: u16,
    /// Handlers or callers at once.
    pub concurrency: usize,
    /// Routing keys in use, each with a handler of its own.
    pub keys: usize,
    pub url: String,
    pub vhost: String,
    pub topology: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Make a backlog; no extra message goes first.
    Fill,
    /// Drain a backlog.
    Consume(Handler),
    /// Publish with confirms from one task, pipelined.
    PublishAll,
    /// Publish from many tasks, each awaiting its confirm.
    Publish,
    /// Time each message from its publish to its handler, at a light load.
    Relay,
    /// Publish and consume at once.
    Flow,
    /// The same on the in-memory bus.
    FlowInMemory,
    /// Typed calls.
    Call,
    /// HTTP GETs.
    Get,
    /// HTTP GETs, each on a new connection.
    GetAfresh,
}

/// What a handler does after the body is decoded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handler {
    Returns,
    Waits5Ms,
    /// As `Waits5Ms`, but one message in 100 waits 1 s.
    SometimesStalls,
    /// Every tenth message fails.
    SometimesFails,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub per_second: f64,
    /// User and system time of the whole client process, per message.
    pub cpu_micros: f64,
    pub peak_mib: f64,
    /// The median and the 99th percentile, where single operations are timed.
    pub latency_micros: Option<(f64, f64)>,
}
