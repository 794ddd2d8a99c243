//! Watches events go by, on a queue of its own.

use std::collections::BTreeSet;

use futures_util::future::{join_all, select_all};
use lapine_topology::layout::{BindingSpec, Destination, INSTANCE_EXPIRY, QueueSpec, Resources};
use lapine_topology::{Arguments, Exchange, ExchangeKind, Pattern, Registry, Topology, Vhost};

use super::error::{AdminError, Result};
use super::site::Site;
use crate::transport::{OwnQueue, Subscribe, Subscription};
use crate::{Message, Settings, wire};

/// Past either limit the queue drops its oldest, so a slow reader never holds up a publisher.
const MAX_MESSAGES: u64 = 10_000;
const MAX_BYTES: u64 = 64 << 20;
const PREFETCH: u16 = 100;

/// A copy of the events that match a pattern. It takes nothing from real consumers.
pub struct Tail {
    pattern: Pattern,
    exchanges: BTreeSet<String>,
    sites: Vec<Site>,
    subscriptions: Vec<Subscription>,
}

impl Tail {
    /// Starts watching `exchange`, or else every exchange on which a key could match `pattern`.
    pub async fn open(
        topology: &Topology,
        settings: &Settings,
        pattern: &str,
        exchange: Option<&str>,
    ) -> Result<Self, AdminError> {
        let deployment = settings.deployment(topology)?;
        if pattern.len() > lapine_topology::MAX_NAME_BYTES {
            return Err(AdminError::Invalid(
                "AMQP allows 255 bytes in a pattern; shorten it".to_owned(),
            ));
        }
        let pattern = Pattern::consumer(pattern).to_binding();
        let registry = Registry::new(&topology.grammar, deployment.vhost);
        if let Some(name) = exchange {
            registry.is_open(name).map_err(|error| AdminError::Invalid(error.to_string()))?;
        }
        let name = format!("lapine.tail.{}", wire::new_id());
        let registering: BTreeSet<&str> =
            registry.matching(&pattern).map(|key| key.exchange.as_str()).collect();
        // Open exchanges could carry any key, which would hide a typo in a registered one.
        let is_typo = registering.is_empty() && is_near_a_key(&registry, &pattern);
        let is_watched = |candidate: &&Exchange| match exchange {
            Some(name) => *candidate.name == name,
            None => {
                registering.contains(candidate.name.as_str())
                    || candidate.keys.is_none() && !is_typo
            }
        };
        let watched = deployment.vhost.exchanges.iter().filter(is_watched);
        let bindings: Vec<_> =
            watched.flat_map(|e| taps(e, deployment.vhost, &pattern, &name)).collect();
        if bindings.is_empty() {
            return Err(AdminError::Invalid(match exchange.or(registering.first().copied()) {
                Some(name) => format!(
                    "a binding on `{name}` for `{pattern}` would see nothing, or take messages from others"
                ),
                None => format!(
                    "{}\nto watch anyway, name an exchange with --exchange",
                    registry.not_found(&pattern, None)
                ),
            }));
        }

        let arguments = Arguments::from([
            ("x-expires".to_owned(), (INSTANCE_EXPIRY.as_secs() * 1000).into()),
            ("x-max-length".to_owned(), MAX_MESSAGES.into()),
            ("x-max-length-bytes".to_owned(), MAX_BYTES.into()),
        ]);
        let exchanges = bindings.iter().map(|binding| binding.source.clone()).collect();
        let own = OwnQueue { spec: QueueSpec::quorum(name.clone(), arguments), bindings };
        let request = Subscribe {
            service: "tail".to_owned(),
            queue: name,
            prefetch: PREFETCH,
            priority: None,
            own: Some(own),
        };
        let sites = Site::on_each_node(settings, &deployment.name)?;
        let mut subscriptions = Vec::new();
        for site in &sites {
            subscriptions.push(site.amqp().await?.connection.subscribe(&request).await?);
        }
        Ok(Self { pattern, exchanges, sites, subscriptions })
    }

    /// The exchanges that it watches.
    pub fn exchanges(&self) -> impl Iterator<Item = &str> {
        self.exchanges.iter().map(String::as_str)
    }

    /// The next matching message. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Message, AdminError> {
        loop {
            let waits: Vec<_> = self.subscriptions.iter_mut().map(|s| Box::pin(s.next())).collect();
            let delivery = select_all(waits).await.0?;
            // A busy node must not starve the others.
            self.subscriptions.rotate_left(1);
            delivery.ticket.ack();
            if self.pattern.matches(&delivery.message.key) {
                return Ok(std::sync::Arc::unwrap_or_clone(delivery.message));
            }
        }
    }

    /// Deletes its queue. One that is only dropped expires by itself.
    pub async fn close(self) {
        join_all(self.subscriptions.into_iter().map(Subscription::close)).await;
        for site in &self.sites {
            site.close().await;
        }
    }
}

fn is_near_a_key(registry: &Registry, pattern: &Pattern) -> bool {
    use lapine_topology::KeyError::{Grammar, Unregistered};
    matches!(
        registry.not_found(pattern, None),
        Grammar { suggestion: Some(_), .. } | Unregistered { suggestion: Some(_), .. }
    )
}

/// Bindings that copy what `pattern` matches on `exchange` to `queue`, and change no other route.
fn taps(exchange: &Exchange, vhost: &Vhost, pattern: &Pattern, queue: &str) -> Vec<BindingSpec> {
    const ALTERNATE: &str = "alternate-exchange";
    let tap = |key: &str| BindingSpec::to_queue(&exchange.name, key, queue);
    let existing = || {
        let own = Resources::of(vhost).bindings.into_iter().filter(|b| b.source == *exchange.name);
        own.map(|binding| BindingSpec {
            destination: Destination::Queue(queue.to_owned()),
            ..binding
        })
    };
    let has_alternate = exchange.arguments.contains_key(ALTERNATE)
        || vhost.policies.iter().any(|policy| {
            policy.definition.contains_key(ALTERNATE)
                && policy.scope().is_ok_and(|scope| scope.has_exchange(&exchange.name))
        });
    match exchange.kind {
        // A plugin may share messages out, and an auto-delete exchange could go with our binding.
        ExchangeKind::Plugin(_) => Vec::new(),
        _ if exchange.auto_delete && existing().next().is_none() => Vec::new(),
        // Whatever only our binding took would no longer reach the alternate exchange.
        _ if has_alternate => existing().collect(),
        ExchangeKind::Topic => vec![tap(&pattern.to_string())],
        ExchangeKind::Fanout | ExchangeKind::Headers => vec![tap("")],
        ExchangeKind::Direct if pattern.is_literal() => vec![tap(&pattern.to_string())],
        ExchangeKind::Direct => {
            let registered = exchange.keys.iter().flatten().map(|key| tap(&key.text));
            registered.chain(existing()).filter(|tap| pattern.matches(&tap.key)).collect()
        }
    }
}
