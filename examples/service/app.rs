//! The service itself: a web route that publishes, and a consumer.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use lapine::{Bus, Event, Publisher, ResultExt, Service, State, consumer};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

#[derive(Event, Serialize, Deserialize)]
#[event("user.registered")]
pub(crate) struct UserRegistered {
    pub(crate) email: String,
}

/// Stands for a mail client.
#[derive(Clone, Default)]
pub(crate) struct Mailer {
    pub(crate) sent: Arc<Mutex<Vec<String>>>,
}

pub(crate) fn routes(events: Publisher) -> Router {
    let register = async move |Json(user): Json<UserRegistered>| match events.publish(&user).await {
        Ok(_) => StatusCode::ACCEPTED,
        Err(error) => {
            tracing::error!(%error, "cannot register a user");
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    Router::new().route("/users", post(register))
}

pub(crate) fn consumers(bus: &Bus, mailer: Mailer) -> Service {
    bus.service("signups").state(mailer)
}

#[consumer("user.registered")]
pub(crate) async fn welcome(
    user: UserRegistered,
    State(mailer): State<Mailer>,
) -> anyhow::Result<()> {
    // No retry can mend an address.
    user.email.split_once('@').ok_or("the address has no @").permanent()?;
    mailer.sent.lock().await.push(user.email);
    tracing::info!("sent a welcome");
    Ok(())
}
