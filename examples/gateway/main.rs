//! Two HTTP front doors forward to a users service over AMQP. Each caches what it reads, and a
//! broadcast clears every cache when a user changes.

#[path = "../common/mod.rs"]
mod common;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use lapine::http::{Body, Client};
use lapine::{Bus, CallError, Event, Publisher, Running, consumer};
use moka::future::Cache;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};

#[derive(Event, Serialize, Deserialize)]
#[event("user.renamed")]
struct UserRenamed {
    name: String,
}

/// An ordinary axum app. It could be served over TCP just as well.
fn users_app(events: Publisher) -> Router {
    type Name = Arc<Mutex<String>>;
    let read = async |State(name): State<Name>| name.lock().await.clone();
    let rename = async move |State(name): State<Name>, new_name: String| {
        name.lock().await.clone_from(&new_name);
        match events.publish(&UserRenamed { name: new_name }).await {
            Ok(_) => StatusCode::NO_CONTENT,
            Err(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    };
    Router::new()
        .route("/users/1", get(read).put(rename))
        .with_state(Name::new("Hazel".to_owned().into()))
}

#[derive(Clone)]
struct Gateway {
    number: u8,
    users: Client,
    cache: Cache<String, axum::http::Response<Body>>,
    /// Lets `main` see that the broadcast has arrived.
    cleared: Arc<Semaphore>,
}

async fn forward(
    State(gateway): State<Gateway>,
    mut request: Request,
) -> Result<Response, StatusCode> {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
    let is_read = request.method() == Method::GET;
    if is_read && let Some(cached) = gateway.cache.get(&path).await {
        return Ok(([("x-cache", "hit")], cached).into_response());
    }
    *request.uri_mut() =
        format!("amqp://users.service{path}").parse().or(Err(StatusCode::BAD_REQUEST))?;
    let response = gateway.users.send(request).await.map_err(|error| match error {
        CallError::TimedOut { .. } => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::BAD_GATEWAY,
    })?;
    if is_read && response.status().is_success() {
        gateway.cache.insert(path, response.clone()).await;
    }
    Ok(([("x-cache", "miss")], response).into_response())
}

#[consumer("user.renamed")]
async fn clear_cache(user: UserRenamed, gateway: lapine::State<Gateway>) {
    gateway.cache.invalidate_all();
    println!("gateway {}: cache cleared, as the user is now {}", gateway.number, user.name);
    gateway.cleared.add_permits(1);
}

async fn start_gateway(
    bus: &Bus,
    number: u8,
    cleared: &Arc<Semaphore>,
) -> anyhow::Result<(String, Running)> {
    let cache = Cache::builder().max_capacity(1000).time_to_live(Duration::from_secs(60)).build();
    let gateway = Gateway { number, users: bus.http(), cache, cleared: cleared.clone() };
    let running = bus.service("gateway").state(gateway.clone()).start().await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/users/1", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(forward).with_state(gateway)).into_future(),
    );
    Ok((url, running))
}

async fn browse(browser: &reqwest::Client, urls: &[&str]) -> anyhow::Result<()> {
    for url in urls {
        let response = browser.get(*url).send().await?.error_for_status()?;
        let cache = response.headers()["x-cache"].to_str()?.to_owned();
        println!("GET {url}: {} (cache {cache})", response.text().await?);
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let bus = common::connect(lapine::topology!()).await?;
    let users = bus.service("users").http(users_app(bus.publisher())).start().await?;
    let cleared = Arc::new(Semaphore::new(0));
    let (first, first_gateway) = start_gateway(&bus, 1, &cleared).await?;
    let (second, second_gateway) = start_gateway(&bus, 2, &cleared).await?;

    #[allow(deprecated, reason = "reqwest wants a TLS provider, even for plain HTTP")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let browser = reqwest::Client::builder().no_proxy().build()?;
    browse(&browser, &[&first, &first, &second, &second]).await?;
    println!("PUT {first}: Fiver");
    browser.put(&first).body("Fiver").send().await?.error_for_status()?;
    let both = tokio::time::timeout(Duration::from_secs(5), cleared.acquire_many(2)).await;
    both.context("a gateway missed the broadcast")??.forget();
    browse(&browser, &[&first, &second]).await?;

    tokio::join!(first_gateway.shutdown(), second_gateway.shutdown(), users.shutdown());
    bus.close().await;
    println!("Done: both gateways serve the new name.");
    Ok(())
}
