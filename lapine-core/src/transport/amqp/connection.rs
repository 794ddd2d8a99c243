//! One AMQP connection, with a deadline on every call and a way to end it at once.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lapin::options::{QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::{AMQPUri, AMQPUserInfo, SASLMechanism};
use lapin::{AsyncTcpStream, Channel, ConnectionProperties, ErrorKind, Event};
use lapine_topology::layout::{BindingSpec, QueueSpec};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::compat::TokioAsyncReadCompatExt;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::encode::{arguments, short};
use super::link::Dialer;
use super::reader::{self, Sink, Sinks};
use super::socket::{self, Kit};
use crate::settings::Endpoint;
use crate::telemetry;
use crate::transport::BrokerError;

/// Covers TCP, TLS and the AMQP handshake.
const OPEN_TIMEOUT: Duration = Duration::from_secs(4);
/// On a cluster that has lost nodes, declares and consumes never return.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// A blocked or silent broker never answers a close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const PIPE_SIZE: usize = 64 * 1024;

const CONNECTION_FORCED: u16 = 320;
const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const NOT_ALLOWED: u16 = 530;
const INTERNAL_ERROR: u16 = 541;

/// An open connection. Dropping it closes the socket.
pub(crate) struct Connection {
    lapin: lapin::Connection,
    address: String,
    sinks: Sinks,
    life: Life,
    alarm: watch::Receiver<Option<String>>,
    /// The task of each subscription.
    pub(super) consumers: TaskTracker,
    _end_on_drop: DropGuard,
}

/// Whether the socket is closed, and the first reason given.
#[derive(Clone, Default)]
struct Life {
    ended: CancellationToken,
    cause: Arc<OnceLock<Arc<io::Error>>>,
}

impl Life {
    fn end(&self, cause: io::Error) {
        let _ = self.cause.set(Arc::new(cause));
        self.ended.cancel();
    }
}

impl Connection {
    pub(super) async fn open(
        dialer: &Dialer,
        endpoint: &Endpoint,
        name: &str,
    ) -> Result<Arc<Self>, BrokerError> {
        let (life, sinks) = (Life::default(), Sinks::default());
        let end_on_drop = life.ended.clone().drop_guard();
        let opening = handshake(dialer, endpoint, name, life.clone(), sinks.clone());
        let silence = || io::Error::other(format!("no answer in {OPEN_TIMEOUT:?}")).into();
        let lapin = (timeout(OPEN_TIMEOUT, opening).await.unwrap_or_else(|_| Err(silence())))
            .map_err(|error| explain_refusal(&error, &life, endpoint, &dialer.vhost))?;
        let (alarms, alarm) = watch::channel(None);
        let watching = watch_events(lapin.events_listener(), alarms);
        tokio::spawn(life.ended.clone().run_until_cancelled_owned(watching));
        Ok(Arc::new(Self {
            lapin,
            address: endpoint.to_string(),
            sinks,
            life,
            alarm,
            consumers: TaskTracker::new(),
            _end_on_drop: end_on_drop,
        }))
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.life.ended.is_cancelled() && self.lapin.status().connected()
    }

    pub(super) fn has_consumers(&self) -> bool {
        !self.consumers.is_empty()
    }

    /// Resolves once the socket is closed.
    pub(super) async fn ended(&self) {
        self.life.ended.cancelled().await;
    }

    /// Why it ended.
    pub(super) fn cause(&self) -> BrokerError {
        BrokerError::Lost(self.life.cause.get().map_or("it was closed".into(), |e| e.to_string()))
    }

    /// The alarm for which the broker has stopped reading from this connection.
    pub(super) fn alarm(&self) -> Option<String> {
        self.alarm.borrow().clone()
    }

    /// Resolves once no alarm blocks it, or it has ended.
    pub(super) async fn unblocked(&self) {
        let _ = self.alarm.clone().wait_for(Option::is_none).await;
    }

    /// Gives one lapin call its deadline. `what` completes "the broker did not answer …".
    pub(crate) fn call<T>(
        &self,
        what: &'static str,
        call: impl Future<Output = lapin::Result<T>>,
    ) -> impl Future<Output = Result<T, BrokerError>> {
        timeout(CALL_TIMEOUT, call).map(move |result| {
            result.map_err(|_| BrokerError::TimedOut(what))?.map_err(|error| self.explain(&error))
        })
    }

    pub(super) fn explain(&self, error: &lapin::Error) -> BrokerError {
        match (reply(error), error.kind()) {
            (Some((ACCESS_REFUSED, reason)), _) => BrokerError::Forbidden(reason),
            (Some((NOT_FOUND, reason)), _) => BrokerError::NotFound(reason),
            (Some((CONNECTION_FORCED | INTERNAL_ERROR, reason)), _) => BrokerError::Lost(reason),
            (Some((code, reason)), _) => BrokerError::Refused { code, reason },
            (None, ErrorKind::SerialisationError(cause)) => BrokerError::Refused {
                code: 501,
                reason: format!("it does not fit a frame: {cause}"),
            },
            (None, ErrorKind::IOError(_)) if self.life.cause.get().is_some() => self.cause(),
            (None, _) => BrokerError::Lost(error.to_string()),
        }
    }

    /// A channel for anything but receiving messages, which [`Self::subscribe`] does.
    pub(crate) async fn channel(&self) -> Result<Channel, BrokerError> {
        let opening = async {
            let result = self.lapin.create_channel().await;
            if result.as_ref().is_err_and(|e| matches!(e.kind(), ErrorKind::ChannelsLimitReached)) {
                // Channels that hang in a call cannot be closed, and only a new connection frees them.
                self.abort("it ran out of channels");
            }
            result
        };
        self.call("the opening of a channel", opening).await
    }

    /// A channel whose deliveries and returns go to `sink`.
    pub(super) async fn channel_into(&self, sink: Sink) -> Result<Channel, BrokerError> {
        let channel = self.channel().await?;
        self.sinks.lock().insert(channel.id(), sink);
        Ok(channel)
    }

    /// Looks at a queue without changing it; `None` if it does not exist.
    pub(crate) async fn inspect_queue(
        &self,
        name: &str,
    ) -> Result<Option<lapin::Queue>, BrokerError> {
        let channel = self.channel().await?;
        let options = QueueDeclareOptions::default().passive();
        let declaring = channel.queue_declare(short(name), options, FieldTable::default());
        match self.call("a look at a queue", declaring).await {
            Ok(queue) => Ok(Some(queue)),
            Err(BrokerError::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn declare_queue(
        &self,
        channel: &Channel,
        queue: &QueueSpec,
    ) -> Result<(), BrokerError> {
        let QueueSpec { durable, auto_delete, .. } = *queue;
        let options = QueueDeclareOptions { durable, auto_delete, ..Default::default() };
        let mut table = arguments(&queue.arguments);
        // Left out, the type would be the vhost's default.
        table.insert("x-queue-type".into(), AMQPValue::LongString(queue.kind.as_str().into()));
        let declaring = channel.queue_declare(short(&queue.name), options, table);
        self.call("the declaration of a queue", declaring).await.map(drop)
    }

    /// Makes a binding whose destination is a queue.
    pub(crate) async fn bind_queue(
        &self,
        channel: &Channel,
        binding: &BindingSpec,
    ) -> Result<(), BrokerError> {
        let binding = channel.queue_bind(
            short(binding.destination.name()),
            short(&binding.source),
            short(&binding.key),
            QueueBindOptions::default(),
            arguments(&binding.arguments),
        );
        self.call("a binding", binding).await
    }

    /// Closes the socket with no goodbye.
    pub(super) fn abort(&self, cause: &str) {
        self.life.end(io::Error::other(cause));
    }

    pub(crate) async fn close(&self) {
        let _ = timeout(CLOSE_TIMEOUT, self.lapin.close(200, "bye".into())).await;
        self.abort("it was closed");
    }
}

async fn handshake(
    dialer: &Dialer,
    endpoint: &Endpoint,
    name: &str,
    life: Life,
    sinks: Sinks,
) -> lapin::Result<lapin::Connection> {
    let (read, write) = socket::open(endpoint, dialer.tls.as_ref()).await?;
    let (ours, lapins) = tokio::io::duplex(PIPE_SIZE);
    tokio::spawn(async move {
        // Outlives the cause being stored, as lapin fails every call once it sees the pipe close.
        let mut pipe = ours;
        let result = life.ended.run_until_cancelled(reader::run(read, &mut pipe, sinks)).await;
        life.end(
            result
                .and_then(Result::err)
                .unwrap_or(io::Error::other("it went silent or was closed")),
        );
    });

    let mut uri = AMQPUri { vhost: dialer.vhost.clone(), ..AMQPUri::default() };
    let Endpoint { username, password, .. } = endpoint.clone();
    uri.authority.userinfo = AMQPUserInfo { username, password };
    uri.query.heartbeat = Some(dialer.heartbeat.as_secs().max(1).try_into().unwrap_or(u16::MAX));
    uri.query.auth_mechanism = endpoint.logs_in_by_certificate.then_some(SASLMechanism::External);
    let stream = Mutex::new(Some(tokio::io::join(lapins, write).compat()));
    let connect = async move |_, _| {
        let stream = stream.lock().take();
        stream.map(AsyncTcpStream::Plain).ok_or_else(|| io::Error::other("it hung up").into())
    };
    let properties = ConnectionProperties::default().with_connection_name(name.into());
    let runtime = async_rs::Runtime::new(Kit(async_rs::Tokio::current()));
    lapin::Connection::connector(uri, runtime, connect, properties).await
}

/// The code and text with which the broker closed a channel or a connection.
fn reply(error: &lapin::Error) -> Option<(u16, String)> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    let text = error.get_message().as_str();
    let reason = text.split_once(" - ").map_or(text, |(_code_name, reason)| reason);
    Some((error.get_id(), reason.to_owned()))
}

fn explain_refusal(
    error: &lapin::Error,
    life: &Life,
    endpoint: &Endpoint,
    vhost: &str,
) -> BrokerError {
    let address = endpoint.to_string();
    let io_cause = match error.kind() {
        ErrorKind::IOError(own) => Some(life.cause.get().unwrap_or(own)),
        _ => life.cause.get(),
    };
    match (reply(error), io_cause) {
        (Some((ACCESS_REFUSED, _)), _) => {
            BrokerError::LoginRefused { address, user: endpoint.username.clone() }
        }
        (Some((NOT_ALLOWED, reason)), _) if reason.ends_with("not found") => {
            BrokerError::NoSuchVhost { address, vhost: vhost.to_owned() }
        }
        (Some((NOT_ALLOWED, reason)), _) if reason.contains("refused for user") => {
            BrokerError::Forbidden(reason)
        }
        (Some((_, cause)), _) => BrokerError::Unreachable { address, cause },
        // rustls reports its own errors with this kind.
        (None, Some(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
            BrokerError::Tls { address, cause: cause.to_string() }
        }
        (None, Some(cause)) => BrokerError::Unreachable { address, cause: cause.to_string() },
        (None, None) => BrokerError::Unreachable { address, cause: error.to_string() },
    }
}

async fn watch_events(
    events: impl futures_util::Stream<Item = Event>,
    alarms: watch::Sender<Option<String>>,
) {
    let mut events = std::pin::pin!(events);
    let mut blocked = None;
    while let Some(event) = events.next().await {
        match event {
            Event::ConnectionBlocked(alarm) => {
                tracing::warn!(alarm, "the broker blocks publishers");
                blocked.get_or_insert_with(telemetry::BlockedTime::start);
                alarms.send_replace(Some(alarm));
            }
            Event::ConnectionUnblocked => {
                tracing::info!("the broker takes publishes again");
                blocked = None;
                alarms.send_replace(None);
            }
            _ => {}
        }
    }
}
