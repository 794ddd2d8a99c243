//! `lapine provision`.

use futures_util::future::join_all;
use serde_json::json;
use support::{Vhost, escape, free_port, unique};

use crate::inspect::publish_orders;
use crate::project::{Project, SHOP, run};

#[tokio::test]
async fn a_dry_run_foretells_the_run_and_a_second_run_does_nothing() {
    let project = Project::new(SHOP).await;
    let planned = project.run("provision --dry-run --json", 0).await;
    let path = format!("vhosts/{}", project.vhost.name());
    assert_eq!(project.vhost.management().find(&path).await, None);

    let done = project.run("provision --json", 0).await;
    assert_eq!(planned.findings(), done.findings());
    assert_eq!([&planned.json()["applied"], &done.json()["applied"]], [false, true]);
    assert_eq!(project.bindings("billing.orders").await.len(), 3);
    project.run("provision", 0).await.says(&["Nothing to change: the broker matches the file."]);
    project.assert_clean().await;
}

#[tokio::test]
async fn a_conflict_changes_nothing() {
    let project = Project::provisioned(&SHOP.replace("1000000", "100")).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 5).await;
    project.write(&(SHOP.replace("1000000", "200") + "      extra: {}\n"));
    for command in ["drift", "provision --dry-run", "provision"] {
        let expected = ["queue billing.orders", "x-max-length: wanted 200, found 100", "--migrate"];
        project.run(command, 1).await.says(&expected);
    }
    project.run("provision --amqp-only", 1).await.says(&["x-max-length", "'200'", "'100'"]);
    assert_eq!(client.count("billing.orders").await, 5);
    assert!(!project.has_queue("extra").await);
}

#[tokio::test]
async fn runs_at_once_all_succeed() {
    let project = Project::new(SHOP).await;
    join_all([(); 4].map(|()| project.run("provision", 0))).await;
    project.assert_clean().await;
}

#[tokio::test]
async fn a_vhost_keeps_its_metadata_and_its_default_type_changes_no_queue() {
    let project = Project::new(SHOP).await;
    let (management, path) =
        (project.vhost.management(), format!("vhosts/{}", project.vhost.name()));
    management.put(&path, json!({"description": "ours", "default_queue_type": "quorum"})).await;
    project.run("provision", 0).await;
    let vhost = management.get(&path).await;
    assert_eq!([&vhost["description"], &vhost["default_queue_type"]], ["ours", "quorum"]);
    project.assert_clean().await;
}

#[tokio::test]
async fn the_order_of_binding_arguments_means_nothing() {
    let file = |arguments: &str| {
        let both = ["\"\"", "\"#\"", "order.created"]
            .map(|key| format!("{key}, {{key: {key}, arguments: {arguments}}}"));
        let queue = format!("{{service: s, bindings: {{events: [{}]}}}}", both.join(", "));
        format!("vhosts: {{shop: {{exchanges: {{events: }}, queues: {{q: {queue}}}}}}}")
    };
    let project = Project::provisioned(&file("{a: 1, b: {c: x, d: [1.5, true]}}")).await;
    assert_eq!(project.bindings("q").await.len(), 7);
    project.write(&file("{b: {d: [1.5, true], c: x}, a: 1}"));
    project.run("provision", 0).await.says(&["Nothing to change"]);
    project.assert_clean().await;
}

#[tokio::test]
async fn odd_names_stay_as_they_are() {
    let names = ["a@b", "a/b %2F+?#é"];
    let mut project = Project::new(
        &json!({"vhosts": {"shop": {"queues": {names[0]: {}, names[1]: {}}}}}).to_string(),
    )
    .await;
    project.vhost = Vhost::named(project.vhost.broker(), &unique("shop@eu"));
    project.run("provision", 0).await;
    project.run("provision", 0).await.says(&["Nothing to change"]);
    assert_eq!(project.names("queues").await, names.map(str::to_owned).into());
    let imported = project.run("import --from-broker", 0).await;
    project.write(&imported.says(&names).says(&[project.vhost.name()]).stdout);
    project.assert_clean().await;
}

#[tokio::test]
async fn a_policy_that_could_discard_a_backlog_is_a_conflict() {
    let policy = |definition: &str| {
        format!("{SHOP}    policies: {{p: {{pattern: ^ruby, definition: {definition}}}}}\n")
    };
    let project = Project::provisioned(&policy("{max-length: 100}")).await;
    let client = project.vhost.client().await;
    publish_orders(&client, 10).await;
    for definition in
        ["{max-length: 2, overflow: reject-publish}", "{message-ttl: 1000}", "{expires: 1000}"]
    {
        project.write(&policy(definition));
        project
            .run("provision --migrate", 1)
            .await
            .says(&["could discard the backlog of ruby.worker (10 messages"]);
    }
    for definition in
        ["{max-length: 10, overflow: reject-publish}", "{max-length: 2, overflow: reject-publish}"]
    {
        project.write(&policy(definition));
        project.run("provision", 0).await.says(&["updated policy p"]);
    }
    assert_eq!(client.count("ruby.worker").await, 10);
}

#[tokio::test]
async fn a_service_gets_only_its_own_part() {
    let policy = "    policies: {p: {pattern: ^ruby, definition: {max-length: 9}}}\n";
    let project = Project::new(&format!("{SHOP}{policy}")).await;
    project.run("provision --service biling", 2).await.says(&["did you mean `billing`?"]);
    project.run("provision --service billing", 0).await;
    let queues =
        ["billing.orders", "billing.orders.dead", "billing.orders.retry.1s", "lapine.bound"];
    assert_eq!(project.names("queues").await, queues.map(str::to_owned).into());
    assert!(!project.names("exchanges").await.contains("legacy"));
    assert!(project.names("policies").await.is_empty());

    // Another service's conflict and stale binding are none of its business.
    project.edit("1000000", "5");
    project.vhost.client().await.bind("billing.orders", "shop.events", "stray").await;
    project.run("provision --service pricing --prune", 0).await;
    assert_eq!(project.bindings("billing.orders").await.len(), 4);
    assert_eq!(project.bindings("lapine.bound").await.len(), 3);
}

#[tokio::test]
async fn amqp_alone_creates_everything_and_deletes_nothing() {
    let project = Project::new(&format!("{SHOP}    delete_queues: [old]\n")).await;
    let user = project.vhost.management().user("").await;
    let provision = async |code| {
        let mut command = project.command_as(&user, "provision --amqp-only");
        run(command.env_remove("LAPINE_MANAGEMENT_URL"), "", code).await
    };
    provision(3).await.says(&["vhost"]);
    project
        .vhost
        .management()
        .put(&format!("vhosts/{}", escape(project.vhost.name())), json!({}))
        .await;
    user.permit(project.vhost.name(), ".*", ".*", ".*").await;
    let client = project.vhost.client().await;
    client.declare_queue("old", Default::default()).await;

    provision(0).await.says(&["created queue billing.orders", "not checked"]);
    client.unbind("ruby.worker", "shop.events", "order.created").await;
    provision(0).await.says(&["Nothing to change."]);
    assert!(project.has_queue("old").await);
    client.delete_queue("old").await;
    project.assert_clean().await;
}

#[tokio::test]
async fn a_user_may_take_its_own_rights_away_and_a_missing_user_is_a_conflict() {
    let project = Project::new(SHOP).await;
    let deployer = project.vhost.management().user("administrator").await;
    let with = |user: &str| {
        format!("{SHOP}    permissions: {{{user}: {{configure: ^$, write: ^$, read: ^$}}}}\n")
    };
    project.write(&with("nobody-of-this-name"));
    project.run("provision", 1).await.says(&["no such user", "Nothing was changed"]);

    project.write(&with(&deployer.name));
    run(&mut project.command_as(&deployer, "provision"), "", 0).await;
    project.assert_clean().await;
}

#[tokio::test]
async fn a_lint_error_stops_it() {
    let project = Project::new(&SHOP.replace("stock.*.low", "stock.*.lwo")).await;
    project.run("provision", 1).await.says(&["dead_binding", "topology.yml:10"]);
    project.run("drift", 1).await.says(&["vhost", "missing"]);
}

#[tokio::test]
async fn independent_nodes_must_all_answer_and_a_cluster_needs_only_one() {
    let project = Project::new(SHOP).await;
    let (broker, dead) = (project.vhost.broker(), free_port());
    let provision = async |nodes: &str, code| {
        let mut command = project.command("provision");
        command.env("LAPINE_NODES", nodes);
        command.env("LAPINE_URL", format!("amqp://127.0.0.1:{dead},{}", broker.url()));
        command.env(
            "LAPINE_MANAGEMENT_URL",
            format!("http://127.0.0.1:{dead},{}", broker.management_url()),
        );
        run(&mut command, "", code).await
    };
    provision("independent", 3).await.says(&[&dead.to_string()]);
    provision("cluster", 0).await.says(&["created vhost"]);
}
