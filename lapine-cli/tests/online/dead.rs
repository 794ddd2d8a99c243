//! `lapine dead`.

use lapine::{Json, ResultExt, consumer, handlers};
use serde_json::{Value, json};
use support::{Client, eventually};

use crate::inspect::{hold_one, publish_orders};
use crate::project::{Project, SHOP, finish};

const DEAD: &str = "billing.orders.dead";

#[consumer("order.created", queue = "billing.orders")]
async fn refuse_order(Json(order): Json<Value>) -> Result<(), lapine::Permanent> {
    Err(format!("card {} Declined\u{1b}[2J", order["id"])).permanent()
}

#[consumer("stock.*.low", queue = "billing.orders")]
async fn refuse_stock(_: lapine::Raw) -> Result<(), lapine::Permanent> {
    Err("no supplier").permanent()
}

async fn failing_service(project: &Project) -> lapine::Running {
    let service = project.bus().await.service("billing");
    service.handlers(handlers![refuse_order, refuse_stock]).start().await.unwrap()
}

async fn parked(client: &Client, count: u32) {
    eventually("messages to be parked", async || client.count(DEAD).await == count).await;
}

#[tokio::test]
async fn filters_pick_what_is_listed_replayed_and_dropped() {
    let project = Project::provisioned(SHOP).await;
    let (client, service) = (project.vhost.client().await, failing_service(&project).await);
    let id = project.run("publish order.created {\"id\":7} --json", 0).await.json()["id"].clone();
    parked(&client, 1).await;
    publish_orders(&client, 3).await;
    client.publish("shop.events", "stock.eu.low", b"\xff\x07").await;
    parked(&client, 5).await;
    service.shutdown().await;

    let list = async |filter: &str| {
        project.run(&format!("dead list billing.orders --json {filter}"), 0).await.json()
    };
    let first = &list("--limit 1").await[0];
    assert_eq!(
        [&first["key"], &first["id"], &first["attempts"]],
        [&json!("order.created"), &id, &json!(1)]
    );
    assert_eq!(
        [&first["body"], &first["error"]],
        [&json!({"id": 7}), &json!("card 7 Declined\u{1b}[2J")]
    );
    assert!(first["failed_at"].is_string());
    assert_eq!(list("--key stock.#").await[0]["body_hex"], "ff07");
    for (filter, count) in
        [("", 5), ("--error declined", 4), ("--error declined --limit 2", 2), ("--key x", 0)]
    {
        assert_eq!(list(filter).await.as_array().unwrap().len(), count, "{filter}");
    }
    project
        .run("dead list billing.orders.dead", 0)
        .await
        .says(&[r"Declined\u{1b}[2J", r"\xff\x07"])
        .never_says("\u{1b}");

    let siblings = client.count("ruby.worker").await;
    project
        .run(&format!("dead replay billing.orders --id {}", id.as_str().unwrap()), 0)
        .await
        .says(&["Replayed 1 message."]);
    let replayed = client.take("billing.orders").await;
    assert_eq!(replayed.properties.message_id().as_ref().unwrap().as_str(), id);
    assert!(!replayed.properties.headers().as_ref().unwrap().contains_key("lapine-attempt"));
    assert_eq!(client.count("ruby.worker").await, siblings);

    project.run("dead drop billing.orders", 2).await.says(&["--all"]);
    project.run("dead drop billing.orders --error=", 2).await;
    project
        .run("dead drop billing.orders --key stock.*.low", 0)
        .await
        .says(&["Dropped 1 message."]);
    parked(&client, 3).await;
    assert_eq!(
        project.run("dead drop billing.orders --all --json", 0).await.json(),
        json!({"dropped": 3})
    );
    parked(&client, 0).await;
    project.run("dead list billing.order", 2).await.says(&["did you mean `billing.orders`?"]);
}

#[tokio::test]
async fn a_replay_ends_although_everything_fails_again() {
    let project = Project::provisioned(SHOP).await;
    let (client, service) = (project.vhost.client().await, failing_service(&project).await);
    publish_orders(&client, 300).await;
    parked(&client, 300).await;
    project.run("dead replay billing.orders", 0).await.says(&["Replayed 300 messages."]);
    parked(&client, 300).await;
    service.shutdown().await;
}

#[tokio::test]
async fn a_replay_waits_for_room_in_a_queue_that_would_drop_its_head() {
    tokio::join!(replay_within("max-length: 2"), replay_within("max-length-bytes: 2"));
}

async fn replay_within(limit: &str) {
    let policy = format!("    policies: {{p: {{pattern: orders$, definition: {{{limit}}}}}}}\n");
    let file = SHOP.replace("retry:", "type: classic\n        retry:") + &policy;
    let project = Project::provisioned(&file).await;
    let client = project.vhost.client().await;
    let bodies = Vec::from_iter((0..9).map(|n| n.to_string()));
    client.publish_all("lapine.direct", DEAD, &bodies, Default::default()).await;
    let replay = project.command("dead replay billing.orders").spawn().unwrap();
    for body in bodies {
        assert_eq!(client.take("billing.orders").await.data, body.as_bytes());
    }
    finish(replay, 0).await.says(&["Replayed 9 messages."]);
}

#[tokio::test]
async fn a_filter_reaches_past_more_messages_than_one_prefetch() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    client.publish_all("lapine.direct", DEAD, ["{}"; 4500], Default::default()).await;
    client
        .publish_with(
            "lapine.direct",
            DEAD,
            "1",
            lapin::BasicProperties::default().with_message_id("last".into()),
        )
        .await;
    project.run("dead replay billing.orders --id last", 0).await.says(&["Replayed 1 message."]);
    parked(&client, 4500).await;

    let mut listing = project.command("dead list billing.orders").spawn().unwrap();
    drop(listing.stdout.take());
    assert_eq!(finish(listing, 0).await.stderr, "", "a closed pipe is no error");
    parked(&client, 4500).await;
}

#[tokio::test]
async fn what_the_broker_parked_shows_its_key_and_survives_every_listing() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 1).await;
    for _ in 0..=20 {
        hold_one(&client, "billing.orders").await.close(200, "crashed".into()).await.unwrap();
    }
    parked(&client, 1).await;
    for _ in 0..30 {
        project.run("dead list billing.orders", 0).await.says(&[
            "order.created",
            "delivered too often",
            "1 parked message.",
        ]);
    }
    project.run("dead replay billing.orders", 0).await;
    let headers = client.take("billing.orders").await.properties.headers().clone().unwrap();
    assert_eq!(
        headers.inner()["lapine-key"].as_long_string().unwrap().to_string(),
        "order.created"
    );
}
