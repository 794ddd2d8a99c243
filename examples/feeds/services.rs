//! The store, the search index and the exception logger.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use lapine::{Event, Json, Meta, PublishError, Publisher, Request, State, consumer, responder};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore};

#[derive(Clone, Event, Serialize, Deserialize)]
#[event("entry.write", exchange = "entry.write")]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) title: String,
}

#[derive(Event, Serialize, Deserialize)]
#[event("insert")]
pub(crate) struct Inserted {
    pub(crate) name: String,
}

#[derive(Event, Serialize, Deserialize)]
#[event("update.clicks.rank")]
pub(crate) struct Ranked {
    pub(crate) name: String,
    pub(crate) rank: u32,
}

#[derive(Event, Serialize)]
#[event("{host}.{process}")]
pub(crate) struct Exception {
    pub(crate) host: String,
    pub(crate) process: u32,
    pub(crate) message: String,
}

/// Answered with whether the name was free.
#[derive(Request, Serialize, Deserialize)]
#[request("name.reserve", reply = bool)]
pub(crate) struct Reserve {
    pub(crate) name: String,
}

/// Gains a permit for each reaction that `main` waits for.
pub(crate) type Reactions = Arc<Semaphore>;

#[derive(Default)]
pub(crate) struct Store {
    reserved: Mutex<HashSet<String>>,
    entries: Mutex<BTreeMap<String, Entry>>,
    pub(crate) reads: AtomicU32,
}

#[responder("name.reserve")]
async fn reserve(request: Reserve, store: State<Arc<Store>>) -> bool {
    store.reserved.lock().await.insert(request.name)
}

#[consumer("entry.write", queue = "store.writes")]
async fn store_entry(
    entry: Entry,
    store: State<Arc<Store>>,
    out: Publisher,
) -> Result<(), PublishError> {
    let name = entry.name.clone();
    store.entries.lock().await.insert(name.clone(), entry);
    out.publish(&Inserted { name }).await.map(drop)
}

pub(crate) fn store_app(store: Arc<Store>) -> Router {
    let entry = async move |Path(name): Path<String>| {
        store.reads.fetch_add(1, Ordering::Relaxed);
        store.entries.lock().await.get(&name).cloned().map(axum::Json).ok_or(StatusCode::NOT_FOUND)
    };
    Router::new().route("/entries/{name}", get(entry))
}

/// The rank of each entry.
pub(crate) type Index = Arc<Mutex<BTreeMap<String, u32>>>;

#[consumer("entry.write", queue = "search.writes")]
async fn index_entry(entry: Entry, index: State<Index>, reactions: State<Reactions>) {
    index.lock().await.entry(entry.name).or_default();
    reactions.add_permits(1);
}

#[consumer("update.#.rank.#", queue = "search.ranks")]
async fn rank_entry(update: Ranked, index: State<Index>, reactions: State<Reactions>) {
    index.lock().await.insert(update.name, update.rank);
    reactions.add_permits(1);
}

pub(crate) fn search_app(index: Index) -> Router {
    let top = async move || {
        let index = index.lock().await;
        axum::Json(index.iter().max_by_key(|(_, rank)| **rank).map(|(name, _)| name.clone()))
    };
    Router::new().route("/top", get(top))
}

#[consumer("#", queue = "logger.exceptions")]
async fn log_exception(
    exception: Json<serde_json::Value>,
    meta: Meta,
    reactions: State<Reactions>,
) {
    let host = meta.placeholder("host").unwrap_or("an unknown host");
    println!("logger: {} on {host}", exception["message"]);
    reactions.add_permits(1);
}
