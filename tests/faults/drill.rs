//! Numbered messages that flow from a publisher to worker processes while something breaks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lapine::{Bus, Settings};
use support::{Client, Vhost, eventually, eventually_within, within};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::ledger::{Ledger, Row, Totals};
use crate::services::{self, Ticket};
use crate::worker::Worker;

const PUBLISHERS: usize = 64;
/// Twice the age that the broker's statistics can reach.
const STILLNESS: Duration = Duration::from_secs(10);
/// The broker retries a dead letter that it could not pass on after three minutes.
const LONGEST_HOLD: Duration = Duration::from_secs(240);

pub(crate) struct Drill {
    pub(crate) ledger: Arc<Ledger>,
    settings: Settings,
    pub(crate) bus: Bus,
    publishers: JoinSet<()>,
    is_publishing: watch::Sender<bool>,
    recovery: Duration,
}

impl Drill {
    /// Provisions the topology and starts to publish.
    pub(crate) async fn start(settings: Settings) -> Self {
        support::provision(&services::topology(), &settings).await;
        let mut drill = Self {
            bus: services::connect(&settings).await,
            settings,
            ledger: Arc::default(),
            publishers: JoinSet::new(),
            is_publishing: watch::Sender::new(false),
            recovery: Duration::ZERO,
        };
        drill.resume();
        drill
    }

    /// Starts a process that handles the messages.
    pub(crate) fn worker(&self, role: &str) -> Worker {
        let ledger = self.ledger.clone();
        Worker::spawn(role, &self.settings, move |id| ledger.handled(id))
    }

    pub(crate) fn resume(&mut self) {
        self.is_publishing.send_replace(true);
        let pause = Duration::from_millis(if crate::is_full_run() { 25 } else { 150 });
        let longest_publish = self.settings.publish_timeout + Duration::from_secs(2);
        for turn in 0..PUBLISHERS {
            let (publisher, ledger) = (self.bus.publisher(), self.ledger.clone());
            let is_publishing = self.is_publishing.subscribe();
            self.publishers.spawn(async move {
                tokio::time::sleep(pause.mul_f64(turn as f64 / PUBLISHERS as f64)).await;
                while *is_publishing.borrow() {
                    let ticket = ledger.issue();
                    let result = within(longest_publish, "a publish", publisher.publish(&ticket));
                    ledger.published(ticket.id, result.await.is_ok());
                    tokio::time::sleep(pause).await;
                }
            });
        }
    }

    /// Waits for every publish to end, and starts no more.
    pub(crate) async fn pause(&mut self) {
        self.is_publishing.send_replace(false);
        std::mem::take(&mut self.publishers).join_all().await;
    }

    /// Lets a good number of messages be handled.
    pub(crate) async fn flow(&self) {
        let goal = self.ledger.totals().handled + if crate::is_full_run() { 4000 } else { 300 };
        eventually("messages to flow", async || self.ledger.totals().handled >= goal).await;
    }

    /// Call it at the moment when the broker can serve again. It times how long a new message takes
    /// to be published and handled, behind any backlog, and then lets more flow.
    pub(crate) async fn recover(&mut self) {
        let moment = Instant::now();
        let has_recovered = async || self.ledger.recovery_since(moment).is_some();
        eventually_within(Duration::from_secs(90), "a new message to be handled", has_recovered)
            .await;
        self.recovery = self.recovery.max(self.ledger.recovery_since(moment).unwrap());
        self.flow().await;
    }

    /// Pauses, and waits until each confirmed message is accounted for, or is nowhere to be found.
    /// `sites` has the vhost on each broker that is not a copy of another.
    pub(crate) async fn settle(&mut self, sites: &[&Vhost]) -> Totals {
        self.pause().await;
        let clients = futures_util::future::join_all(sites.iter().map(|site| site.client())).await;
        let (mut missing, mut changed_at) = (usize::MAX, Instant::now());
        eventually_within(LONGEST_HOLD, "the broker to give up its messages", async || {
            for client in &clients {
                self.collect_parked(client).await;
            }
            let now_missing = self.ledger.totals().missing;
            if std::mem::replace(&mut missing, now_missing) != now_missing {
                changed_at = Instant::now();
            }
            missing == 0 || (changed_at.elapsed() > STILLNESS && are_empty(sites).await)
        })
        .await;
        self.ledger.totals()
    }

    /// Settles, stops the worker so that its last duplicates count, and sums up.
    pub(crate) async fn finish(mut self, mut worker: Worker, sites: &[&Vhost]) -> Row {
        self.settle(sites).await;
        worker.stop().await;
        Row { totals: self.ledger.totals(), recovery: self.recovery }
    }

    async fn collect_parked(&self, client: &Client) {
        for message in client.drain("tickets.dead").await {
            self.ledger.parked(serde_json::from_slice::<Ticket>(&message.data).unwrap().id);
        }
    }
}

async fn are_empty(sites: &[&Vhost]) -> bool {
    for site in sites {
        for queue in ["tickets", "tickets.retry.200ms"] {
            if site.depth(queue).await != Some(0) {
                return false;
            }
        }
    }
    true
}
