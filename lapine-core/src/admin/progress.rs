//! News from a long job.

use std::fmt;
use std::sync::Arc;

/// What a long job is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// A step begins.
    Step {
        /// The queue or vhost that it concerns.
        subject: &'a str,
        /// What happens to it.
        step: &'a str,
    },
    /// Messages are moving.
    Moved {
        /// The queue that they leave.
        from: &'a str,
        /// How many have arrived.
        count: u64,
        /// How many there were at the start. More may come.
        total: u64,
    },
}

/// Hears of [`Progress`]. The default one ignores it.
#[derive(Clone)]
pub struct Observer(Arc<dyn Fn(Progress<'_>) + Send + Sync>);

impl Observer {
    /// An observer that calls `listen`, which must not block.
    pub fn new(listen: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listen))
    }

    pub(super) fn step(&self, subject: &str, step: &str) {
        (self.0)(Progress::Step { subject, step });
    }

    pub(super) fn moved(&self, from: &str, count: u64, total: u64) {
        (self.0)(Progress::Moved { from, count, total });
    }
}

impl Default for Observer {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
