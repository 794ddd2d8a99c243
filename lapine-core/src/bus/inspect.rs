//! What a test can ask of the in-memory bus.

use std::sync::Arc;

use lapine_topology::layout::dead_queue;

use super::Bus;
use crate::message::Message;
use crate::transport::memory::MemoryTransport;

/// For tests on [`Bus::in_memory`]. They panic on a bus with a real broker.
impl Bus {
    /// Resolves once no started service has a message ready or running. It does not wait for
    /// retries that are not yet due, or for queues that nobody consumes.
    pub async fn idle(&self) {
        loop {
            self.memory_transport().idle().await;
            if self.0.running_requests.is_empty() {
                return;
            }
            self.0.running_requests.wait().await;
        }
    }

    /// Every event published so far, in order. Retries and requests are not events.
    #[track_caller]
    pub fn published(&self) -> Vec<Message> {
        self.memory_transport().published().into_iter().map(Arc::unwrap_or_clone).collect()
    }

    /// The messages parked by the work queue `queue`, each with its original exchange and key.
    ///
    /// It panics if there is no such work queue, so that a typo cannot pass for an empty list.
    #[track_caller]
    pub fn parked(&self, queue: &str) -> Vec<Message> {
        let Some(parked) = self.memory_transport().waiting_in(&dead_queue(queue)) else {
            panic!("the topology has no work queue {queue:?}");
        };
        let as_published = |message: &Arc<Message>| {
            let origin = message.origin();
            Message {
                exchange: origin.exchange.into(),
                key: origin.key.into(),
                ..Message::clone(message)
            }
        };
        parked.iter().map(as_published).collect()
    }

    #[track_caller]
    fn memory_transport(&self) -> &MemoryTransport {
        self.0.memory.as_ref().expect("only the in-memory bus can be inspected")
    }
}
