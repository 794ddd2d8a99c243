//! How each queue is doing.

use std::collections::{BTreeMap, BTreeSet};

use lapine_topology::layout::{dead_queue, delay_queue};
use lapine_topology::{Queue, QueueKind, Role, Topology, Vhost};
use serde::Serialize;

use super::definitions::Counts;
use super::error::{AdminError, Result};
use super::site::Site;
use crate::Settings;

/// The queues of one vhost, on one node if there are independent nodes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VhostStatus {
    /// Its name on the broker.
    pub vhost: String,
    /// The node's address, if there are independent nodes.
    pub node: Option<String>,
    /// The file's queues, in its order.
    pub queues: Vec<QueueStatus>,
    /// Why there are no statistics, if there are none.
    pub unchecked: Option<String>,
}

/// How one queue of the file is doing. A count is `None` if it is not known or does not apply.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its name in the file.
    pub name: String,
    /// The service that consumes it.
    pub service: Option<String>,
    /// Whether it has yet to be provisioned.
    pub missing: bool,
    /// Messages that wait for a consumer.
    pub ready: Option<u64>,
    /// Messages that consumers hold, by statistics that are a few seconds old.
    pub in_flight: Option<u64>,
    /// Messages in its delay queues.
    pub retrying: Option<u64>,
    /// Messages in its dead queue.
    pub parked: Option<u64>,
    /// Attached consumers.
    pub consumers: Option<u64>,
    /// Whether it has a backlog and no consumer.
    pub unattended: bool,
}

/// Counts the messages and consumers of each queue in `topology`.
pub async fn status(
    topology: &Topology,
    settings: &Settings,
) -> Result<Vec<VhostStatus>, AdminError> {
    let mut all = Vec::new();
    for deployment in settings.deployments(topology)? {
        for site in Site::on_each_node(settings, &deployment.name)? {
            let status = status_of(&site, deployment.vhost).await;
            site.close().await;
            all.push(status?);
        }
    }
    Ok(all)
}

async fn status_of(site: &Site, vhost: &Vhost) -> Result<VhostStatus> {
    let statistics = async { Ok(site.all_statistics().await) };
    let (_, statistics) = tokio::try_join!(site.amqp(), statistics)?;
    let unchecked = statistics.as_ref().err().map(|error| format!("messages in flight: {error}"));
    let listed = statistics.ok().flatten();
    let listed: Option<BTreeMap<String, Counts>> =
        listed.map(|queues| queues.into_iter().map(|queue| (queue.name, queue.counts)).collect());

    let members: Vec<Members> =
        vhost.queues.iter().map(|queue| Members::of(queue, listed.as_ref())).collect();
    let names: BTreeSet<&String> =
        members.iter().flat_map(|m| m.main.iter().chain(&m.delays).chain(&m.dead)).collect();
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    let exact: BTreeMap<&str, _> = names.iter().copied().zip(site.look_at(&names).await?).collect();

    let row = |(queue, members): (&Queue, &Members)| {
        let counts = |name: &String| exact[name.as_str()].as_ref().ok().copied().flatten();
        let ready = |names: &[String]| names.iter().map(|name| Some(counts(name)?.ready)).sum();
        let held = |name| listed.as_ref()?.get(name)?.messages_unacknowledged;
        let is_known = listed.is_some() || queue.role != Role::PerInstance;
        let consumers = members.main.iter().map(|name| Some(counts(name)?.consumers));
        let consumers = consumers.sum::<Option<u64>>().filter(|_| is_known);
        let waiting: Option<u64> = ready(&members.main);
        // AMQP counts no consumer of a stream.
        let consumers = match queue.kind {
            QueueKind::Stream => {
                listed.as_ref().and_then(|all| all.get(queue.name.as_str())?.consumers)
            }
            _ => consumers,
        };
        let if_work = |count: Option<u64>| count.filter(|_| queue.role == Role::Work);
        QueueStatus {
            name: queue.name.to_string(),
            service: queue.service_name().map(str::to_owned),
            missing: matches!(exact.get(queue.name.as_str()), Some(Ok(None))),
            ready: waiting.filter(|_| is_known),
            in_flight: members.main.iter().map(held).sum::<Option<u64>>().filter(|_| is_known),
            retrying: if_work(ready(&members.delays)),
            parked: if_work(ready(&members.dead)),
            consumers,
            unattended: queue.kind != QueueKind::Stream
                && waiting > Some(0)
                && consumers == Some(0),
        }
    };
    let queues = vhost.queues.iter().zip(&members).map(row).collect();
    Ok(VhostStatus { vhost: site.vhost.clone(), node: site.node(), queues, unchecked })
}

/// The broker's queues that stand for one queue of the file.
struct Members {
    /// The queue itself, or each process's copy.
    main: Vec<String>,
    delays: Vec<String>,
    dead: Vec<String>,
}

impl Members {
    fn of(queue: &Queue, listed: Option<&BTreeMap<String, Counts>>) -> Self {
        let starting_with = |prefix: String| {
            let from_prefix = listed.into_iter().flat_map(|all| all.range(prefix.clone()..));
            from_prefix
                .map(|(name, _)| name.clone())
                .take_while(|name| name.starts_with(&prefix))
                .collect::<Vec<_>>()
        };
        let mut members =
            Self { main: vec![queue.name.to_string()], delays: Vec::new(), dead: Vec::new() };
        match queue.role {
            Role::PerInstance => members.main = starting_with(queue.instance_name("")),
            Role::Work => {
                // A delay that has left the schedule may still hold retries.
                members.delays = starting_with(format!("{}.retry.", queue.name));
                members
                    .delays
                    .extend(queue.retry.iter().map(|&delay| delay_queue(&queue.name, delay)));
                members.delays.sort();
                members.delays.dedup();
                members.dead.push(dead_queue(&queue.name));
            }
            _ => {}
        }
        members
    }
}
