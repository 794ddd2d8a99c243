//! A feed reader's back end: reads are synchronous, and writes are not.

#[path = "../common/mod.rs"]
mod common;
mod services;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::future::try_join_all;
use lapine::http::Body;
use lapine::{Bus, State, consumer};
use moka::future::Cache;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use self::services::{Entry, Exception, Index, Inserted, Ranked, Reactions, Reserve, Store};

/// The web front end.
#[derive(Clone)]
struct Front {
    bus: Bus,
    cache: Cache<String, Body>,
}

impl Front {
    /// Uniqueness cannot wait, so the name is reserved by a call. Everything else can.
    async fn write(&self, name: &str, title: &str) -> anyhow::Result<()> {
        let (name, title) = (name.to_owned(), title.to_owned());
        if self.bus.call(&Reserve { name: name.clone() }).await? {
            println!("front:  reserved {name}");
            self.bus.publisher().publish(&Entry { name, title }).await?;
        } else {
            println!("front:  {name} is taken");
            let (host, message) = ("web-1".to_owned(), format!("{name} was written twice"));
            self.bus
                .publisher()
                .publish(&Exception { host, process: std::process::id(), message })
                .await?;
        }
        Ok(())
    }

    /// Identical reads at one time share one request, and the cache serves repeats.
    async fn read<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let fetch = async {
            let response = self.bus.http().get(url).await?;
            ensure!(response.status().is_success(), "{url} gave {}", response.status());
            Ok(response.into_body())
        };
        let body = self.cache.try_get_with_by_ref(url, fetch).await.map_err(|e| anyhow!("{e}"))?;
        Ok(body.json()?)
    }

    async fn entry(&self, name: &str) -> anyhow::Result<Entry> {
        self.read(&format!("amqp://store.http/entries/{name}")).await
    }

    /// Two reads in parallel, one of which needs another's answer first.
    async fn page(&self, featured: &str) -> anyhow::Result<(Entry, Entry)> {
        let top = async { self.entry(&self.read::<String>("amqp://search.http/top").await?).await };
        tokio::try_join!(self.entry(featured), top)
    }
}

#[consumer("insert")]
async fn forget_reads(entry: Inserted, front: State<Front>, reactions: State<Reactions>) {
    println!("front:  {} is stored", entry.name);
    front.cache.invalidate_all();
    reactions.add_permits(1);
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let bus = common::connect(lapine::topology!()).await?;
    let (store, index) = (Arc::new(Store::default()), Index::default());
    let cache = Cache::builder().max_capacity(1000).time_to_live(Duration::from_secs(5)).build();
    let front = Front { bus: bus.clone(), cache };
    let reactions = Reactions::new(Semaphore::new(0));
    let services = [
        bus.service("store").state(store.clone()).http(services::store_app(store.clone())),
        bus.service("search").state(index.clone()).http(services::search_app(index)),
        bus.service("front").state(front.clone()),
        bus.service("logger"),
    ];
    let running =
        try_join_all(services.map(|service| service.state(reactions.clone()).start())).await?;

    front.write("carrots", "Ten ways with carrots").await?;
    front.write("burrows", "A history of burrows").await?;
    front.write("carrots", "Carrots again").await?;
    bus.publisher().publish(&Ranked { name: "burrows".to_owned(), rank: 9 }).await?;
    // Two entries stored, two indexed, one ranked, and one exception logged.
    let all = tokio::time::timeout(Duration::from_secs(5), reactions.acquire_many(6)).await;
    all.context("a write never arrived")??.forget();

    try_join_all((0..20).map(|_| front.entry("carrots"))).await?;
    println!("front:  20 reads at once made {} request", store.reads.load(Ordering::Relaxed));
    let (featured, top) = front.page("carrots").await?;
    println!("front:  featured is {:?}, and top is {:?}", featured.title, top.title);

    for service in running {
        service.shutdown().await;
    }
    bus.close().await;
    println!("Done: the store was read {} times.", store.reads.load(Ordering::Relaxed));
    Ok(())
}
