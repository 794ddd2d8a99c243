//! Shares one line among many calls, and matches each reply to its caller.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::message::Message;
use crate::transport::{BrokerError, Echo, Echoes, Line, Transport};

/// Opens a line on first use, and another whenever it breaks.
pub(crate) struct Switchboard {
    transport: Arc<dyn Transport>,
    current: Mutex<Option<Arc<Circuit>>>,
    /// Held while a line is opened, so that all who wait get the same one.
    opening: tokio::sync::Mutex<()>,
}

/// An open line and the calls that wait on it.
pub(crate) struct Circuit {
    pub(crate) line: Arc<dyn Line>,
    callers: Callers,
    _operator: AbortOnDropHandle<()>,
}

/// Each caller by its correlation id, or why the line broke.
type Callers = Arc<Mutex<Result<HashMap<String, oneshot::Sender<Echo>>, BrokerError>>>;

impl Switchboard {
    pub(crate) fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, current: None.into(), opening: ().into() }
    }

    pub(crate) async fn circuit(&self) -> Result<Arc<Circuit>, BrokerError> {
        let current = || self.current.lock().clone().filter(|circuit| circuit.is_open());
        if let Some(circuit) = current() {
            return Ok(circuit);
        }
        let _opening = self.opening.lock().await;
        if let Some(circuit) = current() {
            return Ok(circuit);
        }
        let (line, echoes) = self.transport.open_line().await?;
        let callers: Callers = Arc::new(Mutex::new(Ok(HashMap::new())));
        let operator = AbortOnDropHandle::new(tokio::spawn(operate(echoes, callers.clone())));
        let circuit = Arc::new(Circuit { line, callers, _operator: operator });
        Ok(self.current.lock().insert(circuit).clone())
    }
}

impl Circuit {
    fn is_open(&self) -> bool {
        self.line.is_open() && self.callers.lock().is_ok()
    }

    /// Sends a request, once, and waits for whatever comes back under its correlation id.
    pub(super) async fn exchange(&self, mut request: Message) -> Result<Echo, BrokerError> {
        request.properties.reply_to = Some(self.line.reply_to().to_owned());
        let id = request.properties.correlation_id.as_deref().unwrap_or_default();
        let (caller, echo) = oneshot::channel();
        self.callers.lock().as_mut().map_err(|cause| cause.clone())?.insert(id.to_owned(), caller);
        let _hang_up = HangUp { callers: &self.callers, id };
        self.line.send(&request).await?;
        echo.await.map_err(|_| BrokerError::Closed)
    }
}

/// Forgets a call however it ends, cancellation included.
struct HangUp<'c> {
    callers: &'c Callers,
    id: &'c str,
}

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        if let Ok(callers) = &mut *self.callers.lock() {
            callers.remove(self.id);
        }
    }
}

/// A late or duplicate reply finds no caller, and is dropped.
async fn operate(mut echoes: Echoes, callers: Callers) {
    let cause = loop {
        let echo = echoes.recv().await.unwrap_or(Echo::Broken(BrokerError::Closed));
        let id = match &echo {
            Echo::Reply(message) | Echo::Returned(message) => &message.properties.correlation_id,
            Echo::Broken(cause) => break cause.clone(),
        };
        let caller = id.as_ref().and_then(|id| callers.lock().as_mut().ok()?.remove(id));
        if let Some(caller) = caller {
            let _ = caller.send(echo);
        }
    };
    let waiting = std::mem::replace(&mut *callers.lock(), Err(cause.clone()));
    for (_, caller) in waiting.into_iter().flatten() {
        let _ = caller.send(Echo::Broken(cause.clone()));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::{Bus, CallError};

    #[tokio::test(start_paused = true)]
    async fn a_call_that_is_cancelled_or_times_out_leaves_nothing_behind() {
        let bus = Bus::in_memory(
            crate::Topology::parse("t", include_str!("../../topology.yml")).unwrap(),
        );
        let call = || bus.call_with_key::<u8, _>("price.quote", &());
        assert!(tokio::time::timeout(Duration::from_secs(1), call()).await.is_err());
        assert!(matches!(call().await, Err(CallError::TimedOut { .. })));
        let circuit = bus.0.outbound.switchboard.circuit().await.unwrap();
        assert!(circuit.callers.lock().as_ref().unwrap().is_empty());
    }
}
