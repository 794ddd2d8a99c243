//! The same work with no broker: handlers in a pool of tasks, and HTTP straight over TCP.

use anyhow::{Result, bail};
use axum::serve::ListenerExt;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use peers::{JOB, Order, Outcome, Work};
use tokio::net::TcpListener;

fn main() -> Result<()> {
    peers::compete(async {
        match JOB.work {
            Work::Consume(_) => pool().await,
            Work::Get => get(usize::MAX).await,
            Work::GetAfresh => get(0).await,
            work => bail!("{work:?} needs a broker"),
        }
    })
}

/// The most that the job's concurrency allows, with the same timers.
async fn pool() -> Result<Outcome> {
    let handle =
        async |id| if id < JOB.count { peers::handle(&Order::new(id)).await } else { Ok(()) };
    peers::callers(handle).await?;
    Ok(peers::all_handled().await)
}

async fn get(idle_connections: usize) -> Result<Outcome> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|socket| socket.set_nodelay(true).expect("TCP_NODELAY"));
    tokio::spawn(axum::serve(listener, peers::app()).into_future());

    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let mut client = Client::builder(TokioExecutor::new());
    let client: Client<_, Empty<Bytes>> =
        client.pool_max_idle_per_host(idle_connections).build(connector);
    peers::callers(move |id| {
        let response = client.get(format!("http://{address}/orders/{id}").parse().expect("a URL"));
        async move {
            let body = response.await?.into_body().collect().await?.to_bytes();
            serde_json::from_slice::<Order>(&body)?.answers(id)
        }
    })
    .await
}
