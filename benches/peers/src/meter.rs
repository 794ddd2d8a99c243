//! The clocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use tokio::task::JoinSet;

use crate::{JOB, Outcome, tally};

/// Times the job's messages.
pub struct Meter {
    wall: Instant,
    cpu: ProcessTime,
}

impl Meter {
    pub fn start() -> Self {
        Self { wall: Instant::now(), cpu: ProcessTime::now() }
    }

    pub fn stop(&self) -> Outcome {
        let count = JOB.count as f64;
        Outcome {
            per_second: count / self.wall.elapsed().as_secs_f64(),
            cpu_micros: micros(self.cpu.elapsed()) / count,
            peak_mib: peak_kib().expect("VmHWM in /proc/self/status") / 1024.0,
            latency_micros: None,
        }
    }

    fn stop_with(&self, mut latencies: Vec<Duration>) -> Outcome {
        let outcome = self.stop();
        latencies.sort_unstable();
        let percentile = |p| micros(latencies[latencies.len() * p / 100]);
        Outcome { latency_micros: Some((percentile(50), percentile(99))), ..outcome }
    }
}

/// Calls `operation` for each id, from as many tasks as the job's concurrency.
pub async fn callers<F>(operation: impl Fn(usize) -> F + Send + Sync + 'static) -> Result<Outcome>
where
    F: Future<Output = Result<()>> + Send,
{
    operation(JOB.count).await?;
    let shared = Arc::new((operation, AtomicUsize::new(0)));
    let meter = Meter::start();
    let mut tasks = JoinSet::new();
    for shared in std::iter::repeat_n(shared, JOB.concurrency) {
        tasks.spawn(async move {
            let (operation, next) = &*shared;
            let mut latencies = Vec::new();
            loop {
                let (id, start) = (next.fetch_add(1, Ordering::Relaxed), Instant::now());
                if id >= JOB.count {
                    return Ok(latencies);
                }
                operation(id).await?;
                latencies.push(start.elapsed());
            }
        });
    }
    let latencies: Result<Vec<_>> = tasks.join_all().await.into_iter().collect();
    Ok(meter.stop_with(latencies?.concat()))
}

/// Publishes one message at a time, with pauses, and times each until its handler starts.
pub async fn relay<F: Future<Output = Result<()>>>(
    publish: impl Fn(usize) -> F,
) -> Result<Outcome> {
    let time = async |id| {
        let start = Instant::now();
        publish(id).await?;
        anyhow::Ok(tally::next_arrival().await - start)
    };
    time(JOB.count).await?;
    let (meter, mut latencies) = (Meter::start(), Vec::new());
    for id in 0..JOB.count {
        tokio::time::sleep(Duration::from_millis(2)).await;
        latencies.push(time(id).await?);
    }
    Ok(meter.stop_with(latencies))
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

fn peak_kib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
