//! What a handler may know of its message besides the payload.

use std::fmt;
use std::sync::Arc;

use lapine_topology::Pattern;

use crate::message::{Headers, Message, Properties};

/// The key, id, attempt and headers of the message being handled. It is cheap to clone.
///
/// ```
/// use lapine::{Message, Meta};
///
/// // A test can make one, to call a handler as the ordinary function that it is.
/// let meta = Meta::from(Message::new("shop.events", "order.created", "{}"));
/// assert_eq!((meta.key(), meta.attempt()), ("order.created", 1));
/// ```
#[derive(Clone)]
pub struct Meta {
    message: Arc<Message>,
    context: Arc<KeyContext>,
}

tokio::task_local! {
    /// The message that the current task is handling.
    pub(crate) static CAUSE: Meta;
}

/// What all messages of one registered key on one queue have in common.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyContext {
    pub(crate) service: String,
    pub(crate) queue: String,
    /// Patterns that may name the key's words: the handler's own, then the registered key.
    pub(crate) templates: Vec<Pattern>,
}

impl Meta {
    pub(crate) fn new(message: Arc<Message>, context: Arc<KeyContext>) -> Self {
        Self { message, context }
    }

    /// The routing key that it was published with, on a retry too.
    pub fn key(&self) -> &str {
        self.message.origin().key
    }

    /// The exchange that it was published to, on a retry too.
    pub fn exchange(&self) -> &str {
        self.message.origin().exchange
    }

    /// The queue that it came from, as the topology names it.
    pub fn queue(&self) -> &str {
        &self.context.queue
    }

    /// Its id, which every duplicate and retry shares. Another client's message may have none.
    pub fn message_id(&self) -> Option<&str> {
        self.properties().message_id.as_deref()
    }

    /// The id that ties it to related messages. What the handler publishes inherits it.
    pub fn correlation_id(&self) -> Option<&str> {
        self.properties().correlation_id.as_deref()
    }

    /// Which attempt this is, from 1. A redelivery after a lost connection is not a new attempt.
    pub fn attempt(&self) -> u32 {
        self.message.origin().failed_attempts.saturating_add(1)
    }

    /// Its headers.
    pub fn headers(&self) -> &Headers {
        &self.properties().headers
    }

    /// All its AMQP properties.
    pub fn properties(&self) -> &Properties {
        &self.message.properties
    }

    /// The word of the key that stands for `{name}` in the handler's pattern or the registry.
    pub fn placeholder(&self, name: &str) -> Option<&str> {
        self.context.templates.iter().find_map(|template| template.capture(name, self.key()))
    }

    /// Says which words of the key are placeholders, for a `Meta` made in a test.
    #[must_use]
    pub fn with_pattern(self, pattern: &str) -> Self {
        let templates = vec![Pattern::consumer(pattern)];
        let context = KeyContext { templates, ..KeyContext::clone(&self.context) };
        Self::new(self.message, Arc::new(context))
    }

    pub(crate) fn service(&self) -> &str {
        &self.context.service
    }

    pub(crate) fn message(&self) -> &Message {
        &self.message
    }
}

impl From<Message> for Meta {
    fn from(message: Message) -> Self {
        Self::new(Arc::new(message), Arc::default())
    }
}

/// Leaves out the body and headers, so that it is safe to log.
impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meta")
            .field("queue", &self.queue())
            .field("key", &self.key())
            .field("message_id", &self.message_id())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}
