//! Exchanges and queues in memory, which route and dead-letter as RabbitMQ does.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use lapine_topology::layout::{
    BindingSpec, DIRECT_EXCHANGE, ExchangeSpec, RPC_EXCHANGE, Resources,
};
use lapine_topology::{Router, Vhost};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::queue::{Consumer, Queue};
use crate::message::Message;
use crate::routing;
use crate::transport::{BrokerError, Command, Echo, Feed, Subscribe, Verdict};

/// Stands in for RabbitMQ's detection of dead-letter cycles.
const MAX_DEAD_LETTER_HOPS: usize = 16;
/// As in RabbitMQ.
const DEAD_LETTER_RETRY: Duration = Duration::from_secs(180);

pub(super) struct Broker {
    this: Weak<Mutex<Self>>,
    exchanges: Vec<ExchangeSpec>,
    bindings: Vec<BindingSpec>,
    router: Router,
    queues: HashMap<String, Queue>,
    lines: HashMap<String, UnboundedSender<Echo>>,
    consumers_so_far: u64,
    pub(super) published: Vec<Arc<Message>>,
    pub(super) is_closed: bool,
}

impl Broker {
    pub(super) fn provisioned(vhost: &Vhost) -> Arc<Mutex<Self>> {
        let Resources { mut exchanges, queues, mut bindings, marked } = Resources::of(vhost);
        // A policy may name an alternate exchange too.
        let as_written = Router::of(vhost);
        for exchange in &mut exchanges {
            if let Some(alternate) = as_written.alternate_of(&exchange.name) {
                exchange.arguments.insert("alternate-exchange".to_owned(), alternate.into());
            }
        }
        bindings.extend(marked.iter().map(BindingSpec::marker));
        Arc::new_cyclic(|this| {
            Mutex::new(Self {
                this: this.clone(),
                router: Router::new(exchanges.clone(), bindings.clone()),
                exchanges,
                bindings,
                queues: queues.iter().map(|spec| (spec.name.clone(), Queue::new(spec))).collect(),
                lines: HashMap::new(),
                consumers_so_far: 0,
                published: Vec::new(),
                is_closed: false,
            })
        })
    }

    pub(super) fn publish(&mut self, message: &Arc<Message>) -> Verdict {
        if !["", DIRECT_EXCHANGE, RPC_EXCHANGE].contains(&message.exchange.as_str()) {
            self.published.push(message.clone());
        }
        self.route(message, 0)
    }

    fn route(&mut self, message: &Arc<Message>, hops: usize) -> Verdict {
        let Message { exchange, key, .. } = &**message;
        let targets: Vec<String> = if exchange.is_empty() {
            if let Some(line) = self.lines.get(key) {
                let _ = line.send(Echo::Reply(Message::clone(message)));
                return Verdict::Stored;
            }
            self.has_queue(key).then(|| key.clone()).into_iter().collect()
        } else if self.router.has_exchange(exchange) {
            routing::queues_for(&self.router, message).into_iter().map(str::to_owned).collect()
        } else {
            return Verdict::Rejected(format!("no exchange '{exchange}'"));
        };
        let mut verdict = if targets.is_empty() { Verdict::Returned } else { Verdict::Stored };
        for name in targets {
            if !self.queues.get_mut(&name).is_some_and(|queue| queue.push(message.clone())) {
                verdict = Verdict::nack();
            }
            self.stir(&name, hops);
        }
        verdict
    }

    /// Does what is due in one queue: expiry, delivery, dead-lettering, and the next alarm clock.
    fn stir(&mut self, name: &str, hops: usize) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        let dead_letters = queue.advance();
        if let Some(at) = queue.next_alarm() {
            tokio::spawn(Self::stir_at(self.this.clone(), name.to_owned(), at));
        }
        let is_insistent = queue.dead_letters_at_least_once();
        for message in dead_letters.into_iter().filter(|_| hops < MAX_DEAD_LETTER_HOPS) {
            let message = Arc::new(message);
            if self.route(&message, hops + 1) != Verdict::Stored && is_insistent {
                tokio::spawn(Self::hold(self.this.clone(), message));
            }
        }
    }

    /// Offers a refused dead letter again, until a queue takes it.
    async fn hold(this: Weak<Mutex<Self>>, message: Arc<Message>) {
        loop {
            tokio::time::sleep(DEAD_LETTER_RETRY).await;
            if this
                .upgrade()
                .is_none_or(|broker| broker.lock().route(&message, 0) == Verdict::Stored)
            {
                return;
            }
        }
    }

    async fn stir_at(this: Weak<Mutex<Self>>, name: String, at: Instant) {
        tokio::time::sleep_until(at).await;
        if let Some(broker) = this.upgrade() {
            broker.lock().stir(&name, 0);
        }
    }

    pub(super) fn has_queue(&self, name: &str) -> bool {
        self.queues.contains_key(name)
    }

    pub(super) fn waiting_in(&self, name: &str) -> Option<Vec<Arc<Message>>> {
        self.queues.get(name).map(Queue::ready)
    }

    pub(super) fn is_idle(&mut self) -> bool {
        // A retry that falls due at this very instant counts, though its timer has not fired yet.
        let due = self.queues.iter().filter(|(_, queue)| queue.has_expired_head());
        for name in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.stir(&name, 0);
        }
        self.queues.values().all(Queue::is_idle)
    }

    pub(super) fn subscribe(
        &mut self,
        request: &Subscribe,
        feed: Feed,
        commands: UnboundedSender<Command>,
    ) -> Result<u64, BrokerError> {
        self.check_open()?;
        if let Some(own) = request.own.as_ref().filter(|_| !self.has_queue(&request.queue)) {
            self.queues.insert(request.queue.clone(), Queue::new(&own.spec));
            self.bindings.extend(own.bindings.iter().cloned());
            self.rebuild_router();
        }
        let missing = || BrokerError::NotFound(format!("no queue '{}'", request.queue));
        let queue = self.queues.get_mut(&request.queue).ok_or_else(missing)?;
        self.consumers_so_far += 1;
        queue.attach(Consumer::new(self.consumers_so_far, request.prefetch, feed, commands));
        self.stir(&request.queue, 0);
        Ok(self.consumers_so_far)
    }

    pub(super) fn obey(&mut self, request: &Subscribe, consumer: u64, command: Command) {
        let name = &request.queue;
        if request.own.is_some() && matches!(command, Command::Close(_)) {
            self.queues.remove(name);
            self.bindings.retain(|binding| binding.destination.name() != name);
            self.rebuild_router();
        } else if let Some(queue) = self.queues.get_mut(name) {
            queue.obey(consumer, &command);
            self.stir(name, 0);
        }
        if let Command::Cancel(done) | Command::Close(done) = command {
            let _ = done.send(());
        }
    }

    fn rebuild_router(&mut self) {
        self.router = Router::new(self.exchanges.clone(), self.bindings.clone());
    }

    pub(super) fn open_line(
        &mut self,
        address: &str,
        echo: UnboundedSender<Echo>,
    ) -> Result<(), BrokerError> {
        self.check_open()?;
        self.lines.retain(|_, line| !line.is_closed());
        self.lines.insert(address.to_owned(), echo);
        Ok(())
    }

    fn check_open(&self) -> Result<(), BrokerError> {
        if self.is_closed { Err(BrokerError::Closed) } else { Ok(()) }
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        self.queues.values().for_each(Queue::hang_up);
        for (_, line) in self.lines.drain() {
            let _ = line.send(Echo::Broken(BrokerError::Closed));
        }
    }
}
