//! What a topology file says, with its defaults filled in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::grammar::Grammar;
use crate::rule::Rule;
use crate::source::{Source, Spanned};

/// Arguments of a queue, an exchange or a binding, or the definition of a policy.
pub type Arguments = BTreeMap<String, serde_json::Value>;

/// A valid `topology.yml`.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// The text that the spans point into.
    pub source: Arc<Source>,
    /// What a well-formed key looks like.
    pub grammar: Grammar,
    /// The vhosts, in the file's order.
    pub vhosts: Vec<Vhost>,
    /// The vhost picked with [`Topology::vhost`].
    pub chosen_vhost: Option<String>,
}

impl Topology {
    /// Picks the vhost that a bus serves, ahead of `LAPINE_VHOST`.
    #[must_use]
    pub fn vhost(mut self, name: impl Into<String>) -> Self {
        self.chosen_vhost = Some(name.into());
        self
    }
}

/// One entry of `vhosts`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vhost {
    /// The name in the file.
    pub name: Spanned<String>,
    /// Its exchanges.
    pub exchanges: Vec<Exchange>,
    /// Its queues.
    pub queues: Vec<Queue>,
    /// Its policies.
    pub policies: Vec<Policy>,
    /// What each user may do in it.
    pub permissions: Vec<Permission>,
    /// Queues to retire.
    pub delete_queues: Vec<Spanned<String>>,
}

impl Vhost {
    /// The exchange of this name.
    pub fn exchange(&self, name: &str) -> Option<&Exchange> {
        self.exchanges.iter().find(|exchange| *exchange.name == name)
    }

    /// The queue of this name.
    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queues.iter().find(|queue| *queue.name == name)
    }

    /// The queues that this service consumes.
    pub fn queues_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Queue> {
        self.queues.iter().filter(move |queue| queue.service_name() == Some(service))
    }
}

/// One entry of `exchanges`.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    /// Its name.
    pub name: Spanned<String>,
    /// How it routes.
    pub kind: ExchangeKind,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last binding.
    pub auto_delete: bool,
    /// Whether only other exchanges may publish to it.
    pub internal: bool,
    /// Such as `alternate-exchange`.
    pub arguments: Arguments,
    /// The registry; `None` for an open exchange, whose keys someone else owns.
    pub keys: Option<Vec<Key>>,
    /// What it receives from other exchanges.
    pub bindings: Vec<Binding>,
    /// Rules silenced here.
    pub allow: Vec<Rule>,
}

impl Exchange {
    /// A durable, open topic exchange.
    pub fn new(name: Spanned<String>) -> Self {
        Self {
            name,
            kind: ExchangeKind::Topic,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Arguments::new(),
            keys: None,
            bindings: Vec::new(),
            allow: Vec::new(),
        }
    }
}

/// How an exchange routes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExchangeKind {
    /// By pattern.
    Topic,
    /// By the whole key.
    Direct,
    /// To every binding.
    Fanout,
    /// By headers.
    Headers,
    /// By a plugin's own logic, such as `x-consistent-hash`.
    Plugin(String),
}

impl ExchangeKind {
    /// The kind that RabbitMQ calls `name`.
    pub fn named(name: &str) -> Self {
        [Self::Topic, Self::Direct, Self::Fanout, Self::Headers]
            .into_iter()
            .find(|kind| kind.as_str() == name)
            .unwrap_or_else(|| Self::Plugin(name.to_owned()))
    }

    /// RabbitMQ's name for it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Topic => "topic",
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Headers => "headers",
            Self::Plugin(name) => name,
        }
    }
}

/// One entry of an exchange's `keys`.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    /// The key, in which `{name}` stands for one word.
    pub text: Spanned<String>,
    /// What it announces.
    pub description: Option<String>,
}

/// One pattern under `bindings`.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// The exchange that messages come from.
    pub source: Spanned<String>,
    /// The pattern, as the broker gets it.
    pub key: Spanned<String>,
    /// Such as `x-match`.
    pub arguments: Arguments,
}

/// One entry of `queues`.
#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    /// Its name.
    pub name: Spanned<String>,
    /// The service that consumes it; `None` exactly when the role is [`Role::Plain`].
    pub service: Option<Spanned<String>>,
    /// What it is for.
    pub role: Role,
    /// How the broker stores it.
    pub kind: QueueKind,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last consumer.
    pub auto_delete: bool,
    /// The arguments that the file names, never `x-queue-type`.
    pub arguments: Arguments,
    /// What it receives.
    pub bindings: Vec<Binding>,
    /// The wait before each retry; empty unless the role is [`Role::Work`].
    pub retry: Vec<Duration>,
    /// The most handler calls at once in one process.
    pub concurrency: u16,
    /// The most unacknowledged messages in one process.
    pub prefetch: u16,
    /// The longest that one handler call may take.
    pub timeout: Duration,
    /// The queue whose messages this one takes over.
    pub renamed_from: Option<Spanned<String>>,
    /// Rules silenced here.
    pub allow: Vec<Rule>,
}

impl Queue {
    /// A queue with the defaults of its role.
    pub fn new(name: Spanned<String>, service: Option<Spanned<String>>, role: Role) -> Self {
        const CONCURRENCY: u16 = 32;
        let (kind, retry) = match role {
            Role::Work => (QueueKind::Quorum, [5, 60, 600].map(Duration::from_secs).to_vec()),
            Role::PerInstance => (QueueKind::Quorum, Vec::new()),
            _ => (QueueKind::Classic, Vec::new()),
        };
        Self {
            name,
            service,
            role,
            kind,
            durable: true,
            auto_delete: false,
            arguments: Arguments::new(),
            bindings: Vec::new(),
            retry,
            concurrency: CONCURRENCY,
            prefetch: Self::default_prefetch(CONCURRENCY),
            timeout: Duration::from_secs(120),
            renamed_from: None,
            allow: Vec::new(),
        }
    }

    /// The prefetch of a queue that states only its concurrency. More would drain a backlog
    /// faster, but twelve rounds at the default timeout still fit the broker's consumer timeout.
    pub fn default_prefetch(concurrency: u16) -> u16 {
        concurrency.saturating_mul(12)
    }

    /// The request keys that it serves.
    pub fn served(&self) -> &[Spanned<String>] {
        if let Role::Requests(keys) = &self.role { keys } else { &[] }
    }

    /// The name of the service that consumes it.
    pub fn service_name(&self) -> Option<&str> {
        self.service.as_ref().map(|service| service.as_str())
    }
}

/// What a queue is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// It has no service: declared as written, with nothing added.
    Plain,
    /// A service's events, with retries and a dead queue.
    Work,
    /// A broadcast: each process creates its own.
    PerInstance,
    /// A service's typed requests, with these keys.
    Requests(Vec<Spanned<String>>),
    /// A service's HTTP requests.
    Http,
}

/// How the broker stores a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// On one node.
    Classic,
    /// Replicated.
    Quorum,
    /// An append-only log.
    Stream,
}

impl QueueKind {
    /// The kind that RabbitMQ calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum, Self::Stream].into_iter().find(|kind| kind.as_str() == name)
    }

    /// The value of `x-queue-type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

/// One entry of `policies`.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Its name.
    pub name: Spanned<String>,
    /// A regular expression for the names that it applies to.
    pub pattern: Spanned<String>,
    /// `all`, `exchanges`, `queues`, `classic_queues`, `quorum_queues` or `streams`.
    pub apply_to: String,
    /// Of the policies that match, only the highest applies.
    pub priority: i64,
    /// What it sets.
    pub definition: Arguments,
}

/// One entry of `permissions`. Each right is a regular expression for resource names.
#[derive(Clone, Debug, PartialEq)]
pub struct Permission {
    /// A user who exists already.
    pub user: Spanned<String>,
    /// What the user may declare and delete.
    pub configure: String,
    /// What the user may publish to.
    pub write: String,
    /// What the user may consume from.
    pub read: String,
}
