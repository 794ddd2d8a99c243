//! Reads a vhost from the broker.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use lapine_topology::diff::Live;
use lapine_topology::layout::{BindingSpec, ExchangeSpec};
use lapine_topology::{Policy, QueueKind, Vhost};
use tokio::time::sleep;

use super::amqp::Depth;
use super::definitions::{
    Counts, ExchangeEntry, Named, PermissionEntry, PolicyEntry, QueueEntry, explicit_bindings,
};
use super::error::Result;
use super::management::{is_addressable, path};
use super::site::Site;
use crate::transport::BrokerError;

/// Statistics are refreshed every 5 s, and have been seen to take twice that.
pub(super) const STATISTICS_LAG: Duration = Duration::from_secs(12);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(200);
const LOOKS_AT_ONCE: usize = 32;

type Look = Result<Option<Depth>, BrokerError>;

impl Site {
    /// The vhost's exchanges, queues, bindings and policies, with no counts.
    pub(super) async fn read(&self) -> Result<Live> {
        const DECLARED: &str =
            "disable_stats=true&columns=name,type,durable,auto_delete,exclusive,arguments,members";
        let management = self.management().await?;
        let all = |kind| path([kind, &self.vhost]);
        let routes = async {
            let listing = all("exchanges").query("disable_stats=true");
            let exchanges = management.get::<Vec<ExchangeEntry>>(listing).await?;
            Ok((self.bindings_from(exchanges.as_deref().unwrap_or_default()).await?, exchanges))
        };
        let ((bindings, exchanges), queues, policies, operator_policies) = tokio::try_join!(
            routes,
            management.list::<QueueEntry>(all("queues").query(DECLARED)),
            management.list_if_allowed::<PolicyEntry>(all("policies")),
            management.list_if_allowed::<PolicyEntry>(all("operator-policies")),
        )?;
        let into_policies =
            |entries: Vec<PolicyEntry>| entries.into_iter().map(Policy::from).collect();
        let exists = exchanges.is_some();
        let exchanges = exchanges.into_iter().flatten().map(ExchangeSpec::from);
        Ok(Live {
            exists,
            exchanges: exchanges.map(|found| (found.name.clone(), found)).collect(),
            queues: queues.into_iter().map(|entry| (entry.name.clone(), entry.into())).collect(),
            bindings,
            policies: policies.map(into_policies),
            operator_policies: operator_policies.map(into_policies).unwrap_or_default(),
            ..Live::default()
        })
    }

    /// Every binding but the default exchange's. The whole list has one of those for each queue,
    /// and is the slowest part of a read, so a few exchanges are asked one by one.
    async fn bindings_from(&self, exchanges: &[ExchangeEntry]) -> Result<Vec<BindingSpec>> {
        const FEW: usize = 16;
        let management = self.management().await?;
        let sources = exchanges.iter().map(|e| e.name.as_str()).filter(|name| !name.is_empty());
        let paths = if exchanges.len() <= FEW && sources.clone().all(is_addressable) {
            sources
                .map(|name| path(["exchanges", &self.vhost, name, "bindings", "source"]))
                .collect()
        } else {
            vec![path(["bindings", &self.vhost])]
        };
        let lists: Vec<_> = paths.into_iter().map(|path| management.list(path)).collect();
        Ok(explicit_bindings(try_join_all(lists).await?.into_iter().flatten()).collect())
    }

    /// Adds what only some files need and only some users see. Returns what stayed hidden.
    pub(super) async fn read_extras(&self, wanted: &Vhost, live: &mut Live) -> Result<Vec<String>> {
        let management = self.management().await?;
        let mut hidden = Vec::new();
        if live.policies.is_none() {
            hidden.push("policies: the user may not list them".to_owned());
        }
        if !wanted.permissions.is_empty() {
            let (permissions, users) = tokio::try_join!(
                management.list_if_allowed::<PermissionEntry>(path([
                    "vhosts",
                    &self.vhost,
                    "permissions"
                ])),
                management.list_if_allowed::<Named>(path(["users"]).query("columns=name")),
            )?;
            live.permissions = permissions.map(|all| all.into_iter().map(Into::into).collect());
            live.users = users.map(|all| all.into_iter().map(|user| user.name).collect());
            if live.permissions.is_none() {
                hidden.push("permissions: reading them takes the `administrator` tag".to_owned());
            }
        }
        if live.queues.values().any(|queue| queue.spec.kind == QueueKind::Quorum) {
            let nodes = management.list_if_allowed::<Named>(path(["nodes"]).query("columns=name"));
            live.nodes = nodes.await?.map(|nodes| nodes.len());
            if live.nodes.is_none() {
                hidden.push("replicas: counting the nodes takes the `monitoring` tag".to_owned());
            }
        }
        Ok(hidden)
    }

    /// Fills in exact counts, which only AMQP has. Those that it cannot get stay unknown.
    pub(super) async fn count(&self, live: &mut Live, names: &BTreeSet<String>) -> Result<()> {
        if self.try_amqp().await?.is_err() {
            return Ok(());
        }
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        for (name, look) in names.iter().zip(self.look_at(&names).await?) {
            if let (Some(queue), Ok(Some(counts))) = (live.queues.get_mut(*name), look) {
                queue.backlog = Some(counts.ready);
                queue.consumers = Some(counts.consumers);
            }
        }
        Ok(())
    }

    /// The exact counts of each queue, or `None` for one that does not exist.
    pub(super) async fn look_at(&self, names: &[&str]) -> Result<Vec<Look>> {
        let amqp = self.amqp().await?;
        let mut looks = Vec::new();
        for batch in names.chunks(LOOKS_AT_ONCE) {
            let looking: Vec<_> = batch.iter().map(|name| amqp.look(name)).collect();
            let batch = join_all(looking).await;
            let stuck =
                batch.iter().find(|look| matches!(look, Err(BrokerError::TimedOut(_)))).cloned();
            looks.extend(batch);
            // Each look at a queue whose node is down takes the whole deadline.
            if let Some(stuck) = stuck {
                looks.resize(names.len(), stuck);
                break;
            }
        }
        Ok(looks)
    }

    /// Estimates the size of each counted backlog from the mean size of its messages.
    pub(super) async fn weigh(&self, live: &mut Live, names: &BTreeSet<String>) -> Result<()> {
        // A queue's count and its size are refreshed apart, so after a burst they disagree.
        sleep(STATISTICS_LAG).await;
        for name in names {
            let mean = self.mean_size(name).await?;
            if let Some(queue) = live.queues.get_mut(name) {
                queue.backlog_bytes = match queue.backlog {
                    Some(0) => Some(0),
                    count => count.zip(mean).map(|(count, mean)| count.saturating_mul(mean)),
                };
            }
        }
        Ok(())
    }

    pub(super) async fn mean_size(&self, queue: &str) -> Result<Option<u64>> {
        let Counts { messages, message_bytes, .. } = self.statistics(queue, "").await?;
        let known = message_bytes.zip(messages.filter(|&count| count > 0));
        Ok(known.map(|(bytes, count)| bytes.div_ceil(count)))
    }

    /// Whether the broker gathers statistics at all.
    pub(super) async fn has_statistics(&self) -> Result<bool> {
        let overview =
            self.management().await?.get::<serde_json::Value>(path(["overview"])).await?;
        Ok(overview.is_none_or(|overview| overview["disable_stats"] != true))
    }

    /// The statistics of one queue, as of some seconds ago.
    pub(super) async fn statistics(&self, queue: &str, query: &str) -> Result<Counts> {
        let path = path(["queues", &self.vhost, queue]).query(query);
        Ok(self.management().await?.get(path).await?.unwrap_or_default())
    }

    /// Every queue with its statistics, as of some seconds ago; `None` if there is no such vhost.
    pub(super) async fn all_statistics(&self) -> Result<Option<Vec<QueueEntry>>> {
        const COLUMNS: &str =
            "columns=name,messages,messages_ready,messages_unacknowledged,consumers";
        self.management().await?.get(path(["queues", &self.vhost]).query(COLUMNS)).await
    }
}
