//! From a message's key to its handler, by a table built once.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use lapine_topology::{Pattern, PatternIndex, Queue};

use crate::handler::Handler;
use crate::handler::extract::Scope;
use crate::handler::meta::{KeyContext, Meta};
use crate::handler::outcome::{BoxError, Fault, Handled, Handling};
use crate::telemetry::Meters;
use crate::wire::Origin;

/// An HTTP app, with its types erased.
pub(crate) type App = Arc<dyn Fn(&Meta) -> Handling + Send + Sync>;

/// What a route leads to.
#[derive(Clone)]
pub(super) enum Endpoint {
    Handler(&'static Handler),
    App(App),
    Nobody,
}

/// The way of one key, or one pattern of keys, through one queue.
pub(super) struct Route {
    endpoint: Endpoint,
    /// Names it in metrics and spans. It comes from the topology or the code, never from a message.
    pub(super) label: String,
    pub(super) context: Arc<KeyContext>,
    scope: Arc<Scope>,
    timeout: Duration,
    meters: OnceLock<Meters>,
}

impl Route {
    pub(super) fn meters(&self) -> &Meters {
        self.meters.get_or_init(|| Meters::of_deliveries(&self.context.queue, &self.label))
    }

    /// Decodes the message and runs its handler. A timeout or a panic becomes an error.
    pub(super) async fn invoke(&self, meta: &Meta) -> Result<Handled, BoxError> {
        let handling = catch_panic(async {
            match &self.endpoint {
                Endpoint::Handler(handler) => (handler.0.call)(meta, &self.scope)?.await,
                Endpoint::App(app) => app(meta).await,
                Endpoint::Nobody => Err(Fault::Unhandled(meta.key().to_owned()).into()),
            }
        });
        let result = tokio::time::timeout(self.timeout, handling).await;
        result.unwrap_or_else(|_| Err(Fault::TimedOut(self.timeout).into()))
    }
}

pub(super) async fn catch_panic(
    work: impl Future<Output = Result<Handled, BoxError>>,
) -> Result<Handled, BoxError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Err(Fault::Panicked(text.unwrap_or("with no message").to_owned()).into())
    })
}

/// Every route of one queue.
pub(super) struct Dispatch {
    by_key: HashMap<String, Arc<Route>>,
    /// Registered keys with placeholders.
    by_template: PatternIndex<Arc<Route>>,
    /// The handlers' own patterns, for keys that the registry lacks.
    by_pattern: PatternIndex<Arc<Route>>,
    otherwise: Arc<Route>,
}

impl Dispatch {
    /// `handlers` holds each handler with the registered keys that reach it.
    pub(super) fn new(
        queue: &Queue,
        scope: &Arc<Scope>,
        handlers: &[(&'static Handler, Vec<Pattern>)],
        otherwise: Endpoint,
    ) -> Self {
        let route = |endpoint, label: String, templates| {
            let service = queue.service_name().unwrap_or_default().to_owned();
            let context =
                Arc::new(KeyContext { service, queue: queue.name.to_string(), templates });
            let (scope, timeout) = (scope.clone(), queue.timeout);
            Arc::new(Route { endpoint, label, context, scope, timeout, meters: OnceLock::new() })
        };
        let label = if matches!(otherwise, Endpoint::Nobody) { "unhandled" } else { "http" };
        let mut dispatch = Self {
            by_key: HashMap::new(),
            by_template: PatternIndex::default(),
            by_pattern: PatternIndex::default(),
            otherwise: route(otherwise, label.to_owned(), Vec::new()),
        };
        for &(handler, ref keys) in handlers {
            let pattern = Pattern::consumer(handler.0.pattern);
            for key in keys {
                let registered = scope.bus.0.wiring.registry().matching(key);
                let registered = registered.map(|entry| entry.pattern.clone());
                let templates = std::iter::once(pattern.clone()).chain(registered).collect();
                let route = route(Endpoint::Handler(handler), key.to_string(), templates);
                if key.is_literal() {
                    dispatch.by_key.entry(key.to_string()).or_insert(route);
                } else {
                    dispatch.by_template.insert(key, route);
                }
            }
            let route =
                route(Endpoint::Handler(handler), pattern.to_string(), vec![pattern.clone()]);
            dispatch.by_pattern.insert(&pattern, route);
        }
        dispatch
    }

    pub(super) fn route(&self, origin: Origin<'_>) -> &Arc<Route> {
        if let Some(route) = self.by_key.get(origin.key) {
            return route;
        }
        // A key that a newer topology adds may match the pattern, and yet be another event.
        let can_decode = |route: &&Arc<Route>| {
            let registry = route.scope.bus.0.wiring.registry();
            matches!(route.endpoint, Endpoint::Handler(handler) if handler.0.keys.cover(origin.key))
                || registry.is_open(origin.exchange) == Ok(true)
        };
        let key = Pattern::literal(origin.key);
        (self.by_template.overlapping(&key).next())
            .or_else(|| self.by_pattern.overlapping(&key).find(can_decode))
            .unwrap_or(&self.otherwise)
    }
}
