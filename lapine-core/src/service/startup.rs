//! Checks a service against its code and its broker, and starts it only if nothing is amiss.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use lapine_topology::layout::{BindingSpec, DIRECT_EXCHANGE};
use lapine_topology::{Queue, Role};
use tokio::time::Instant;

use super::Service;
use super::intake::subscription_for;
use super::plan::Planner;
use super::running::Running;
use crate::bus::Node;
use crate::handler::extract::Scope;
use crate::message::Message;
use crate::transport::{BrokerError, Subscribe, Subscription, Verdict, patiently};

/// A broker under an alarm answers no probe, and it needs its consumers more than ever.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a service did not start.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The code, the topology and the broker do not fit together.
    #[error("service `{service}` cannot start:{}", Bullets(problems))]
    Problems {
        /// The service's name.
        service: String,
        /// Each problem, with its remedy.
        problems: Vec<String>,
    },
    /// The broker refused us, or did not answer.
    #[error(transparent)]
    Broker(#[from] BrokerError),
}

crate::report::debug_as_display!(StartError);

struct Bullets<'a>(&'a [String]);

impl fmt::Display for Bullets<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| write!(f, "\n  - {line}"))
    }
}

pub(super) async fn start(service: Service) -> Result<Running, StartError> {
    let Service { bus, name, states, handlers, stack, app } = service;
    let scope = Arc::new(Scope { bus: bus.clone(), states });
    let mut problems = Vec::new();
    let plan =
        Planner { service: &name, scope: &scope, problems: &mut problems }.plan(handlers, app);
    let queues: Vec<&Queue> = plan.iter().map(|(queue, _)| *queue).collect();

    let deadline = Instant::now() + bus.0.settings.connect_timeout;
    let nodes = &bus.0.inbound;
    let missing =
        patiently(deadline, || on_live_nodes(nodes, |node| find_missing(node, &name, &queues)))
            .await;
    match missing {
        Ok(missing) => problems.extend(missing.into_iter().flatten().flatten()),
        Err(error) if problems.is_empty() => return Err(error.into()),
        Err(error) => problems.push(error.to_string()),
    }
    if !problems.is_empty() {
        let mut seen = std::collections::HashSet::new();
        problems.retain(|problem| seen.insert(problem.clone()));
        return Err(StartError::Problems { service: name, problems });
    }

    let subscribe = async |queue: &Queue| {
        let request = subscription_for(queue);
        let attempt = || on_live_nodes(nodes, |node| subscribe(node, &request));
        let subscriptions = patiently(deadline, attempt).await?;
        Ok::<_, BrokerError>((request, subscriptions))
    };
    let mut subscribing = Vec::new();
    for queue in &queues {
        subscribing.push(subscribe(queue));
    }
    let subscribed = try_join_all(subscribing).await?;
    let mut running = Running::new(&name, &bus);
    for ((queue, dispatch), (request, subscriptions)) in plan.into_iter().zip(subscribed) {
        running.consume(queue, dispatch, stack.clone(), request, subscriptions);
    }
    tracing::info!(service = name, queues = queues.len(), "started");
    Ok(running)
}

async fn subscribe(node: &Node, request: &Subscribe) -> Result<Subscription, BrokerError> {
    node.transport().subscribe(request).await
}

/// Each node's answer, or `None` for one that is down. At least one must be up.
async fn on_live_nodes<'n, T, F: Future<Output = Result<T, BrokerError>>>(
    nodes: &'n [Arc<Node>],
    ask: impl Fn(&'n Node) -> F,
) -> Result<Vec<Option<T>>, BrokerError> {
    let mut asking = Vec::new();
    for node in nodes {
        asking.push(ask(node));
    }
    let answers = join_all(asking).await;
    let is_any_up = answers.iter().any(Result::is_ok);
    let judge = |answer: Result<T, BrokerError>| match answer {
        Err(error) if is_any_up && error.is_transient() => Ok(None),
        answer => answer.map(Some),
    };
    answers.into_iter().map(judge).collect()
}

/// What `lapine provision` should have made on this node, and has not.
async fn find_missing(
    node: &Node,
    service: &str,
    queues: &[&Queue],
) -> Result<Vec<String>, BrokerError> {
    let mut problems = Vec::new();
    let mut probes = Vec::new();
    for queue in queues {
        if queue.role == Role::PerInstance {
            continue;
        }
        for member in queue.family() {
            if !node.transport().has_queue(service, &member.name).await? {
                problems.push(format!(
                    "the broker has no queue `{}`; run `lapine provision`",
                    member.name
                ));
                if member.name == *queue.name {
                    break;
                }
            } else if member.name == *queue.name {
                for binding in queue.binding_specs(&queue.name) {
                    probes.push(probe(node, binding));
                }
            }
        }
    }
    problems.extend(join_all(probes).await.into_iter().flatten());
    Ok(problems)
}

/// AMQP cannot list bindings, so this sends an empty message to the binding's marker.
async fn probe(node: &Node, binding: BindingSpec) -> Option<String> {
    let message = Message::new(DIRECT_EXCHANGE, binding.marker().key, "");
    let verdict = node.sender.send(Arc::new(message), Instant::now() + PROBE_TIMEOUT).await;
    let BindingSpec { source, destination, key, .. } = &binding;
    let binding = format!("binding of queue `{}` to `{key}` on `{source}`", destination.name());
    match verdict {
        Verdict::Returned => Some(format!("the broker has no {binding}; run `lapine provision`")),
        Verdict::Rejected(ref reason) if verdict != Verdict::nack() => {
            Some(format!("cannot check the {binding}: {reason}"))
        }
        Verdict::Stored | Verdict::Rejected(_) => None,
        Verdict::NotSent | Verdict::Unknown => {
            tracing::warn!("the broker is not confirming, so the {binding} goes unchecked");
            None
        }
    }
}
