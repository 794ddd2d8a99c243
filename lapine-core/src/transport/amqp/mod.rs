//! The RabbitMQ transport, on lapin.
//!
//! Publishing and consuming use separate connections, because a broker under an alarm stops
//! reading from any connection that publishes, acks included.

mod acks;
mod connection;
mod consumer;
mod decode;
pub(crate) mod encode;
mod line;
mod link;
mod outbox;
mod reader;
mod socket;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc;

#[cfg(feature = "admin")]
pub(crate) use self::connection::Connection;
pub(crate) use self::link::Dialer;
use self::link::Link;
use super::{BrokerError, Echoes, Line, Obstacle, Publication, Subscribe, Subscription, Transport};

/// Reaches one broker, or one cluster through any of its addresses. It connects on first use.
pub(crate) struct AmqpTransport {
    dialer: Dialer,
    publishing: Arc<Link>,
    outbox: OnceLock<mpsc::UnboundedSender<Publication>>,
    /// One for each service, so that the management UI shows who consumes.
    consuming: Mutex<HashMap<String, Arc<Link>>>,
}

impl AmqpTransport {
    /// `app` names the publishing connection.
    pub(crate) fn new(dialer: Dialer, app: &str) -> Self {
        let publishing = Arc::new(Link::new(dialer.clone(), format!("{app} (publishing)")));
        Self { dialer, publishing, outbox: OnceLock::new(), consuming: Mutex::default() }
    }

    /// The outbox also keeps the publishing connection up while nothing is published.
    fn outbox(&self) -> &mpsc::UnboundedSender<Publication> {
        self.outbox.get_or_init(|| outbox::spawn(self.publishing.clone()))
    }

    fn consuming(&self, service: &str) -> Arc<Link> {
        let link = || Arc::new(Link::new(self.dialer.clone(), format!("{service} (consuming)")));
        self.consuming.lock().entry(service.to_owned()).or_insert_with(link).clone()
    }
}

#[async_trait]
impl Transport for AmqpTransport {
    async fn connect(&self) -> Result<(), BrokerError> {
        self.publishing.connection().await?;
        self.outbox();
        Ok(())
    }

    fn publish(&self, publication: Publication) {
        // Once the outbox is closed, dropping the publication tells its caller "not sent".
        let _ = self.outbox().send(publication);
    }

    async fn has_queue(&self, service: &str, queue: &str) -> Result<bool, BrokerError> {
        let connection = self.consuming(service).connection().await?;
        Ok(connection.inspect_queue(queue).await?.is_some())
    }

    async fn subscribe(&self, request: &Subscribe) -> Result<Subscription, BrokerError> {
        let connection = self.consuming(&request.service).connection().await?;
        let result = connection.subscribe(request).await;
        if matches!(result, Err(BrokerError::TimedOut(_))) && !connection.has_consumers() {
            // This node may be cut off from its cluster, and nobody is harmed by trying the next.
            connection.abort("the node stopped answering");
        }
        result
    }

    async fn open_line(&self) -> Result<(Arc<dyn Line>, Echoes), BrokerError> {
        line::open(self.publishing.connection().await?).await
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.publishing.obstacle()
    }

    async fn close(&self) {
        let consuming: Vec<Arc<Link>> = self.consuming.lock().values().cloned().collect();
        let links = consuming.iter().chain([&self.publishing]);
        futures_util::future::join_all(links.map(|link| link.close())).await;
    }
}
