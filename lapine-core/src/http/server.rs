//! Serves a tower service from a queue.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use tower::ServiceExt;

use super::body::{self, Body};
use super::format;
use crate::handler::meta::Meta;
use crate::handler::outcome::{BoxError, Failure, Fault, Handled};
use crate::message::Message;
use crate::service::{App, Service};

impl Service {
    /// Serves `app`, such as an axum `Router`, on the service's `serves: http` queue.
    ///
    /// A malformed request gets a 400, a body past
    /// [`Settings::max_request_bytes`](crate::Settings::max_request_bytes) a 413, a panic a 500, and
    /// a handler that passes the queue's `timeout` a 504.
    pub fn http<S, B>(mut self, app: S) -> Self
    where
        S: tower::Service<Request<Body>, Response = Response<B>> + Clone + Send + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let limit = self.bus.0.settings.max_request_bytes;
        // The lock spares the app from having to be `Sync`.
        let app = Mutex::new(app);
        let serve: App = Arc::new(move |meta| {
            let (app, meta) = (app.lock().clone(), meta.clone());
            Box::pin(async move {
                Ok(Handled { reply: Some(Box::new(answer(app, meta, limit).await?)) })
            })
        });
        self.app = Some(serve);
        self
    }
}

async fn answer<S, B>(app: S, meta: Meta, limit: u32) -> Result<Message, BoxError>
where
    S: tower::Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
    B: http_body::Body<Error: Into<BoxError>>,
{
    if meta.message().body.len() > limit as usize {
        return Ok(too_large(limit));
    }
    let mut request = match format::read_request(meta.message(), meta.queue()) {
        Ok(request) => request,
        Err(cause) => {
            return Ok(plain(StatusCode::BAD_REQUEST, format!("malformed request: {cause}")));
        }
    };
    request.extensions_mut().insert(meta);
    let is_head = request.method() == Method::HEAD;
    let (mut head, body) = app.oneshot(request).await.map_err(Into::into)?.into_parts();
    if is_head || [StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED].contains(&head.status) {
        return Ok(format::reply_message(head.status, &head.headers, Bytes::new()));
    }
    let body = body::collect(body, limit).await?;
    let body = body.ok_or_else(|| format!("the response's body has more than {limit} bytes"))?;
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    Ok(format::reply_message(head.status, &head.headers, body))
}

pub(super) fn too_large(limit: u32) -> Message {
    plain(StatusCode::PAYLOAD_TOO_LARGE, format!("the body may have at most {limit} bytes"))
}

/// The cause stays in the server's log, since a gateway may pass this on to anyone.
pub(crate) fn failure_reply(failure: &Failure) -> Message {
    let status = match failure.fault() {
        Some(Fault::TimedOut(_)) => StatusCode::GATEWAY_TIMEOUT,
        Some(Fault::Interrupted) => StatusCode::BAD_GATEWAY,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    plain(status, status.canonical_reason().unwrap_or_default().to_owned())
}

fn plain(status: StatusCode, text: String) -> Message {
    let headers = [(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"))];
    format::reply_message(status, &HeaderMap::from_iter(headers), text.into())
}
