//! Deploy-time speed, each figure beside its yardstick from the same run.
//!
//! `cargo bench --workspace --bench deploy -- [provision] [move] [commands]`, with the tests' broker.

#[path = "../tests/online/project.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod project;
#[path = "../tests/online/shop.rs"]
mod shop;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::Vhost;
use tokio::io::{AsyncBufReadExt, BufReader};

use self::project::{Project, SHOP, finish};
use self::shop::OrderCreated;

const QUEUES: usize = 1000;
const MESSAGES: u64 = 100_000;
const ROUNDS: usize = 3;

#[tokio::main]
async fn main() {
    let picked: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_picked = |name: &str| picked.is_empty() || picked.iter().any(|word| word == name);
    if is_picked("provision") {
        provision().await;
    }
    if is_picked("move") {
        replay_and_migrate().await;
    }
    if is_picked("commands") {
        commands().await;
    }
}

async fn timed<T>(job: impl Future<Output = T>) -> Duration {
    let start = Instant::now();
    job.await;
    start.elapsed()
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// The same classic queues, with three bindings each, as the file's `queues` and as definitions.
fn many_queues(count: usize) -> (Value, Value) {
    let (mut in_file, mut queues, mut bindings) = (json!({}), Vec::new(), Vec::new());
    for n in 0..count {
        let (name, keys) = (
            format!("queue.{n}"),
            ["created", "paid", "*.low"].map(|end| format!("item{n}.{end}")),
        );
        in_file[&name] = json!({"bindings": {"events": keys}});
        queues.push(json!({"name": name, "durable": true, "auto_delete": false, "arguments": {}}));
        bindings.extend(keys.map(|key| {
            json!({"source": "events", "destination": name, "destination_type": "queue", "routing_key": key, "arguments": {}})
        }));
    }
    let exchange = json!({"name": "events", "type": "topic", "durable": true, "auto_delete": false, "arguments": {}});
    (in_file, json!({"exchanges": [exchange], "queues": queues, "bindings": bindings}))
}

async fn provision() {
    let (queues, definitions) = many_queues(QUEUES);
    let topology = json!({"vhosts": {"shop": {"exchanges": {"events": {}}, "queues": queues}}});
    let [mut imports, mut provisions, mut reads, mut idle_runs] = [(); 4].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        let vhost = Vhost::create().await;
        let path = format!("definitions/{}", vhost.name());
        imports.push(timed(vhost.management().post(&path, definitions.clone())).await);
        drop(vhost);

        let project = Project::provisioned("vhosts: {shop: {}}").await;
        project.write(&topology.to_string());
        provisions.push(timed(project.run("provision", 0)).await);
        let path = format!("definitions/{}", project.vhost.name());
        for _ in 0..ROUNDS {
            reads.push(timed(project.vhost.management().get(&path)).await);
            idle_runs.push(timed(project.run("provision", 0)).await);
        }
    }
    let [import, provision, read, idle] = [imports, provisions, reads, idle_runs].map(median);
    println!(
        "provision {provision:.2} s; definitions import {import:.2} s; ratio {:.2}",
        provision / import
    );
    println!(
        "nothing to do {idle:.3} s; reading the definitions {read:.3} s; ratio {:.2}",
        idle / read
    );
}

async fn replay_and_migrate() {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(publish_replay_and_migrate().await);
    }
    let [publish, replay, migrate] = std::array::from_fn(|job| {
        MESSAGES as f64 / median(rounds.iter().map(|round| round[job]).collect())
    });
    println!("confirmed publish {publish:.0}/s");
    println!("replay {replay:.0}/s; ratio {:.2}", replay / publish);
    println!(
        "migrate {migrate:.0}/s, less the wait for statistics; ratio {:.2}",
        migrate / publish
    );
}

async fn publish_replay_and_migrate() -> [Duration; 3] {
    let alone = SHOP.replace("ruby.worker: {bindings: {shop.events: order.created}}", "");
    let project = Project::provisioned(&alone).await;
    let publisher = project.bus().await.publisher();
    let publishing = async {
        let receipts = publisher.publish_all((0..MESSAGES).map(|id| OrderCreated { id })).await;
        assert!(receipts.iter().all(Result::is_ok));
    };
    let publish = timed(publishing).await;

    project.edit("x-max-length: 1000000", "x-max-length: 2000000");
    let migrate = migration_less_waiting(&project).await;

    let client = project.vhost.client().await;
    assert_eq!(u64::from(client.count("billing.orders").await), MESSAGES);
    client.channel().queue_purge("billing.orders".into(), Default::default()).await.unwrap();
    let orders = (0..MESSAGES).map(|id| json!({"id": id}).to_string());
    let persistent = lapin::BasicProperties::default().with_delivery_mode(2);
    client.publish_all("lapine.direct", "billing.orders.dead", orders, persistent).await;
    let replay = timed(project.run("dead replay billing.orders", 0)).await;
    assert_eq!(u64::from(client.count("billing.orders").await), MESSAGES);
    [publish, replay, migrate]
}

async fn migration_less_waiting(project: &Project) -> Duration {
    let mut migration = project.command("provision --migrate").spawn().unwrap();
    let mut steps = BufReader::new(migration.stderr.take().unwrap()).lines();
    let (start, mut waited) = (Instant::now(), Duration::ZERO);
    while let Some(step) = steps.next_line().await.unwrap() {
        if step.contains("waiting until") {
            waited += timed(steps.next_line()).await;
        }
    }
    finish(migration, 0).await;
    start.elapsed() - waited
}

async fn commands() {
    const COMMANDS: [&str; 14] = [
        "provision",
        "provision --service billing",
        "provision --amqp-only",
        "drift",
        "import --from-broker",
        "import export.json",
        "status",
        "dead list billing.orders",
        "dead replay billing.orders",
        "dead drop billing.orders --all",
        "tail order.* --exchange shop.events --limit 0",
        "publish order.created 1",
        "call price.quote 1",
        "curl amqp://users.service/",
    ];
    let mut rows = COMMANDS.map(|command| format!("| `{command}` |"));
    for count in [10, QUEUES] {
        let (queues, definitions) = many_queues(count);
        let mut file = SHOP.replace("exchanges:\n", "exchanges:\n      events: {}\n");
        for (name, queue) in queues.as_object().unwrap() {
            file += &format!("      {name}: {queue}\n");
        }
        let project = Project::provisioned(&file).await;
        std::fs::write(project.folder.path().join("export.json"), definitions.to_string()).unwrap();
        let app = axum::Router::new().fallback(async || "{}");
        let services =
            [shop::pricing(project.bus().await).await, shop::users(project.bus().await, app).await];
        for (command, row) in COMMANDS.iter().zip(&mut rows) {
            let mut times = Vec::new();
            for _ in 0..ROUNDS {
                times.push(timed(project.run(command, 0)).await);
            }
            *row += &format!(" {:.0} |", median(times) * 1000.0);
        }
        for service in services {
            service.shutdown().await;
        }
    }
    println!("| Milliseconds | 10 queues | {QUEUES} queues |\n|---|---|---|\n{}", rows.join("\n"));
}
