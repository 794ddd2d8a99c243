//! The addresses of one broker.

use lapine::Settings;
use lapine::testing::Server;

use crate::{Management, Vhost};

/// Where a broker is: the shared one, or a private [`Node`](crate::Node).
#[derive(Clone)]
pub struct Broker(pub(crate) Server);

impl Broker {
    /// The broker of this test run. Leave it running, and keep to a vhost of your own.
    pub async fn shared() -> Self {
        Self(Server::find().await.unwrap_or_else(|why| panic!("{why}; or run scripts/test")))
    }

    /// Its AMQP URL, with credentials and no vhost.
    pub fn url(&self) -> &str {
        self.0.url.trim_end_matches('/')
    }

    /// The URL of its management API.
    pub fn management_url(&self) -> &str {
        self.0.management_url.trim_end_matches('/')
    }

    /// Default settings, pointed at this broker.
    pub fn settings(&self) -> Settings {
        self.0.settings()
    }

    /// A client of its management API.
    pub fn management(&self) -> Management {
        Management::new(self)
    }

    /// A new, empty vhost.
    pub async fn vhost(&self) -> Vhost {
        let vhost = Vhost::named(self, &crate::unique("test"));
        vhost.management().put(&format!("vhosts/{}", vhost.name()), serde_json::json!({})).await;
        vhost
    }

    /// Its RabbitMQ version, such as `4.2.5`.
    pub async fn version(&self) -> anyhow::Result<String> {
        let (status, overview) = self.management().send("GET", "overview", None).await?;
        let version = overview["rabbitmq_version"].as_str().map(str::to_owned);
        version.ok_or_else(|| anyhow::anyhow!("it answered with status {status}"))
    }
}
