//! `lapine call` and `lapine curl`.

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::{any, get};

use crate::project::{Project, SHOP, run};
use crate::shop;

#[tokio::test]
async fn call_prints_the_reply_or_why_there_is_none() {
    let project = Project::provisioned(SHOP).await;
    project.run("call price.quote 3 --max-time 0.2", 1).await.says(&["not answered"]);
    let pricing = shop::pricing(project.bus().await).await;
    assert_eq!(project.run("call price.quote 3", 0).await.stdout, "90\n");
    project.run("call price.quote 0", 1).await.says(&["no carrots"]);
    project.run("call price.qoute 3", 2).await.says(&["did you mean `price.quote`?"]);
    pricing.shutdown().await;
}

#[tokio::test]
async fn curl_takes_the_flags_of_curl() {
    let project = Project::provisioned(SHOP).await;
    let echo = async |method: Method, headers: HeaderMap, body: String| {
        format!("{method} {:?} {body}", headers.get("x-name"))
    };
    let app = Router::new()
        .route("/echo", any(echo))
        .route("/gone", get(async || (StatusCode::GONE, "left")));
    let users = shop::users(project.bus().await, app).await;
    // It needs no topology file.
    std::fs::remove_file(project.folder.path().join("topology.yml")).unwrap();
    let curl = async |words: &str, code| {
        run(&mut project.command(&format!("curl {words}")), "piped", code).await
    };

    assert_eq!(curl("amqp://users.service/echo", 0).await.stdout, "GET None ");
    let posted = curl("amqp://users.service/echo -d a=1 -d @- -H X-Name:Hazel", 0).await;
    assert_eq!(posted.stdout, "POST Some(\"Hazel\") a=1&piped");
    curl("amqp://users.service/echo -i -X PUT", 0).await.says(&[
        "HTTP/1.1 200 OK\n",
        "content-type: text/plain",
        "\n\nPUT",
    ]);
    assert_eq!(curl("amqp://users.service/gone", 0).await.stdout, "left");
    curl("amqp://users.service/gone -f", 1).await.says(&["410"]).never_says("left");
    curl("amqp://nobody/", 1).await.says(&["no queue"]);
    curl("amqp://users.service/ -H secret", 2).await.never_says("secret");
    users.shutdown().await;
}
