//! `lapine status`, `tail` and `publish`.

use serde_json::{Value, json};
use support::eventually;

use crate::inspect::{publish_orders, stuck_service};
use crate::project::{Project, SHOP, finish, run};

#[tokio::test]
async fn status_counts_each_stage_and_marks_a_backlog_with_no_consumer() {
    let project = Project::provisioned(&SHOP.replace("[1s]", "[1h]")).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 5).await;
    client
        .publish_all("lapine.direct", "billing.orders.retry.1h", ["{}"; 2], Default::default())
        .await;
    client.publish_all("lapine.direct", "billing.orders.dead", ["{}"; 3], Default::default()).await;
    let _holder = stuck_service(&client, "billing.orders").await;
    client.delete_queue("users.service").await;
    let expected = json!({
        "name": "billing.orders", "service": "billing", "missing": false, "ready": 4, "in_flight": 1,
        "retrying": 2, "parked": 3, "consumers": 1, "unattended": false,
    });
    let is_right =
        async || project.run("status --json", 0).await.json()[0]["queues"][0] == expected;
    eventually("the statistics", is_right).await;
    project.run("status", 0).await.says(&["<- backlog with no consumer", "<- missing"]);
}

#[tokio::test]
async fn tail_copies_what_matches_from_a_bounded_queue_that_it_deletes() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let tail = project.start_until("tail order.* --json --limit 2", "Watching").await;
    let queues = project.vhost.list("queues").await;
    let own = queues
        .iter()
        .find(|queue| queue["name"].as_str().unwrap().starts_with("lapine.tail."))
        .unwrap();
    assert!(own["arguments"]["x-max-length"].is_u64() && own["arguments"]["x-expires"].is_u64());
    client.publish("legacy", "stock.eu.low", "1").await;
    client.publish("shop.events", "order.created", "{\n  \"id\": 7\n}").await;
    client.publish("legacy", "order.paid", "not\njson").await;

    let printed = finish(tail, 0).await.stdout;
    let lines: Vec<Value> =
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&lines[0]["key"], &lines[0]["body"]], [&json!("order.created"), &json!({"id": 7})]);
    assert_eq!([&lines[1]["exchange"], &lines[1]["body_text"]], ["legacy", "not\njson"]);
    assert_eq!(client.count("billing.orders").await, 1);
    project.run("tail ordr.*", 2).await.says(&["did you mean `order.*`?"]);

    let mut unread = project.start_until("tail #", "Watching").await;
    drop(unread.stdout.take());
    publish_orders(&client, 1).await;
    assert_eq!(finish(unread, 0).await.stderr, "", "a closed pipe is no error");
    project.assert_clean().await;
}

#[tokio::test]
async fn tail_takes_nothing_from_an_alternate_exchange() {
    let alternate = "shop.events:\n        arguments: {alternate-exchange: legacy}\n";
    let file =
        SHOP.replace("shop.events:\n", alternate) + "      unrouted: {bindings: {legacy: \"\"}}\n";
    let project = Project::provisioned(&file).await;
    let client = project.vhost.client().await;
    let tail = project.start_until("tail order.* --limit 2", "Watching").await;
    client.publish("shop.events", "order.paid", "1").await;
    client.publish("shop.events", "order.created", "2").await;
    finish(tail, 0).await.says(&["order.paid 1", "order.created 2"]);
    assert_eq!(client.count("unrouted").await, 1);
}

#[tokio::test]
async fn publish_checks_the_key_and_sends_the_body_as_it_is() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let body = r#"{"z":1e3,"id":123456789012345678901234567890}"#;
    project.run(&format!("publish order.created {body}"), 0).await.says(&["Published 1 message"]);
    assert_eq!(client.take("ruby.worker").await.data, body.as_bytes());

    project.run("publish order.craeted 1", 2).await.says(&["did you mean `order.created`?"]);
    project.run("publish order.created {id:7}", 2).await.says(&["not JSON"]);
    project.run("publish order.paid 1", 0).await.says(&["nobody subscribes"]);
    project.run("publish Any.Key 1 --exchange legacy", 0).await;
    client.unbind("billing.orders", "shop.events", "stock.*.low").await;
    project.run("publish stock.eu.low 1", 1).await.says(&["lapine provision"]);
}

#[tokio::test]
async fn json_lines_go_in_order_and_stop_at_the_first_bad_one() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let publish = async |lines: &str, code| {
        run(&mut project.command("publish order.created -"), lines, code).await
    };
    let bodies = async || {
        Vec::from_iter(
            client
                .drain("ruby.worker")
                .await
                .into_iter()
                .map(|m| String::from_utf8(m.data).unwrap()),
        )
    };

    let numbers = Vec::from_iter((0..400).map(|n| n.to_string()));
    publish(&format!("\u{feff}{}", numbers.join("\r\n \r\n")), 0)
        .await
        .says(&["Published 400 messages."]);
    assert_eq!(bodies().await, numbers);
    publish("1\n\n{\n2\n", 2).await.says(&["line 3 of stdin is not JSON", "1 message published"]);
    assert_eq!(bodies().await, ["1"]);
}
