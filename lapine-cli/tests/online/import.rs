//! `lapine import`.

use axum::routing::get;
use axum::{Json, Router};
use lapine::Topology;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::project::{Project, Run, SHOP, run};

/// An export with no `metadata`, some fields from the future, and awkward values.
fn export() -> Value {
    json!({
        "from_the_future": {"a": 1},
        "users": [{"name": "admin", "password_hash": "hunter2"}],
        "permissions": [{"user": "admin"}],
        "exchanges": [
            {"name": "events", "type": "topic", "durable": true, "arguments": []},
            {"name": "by.header", "type": "headers", "durable": false, "internal": true, "new": 1},
        ],
        "queues": [
            {"name": "true", "durable": true, "arguments": {"x-queue-type": "quorum", "x-max-length": 5}},
            {"name": "007", "durable": true, "auto_delete": true, "arguments": {"x-note": "12"}},
            {"name": "amq.gen-abc", "durable": false},
        ],
        "bindings": [
            {"source": "events", "destination": "true", "destination_type": "queue", "routing_key": "order*"},
            {"source": "events", "destination": "true", "destination_type": "queue", "routing_key": "#"},
            {"source": "amq.topic", "destination": "007", "destination_type": "queue", "routing_key": ""},
            {"source": "by.header", "destination": "007", "destination_type": "queue", "routing_key": "",
             "arguments": {"x-match": "any", "n": 1, "s": "1", "list": [true, "no"]}},
            {"source": "events", "destination": "by.header", "destination_type": "exchange", "routing_key": "a.#"},
        ],
        "policies": [{"name": "p", "pattern": "^0\\d", "apply-to": "queues", "priority": 2, "definition": {"max-length": 9}}],
    })
}

async fn import_unnamed(project: &Project, source: &str, code: i32) -> Run {
    run(project.command("import -").env_remove("LAPINE_VHOST"), source, code).await
}

#[tokio::test]
async fn an_export_imports_to_a_file_that_matches_its_source() {
    let project = Project::provisioned("vhosts: {shop: {}}").await;
    let (vhost, management) = (project.vhost.name(), project.vhost.management());
    let mut source = export();
    source.as_object_mut().unwrap().retain(|key, _| key != "users" && key != "permissions");
    management.post(&format!("definitions/{vhost}"), source).await;

    let imported = run(&mut project.command("import -"), &format!("\u{feff}{}", export()), 0).await;
    imported.says(&[
        "left out users (1)",
        "left out permissions",
        "amq.gen-abc",
        "added `allow: [misplaced_wildcard]`",
    ]);
    assert!(imported.never_says("hunter2").stdout.starts_with(&format!("vhosts:\n  {vhost}:\n")));
    project.write(&imported.stdout);
    project.assert_clean().await;
    assert_eq!(project.run("import --from-broker", 0).await.stdout, imported.stdout);

    Project::provisioned(&imported.stdout).await.assert_clean().await;
    import_unnamed(&project, &export().to_string(), 0).await.says(&["assumed the vhost name /"]);
}

#[tokio::test]
async fn lapines_own_layout_folds_back_for_any_management_user() {
    let project = Project::provisioned(SHOP).await;
    let reader = project.vhost.management().user("management").await;
    reader.permit(project.vhost.name(), "^$", "^$", "^$").await;
    let imported = run(&mut project.command_as(&reader, "import --from-broker"), "", 0).await;
    imported
        .says(&["service: billing", "retry: [1s]", "serves: [price.quote]"])
        .never_says("lapine.");
    project.write(&imported.stdout);
    project.assert_clean().await;
}

#[tokio::test]
async fn a_broker_with_unfamiliar_shapes_imports_as_its_export_does() {
    let project = Project::new(SHOP).await;
    let api = Router::new().route("/api/whoami", get(async || "{}"));
    let api = api.route("/api/definitions", get(async || Json(export())));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, api).into_future());
    let mut import = project.command("import --from-broker");
    let imported =
        run(import.env_remove("LAPINE_VHOST").env("LAPINE_MANAGEMENT_URL", url), "", 0).await;

    assert_eq!(imported.stdout, import_unnamed(&project, &export().to_string(), 0).await.stdout);
    let vhost = &Topology::parse("imported", &imported.stdout).unwrap().vhosts[0];
    let bindings = vhost
        .queues
        .iter()
        .flat_map(|q| &q.bindings)
        .chain(vhost.exchanges.iter().flat_map(|e| &e.bindings));
    assert_eq!((vhost.exchanges.len(), vhost.queues.len(), bindings.count()), (3, 2, 5));
}

#[tokio::test]
async fn what_cannot_be_provisioned_is_left_out_and_named() {
    let project = Project::new(SHOP).await;
    let source = json!({
        "vhosts": [{"name": "a"}, {"name": "b"}],
        "queues": [{"vhost": "a", "name": ".."}, {"vhost": "a", "name": "q"}],
        "bindings": [
            {"vhost": "a", "source": "amq.topic", "destination": "ghost"},
            {"vhost": "a", "source": "nowhere", "destination": "q"},
        ],
        "policies": [{"vhost": "a", "name": "ha", "pattern": ".*", "definition": {"ha-mode": "all"}}],
    });
    let imported = import_unnamed(&project, &source.to_string(), 0).await;
    imported.says(&["left out queue ..", "ghost", "nowhere", "ha-mode"]);
    assert_eq!(imported.stdout, "vhosts:\n  a:\n    queues:\n      q: {}\n  b: {}\n");
    run(&mut project.command("import - --vhost c"), &source.to_string(), 2)
        .await
        .says(&[r#""a", "b""#]);
}

#[tokio::test]
async fn a_gem_configuration_becomes_plain_queues() {
    let project = Project::new(SHOP).await;
    let config = "
connection: {host: rabbit, vhost: /shop, password: hunter2}
topics: [shop.topic]
queues:
  - {q: orders, topic: shop.topic, routing_key: order.*, handlers: [Orders]}
  - q: orders
    topic: other
    routing_key: #
delete_queues:
  - {q: old, topic: shop.topic, routing_key: x}
";
    let imported = import_unnamed(&project, config, 0).await;
    let expected = r#"vhosts:
  /shop:
    exchanges:
      other: {}
      shop.topic: {}
    queues:
      orders:
        bindings:
          other: ""
          shop.topic: "order.*"
    delete_queues:
      - old
"#;
    assert_eq!(imported.says(&["empty key"]).never_says("hunter2").stdout, expected);

    for (source, reason) in [
        ("topics: []\nconnection: {password: \"hunter2}", "not valid YAML"),
        ("queues: [{topic: t}]", "`q` in entry 1"),
        ("", "neither"),
        ("{\"queues\": [", "line 1"),
        ("{}", "no vhosts"),
    ] {
        import_unnamed(&project, source, 2).await.says(&[reason]).never_says("hunter2");
    }
}
