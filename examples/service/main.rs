//! A service to copy: axum with `/healthz` and `/metrics`, consumers beside it, and one shutdown
//! for both. It listens on `ADDRESS`, by default 127.0.0.1:3000, until SIGTERM or Ctrl-C.

mod app;
#[path = "../common/mod.rs"]
mod common;
#[cfg(test)]
mod tests;

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let upkeep = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });

    // In your copy: Bus::connect(lapine::topology!(), Settings::load()?).await?
    let bus = common::connect(lapine::topology!()).await?;
    let stop = lapine::shutdown_signal();
    let consumers = app::consumers(&bus, app::Mailer::default()).start().await?;

    let check = consumers.health_check();
    let healthz = async move || {
        let health = check.health();
        (
            if health.is_healthy() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
            Json(health),
        )
    };
    let routes = app::routes(bus.publisher())
        .route("/healthz", get(healthz))
        .route("/metrics", get(async move || metrics.render()));

    let address = std::env::var("ADDRESS").unwrap_or_else(|_| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    let served = axum::serve(listener, routes).with_graceful_shutdown(stop).await;

    // The web server goes first, since its last requests may still publish.
    consumers.shutdown().await;
    bus.close().await;
    Ok(served?)
}
