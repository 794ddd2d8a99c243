//! What takes a broker of its own: a second node, a cluster, or other settings.

use serde_json::json;
use support::{Node, Vhost, eventually};

use crate::inspect::publish_orders;
use crate::project::{Project, SHOP, run};

#[tokio::test]
#[ignore = "needs rabbitmq-server or micromamba; scripts/test runs it"]
async fn independent_nodes_are_each_provisioned_and_one_with_no_statistics_keeps_its_queues() {
    let node = Node::start_with("management_agent.disable_metrics_collector = true").await;
    let project = Project::new(SHOP).await;
    let (first, second) = (project.vhost.broker(), node.broker());
    let on_both = async |words: &str, code| {
        let mut command = project.command(words);
        command.envs([
            ("LAPINE_NODES", "independent".to_owned()),
            ("LAPINE_URL", [first.url(), second.url()].join(",")),
            ("LAPINE_MANAGEMENT_URL", [first.management_url(), second.management_url()].join(",")),
        ]);
        run(&mut command, "", code).await
    };
    on_both("provision", 0).await;
    let twin = Vhost::named(&second, project.vhost.name());
    let clients = [project.vhost.client().await, twin.client().await];
    for client in &clients {
        publish_orders(client, 1).await;
        client.publish("lapine.direct", "billing.orders.dead", "{}").await;
    }
    on_both("dead replay billing.orders", 0).await.says(&["Replayed 2 messages."]);
    let status = on_both("status --json", 0).await.json();
    assert_eq!([&status[0]["queues"][0]["ready"], &status[1]["queues"][0]["ready"]], [2, 2]);

    clients[1].bind("ruby.worker", "legacy", "").await;
    let address = |url: &str| url.rsplit('@').next().unwrap().to_owned();
    on_both("drift", 1).await.says(&[&address(second.url())]).never_says(&address(first.url()));

    project.edit("1000000", "2000000");
    on_both("provision --migrate", 1).await.says(&["statistics are off", "Nothing was changed"]);
    project.write(
        &(SHOP.replace("users.service", "users.http") + "    delete_queues: [users.service]\n"),
    );
    on_both("provision", 0).await.says(&["removed queue users.service", "statistics are off"]);
    assert_eq!(clients[1].count("users.service").await, 0);
}

#[tokio::test]
#[ignore = "needs rabbitmq-server or micromamba; scripts/test runs it"]
async fn a_quorum_queue_with_too_few_replicas_is_drift() {
    let nodes = Node::cluster().await;
    let mut project = Project::new(SHOP).await;
    project.vhost = nodes[0].broker().vhost().await;
    project.run("provision", 0).await;
    let is_clean = async || project.command("drift").output().await.unwrap().status.success();
    eventually("every node to have the layout", is_clean).await;

    let path = format!("queues/quorum/{}/billing.orders/replicas/delete", project.vhost.name());
    let shrink = Some(json!({"node": nodes[2].name()}));
    let (status, answer) = project.vhost.management().send("DELETE", &path, shrink).await.unwrap();
    assert!(status < 300, "{answer}");
    eventually("the replica to go", async || !is_clean().await).await;
    project.run("drift", 1).await.says(&[
        "queue billing.orders: too few replicas",
        "replicas: wanted 3, found 2",
        "1 difference",
    ]);
}
