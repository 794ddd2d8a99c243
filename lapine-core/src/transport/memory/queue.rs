//! One queue in memory, with its consumers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use lapine_topology::layout::QueueSpec;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use crate::message::{HeaderValue, Headers, Message};
use crate::transport::{BrokerError, Command, Delivery, Feed, Ticket, has_single_active_consumer};

pub(super) struct Queue {
    name: String,
    rules: Rules,
    ready: VecDeque<Entry>,
    consumers: VecDeque<Consumer>,
    /// When a timer will next look at the head.
    alarm: Option<Instant>,
}

/// The queue arguments that this broker honours.
struct Rules {
    ttl: Option<Duration>,
    max_length: Option<u64>,
    rejects_when_full: bool,
    delivery_limit: Option<u64>,
    has_single_consumer: bool,
    dead_letter_exchange: Option<String>,
    dead_letter_key: Option<String>,
    dead_letters_at_least_once: bool,
}

struct Entry {
    message: Arc<Message>,
    expires: Option<Instant>,
    deliveries: u64,
}

pub(super) struct Consumer {
    id: u64,
    /// Zero once it is cancelled.
    prefetch: u16,
    feed: Feed,
    commands: UnboundedSender<Command>,
    last_tag: u64,
    held: BTreeMap<u64, Entry>,
}

impl Consumer {
    pub(super) fn new(
        id: u64,
        prefetch: u16,
        feed: Feed,
        commands: UnboundedSender<Command>,
    ) -> Self {
        Self { id, prefetch, feed, commands, last_tag: 0, held: BTreeMap::new() }
    }

    fn has_room(&self) -> bool {
        self.held.len() < self.prefetch.into()
    }

    fn take(&mut self, mut entry: Entry) {
        self.last_tag += 1;
        let ticket = Ticket { tag: self.last_tag, commands: self.commands.clone() };
        let (message, redelivered) = (entry.message.clone(), entry.deliveries > 0);
        let _ = self.feed.send(Ok(Delivery { message, redelivered, ticket }));
        entry.deliveries += 1;
        self.held.insert(self.last_tag, entry);
    }
}

impl Queue {
    pub(super) fn new(spec: &QueueSpec) -> Self {
        let number = |name| spec.arguments.get(name).and_then(|value| value.as_u64());
        let text = |name| spec.arguments.get(name).and_then(|value| value.as_str());
        let rules = Rules {
            ttl: number("x-message-ttl").map(Duration::from_millis),
            max_length: number("x-max-length"),
            rejects_when_full: text("x-overflow").is_some_and(|how| how.starts_with("reject")),
            delivery_limit: number("x-delivery-limit"),
            has_single_consumer: has_single_active_consumer(&spec.arguments),
            dead_letter_exchange: text("x-dead-letter-exchange").map(str::to_owned),
            dead_letter_key: text("x-dead-letter-routing-key").map(str::to_owned),
            dead_letters_at_least_once: text("x-dead-letter-strategy") == Some("at-least-once"),
        };
        Self {
            name: spec.name.clone(),
            rules,
            ready: VecDeque::new(),
            consumers: VecDeque::new(),
            alarm: None,
        }
    }

    /// Whether the queue had room.
    pub(super) fn push(&mut self, message: Arc<Message>) -> bool {
        let is_full = self.rules.max_length.is_some_and(|max| self.ready.len() as u64 >= max);
        if is_full && self.rules.rejects_when_full {
            return false;
        }
        let ttl = message.properties.lifetime().into_iter().chain(self.rules.ttl).min();
        let expires = ttl.and_then(|ttl| Instant::now().checked_add(ttl));
        let entry = Entry { message, expires, deliveries: 0 };
        // Even with a TTL of zero, a waiting consumer gets it.
        match self.next_consumer().filter(|_| self.ready.is_empty()) {
            Some(position) => self.hand_out(position, entry),
            None => self.ready.push_back(entry),
        }
        true
    }

    /// Hands out what consumers have room for, and gives the messages to dead-letter.
    pub(super) fn advance(&mut self) -> Vec<Message> {
        let mut dead_letters = Vec::new();
        while let Some(entry) = self.ready.pop_front() {
            let rules = &self.rules;
            let is_over_length = rules.max_length.is_some_and(|max| self.ready.len() as u64 >= max);
            let reason = if entry.has_expired() {
                "expired"
            } else if rules.delivery_limit.is_some_and(|limit| entry.deliveries > limit) {
                "delivery_limit"
            } else if let Some(position) = self.next_consumer() {
                self.hand_out(position, entry);
                continue;
            } else if is_over_length && !rules.rejects_when_full {
                "maxlen"
            } else {
                self.ready.push_front(entry);
                break;
            };
            dead_letters.extend(self.dead_letter(entry, reason));
        }
        dead_letters
    }

    pub(super) fn dead_letters_at_least_once(&self) -> bool {
        self.rules.dead_letters_at_least_once
    }

    fn hand_out(&mut self, position: usize, entry: Entry) {
        self.consumers[position].take(entry);
        if !self.rules.has_single_consumer {
            self.consumers.rotate_left(position + 1);
        }
    }

    fn next_consumer(&self) -> Option<usize> {
        let candidates = if self.rules.has_single_consumer { 1 } else { usize::MAX };
        self.consumers.iter().take(candidates).position(Consumer::has_room)
    }

    fn dead_letter(&self, entry: Entry, reason: &str) -> Option<Message> {
        let exchange = self.rules.dead_letter_exchange.clone()?;
        let mut message = Arc::unwrap_or_clone(entry.message);
        let death = Headers::from([
            ("queue".to_owned(), self.name.as_str().into()),
            ("reason".to_owned(), reason.into()),
            ("exchange".to_owned(), std::mem::replace(&mut message.exchange, exchange).into()),
            ("routing-keys".to_owned(), HeaderValue::Array(vec![message.key.as_str().into()])),
        ]);
        let deaths = HeaderValue::Array(vec![HeaderValue::Table(death)]);
        message.properties.headers.insert("x-death".to_owned(), deaths);
        message.properties.expiration = None;
        message.key = self.rules.dead_letter_key.clone().unwrap_or(message.key);
        Some(message)
    }

    /// When the head expires, unless a timer is set for then already.
    pub(super) fn next_alarm(&mut self) -> Option<Instant> {
        let expires = self.ready.front()?.expires?;
        let is_set = self.alarm.is_some_and(|alarm| alarm <= expires && alarm > Instant::now());
        (!is_set).then(|| *self.alarm.insert(expires))
    }

    pub(super) fn has_expired_head(&self) -> bool {
        self.ready.front().is_some_and(Entry::has_expired)
    }

    pub(super) fn attach(&mut self, consumer: Consumer) {
        self.consumers.push_back(consumer);
    }

    pub(super) fn obey(&mut self, consumer: u64, command: &Command) {
        let Some(position) = self.consumers.iter().position(|c| c.id == consumer) else { return };
        let consumer = &mut self.consumers[position];
        match command {
            Command::Ack(tag) => _ = consumer.held.remove(tag),
            Command::GiveBack(tag) => {
                consumer
                    .held
                    .remove(tag)
                    .into_iter()
                    .for_each(|entry| self.ready.push_front(entry));
            }
            Command::Cancel(_) => consumer.prefetch = 0,
            Command::Close(_) => {
                let held = self.consumers.remove(position).into_iter().flat_map(|c| c.held);
                held.rev().for_each(|(_, entry)| self.ready.push_front(entry));
            }
        }
    }

    pub(super) fn hang_up(&self) {
        self.consumers.iter().for_each(|consumer| _ = consumer.feed.send(Err(BrokerError::Closed)));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.consumers.iter().all(|consumer| consumer.held.is_empty())
    }

    pub(super) fn ready(&self) -> Vec<Arc<Message>> {
        self.ready.iter().map(|entry| entry.message.clone()).collect()
    }
}

impl Entry {
    fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= Instant::now())
    }
}
