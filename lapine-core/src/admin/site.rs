//! One vhost on one broker or cluster, reached by AMQP and by the management API.

use std::sync::Arc;

use futures_util::future::select_ok;
use lapine_topology::layout::{BindingSpec, Destination};
use tokio::sync::OnceCell;

use super::amqp::Amqp;
use super::definitions::{BindingEntry, explicit_bindings};
use super::error::{AdminError, Result};
use super::management::{CONTACT_TIMEOUT, Management, path};
use crate::settings::Endpoint;
use crate::transport::amqp::{AmqpTransport, Dialer};
use crate::transport::{BrokerError, Budget, Sender};
use crate::{Nodes, Settings};

const CLIENT_NAME: &str = "lapine";

/// Each of its connections is made on first use.
pub(super) struct Site {
    pub(super) vhost: String,
    pub(super) settings: Settings,
    /// Which of the settings' addresses lead here.
    addresses: std::ops::Range<usize>,
    endpoints: Vec<Endpoint>,
    management: OnceCell<Management>,
    amqp: OnceCell<Amqp>,
}

impl Site {
    /// The one site of a cluster, or one for each independent node.
    pub(super) fn on_each_node(settings: &Settings, vhost: &str) -> Result<Vec<Self>> {
        if settings.is_memory() {
            let message = "this takes a real broker; set LAPINE_URL to an amqp:// URL";
            return Err(AdminError::Invalid(message.to_owned()));
        }
        let endpoints = settings.endpoints()?;
        let size = if settings.nodes == Nodes::Independent { 1 } else { endpoints.len() };
        let site = |start: usize| Self {
            vhost: vhost.to_owned(),
            settings: settings.clone(),
            addresses: start..start + size,
            endpoints: endpoints[start..start + size].to_vec(),
            management: OnceCell::new(),
            amqp: OnceCell::new(),
        };
        Ok((0..endpoints.len()).step_by(size).map(site).collect())
    }

    /// The address that tells this site from the other independent nodes.
    pub(super) fn node(&self) -> Option<String> {
        (self.settings.nodes == Nodes::Independent).then(|| self.endpoints[0].to_string())
    }

    pub(super) fn username(&self) -> &str {
        &self.endpoints[0].username
    }

    pub(super) async fn management(&self) -> Result<&Management> {
        let connect = || async {
            let endpoints = self.settings.management_endpoints()?;
            Management::connect(&endpoints[self.addresses.clone()], &self.settings).await
        };
        self.management.get_or_try_init(connect).await
    }

    pub(super) async fn amqp(&self) -> Result<&Amqp> {
        Ok(self.try_amqp().await??)
    }

    /// Connects, and keeps the broker's answer apart from a fault in the settings.
    pub(super) async fn try_amqp(&self) -> Result<Result<&Amqp, BrokerError>> {
        if let Some(amqp) = self.amqp.get() {
            return Ok(Ok(amqp));
        }
        let mut dialers = Vec::new();
        for first in 0..self.endpoints.len() {
            let mut endpoints = self.endpoints.clone();
            endpoints.rotate_left(first);
            dialers.push(Dialer::new(&self.settings, endpoints, &self.vhost)?);
        }
        // Starting at every address at once, silent ones cost no time while another answers.
        let dial = |dialer: Dialer| {
            Box::pin(async {
                let (_, connection) = dialer.dial(CLIENT_NAME, 0).await?;
                let transport = Arc::new(AmqpTransport::new(dialer, CLIENT_NAME));
                Ok(Amqp::new(connection, Sender::new(transport, Budget::new(&self.settings))))
            })
        };
        let connect = || async {
            let racing = select_ok(dialers.into_iter().map(dial).collect::<Vec<_>>());
            let winner = tokio::time::timeout(CONTACT_TIMEOUT, racing).await;
            let silence = |_| BrokerError::Unreachable {
                address: self.endpoints[0].to_string(),
                cause: "no address answered".to_owned(),
            };
            Ok(winner.map_err(silence)??.0)
        };
        Ok(self.amqp.get_or_try_init(connect).await)
    }

    /// Says goodbye, which also frees any lock.
    pub(super) async fn close(&self) {
        if let Some(Amqp { connection, sender, .. }) = self.amqp.get() {
            tokio::join!(connection.close(), sender.transport.close());
        }
    }

    /// The bindings of `queue` just now, but for that of the default exchange.
    pub(super) async fn bindings_of(&self, queue: &str) -> Result<Vec<BindingSpec>> {
        let path = path(["queues", &self.vhost, queue, "bindings"]);
        let entries: Vec<BindingEntry> = self.management().await?.list(path).await?;
        Ok(explicit_bindings(entries).collect())
    }

    /// Removes a binding, if it exists.
    pub(super) async fn unbind(&self, binding: &BindingSpec) -> Result<()> {
        if binding.arguments.is_empty() {
            return Ok(self.amqp().await?.unbind(binding).await?);
        }
        // Over AMQP this would need the width of each integer, and fail in silence without it.
        let management = self.management().await?;
        let (kind, to) = match &binding.destination {
            Destination::Queue(name) => ("q", name),
            Destination::Exchange(name) => ("e", name),
        };
        let between = || path(["bindings", &self.vhost, "e", &binding.source, kind, to]);
        for mut entry in management.list::<BindingEntry>(between()).await? {
            if let Some(key) = entry.properties_key.take()
                && BindingSpec::from(entry) == *binding
            {
                management.delete(between().join(&key)).await?;
            }
        }
        Ok(())
    }
}
