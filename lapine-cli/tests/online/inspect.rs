//! Ways to look at a command's output, and at the broker behind its back.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use lapin::options::BasicGetOptions;
use lapin::{Channel, Consumer};
use serde_json::{Value, json};
use support::{Client, DEADLINE, User, within};
use tokio::process::Command;

use crate::project::{Project, Run};

impl Run {
    /// Asserts that stdout and stderr, between them, hold each text.
    #[track_caller]
    pub(crate) fn says(&self, texts: &[&str]) -> &Self {
        for text in texts {
            let Self { stdout, stderr } = self;
            assert!(
                stdout.contains(text) || stderr.contains(text),
                "no {text:?} in\n{stdout}\n{stderr}"
            );
        }
        self
    }

    #[track_caller]
    pub(crate) fn never_says(&self, text: &str) -> &Self {
        let Self { stdout, stderr } = self;
        assert!(
            !stdout.contains(text) && !stderr.contains(text),
            "{text:?} in\n{stdout}\n{stderr}"
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub(crate) fn findings(&self) -> Vec<Value> {
        self.json()["vhosts"][0]["findings"].as_array().unwrap().clone()
    }
}

impl Project {
    pub(crate) async fn names(&self, kind: &str) -> BTreeSet<String> {
        let all = self.vhost.list(kind).await;
        all.iter().map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) async fn has_queue(&self, name: &str) -> bool {
        self.names("queues").await.contains(name)
    }

    /// Each binding of `queue` as `exchange key`, but for the default exchange's.
    pub(crate) async fn bindings(&self, queue: &str) -> Vec<String> {
        let all = self.vhost.list("bindings").await;
        let own = all.iter().filter(|b| b["destination"] == queue && b["source"] != "");
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut own: Vec<_> =
            own.map(|b| text(&b["source"]) + " " + &text(&b["routing_key"])).collect();
        own.sort();
        own
    }

    /// Asserts that the broker matches the file, with nothing of lapine's left lying about.
    pub(crate) async fn assert_clean(&self) {
        let findings = self.run("drift --json", 0).await.findings();
        assert!(findings.is_empty(), "{findings:#?}");
        let mut names = self.names("queues").await;
        names.extend(self.names("exchanges").await);
        let lasting = ["lapine.bound", "lapine.direct", "lapine.rpc", "lapine.lock"];
        names.retain(|name| name.starts_with("lapine.") && !lasting.contains(&name.as_str()));
        assert!(names.is_empty(), "{names:?}");
    }

    /// `kind` is `policies` or `operator-policies`.
    pub(crate) async fn set_policy(
        &self,
        kind: &str,
        name: &str,
        pattern: &str,
        definition: Value,
    ) {
        let policy = json!({"pattern": pattern, "definition": definition, "apply-to": "queues", "priority": 9});
        self.vhost.management().put(&self.vhost.path(kind, name), policy).await;
    }

    pub(crate) fn command_as(&self, user: &User, words: &str) -> Command {
        let mut command = self.command(words);
        command.env("LAPINE_USERNAME", &user.name).env("LAPINE_PASSWORD", &user.password);
        command
    }
}

/// Publishes `count` orders, with ids from 0.
pub(crate) async fn publish_orders(client: &Client, count: u32) {
    let orders = (0..count).map(|id| json!({"id": id}).to_string());
    client.publish_all("shop.events", "order.created", orders, Default::default()).await;
}

/// Takes one message and leaves it unacknowledged. A classic queue counts no consumer for that,
/// and a quorum queue counts one that it does not list.
pub(crate) async fn hold_one(client: &Client, queue: &str) -> Channel {
    let channel = client.connection().create_channel().await.unwrap();
    let get = async || {
        channel.basic_get(queue.into(), BasicGetOptions::default()).await.unwrap().is_some()
    };
    support::eventually("a message to hold", get).await;
    channel
}

/// Holds one message as a service does whose handler is stuck.
pub(crate) async fn stuck_service(client: &Client, queue: &str) -> (Channel, Consumer) {
    let (channel, mut consumer) = consume(client, queue, "lapine.stuck", 1).await;
    within(DEADLINE, "a message to hold", consumer.next()).await.unwrap().unwrap();
    (channel, consumer)
}

/// Attaches a consumer that is not lapine's, and acknowledges nothing.
pub(crate) async fn attach_consumer(client: &Client, queue: &str) -> (Channel, Consumer) {
    consume(client, queue, "bunny-1", 100).await
}

async fn consume(client: &Client, queue: &str, tag: &str, prefetch: u16) -> (Channel, Consumer) {
    let channel = client.connection().create_channel().await.unwrap();
    channel.basic_qos(prefetch, Default::default()).await.unwrap();
    let (options, arguments) = Default::default();
    let consumer =
        channel.basic_consume(queue.into(), tag.into(), options, arguments).await.unwrap();
    (channel, consumer)
}
