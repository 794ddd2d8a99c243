//! `lapine drift`.

use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};
use support::unique;

use crate::project::{Project, SHOP, run};

#[tokio::test]
async fn each_changed_property_is_named_with_both_values() {
    let cases = [
        ("classic", "x-message-ttl", json!(1000), json!(2000)),
        ("classic", "x-expires", json!(600_000), json!(700_000)),
        ("classic", "x-max-length", json!(1), json!(2)),
        ("classic", "x-max-length-bytes", json!(1), json!(2)),
        ("classic", "x-overflow", json!("drop-head"), json!("reject-publish")),
        ("classic", "x-dead-letter-exchange", json!(""), json!("amq.topic")),
        ("classic", "x-max-priority", json!(1), json!(2)),
        ("classic", "x-single-active-consumer", json!(true), json!(false)),
        ("classic", "x-queue-mode", json!("lazy"), json!("default")),
        ("classic", "x-queue-version", json!(2), json!(1)),
        ("classic", "x-consumer-timeout", json!(600_000), json!(700_000)),
        ("classic", "x-foo", json!(100), json!("100")),
        ("quorum", "x-dead-letter-strategy", json!("at-most-once"), json!("at-least-once")),
        ("quorum", "x-delivery-limit", json!(1), json!(2)),
        ("quorum", "x-queue-leader-locator", json!("balanced"), json!("client-local")),
        ("quorum", "x-quorum-initial-group-size", json!(1), json!(3)),
        ("stream", "x-max-age", json!("1D"), json!("2D")),
        ("stream", "x-stream-max-segment-size-bytes", json!(10_000), json!(20_000)),
        ("stream", "x-initial-cluster-size", json!(1), json!(3)),
    ];
    let mut cases = Vec::from(cases.map(|(kind, name, old, new)| {
        let queue = |value: &Value| json!({"type": kind, "arguments": {name: value}});
        ("queues", name, queue(&old), queue(&new), old, new)
    }));
    let routed = |key| json!({"arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": key}});
    cases.push((
        "queues",
        "x-dead-letter-routing-key",
        routed("a"),
        routed("b"),
        json!("a"),
        json!("b"),
    ));
    let alternate = |name| json!({"arguments": {"alternate-exchange": name}});
    let (fanout, topic) = ("amq.fanout", "amq.topic");
    cases.push((
        "exchanges",
        "alternate-exchange",
        alternate(fanout),
        alternate(topic),
        json!(fanout),
        json!(topic),
    ));
    for (section, field, old, new) in [
        ("queues", "type", json!("classic"), json!("quorum")),
        ("queues", "durable", json!(false), json!(true)),
        ("queues", "auto_delete", json!(true), json!(false)),
        ("exchanges", "type", json!("topic"), json!("direct")),
        ("exchanges", "durable", json!(false), json!(true)),
        ("exchanges", "auto_delete", json!(true), json!(false)),
        ("exchanges", "internal", json!(true), json!(false)),
    ] {
        cases.push((section, field, json!({field: old}), json!({field: new}), old, new));
    }
    let file = |is_changed: bool| {
        let mut vhost = json!({});
        for (section, name, old, new, ..) in &cases {
            vhost[section][format!("{section}.{name}")] =
                if is_changed { new } else { old }.clone();
        }
        json!({"vhosts": {"shop": vhost}}).to_string()
    };
    let project = Project::provisioned(&file(false)).await;
    project.assert_clean().await;

    project.write(&file(true));
    let findings = project.run("drift --json", 1).await.findings();
    assert_eq!(findings.len(), cases.len());
    for (section, name, _, _, old, new) in &cases {
        let finding = findings.iter().find(|f| f["name"] == format!("{section}.{name}")).unwrap();
        assert_eq!(finding["changes"], json!([{"property": name, "wanted": new, "found": old}]));
        assert!(finding["fix"].is_string());
    }
}

#[tokio::test]
async fn what_belongs_to_others_raises_no_alarm() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    for name in ["", "someones.own"] {
        let queue = client
            .channel()
            .queue_declare(name.into(), exclusive, Default::default())
            .await
            .unwrap();
        client.bind(queue.name().as_str(), "shop.events", "#").await;
    }
    client.declare_queue("web.cache.instance.1234", FieldTable::default()).await;
    // As another client would declare it: no type, and a narrow integer.
    client.delete_queue("ruby.worker").await;
    let mut arguments = FieldTable::default();
    arguments.insert("x-max-length".into(), AMQPValue::ShortShortInt(9));
    client.declare_queue("ruby.worker", arguments).await;
    client.bind("ruby.worker", "shop.events", "order.created").await;
    project.edit("worker: {", "worker: {arguments: {x-max-length: 9}, ");
    project.assert_clean().await;

    client.declare_queue("theirs\u{1b}[2J", FieldTable::default()).await;
    client.declare_exchange("theirs", lapin::ExchangeKind::Topic).await;
    let notes = project.run("drift", 0).await;
    notes
        .says(&[r"queue theirs\u{1b}[2J: undeclared", "exchange theirs: undeclared"])
        .never_says("\u{1b}");
}

#[tokio::test]
async fn a_recreated_exchange_has_lost_its_bindings() {
    let project = Project::provisioned(SHOP).await;
    let client = project.vhost.client().await;
    client.delete_exchange("shop.events").await;
    client.declare_exchange("shop.events", lapin::ExchangeKind::Topic).await;
    project.run("drift", 1).await.says(&[
        r#"shop.events -> billing.orders on "order.created": missing"#,
        r#"shop.events -> billing.orders on "stock.*.low": missing"#,
        r#"shop.events -> ruby.worker on "order.created": missing"#,
        "3 differences",
    ]);
    project.run("provision", 0).await;
    project.assert_clean().await;
}

#[tokio::test]
async fn bindings_are_read_however_many_exchanges_there_are_and_whatever_their_names() {
    for others in [vec!["..".to_owned()], Vec::from_iter((0..20).map(|n| format!("other.{n}")))] {
        let project = Project::provisioned(SHOP).await;
        let client = project.vhost.client().await;
        for name in &others {
            client.declare_exchange(name, lapin::ExchangeKind::Topic).await;
        }
        client.bind("ruby.worker", &others[0], "stray").await;
        project.run("drift", 1).await.says(&[r#"on "stray": stale"#, "1 difference"]);
    }
}

#[tokio::test]
async fn every_spelling_of_the_root_vhost_reaches_it() {
    let queue = unique("orders");
    let project = Project::new(&format!("vhosts: {{/: {{queues: {{{queue}: {{}}}}}}}}")).await;
    let (management, url) = (project.vhost.management(), project.vhost.broker().url());
    management
        .put(
            &format!("queues/%2F/{queue}"),
            json!({"durable": true, "arguments": {"x-expires": 60_000}}),
        )
        .await;
    management
        .post(&format!("bindings/%2F/e/amq.topic/q/{queue}"), json!({"routing_key": "stray"}))
        .await;
    for ending in ["", "/", "/%2f", "/%2F"] {
        let mut drift = project.command("drift");
        drift.env_remove("LAPINE_VHOST").env("LAPINE_URL", format!("{url}{ending}"));
        run(&mut drift, "", 1).await.says(&["vhost /\n", r#"on "stray": stale"#]);
    }
    management.delete(&format!("queues/%2F/{queue}")).await;
}

#[tokio::test]
async fn policies_that_win_over_the_file_are_reported() {
    let policy = "    policies: {mine: {pattern: ^ruby, definition: {max-length: 500}}}\n";
    let project = Project::provisioned(&format!("{SHOP}{policy}")).await;
    project.set_policy("policies", "harmless", "^pricing", json!({"max-length": 5})).await;
    project.run("drift", 0).await;

    project.set_policy("policies", "theirs", "^ruby", json!({"message-ttl": 5000})).await;
    project.set_policy("operator-policies", "cap", "^billing", json!({"max-length": 7})).await;
    let expected = [
        "policy theirs: overrides what the file says of queue ruby.worker",
        "max-length: wanted 500, found none",
        "operator policy cap: overrides what the file says of queue billing.orders\n",
        "max-length: wanted 1000000, found 7",
        "operator policy cap: could discard the messages kept in billing.orders.dead",
    ];
    project.run("drift", 1).await.says(&expected);
    project.run("provision", 1).await.says(&expected);
}

#[tokio::test]
async fn a_read_only_user_can_check_and_is_told_what_it_cannot_see() {
    let project = Project::new(SHOP).await;
    let reader = project.vhost.management().user("management").await;
    let nothing = "{configure: ^$, write: ^$, read: ^$}";
    project.write(&format!("{SHOP}    permissions: {{{}: {nothing}}}\n", reader.name));
    project.run("provision", 0).await;
    let drift = async |code| run(&mut project.command_as(&reader, "drift"), "", code).await;
    drift(0).await.says(&["not checked permissions", "not checked replicas"]);
    project.vhost.client().await.bind("ruby.worker", "legacy", "").await;
    drift(1).await.says(&["legacy -> ruby.worker"]);

    reader.permit(project.vhost.name(), ".*", "^$", "^$").await;
    project.run("drift", 1).await.says(&[r#"configure: wanted "^$", found ".*""#]);
}
