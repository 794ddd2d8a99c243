//! Waits that end.

use std::time::Duration;

/// How long a test waits for something that should take a moment, on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(30);

/// Polls `condition` until it holds, for at most [`DEADLINE`].
///
/// ```
/// # #[tokio::main] async fn main() {
/// let mut polls = 0;
/// support::eventually("the third poll", async || { polls += 1; polls == 3 }).await;
/// # }
/// ```
pub async fn eventually(description: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(DEADLINE, description, condition).await;
}

/// Polls `condition` until it holds, for at most `limit`.
pub async fn eventually_within(
    limit: Duration,
    description: &str,
    mut condition: impl AsyncFnMut() -> bool,
) {
    let poll = async {
        let mut pause = Duration::from_millis(5);
        while !condition().await {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    };
    within(limit, description, poll).await;
}

/// The output of `future`, which must come within `limit`.
pub async fn within<T>(limit: Duration, description: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(limit, future).await;
    outcome.unwrap_or_else(|_| panic!("waited {limit:?} in vain for: {description}"))
}

/// Runs `future` to its end from a `Drop`, whichever runtime the caller is on.
pub(crate) fn finish(future: impl Future<Output = ()> + Send) {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(future)).join()));
}
