//! Slow, brittle work shared among three workers. One job hangs once, one panics once, and one
//! fails until it is parked.

#[path = "../common/mod.rs"]
mod common;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, bail};
use lapine::{Event, Meta, State, consumer};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

/// The first try, and one for each entry of the queue's `retry`.
const ATTEMPTS: u32 = 3;
const FILES: [&str; 6] =
    ["cat.mp4", "hangs.mp4", "dog.mp4", "panics.mp4", "corrupt.mp4", "hare.mp4"];

#[derive(Event, Serialize, Deserialize)]
#[event("video.transcode")]
struct Transcode {
    file: String,
}

#[derive(Clone)]
struct Worker {
    number: u8,
    finished: mpsc::UnboundedSender<String>,
}

#[consumer("video.transcode")]
async fn transcode(job: Transcode, meta: Meta, State(worker): State<Worker>) -> anyhow::Result<()> {
    let attempt = meta.attempt();
    let say = |what| println!("worker {}: {} {what} on attempt {attempt}", worker.number, job.file);
    sleep(Duration::from_millis(100)).await;
    match (job.file.as_str(), attempt) {
        ("hangs.mp4", 1) => {
            say("hangs until the queue's timeout");
            std::future::pending().await
        }
        ("panics.mp4", 1) => {
            say("panics");
            panic!("this panic is part of the example")
        }
        ("corrupt.mp4", ..ATTEMPTS) => {
            say("fails");
            bail!("no video stream")
        }
        ("corrupt.mp4", _) => {
            say("fails and is parked");
            worker.finished.send(job.file)?;
            bail!("no video stream")
        }
        _ => {
            say("is done");
            Ok(worker.finished.send(job.file)?)
        }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let bus = common::connect(lapine::topology!()).await?;
    let (finished, mut ends) = mpsc::unbounded_channel();
    // In production, each of these is a process of its own.
    let mut workers = Vec::new();
    for number in 1..=3 {
        let worker = Worker { number, finished: finished.clone() };
        workers.push(bus.service("transcoder").state(worker).start().await?);
    }

    let jobs = FILES.map(|file| Transcode { file: file.to_owned() });
    for outcome in bus.publisher().publish_all(&jobs).await {
        outcome?;
    }
    let mut ended = HashSet::new();
    while ended.len() < FILES.len() {
        ended.extend(
            timeout(Duration::from_secs(5), ends.recv()).await.context("a job never ended")?,
        );
    }

    for worker in workers {
        worker.shutdown().await;
    }
    bus.close().await;
    println!("Done: 5 jobs finished, 1 parked in transcoder.videos.dead.");
    Ok(())
}
