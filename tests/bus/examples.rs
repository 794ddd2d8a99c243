//! Each example, run as its reader would, in memory and on RabbitMQ.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Once;

use lapine::Topology;
use support::{DEADLINE, Process, outside_cargo, within};

use crate::fixture::{Backend, Fixture, assert_mentions, on_both};

/// The example's command, and the vhost that it was provisioned in.
async fn example(backend: Backend, name: &str) -> (Command, Fixture) {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let build = outside_cargo(env!("CARGO"))
            .args(["build", "--quiet", "--workspace", "--examples"])
            .status();
        assert!(build.unwrap().success());
    });
    let topology =
        Topology::load(format!("{}/examples/{name}/topology.yml", env!("CARGO_MANIFEST_DIR")));
    let fixture = Fixture::new(backend, topology.unwrap()).await;
    let profile = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let mut command = Command::new(profile.join("examples").join(name));
    command.env_remove("LAPINE_URL").env_remove("LAPINE_VHOST");
    if backend == Backend::RabbitMq {
        command.envs(fixture.vhost().envs());
    }
    (command, fixture)
}

async fn run(backend: Backend, name: &str, expected: &[&str]) -> Fixture {
    let (command, fixture) = example(backend, name).await;
    let output =
        within(DEADLINE, name, tokio::process::Command::from(command).kill_on_drop(true).output())
            .await
            .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_mentions(
        &printed,
        &[if backend == Backend::Memory { "Using the in-memory bus" } else { "Using RabbitMQ" }],
    );
    assert_mentions(printed, expected);
    fixture
}

fn fetch(address: &str, request_line: &str, body: &str) -> String {
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    write!(socket, "{request_line} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

on_both! {
    async fn shop(backend: Backend) {
        let fixture = run(backend, "shop", &["charged order 2 on attempt 2", "receipt for order 1", "receipt for order 2"]).await;
        if backend == Backend::RabbitMq {
            assert_eq!(fixture.parked("billing.orders", 1).await[0].error, "the card is stolen");
        }
    }

    async fn jobs(backend: Backend) {
        let expected = ["worker 1", "worker 2", "worker 3", "hangs.mp4 is done on attempt 2", "panics.mp4 is done on attempt 2"];
        let fixture = run(backend, "jobs", &expected).await;
        if backend == Backend::RabbitMq {
            assert_eq!(fixture.parked("transcoder.videos", 1).await[0].attempts, 3);
        }
    }

    async fn feeds(backend: Backend) {
        let expected = ["carrots is taken", "on web-1", "20 reads at once made 1 request", "top is \"A history of burrows\"", "read 2 times"];
        run(backend, "feeds", &expected).await;
    }

    async fn gateway(backend: Backend) {
        let fixture = run(backend, "gateway", &["Hazel (cache hit)", "gateway 1: cache cleared", "gateway 2: cache cleared", "Fiver (cache miss)"]).await;
        if backend == Backend::RabbitMq {
            assert_eq!(fixture.vhost().list("queues").await.len(), 1, "a per-instance queue was left");
        }
    }

    async fn service(backend: Backend) {
        let (mut command, _fixture) = example(backend, "service").await;
        let mut process = Process::spawn(command.env("ADDRESS", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address = lines.find_map(|line| Some(line.strip_prefix("Listening on http://")?.to_owned())).unwrap();

        assert_mentions(fetch(&address, "GET /healthz", ""), &["200 OK", r#""consuming":true"#]);
        assert_mentions(fetch(&address, "POST /users", r#"{"email":"a@example.com"}"#), &["202 Accepted"]);
        let is_counted = async || fetch(&address, "GET /metrics", "").contains(r#"outcome="handled"} 1"#);
        support::eventually("the welcome", is_counted).await;
        process.signal("TERM");
        assert!(process.exit().await.success());
    }
}
