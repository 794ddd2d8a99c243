//! Ruby's side of the wire, played by Bunny in the formats of the lapine gem and of Rack-AMQP.

use support::{DEADLINE, Vhost, within};

use crate::fixture::{Fixture, assert_mentions, billing_with, shop};
use crate::shop::{Probe, publish_orders};

/// Runs a script to its end, and gives what it printed.
pub(crate) async fn ruby(script: &str, vhost: &Vhost) -> String {
    let mut command = tokio::process::Command::new("ruby");
    command.arg(format!("{}/tests/bus/ruby/{script}", env!("CARGO_MANIFEST_DIR"))).arg(vhost.url());
    let output = within(DEADLINE, script, command.kill_on_drop(true).output()).await;
    let output = output.expect("these tests need Ruby and Bunny, such as Debian's ruby-bunny");
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs Ruby with Bunny; scripts/test runs it"]
async fn the_gem_shares_a_classic_queue_in_both_directions() {
    let fixture = Fixture::rabbitmq(billing_with(&["type: classic"])).await;
    publish_orders(&fixture.bus, [7]).await;
    assert_eq!(ruby("gem.rb", fixture.vhost()).await, "application/json {\"id\":7}\n");

    let probe = Probe::succeeding();
    let _running = probe.start(&fixture.bus, "billing").await;
    let call = probe.calls(1).await.remove(0);
    assert_eq!((call.id, call.meta.message_id()), (8, None));
    assert_eq!(call.meta.properties().content_type.as_deref(), Some("application/octet-stream"));
}

#[tokio::test]
#[ignore = "needs Ruby with Bunny; scripts/test runs it"]
async fn rack_amqp_client_calls_an_axum_app() {
    let fixture = Fixture::rabbitmq(shop(&["users"])).await;
    let _running = fixture.bus.service("users").http(crate::http::app()).start().await.unwrap();
    assert_mentions(
        ruby("http_client.rb", fixture.vhost()).await,
        &[
            "REPLY 1 application/octet-stream\n",
            r#"[201, "application/octet-stream", ["a=1", "b=2, c"]]"#,
            r#"POST /echo/x?a=1?2 [["Bearer t"], ["text/plain"], ["6"],"#,
            "\nhéllo\n",
        ],
    );
}

#[tokio::test]
#[ignore = "needs Ruby with Bunny; scripts/test runs it"]
async fn the_client_calls_jackalope() {
    let fixture = Fixture::rabbitmq(shop(&["users"])).await;
    let request = fixture.bus.http().put("amqp://users.service/users/1?x=y").json("é");
    let (response, _) = tokio::join!(request.send(), ruby("http_server.rb", fixture.vhost()));
    let response = response.unwrap();
    assert_eq!(response.status(), 202);
    assert_eq!(response.body().text(), "PUT /users/1?x=y application/json 4 \"é\"");
    assert_eq!(Vec::from_iter(response.headers().get_all("set-cookie")), ["a=1", "b=2"]);
}
