//! The shop's messages, and its pricing service.

use lapine::{Bus, Event, Request, Running, handlers, responder};
use serde::{Deserialize, Serialize};

#[derive(Event, Serialize, Deserialize)]
#[event("order.created")]
pub(crate) struct OrderCreated {
    pub(crate) id: u64,
}

#[derive(Request, Serialize, Deserialize)]
#[request("price.quote", reply = u64)]
struct GetQuote(u64);

#[responder("price.quote")]
async fn quote(GetQuote(carrots): GetQuote) -> Result<u64, &'static str> {
    Some(carrots * 30).filter(|&price| price > 0).ok_or("no carrots")
}

pub(crate) async fn pricing(bus: Bus) -> Running {
    bus.service("pricing").handlers(handlers![quote]).start().await.unwrap()
}

pub(crate) async fn users(bus: Bus, app: axum::Router) -> Running {
    bus.service("users").handlers(handlers![]).http(app).start().await.unwrap()
}
