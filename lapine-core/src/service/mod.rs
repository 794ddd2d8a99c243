//! A service: the handlers that consume its queues, from start-up to shutdown.

mod dispatch;
mod health;
mod intake;
pub mod middleware;
mod plan;
mod running;
mod settle;
mod startup;
mod worker;

use std::any::TypeId;
use std::fmt;

use tower::Layer;

#[cfg(feature = "http")]
pub(crate) use self::dispatch::App;
pub use self::health::{Health, HealthCheck, QueueHealth};
use self::middleware::{BoxError, Delivery, Handled, Next};
pub use self::running::{Running, shutdown_signal};
pub use self::startup::StartError;
use crate::bus::Bus;
use crate::handler::Handler;
use crate::handler::extract::States;

/// A service that has not started yet. [`Bus::service`] makes one.
#[must_use = "a service does nothing until it is started or run"]
pub struct Service {
    pub(crate) bus: Bus,
    name: String,
    states: States,
    /// `None` for every handler linked into the program.
    handlers: Option<Vec<&'static Handler>>,
    /// `None` until there is a layer, so that a service without any pays nothing.
    stack: Option<Next>,
    pub(crate) app: Option<dispatch::App>,
}

impl Service {
    pub(crate) fn new(bus: Bus, name: String) -> Self {
        Self { bus, name, states: States::new(), handlers: None, stack: None, app: None }
    }

    /// Gives handlers a value to take as [`State<T>`](crate::State). There is one of each type.
    pub fn state<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.states.insert(TypeId::of::<T>(), Box::new(value));
        self
    }

    /// Uses these handlers, from `handlers![…]`, in place of all those linked into the program.
    pub fn handlers(mut self, handlers: impl IntoIterator<Item = &'static Handler>) -> Self {
        self.handlers.get_or_insert_default().extend(handlers);
        self
    }

    /// Wraps every handler in a tower layer. A later layer wraps an earlier one.
    ///
    /// All queues share one instance of it. See [`middleware`] for examples.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Next>,
        L::Service: tower::Service<
                Delivery,
                Response = Handled,
                Error: Into<BoxError>,
                Future: Send + 'static,
            > + Send
            + 'static,
    {
        self.stack = Some(Next::new(layer.layer(self.stack.unwrap_or_else(Next::handler))));
        self
    }

    /// Checks the handlers and the broker, and starts consuming. It reports every problem at once.
    pub async fn start(self) -> Result<Running, StartError> {
        startup::start(self).await
    }

    /// Starts, runs until SIGTERM or Ctrl-C, and shuts down.
    pub async fn run(self) -> Result<(), StartError> {
        self.run_until(shutdown_signal()).await
    }

    /// Starts, runs until `stop` resolves, and shuts down.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), StartError> {
        let mut stop = std::pin::pin!(stop);
        let running = tokio::select! {
            running = self.start() => running?,
            () = &mut stop => return Ok(()),
        };
        stop.await;
        running.shutdown().await;
        Ok(())
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("name", &self.name).finish_non_exhaustive()
    }
}
