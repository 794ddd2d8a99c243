//! Puts each handler on its queue, and finds every fault that needs no broker to be seen.

use std::collections::HashMap;
use std::sync::Arc;

use lapine_topology::wiring::{Consumer, Gap, PlacementError};
use lapine_topology::{Pattern, Queue, Role, Rule, nearest};

use super::dispatch::{App, Dispatch, Endpoint};
use crate::handler::extract::Scope;
use crate::handler::{Handler, Kind};

/// A handler and the registered keys that reach it.
type Placed = (&'static Handler, Vec<Pattern>);

pub(super) struct Planner<'s, 'p> {
    pub(super) service: &'s str,
    pub(super) scope: &'s Arc<Scope>,
    pub(super) problems: &'p mut Vec<String>,
}

impl<'s> Planner<'s, '_> {
    /// Each queue of the service, with its routes.
    pub(super) fn plan(
        &mut self,
        listed: Option<Vec<&'static Handler>>,
        app: Option<App>,
    ) -> Vec<(&'s Queue, Dispatch)> {
        let (service, vhost) = (self.service, &self.scope.bus.0.vhost);
        let queues: Vec<&Queue> = vhost.queues_of(service).collect();
        if queues.is_empty() {
            let hint = match nearest(service, vhost.queues.iter().filter_map(Queue::service_name)) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("give a queue `service: {service}`"),
            };
            self.problems.push(format!("no queue of the topology belongs to it; {hint}"));
            return Vec::new();
        }
        if app.is_some() && queues.iter().all(|queue| queue.role != Role::Http) {
            self.problems.push("it has an HTTP app, but no queue with `serves: http`".to_owned());
        }
        let mut placed = self.place_all(listed);
        let mut dispatch = |queue: &'s Queue| {
            let handlers = placed.remove(queue.name.as_str()).unwrap_or_default();
            self.check_states(&handlers);
            self.check_coverage(queue, &handlers, app.is_some());
            let app = app.clone().filter(|_| queue.role == Role::Http);
            let otherwise = app.map_or(Endpoint::Nobody, Endpoint::App);
            (queue, Dispatch::new(queue, self.scope, &handlers, otherwise))
        };
        queues.into_iter().map(&mut dispatch).collect()
    }

    fn place_all(
        &mut self,
        listed: Option<Vec<&'static Handler>>,
    ) -> HashMap<&'s str, Vec<Placed>> {
        let is_listed = listed.is_some();
        let mut handlers =
            listed.unwrap_or_else(|| inventory::iter::<Handler>.into_iter().collect());
        // The linker's order is no order to depend on.
        handlers.sort_by_key(|handler| (handler.0.name, handler.0.pattern, handler.0.queue));
        let mut placed = HashMap::<&str, Vec<Placed>>::new();
        for handler in handlers {
            let name = handler.0.name;
            match self.place(handler, is_listed) {
                Ok((queue, keys)) if self.owns(queue) => {
                    placed.entry(queue).or_default().push((handler, keys));
                }
                Ok((queue, _)) if is_listed => {
                    self.problems
                        .push(format!("`{name}` is fed by `{queue}`, another service's queue"));
                }
                Err(error) if is_listed || self.is_concerned(handler, &error) => {
                    self.problems.push(format!("`{name}` has no queue: {error}"));
                }
                Ok(_) | Err(_) => {}
            }
        }
        placed
    }

    fn place(
        &self,
        handler: &Handler,
        is_listed: bool,
    ) -> Result<(&'s str, Vec<Pattern>), PlacementError> {
        let (handler, wiring) = (&handler.0, &self.scope.bus.0.wiring);
        if handler.kind == Kind::Responder {
            let queue = wiring.registry().server(handler.pattern)?;
            return Ok((queue, vec![Pattern::literal(handler.pattern)]));
        }
        let placement = wiring.place(&Consumer {
            pattern: handler.pattern,
            queue: handler.queue,
            service: if is_listed { Some(self.service) } else { handler.service },
            allow: handler.allow,
        })?;
        Ok((placement.queue, placement.keys))
    }

    fn owns(&self, queue: &str) -> bool {
        self.scope.bus.0.vhost.queue(queue).and_then(Queue::service_name) == Some(self.service)
    }

    /// Whether a handler with no queue was meant for this service. A program may link in the
    /// handlers of other services, and of other vhosts.
    fn is_concerned(&self, handler: &Handler, error: &PlacementError) -> bool {
        let handler = &handler.0;
        let is_ours = match (handler.queue, error) {
            (Some(queue), _) => self.owns(queue),
            (None, PlacementError::Ambiguous(queues)) => {
                queues.iter().any(|queue| self.owns(queue))
            }
            // Its key may be another vhost's.
            (None, PlacementError::Key(_)) => false,
            (None, _) => handler.service == Some(self.service),
        };
        is_ours && !handler.allow.contains(&error.rule())
    }

    fn check_states(&mut self, handlers: &[Placed]) {
        for (handler, _) in handlers {
            let needed = handler.0.states.iter().flatten().map(|state| state());
            for state in needed.filter(|state| !self.scope.states.contains_key(&state.id)) {
                self.problems.push(format!(
                    "`{}` takes `State<{}>`; give the service one with `.state(…)`",
                    handler.0.name, state.name
                ));
            }
        }
    }

    fn check_coverage(&mut self, queue: &Queue, handlers: &[Placed], has_app: bool) {
        let patterns: Vec<Pattern> =
            handlers.iter().map(|(h, _)| Pattern::consumer(h.0.pattern)).collect();
        if queue.role == Role::Http && !has_app {
            self.problems.push(format!(
                "queue `{}` serves HTTP; give the service an app with `.http(…)`",
                queue.name
            ));
        }
        for gap in self.scope.bus.0.wiring.gaps(&queue.name, &patterns) {
            match gap {
                Gap::Unhandled(key) => self.problems.push(format!(
                    "queue `{}` receives `{key}`, and no handler takes it; write one, or if it is in \
                     a library, link that in with `use that_crate as _;`",
                    queue.name
                )),
                Gap::Overlap { key, handlers: (first, second) } => {
                    let (first, second) = (&handlers[first].0.0, &handlers[second].0.0);
                    let allowed = [first.allow, second.allow].concat();
                    if !allowed.contains(&Rule::OverlappingHandlers) {
                        self.problems.push(format!(
                            "`{}` and `{}` both take `{key}` from queue `{}`; two reactions need two queues",
                            first.name, second.name, queue.name
                        ));
                    }
                }
            }
        }
    }
}
