//! One test's own part of a broker.

use lapine::Settings;
use serde_json::Value;

use crate::{Broker, Client, Management, Proxy, escape, eventually};

/// A vhost that is removed on drop.
pub struct Vhost {
    broker: Broker,
    management: Management,
    name: String,
}

impl Vhost {
    /// A new, empty vhost on the shared broker.
    pub async fn create() -> Self {
        Broker::shared().await.vhost().await
    }

    /// A vhost that the test is going to create itself. Build its name on [`unique`](crate::unique).
    pub fn named(broker: &Broker, name: &str) -> Self {
        Self { broker: broker.clone(), management: broker.management(), name: name.to_owned() }
    }

    /// Its name on the broker.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The broker that it is on.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// A client of that broker's management API.
    pub fn management(&self) -> &Management {
        &self.management
    }

    /// An AMQP URL that names it.
    pub fn url(&self) -> String {
        format!("{}/{}", self.broker.url(), escape(&self.name))
    }

    /// Settings that deploy a topology's only vhost here.
    pub fn settings(&self) -> Settings {
        let mut settings = self.broker.settings();
        settings.vhost = Some(self.name.clone());
        settings
    }

    /// [`Self::settings`], for `Command::envs`.
    pub fn envs(&self) -> [(&'static str, &str); 3] {
        [
            ("LAPINE_URL", self.broker.url()),
            ("LAPINE_MANAGEMENT_URL", self.broker.management_url()),
            ("LAPINE_VHOST", &self.name),
        ]
    }

    /// A plain AMQP client, connected to it.
    pub async fn client(&self) -> Client {
        Client::connect(&self.url()).await
    }

    /// A proxy in front of the broker, and [`Self::settings`] that lead through it.
    pub async fn proxy(&self) -> (Proxy, Settings) {
        let proxy = Proxy::to(self.broker.url()).await;
        let mut settings = self.settings();
        settings.url = proxy.url().to_owned();
        (proxy, settings)
    }

    /// The management path of something in it: `path("queues", "mail")` is `queues/VHOST/mail`.
    pub fn path(&self, kind: &str, name: &str) -> String {
        format!("{kind}/{}/{}", escape(&self.name), escape(name))
    }

    /// All its `queues`, `exchanges`, `bindings` or `policies`.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let path = format!("{kind}/{}", escape(&self.name));
        serde_json::from_value(self.management.get(&path).await).unwrap()
    }

    /// A queue's ready and unacknowledged messages, by statistics that are some 5 s old and at
    /// first absent. [`Client::count`] is exact, but sees only the ready ones.
    pub async fn depth(&self, queue: &str) -> Option<u64> {
        self.management.get(&self.path("queues", queue)).await["messages"].as_u64()
    }

    /// Its connections, by a listing that can lag.
    pub async fn connections(&self) -> Vec<Value> {
        let path = format!("vhosts/{}/connections", escape(&self.name));
        serde_json::from_value(self.management.get(&path).await).unwrap()
    }

    /// Waits until the broker lists `at_least` connections here, then has it close them all.
    pub async fn close_connections(&self, at_least: usize) {
        let are_listed = async || self.connections().await.len() >= at_least;
        eventually("the connections to be listed", are_listed).await;
        for connection in self.connections().await {
            let path = format!("connections/{}", escape(connection["name"].as_str().unwrap()));
            let (status, body) = self.management.send("DELETE", &path, None).await.unwrap();
            assert!(matches!(status, 204 | 404), "DELETE {path} gave {status}: {body}");
        }
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        self.management.discard(&format!("vhosts/{}", escape(&self.name)));
    }
}
