//! A live publisher and a live service, and a migration that is killed under them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lapine::{Meta, State, consumer, handlers};
use support::eventually_within;

use crate::project::{Project, SHOP};
use crate::shop::OrderCreated;

/// What a rebuild says as each step begins.
const STEPS: [&str; 9] = [
    "declaring a holding queue",
    "diverting its traffic",
    "moving its messages out",
    "waiting until nothing in it is unacknowledged",
    "deleting the old queue",
    "declaring it anew",
    "restoring its traffic",
    "moving its messages back",
    "deleting the holding queue",
];

#[derive(Default)]
struct Ledger {
    /// How often each order was handled.
    handled: Mutex<HashMap<u64, u32>>,
    is_calm: AtomicBool,
}

/// Slow until the migration is over, so that there is a backlog to move. A fifth fail once.
#[consumer("order.created", queue = "billing.orders")]
async fn charge(
    order: OrderCreated,
    State(ledger): State<Arc<Ledger>>,
    meta: Meta,
) -> Result<(), &'static str> {
    if !ledger.is_calm.load(Ordering::Relaxed) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    if order.id.is_multiple_of(5) && meta.attempt() == 1 {
        return Err("the bank is busy");
    }
    *ledger.handled.lock().unwrap().entry(order.id).or_default() += 1;
    Ok(())
}

#[consumer("stock.*.low", queue = "billing.orders")]
async fn restock(_: lapine::Raw) {}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_killed_at_each_step_loses_nothing() {
    let backlog = std::env::var("LAPINE_TEST_BACKLOG").map_or(3000, |count| count.parse().unwrap());
    let project = Project::provisioned(SHOP).await;
    let (bus, ledger) = (project.bus().await, Arc::new(Ledger::default()));
    let publisher = bus.publisher();
    let receipts = publisher.publish_all((0..backlog).map(|id| OrderCreated { id })).await;
    assert!(receipts.iter().all(Result::is_ok));
    let billing = bus.service("billing").state(ledger.clone()).handlers(handlers![charge, restock]);
    let billing = billing.start().await.unwrap();

    let publishing = async {
        let (mut confirmed, mut pace) =
            (Vec::from_iter(0..backlog), tokio::time::interval(Duration::from_millis(10)));
        for id in (backlog..).take_while(|_| !ledger.is_calm.load(Ordering::Relaxed)) {
            pace.tick().await;
            confirmed.extend(publisher.publish(&OrderCreated { id }).await.ok().map(|_| id));
        }
        confirmed
    };
    let migrating = async {
        project.edit("x-max-length: 1000000", "x-max-length: 2000000");
        for step in STEPS {
            let mut migration = project.start_until("provision --migrate", step).await;
            if step.starts_with("moving") {
                // Partway through, with copies on their way.
                tokio::time::sleep(Duration::from_micros(20 * backlog)).await;
            }
            migration.kill().await.unwrap();
        }
        project.run("provision --migrate", 0).await;
        ledger.is_calm.store(true, Ordering::Relaxed);
    };
    let (confirmed, ()) = tokio::join!(publishing, migrating);

    let all_handled = async || {
        let handled = ledger.handled.lock().unwrap();
        handled.len() >= confirmed.len() && confirmed.iter().all(|id| handled.contains_key(id))
    };
    eventually_within(Duration::from_secs(120), "every confirmed order to be handled", all_handled)
        .await;
    billing.shutdown().await;
    project.run("drift", 0).await;
    assert!(confirmed.len() as u64 > backlog, "nothing was published during the migration");
    let duplicates: u32 = ledger.handled.lock().unwrap().values().map(|times| times - 1).sum();
    println!("{} orders confirmed, each handled; {duplicates} duplicates", confirmed.len());
}
