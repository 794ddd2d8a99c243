//! The permissions that docs/deploy.md lists are enough.

use lapine::{Bus, Raw, consumer, handlers};
use support::{User, eventually};

use crate::project::{Project, SHOP, run};
use crate::shop::{self, OrderCreated};

const NONE: &str = "^$";

#[consumer("order.created", queue = "billing.orders")]
async fn decline(_: Raw) -> Result<(), &'static str> {
    Err("declined")
}

#[consumer("stock.*.low", queue = "billing.orders")]
async fn restock(_: Raw) {}

#[consumer("order.created", queue = "web.cache")]
async fn forget(_: Raw) {}

async fn user(project: &Project, tag: &str, [configure, write, read]: [&str; 3]) -> User {
    let user = project.vhost.management().user(tag).await;
    user.permit(project.vhost.name(), configure, write, read).await;
    user
}

async fn bus_as(project: &Project, user: &User) -> Bus {
    let mut settings = project.vhost.settings();
    (settings.username, settings.password) = (Some(user.name.clone()), Some(user.password.clone()));
    Bus::connect(project.topology(), settings).await.unwrap()
}

async fn succeeds(project: &Project, tag: &str, rights: [&str; 3], words: &str) -> String {
    let user = user(project, tag, rights).await;
    run(&mut project.command_as(&user, words), "", 0).await.stdout
}

#[tokio::test]
async fn services_and_the_commands_that_use_the_bus() {
    let project = Project::provisioned(SHOP).await;
    let (events, direct, default) = (r"^shop\.events$", r"^lapine\.direct$", r"^amq\.default$");
    let instances = r"^web\.cache\.instance\.";
    let users = [
        user(&project, "", [NONE, events, NONE]).await,
        user(&project, "", [NONE, direct, r"^billing\.orders$"]).await,
        user(&project, "", [instances, instances, &format!("{instances}|{events}")]).await,
        user(&project, "", [NONE, &format!("{direct}|{default}"), r"^pricing\.quotes$"]).await,
        user(&project, "", [NONE, default, r"^users\.service$"]).await,
    ];
    let [orders, billing, web, pricing, http] = users.each_ref().map(|user| bus_as(&project, user));
    let services = [
        billing
            .await
            .service("billing")
            .handlers(handlers![decline, restock])
            .start()
            .await
            .unwrap(),
        web.await.service("web").handlers(handlers![forget]).start().await.unwrap(),
        shop::pricing(pricing.await).await,
        shop::users(http.await, axum::Router::new().fallback(async || "hello")).await,
    ];
    orders.await.publisher().publish(&OrderCreated { id: 1 }).await.unwrap();
    let client = project.vhost.client().await;
    eventually("a retry, then parking", async || client.count("billing.orders.dead").await == 1)
        .await;

    let (dead, tail) = (r"^billing\.orders\.dead$", r"^lapine\.tail\.");
    for (rights, words, printed) in [
        ([NONE, r"^lapine\.rpc$", NONE], "call price.quote 3", "90"),
        ([NONE, default, NONE], "curl amqp://users.service/", "hello"),
        ([NONE, events, NONE], "publish order.paid 1", "Published 1"),
        ([tail, tail, &format!("{tail}|{events}")], "tail # --exchange shop.events --limit 0", ""),
        ([NONE; 3], "status", "not checked: messages in flight"),
        ([NONE, NONE, dead], "dead list billing.orders", "1 parked message"),
        ([NONE, NONE, dead], "dead drop billing.orders --id none", "Dropped 0"),
        ([NONE, direct, dead], "dead replay billing.orders", "Replayed 1"),
    ] {
        let stdout = succeeds(&project, "", rights, words).await;
        assert!(stdout.contains(printed), "{words}: {stdout}");
    }
    for service in services {
        service.shutdown().await;
    }
}

#[tokio::test]
async fn a_deploy_needs_no_administrator() {
    let project = Project::provisioned("vhosts: {shop: {}}").await;
    project.write(SHOP);
    let own = [r"^(billing|lapine)\.|^shop\.events$"; 3];
    succeeds(&project, "management", own, "provision --service billing").await;
    project.edit("1000000", "2000000");
    succeeds(&project, "management", own, "provision --service billing --migrate --prune").await;
    succeeds(&project, "management", [".*"; 3], "provision").await;

    project.edit(
        "    queues:",
        "    policies: {p: {pattern: ^ruby, definition: {max-length: 9}}}\n    queues:",
    );
    let untagged = user(&project, "management", [".*"; 3]).await;
    run(&mut project.command_as(&untagged, "provision"), "", 3).await.says(&["`policymaker` tag"]);
    succeeds(&project, "policymaker", [".*"; 3], "provision").await;
    let report = succeeds(&project, "monitoring", [NONE; 3], "drift").await;
    assert_eq!(report, "No drift: the broker matches the file.\n");
}
