//! Asks the broker whether a rebuild is safe, before any traffic is diverted.

use lapine_topology::diff::{Rebuild, names};
use lapine_topology::layout::QueueSpec;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::plan::Plan;
use crate::admin::amqp::Declaration;
use crate::admin::definitions::Named;
use crate::admin::error::Result;
use crate::admin::management::path;
use crate::admin::survey::{POLL_INTERVAL, STATISTICS_LAG};
use crate::transport::BrokerError;
use crate::wire::CONSUMER_TAG_PREFIX;

pub(super) const NO_STATISTICS: &str = "the broker's statistics are off, and only they can prove a \
    queue empty; unset `management_agent.disable_metrics_collector` and `management.disable_stats`";

#[derive(Deserialize)]
struct Consumer {
    consumer_tag: String,
    queue: Named,
}

impl Plan<'_> {
    /// Why the broker shows a rebuild to be unsafe, beyond what the diff can tell.
    pub(super) async fn live_refusal(&self, rebuild: &Rebuild) -> Result<Option<String>> {
        let is_declared = rebuild.found.is_some() && rebuild.changes.is_empty();
        if is_declared {
            return Ok(None);
        }
        if rebuild.found.is_some() && !self.site.has_statistics().await? {
            return Ok(Some(NO_STATISTICS.to_owned()));
        }
        let amqp = self.site.amqp().await?;
        let name = names::scratch_queue(&rebuild.wanted.name);
        let scratch = QueueSpec { name, ..rebuild.wanted.clone() };
        amqp.delete_queue(&scratch.name).await?;
        match amqp.declare(Declaration::Queue(&scratch)).await {
            Ok(()) => amqp.delete_queue(&scratch.name).await?,
            Err(BrokerError::Refused { reason, .. }) => {
                return Ok(Some(format!(
                    "the broker rejects the new queue ({reason}); correct the file"
                )));
            }
            Err(error) => return Err(error.into()),
        }
        self.foreign_consumer(&rebuild.wanted.name).await
    }

    /// Only lapine's consumers are known to subscribe again, and to ignore the sentinel.
    async fn foreign_consumer(&self, queue: &str) -> Result<Option<String>> {
        let (amqp, management) = (self.site.amqp().await?, self.site.management().await?);
        let deadline = Instant::now() + STATISTICS_LAG;
        loop {
            let attached = amqp.depth(queue).await?.consumers;
            if attached == 0 {
                return Ok(None);
            }
            // A consumer takes seconds to be listed.
            let mut listed: Vec<Consumer> =
                management.list(path(["consumers", &self.site.vhost])).await?;
            listed.retain(|consumer| consumer.queue.name == queue);
            let foreign = listed.iter().find(|c| !c.consumer_tag.starts_with(CONSUMER_TAG_PREFIX));
            if let Some(Consumer { consumer_tag, .. }) = foreign {
                return Ok(Some(format!(
                    "its consumer `{consumer_tag}` is not lapine's, and deleting the queue would \
                     cancel it for good; stop that consumer for the migration, or give the queue a \
                     new name with `renamed_from`"
                )));
            } else if listed.len() as u64 >= attached {
                return Ok(None);
            } else if Instant::now() > deadline {
                return Ok(Some(
                    "a client that is not subscribed holds messages of it: one that polls with \
                     basic.get, or one that is stopping; run this again when it has let go"
                        .to_owned(),
                ));
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
