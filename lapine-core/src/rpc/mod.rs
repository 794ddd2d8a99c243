//! Requests and replies, from the caller's side.

mod switchboard;

use std::time::Duration;

use lapine_topology::KeyError;
use lapine_topology::layout::RPC_EXCHANGE;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::switchboard::Switchboard;
use crate::bus::Bus;
use crate::message::Message;
use crate::report::without_values;
use crate::request::Request;
use crate::settings::LONGEST_WAIT;
use crate::trace::{self, Flow};
use crate::transport::{BrokerError, Echo, patiently};
use crate::wire;

/// Why a call has no reply. lapine never sends a request twice.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are as the messages use them")]
pub enum CallError {
    /// No queue of the topology serves the key. Nothing was sent.
    #[error(transparent)]
    InvalidKey(#[from] KeyError),
    /// The request is not JSON, is too large, or is malformed. Nothing was sent.
    #[error("cannot send the request: {0}")]
    InvalidRequest(String),
    /// The broker has no queue for it, so it did not run.
    #[error("the broker has no queue for {key:?}; check the name, or run `lapine provision`")]
    NoQueue { key: String },
    /// No reply came in time. It may have run.
    #[error("{key:?} was not answered in {after:?}")]
    TimedOut { key: String, after: Duration },
    /// The responder returned an error, panicked or was lost.
    #[error("the responder to {key:?} failed: {reason}")]
    Failed { key: String, reason: String },
    /// It ran, but its reply is not of the expected type.
    #[error("the reply to {key:?} does not decode: {reason}")]
    BadReply { key: String, reason: String },
    /// The connection failed, or there was none. It may have run.
    #[error(transparent)]
    ConnectionLost(BrokerError),
}

impl Bus {
    /// Sends a request and waits for its reply, up to [`Settings::call_timeout`](crate::Settings::call_timeout).
    ///
    /// ```
    /// use lapine::{Bus, Request, responder};
    /// use serde::{Deserialize, Serialize};
    ///
    /// #[derive(Request, Serialize, Deserialize)]
    /// #[request("price.quote", reply = u64)]
    /// struct GetQuote {
    ///     carrots: u64,
    /// }
    ///
    /// #[responder("price.quote")]
    /// async fn quote(request: GetQuote) -> u64 {
    ///     request.carrots * 30
    /// }
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let bus = Bus::in_memory(lapine::topology!());
    /// let pricing = bus.service("pricing").handlers(lapine::handlers![quote]).start().await?;
    /// assert_eq!(bus.call(&GetQuote { carrots: 3 }).await?, 90);
    /// # pricing.shutdown().await; Ok(()) }
    /// ```
    pub fn call<'b, R>(
        &'b self,
        request: &R,
    ) -> impl Future<Output = Result<R::Reply, CallError>> + Send + use<'b, R>
    where
        R: Request<Reply: DeserializeOwned> + Serialize,
    {
        self.call_with_timeout(request, self.0.settings.call_timeout)
    }

    /// [`Bus::call`] with a deadline of its own. The request expires on the broker with it.
    pub fn call_with_timeout<'b, R>(
        &'b self,
        request: &R,
        timeout: Duration,
    ) -> impl Future<Output = Result<R::Reply, CallError>> + Send + use<'b, R>
    where
        R: Request<Reply: DeserializeOwned> + Serialize,
    {
        self.call_json(self.json_request(R::KEY, request), timeout)
    }

    /// [`Bus::call`] for any value, with a key that is checked now.
    pub fn call_with_key<'b, Reply: DeserializeOwned, T: Serialize + ?Sized>(
        &'b self,
        key: &str,
        value: &T,
    ) -> impl Future<Output = Result<Reply, CallError>> + Send + use<'b, Reply, T> {
        self.call_json(self.json_request(key, value), self.0.settings.call_timeout)
    }

    fn json_request(
        &self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<Message, CallError> {
        self.0.wiring.registry().server(key)?;
        let body =
            serde_json::to_vec(value).map_err(|e| CallError::InvalidRequest(e.to_string()))?;
        let mut request = Message::new(RPC_EXCHANGE, key, body);
        request.properties.content_type = Some(wire::JSON.to_owned());
        Ok(request)
    }

    async fn call_json<Reply: DeserializeOwned>(
        &self,
        request: Result<Message, CallError>,
        timeout: Duration,
    ) -> Result<Reply, CallError> {
        let request = request?;
        let key = request.key.clone();
        let reply = self.round_trip(request, Instant::now(), timeout).await?;
        match reply.error() {
            Some(reason) => Err(CallError::Failed { key, reason: reason.to_owned() }),
            None => {
                reply.json().map_err(|e| CallError::BadReply { key, reason: without_values(&e) })
            }
        }
    }

    /// Sends any request, typed or HTTP, and waits for the message that answers it.
    pub(crate) async fn round_trip(
        &self,
        mut request: Message,
        started: Instant,
        timeout: Duration,
    ) -> Result<Message, CallError> {
        let timeout = timeout.min(LONGEST_WAIT);
        let deadline = started + timeout;
        self.0.stamp.apply(&mut request);
        // Jackalope answers under the message id, and everyone else under the correlation id.
        request.properties.correlation_id = request.properties.message_id.clone();
        let (key, is_typed) = (request.key.clone(), request.exchange == RPC_EXCHANGE);
        let span = trace::sending(&mut request, &key, Flow::RoundTrip);
        self.check_request_or_reply(&request).map_err(CallError::InvalidRequest)?;

        let exchanging = async {
            let circuit = patiently(deadline, || self.0.outbound.switchboard.circuit()).await?;
            let time_left = deadline.saturating_duration_since(Instant::now());
            request.properties.expiration = Some(time_left.as_millis().to_string());
            timeout_at(deadline, circuit.exchange(request)).await.ok().transpose()
        };
        let error = match exchanging.await {
            Ok(Some(Echo::Reply(reply))) => return Ok(reply),
            Ok(Some(Echo::Returned(_))) => CallError::NoQueue { key },
            // A missing exchange breaks the line for HTTP requests too, which did reach their queue.
            Ok(Some(Echo::Broken(BrokerError::NotFound(_)))) if is_typed => {
                CallError::NoQueue { key }
            }
            Ok(Some(Echo::Broken(cause))) | Err(cause) => CallError::ConnectionLost(cause),
            Ok(None) => CallError::TimedOut { key, after: timeout },
        };
        trace::mark_failed(&span);
        Err(error)
    }

    /// One message that the broker refuses would break the line for every other call on it.
    pub(crate) fn check_request_or_reply(&self, message: &Message) -> Result<(), String> {
        let (size, limit) = (message.body.len(), self.0.settings.max_request_bytes as usize);
        if size > limit {
            return Err(format!(
                "its body has {size} bytes, and LAPINE_MAX_REQUEST_BYTES is {limit}"
            ));
        }
        message.check_sendable()
    }
}
