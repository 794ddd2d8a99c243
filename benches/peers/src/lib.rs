//! What the contestants share, so that they differ only in how they reach the broker.

mod job;
mod meter;
mod tally;

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use axum::extract::Path;
use axum::{Json, Router, routing};
pub use job::{Handler, Job, Outcome, Work};
pub use meter::{Meter, callers, relay};
use serde::{Deserialize, Serialize};
pub use tally::{all_handled, handle};

/// This process's job, from its one argument.
pub static JOB: LazyLock<Job> = LazyLock::new(|| {
    let job = std::env::args().nth(1).expect("run this through scripts/bench");
    serde_json::from_str(&job).expect("a job")
});

/// Runs a contestant as a task, which is where a service's code runs, and prints its outcome.
#[tokio::main]
pub async fn compete(run: impl Future<Output = Result<Outcome>> + Send + 'static) -> Result<()> {
    println!("{}", serde_json::to_string(&tokio::spawn(run).await??)?);
    Ok(())
}

/// The vhost's URL.
pub fn vhost_url() -> String {
    format!("{}/{}", JOB.url, JOB.vhost)
}

/// The body of every message, request and reply.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: usize,
    pub customer: String,
    pub cents: u64,
    pub tags: Vec<String>,
    pub note: String,
}

impl Order {
    /// An order of about the job's size.
    pub fn new(id: usize) -> Self {
        const WITHOUT_NOTE: usize = 86;
        Self {
            id,
            customer: "ada@example.com".to_owned(),
            cents: 12_950,
            tags: vec!["gift".to_owned(), "eu".to_owned()],
            note: "x".repeat(JOB.body_bytes.saturating_sub(WITHOUT_NOTE)),
        }
    }

    /// Checks that this answers the request numbered `id`.
    pub fn answers(&self, id: usize) -> Result<()> {
        ensure!(self.id == id, "request {id} got the reply to {}", self.id);
        Ok(())
    }
}

/// The HTTP app, whatever carries it.
pub fn app() -> Router {
    Router::new().route("/orders/{id}", routing::get(async |Path(id)| Json(Order::new(id))))
}
