//! Calls an HTTP app through its queue.

use std::fmt::Display;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Method, Request, Response};
use serde::Serialize;

use super::body::{self, Body};
use super::{format, server};
use crate::bus::Bus;
use crate::handler::outcome::BoxError;
use crate::rpc::CallError;
use crate::wire;

/// An HTTP client for `amqp://QUEUE/path` URLs. It is cheap to clone, and a tower service.
///
/// Any status is a response. Only a request that got none is an error.
#[derive(Clone, Debug)]
pub struct Client {
    bus: Bus,
    timeout: Duration,
}

impl Bus {
    /// A client for the HTTP apps on this bus.
    pub fn http(&self) -> Client {
        Client { bus: self.clone(), timeout: self.0.settings.call_timeout }
    }
}

macro_rules! methods {
    ($($name:ident: $method:ident,)*) => {$(
        #[doc = concat!("Begins a `", stringify!($method), "` request. Await it to send it.")]
        pub fn $name(&self, url: impl AsRef<str>) -> RequestBuilder {
            self.request(Method::$method, url)
        }
    )*};
}

impl Client {
    methods! {
        get: GET,
        post: POST,
        put: PUT,
        patch: PATCH,
        delete: DELETE,
        head: HEAD,
    }

    /// Begins a request with any method. Await it to send it.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        let head = Request::builder().method(method).uri(url.as_ref());
        RequestBuilder { client: self.clone(), head, body: Ok(Bytes::new()) }
    }

    /// A client whose requests have this deadline, in place of the settings' `call_timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { bus: self.bus.clone(), timeout }
    }

    /// Sends any request. Its body is read to the end first.
    pub async fn send<B>(&self, request: Request<B>) -> Result<Response<Body>, CallError>
    where
        B: http_body::Body<Error: Into<BoxError>>,
    {
        let limit = self.bus.0.settings.max_request_bytes;
        let (head, body) = request.into_parts();
        let key = || head.uri.host().unwrap_or_default().to_owned();
        let started = tokio::time::Instant::now();
        let body = tokio::time::timeout(self.timeout, body::collect(body, limit)).await;
        let body = body.map_err(|_| CallError::TimedOut { key: key(), after: self.timeout })?;
        let reply = match body.map_err(invalid)? {
            Some(body) => {
                let request = format::request_message(&head, body).map_err(invalid)?;
                self.bus.round_trip(request, started, self.timeout).await?
            }
            // The broker would not carry it to the server, which would say the same.
            None => server::too_large(limit),
        };
        format::read_reply(&reply).map_err(|reason| CallError::BadReply { key: key(), reason })
    }
}

fn invalid(cause: impl Display) -> CallError {
    CallError::InvalidRequest(cause.to_string())
}

impl<B> tower::Service<Request<B>> for Client
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = CallError;
    type Future = BoxFuture<'static, Result<Response<Body>, CallError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let client = self.clone();
        Box::pin(async move { client.send(request).await })
    }
}

/// A request that is sent when it is awaited.
#[derive(Debug)]
#[must_use = "a request is sent only when it is awaited"]
pub struct RequestBuilder {
    client: Client,
    head: http::request::Builder,
    body: Result<Bytes, CallError>,
}

impl RequestBuilder {
    /// Adds a header, beside any other of that name.
    pub fn header<N, V>(self, name: N, value: V) -> Self
    where
        N: TryInto<HeaderName, Error: Into<http::Error>>,
        V: TryInto<HeaderValue, Error: Into<http::Error>>,
    {
        Self { head: self.head.header(name, value), ..self }
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: Ok(body.into()), ..self }
    }

    /// Sets the body to `value` as JSON, and the content type unless it is set.
    pub fn json(mut self, value: &(impl Serialize + ?Sized)) -> Self {
        if let Some(headers) = self.head.headers_mut() {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(wire::JSON));
        }
        Self { body: serde_json::to_vec(value).map(Bytes::from).map_err(invalid), ..self }
    }

    /// Sets this request's deadline.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { client: self.client.with_timeout(timeout), ..self }
    }

    /// Sends it, as awaiting it does.
    pub async fn send(self) -> Result<Response<Body>, CallError> {
        self.client.send(self.head.body(Body(self.body?)).map_err(invalid)?).await
    }
}

impl IntoFuture for RequestBuilder {
    type Output = Result<Response<Body>, CallError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}
