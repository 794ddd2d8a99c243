//! Every metric that lapine records. Labels come from the topology, so their number is bounded.

use std::time::Instant;

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

pub(crate) fn reconnected() {
    counter!("lapine_reconnects_total").increment(1);
}

/// Measures one spell under a broker's alarm, until it is dropped.
pub(crate) struct BlockedTime {
    since: Instant,
    _blocked: Raised,
}

impl BlockedTime {
    pub(crate) fn start() -> Self {
        Self { since: Instant::now(), _blocked: Raised::new(&gauge!("lapine_blocked_connections")) }
    }
}

impl Drop for BlockedTime {
    fn drop(&mut self) {
        histogram!("lapine_blocked_seconds").record(self.since.elapsed());
    }
}

/// Holds a gauge one higher until it is dropped, so that cancellation cannot skew it.
struct Raised(Gauge);

impl Raised {
    fn new(gauge: &Gauge) -> Self {
        gauge.increment(1);
        Self(gauge.clone())
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

/// Counts one message as in flight, and times it.
pub(crate) struct Stopwatch {
    started: Instant,
    _in_flight: Raised,
}

/// The meters of one activity on one key, looked up once so that a message costs no lookup.
pub(crate) struct Meters {
    outcomes: Vec<(&'static str, Counter)>,
    duration: Histogram,
    in_flight: Gauge,
}

impl Meters {
    pub(crate) fn of_publishes(exchange: &str, key: &str) -> Self {
        Self::new(
            ["lapine_publishes_total", "lapine_confirm_seconds", "lapine_publishes_in_flight"],
            [("exchange", exchange), ("key", key)],
            &["confirmed", "unsubscribed", "unroutable", "rejected", "not_sent", "unknown"],
        )
    }

    pub(crate) fn of_deliveries(queue: &str, key: &str) -> Self {
        Self::new(
            ["lapine_deliveries_total", "lapine_handler_seconds", "lapine_handlers_in_flight"],
            [("queue", queue), ("key", key)],
            &["handled", "retried", "parked", "failed"],
        )
    }

    fn new(
        [total, seconds, in_flight]: [&'static str; 3],
        labels: [(&'static str, &str); 2],
        outcomes: &[&'static str],
    ) -> Self {
        let [place, key] = labels.map(|(name, value)| (name, value.to_owned()));
        let counter = |&outcome: &&'static str| {
            let labels = [place.clone(), key.clone(), ("outcome", outcome.to_owned())];
            (outcome, counter!(total, &labels))
        };
        Self {
            outcomes: outcomes.iter().map(counter).collect(),
            duration: histogram!(seconds, &[place.clone(), key.clone()]),
            in_flight: gauge!(in_flight, &[place]),
        }
    }

    pub(crate) fn start(&self) -> Stopwatch {
        Stopwatch { started: Instant::now(), _in_flight: Raised::new(&self.in_flight) }
    }

    pub(crate) fn stop(&self, stopwatch: Stopwatch) {
        self.duration.record(stopwatch.started.elapsed());
    }

    pub(crate) fn count(&self, outcome: &str) {
        let counter = self.outcomes.iter().find(|(name, _)| *name == outcome);
        counter.inspect(|(_, counter)| counter.increment(1));
    }
}
