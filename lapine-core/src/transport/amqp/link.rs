//! A connection that is made again, at the next address, whenever it is asked for and gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use super::connection::Connection;
use crate::settings::{Endpoint, Settings, SettingsError};
use crate::telemetry;
use crate::transport::{BrokerError, Obstacle};

/// Everyone who asks within this time of a failed round shares its result, and spares the broker.
const FAILURE_SHELF_LIFE: Duration = Duration::from_millis(100);

/// All that it takes to connect to one vhost.
#[derive(Clone)]
pub(crate) struct Dialer {
    endpoints: Vec<Endpoint>,
    pub(super) vhost: String,
    pub(super) heartbeat: Duration,
    pub(super) tls: Option<TlsConnector>,
}

impl Dialer {
    /// `endpoints` are tried in order, and must not be empty.
    pub(crate) fn new(
        settings: &Settings,
        endpoints: Vec<Endpoint>,
        vhost: &str,
    ) -> Result<Self, SettingsError> {
        let uses_tls = endpoints.iter().any(|endpoint| endpoint.uses_tls);
        let tls = uses_tls.then(|| settings.tls_config()).transpose()?;
        Ok(Self {
            endpoints,
            vhost: vhost.to_owned(),
            heartbeat: settings.heartbeat,
            tls: tls.map(|config| Arc::new(config).into()),
        })
    }

    /// Connects to the first address that answers, and gives its position too. Of the failures,
    /// it reports one that waiting cannot mend, if there is one.
    pub(crate) async fn dial(
        &self,
        name: &str,
        first: usize,
    ) -> Result<(usize, Arc<Connection>), BrokerError> {
        let mut failures = Vec::new();
        for turn in 0..self.endpoints.len() {
            let position = (first + turn) % self.endpoints.len();
            match Connection::open(self, &self.endpoints[position], name).await {
                Ok(connection) => return Ok((position, connection)),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failures
            .into_iter()
            .min_by_key(BrokerError::is_transient)
            .unwrap_or(BrokerError::Closed))
    }
}

/// One named connection, across outages.
pub(super) struct Link {
    dialer: Dialer,
    name: String,
    state: Mutex<State>,
    is_stalled: AtomicBool,
    /// Held while dialling: the position of the address to try first.
    next_address: tokio::sync::Mutex<usize>,
}

enum State {
    Unused,
    Up(Arc<Connection>),
    Down(BrokerError, Instant),
    Closed,
}

impl Link {
    pub(super) fn new(dialer: Dialer, name: String) -> Self {
        Self {
            dialer,
            name,
            state: Mutex::new(State::Unused),
            is_stalled: false.into(),
            next_address: 0.into(),
        }
    }

    /// The live connection, or the result of trying each address once.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, BrokerError> {
        let mut next_address = self.next_address.lock().await;
        let (is_first, was_down) = match &*self.state.lock() {
            State::Up(connection) if connection.is_open() => return Ok(connection.clone()),
            State::Down(error, at) if at.elapsed() < FAILURE_SHELF_LIFE => {
                return Err(error.clone());
            }
            State::Closed => return Err(BrokerError::Closed),
            State::Up(lost) => {
                tracing::warn!(connection = self.name, cause = %lost.cause(), "reconnecting");
                (false, false)
            }
            State::Down(..) => (*next_address == 0, true),
            State::Unused => (true, false),
        };
        let result = self.dialer.dial(&self.name, *next_address).await;
        let mut state = self.state.lock();
        match result {
            _ if matches!(*state, State::Closed) => Err(BrokerError::Closed),
            Ok((position, connection)) => {
                tracing::info!(connection = self.name, address = connection.address(), "connected");
                if !is_first {
                    telemetry::reconnected();
                }
                *next_address = position + 1;
                *state = State::Up(connection.clone());
                Ok(connection)
            }
            Err(error) => {
                if !was_down {
                    tracing::warn!(connection = self.name, %error, "cannot connect");
                }
                *state = State::Down(error.clone(), Instant::now());
                Err(error)
            }
        }
    }

    /// Notes whether publishes go unconfirmed, which a new connection alone does not disprove.
    pub(super) fn set_stalled(&self, is_stalled: bool) {
        self.is_stalled.store(is_stalled, Relaxed);
    }

    pub(super) fn obstacle(&self) -> Option<Obstacle> {
        match &*self.state.lock() {
            State::Unused => None,
            State::Up(connection) if connection.is_open() => {
                let stall = Obstacle::Disconnected(BrokerError::TimedOut("a publish"));
                let stall = self.is_stalled.load(Relaxed).then_some(stall);
                connection.alarm().map(Obstacle::Blocked).or(stall)
            }
            State::Up(lost) => Some(Obstacle::Disconnected(lost.cause())),
            State::Down(error, _) => Some(Obstacle::Disconnected(error.clone())),
            State::Closed => Some(Obstacle::Disconnected(BrokerError::Closed)),
        }
    }

    pub(super) async fn close(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State::Closed);
        if let State::Up(connection) = state {
            connection.close().await;
        }
    }
}
