//! Tower layers around handlers.
//!
//! A layer sees a [`Delivery`] and answers with [`Handled`] or an error, which is treated as the
//! handler's own would be. The queue's `timeout` covers the handler, and not a wait in a layer.
//!
//! ```
//! use std::time::Duration;
//!
//! use lapine::middleware::{Delivery, Next};
//! use tower::{ServiceExt, layer::layer_fn, limit::RateLimitLayer, service_fn};
//!
//! # #[tokio::main] async fn main() {
//! let timing = layer_fn(|next: Next| {
//!     service_fn(move |delivery: Delivery| {
//!         let next = next.clone();
//!         async move {
//!             let (key, started) = (delivery.key().to_owned(), std::time::Instant::now());
//!             let result = next.oneshot(delivery).await;
//!             println!("{key} took {:?}", started.elapsed());
//!             result
//!         }
//!     })
//! });
//! let bus = lapine::Bus::in_memory(lapine::topology!());
//! let service = bus.service("mail").layer(timing).layer(RateLimitLayer::new(10, Duration::from_secs(1)));
//! # drop(service) }
//! ```

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower::util::BoxService;
use tower::{Service, ServiceExt};

use super::dispatch::Route;
use crate::handler::meta::Meta;
pub use crate::handler::outcome::{BoxError, Handled};

/// A message on its way to its handler. It derefs to [`Meta`].
#[derive(Clone)]
pub struct Delivery {
    pub(super) meta: Meta,
    pub(super) route: Arc<Route>,
}

impl Delivery {
    /// The body, as it was sent.
    pub fn body(&self) -> &[u8] {
        &self.meta.message().body
    }
}

impl Deref for Delivery {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meta.fmt(f)
    }
}

/// What a layer wraps: the layers inside it, and the handler.
///
/// Clones share one instance of each layer, so that a limit holds for the whole service.
#[derive(Clone, Debug)]
pub struct Next(Option<Arc<tokio::sync::Mutex<BoxService<Delivery, Handled, BoxError>>>>);

impl Next {
    pub(super) fn handler() -> Self {
        Self(None)
    }

    pub(super) fn new<S>(service: S) -> Self
    where
        S: Service<Delivery, Response = Handled, Error: Into<BoxError>, Future: Send + 'static>
            + Send
            + 'static,
    {
        Self(Some(Arc::new(BoxService::new(service.map_err(Into::into)).into())))
    }

    pub(super) async fn run(&self, delivery: Delivery) -> Result<Handled, BoxError> {
        let Some(layer) = &self.0 else { return delivery.route.invoke(&delivery.meta).await };
        // The lock lasts until the layer has taken the call, and not while the call runs.
        let running = layer.lock().await.ready().await?.call(delivery);
        running.await
    }
}

impl Service<Delivery> for Next {
    type Response = Handled;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Handled, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, delivery: Delivery) -> Self::Future {
        let next = self.clone();
        Box::pin(async move { next.run(delivery).await })
    }
}
