//! Each kind of bad input gives one plain message and its exit code.

use futures_util::future::join_all;
use support::free_port;
use tokio::net::TcpListener;

use crate::project::{Project, SHOP, run};

const COMMANDS: [&str; 8] = [
    "provision",
    "drift",
    "status",
    "dead list billing.orders",
    "tail order.*",
    "publish order.created 1",
    "call price.quote 1",
    "curl amqp://users.service/",
];

/// Runs every command with these variables changed, and expects exit 3 with `text`.
async fn all_refused(project: &Project, commands: &[&str], variables: &[(&str, &str)], text: &str) {
    let check = async |words: &&str| {
        let outcome = run(project.command(words).envs(variables.iter().copied()), "", 3).await;
        outcome.says(&[text]).never_says("hunter2");
        assert_eq!(
            (outcome.stdout.as_str(), outcome.stderr.lines().count()),
            ("", 1),
            "{outcome:?}"
        );
    };
    join_all(commands.iter().map(check)).await;
}

#[tokio::test]
async fn a_broker_that_is_absent_or_silent() {
    let project = Project::new(SHOP).await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let check = async |port: u16| {
        let (amqp, http) =
            (format!("amqp://u:hunter2@127.0.0.1:{port}"), format!("http://127.0.0.1:{port}"));
        let variables = [("LAPINE_URL", amqp.as_str()), ("LAPINE_MANAGEMENT_URL", &http)];
        let commands = [&COMMANDS[..], &["import --from-broker"]].concat();
        all_refused(&project, &commands, &variables, "cannot reach").await;
    };
    tokio::join!(check(free_port()), check(silent.local_addr().unwrap().port()));
}

#[tokio::test]
async fn a_wrong_password_a_missing_vhost_and_a_missing_permission() {
    let project = Project::new(SHOP).await;
    let user = project.vhost.management().user("management").await;
    let login = |password| [("LAPINE_USERNAME", user.name.as_str()), ("LAPINE_PASSWORD", password)];
    all_refused(&project, &COMMANDS, &login("hunter2"), "refused the login").await;
    all_refused(&project, &COMMANDS[2..], &[], "has no vhost").await;
    all_refused(&project, &COMMANDS[..1], &login(&user.password), "`administrator` tag").await;

    project.run("provision", 0).await;
    all_refused(&project, &COMMANDS, &login(&user.password), "permissions").await;
    user.permit(project.vhost.name(), "^$", "^$", "^$").await;
    project.write(&format!("{SHOP}      extra: {{}}\n"));
    all_refused(
        &project,
        &["provision", "tail order.*", "publish order.created 1"],
        &login(&user.password),
        "permissions",
    )
    .await;
}

#[tokio::test]
async fn a_missing_or_invalid_file() {
    let project = Project::new(&SHOP.replace("retry:", "retyr:")).await;
    for command in COMMANDS {
        project.run(command, 2).await.says(&["topology.yml:11:9", "`retry`"]);
    }
    project.run("provision nowhere.yml", 2).await.says(&["cannot read nowhere.yml"]);
}

#[tokio::test]
async fn every_command_shows_an_example() {
    let project = Project::new(SHOP).await;
    let names = COMMANDS.iter().filter_map(|words| words.split(' ').next());
    for name in names.chain(["import", "dead list", "dead replay", "dead drop"]) {
        project
            .run(&format!("{name} --help"), 0)
            .await
            .says(&["Example", &format!("\n  lapine {name}")]);
    }
}
