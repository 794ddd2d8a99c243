//! The ways in which a broker can differ from the file.

use super::changes::Change;
use super::limits::Capacity;
use super::live::LiveQueue;
use super::names;
use crate::layout::{BindingSpec, ExchangeSpec, QueueSpec};
use crate::model::{Permission, Policy};

/// One way in which a vhost differs from the file.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Difference {
    /// The vhost of this name does not exist.
    MissingVhost(String),
    /// The exchange does not exist.
    MissingExchange(ExchangeSpec),
    /// The queue does not exist.
    MissingQueue(QueueSpec),
    /// The binding does not exist. Once it does, it needs a marker if `marked`.
    MissingBinding { binding: BindingSpec, marked: bool },
    /// The binding exists, but its marker does not, so its service would refuse to start.
    MissingMarker(BindingSpec),
    /// The policy has these changes, or is missing if there are none.
    Policy { wanted: Policy, changes: Vec<Change> },
    /// The permission has these changes, or is missing if there are none.
    Permission { wanted: Permission, changes: Vec<Change> },
    /// The file gives permissions to a user who does not exist.
    MissingUser(String),
    /// The exchange exists with other properties.
    ChangedExchange { name: String, changes: Vec<Change> },
    /// The queue exists with other properties, or its rebuild was interrupted.
    Rebuild(Box<Rebuild>),
    /// A holding queue is left from the rebuild of a queue that the file no longer declares.
    AbandonedRebuild(LiveQueue),
    /// The queue named by a `renamed_from` still has traffic or messages.
    Rename(Box<Rename>),
    /// A declared queue or exchange has a binding that the file lacks.
    StaleBinding(BindingSpec),
    /// This marker stands for no binding.
    StaleMarker(BindingSpec),
    /// Queues are to be deleted once they are empty and unused.
    Retirement(Retirement),
    /// Setting the file's policies would tighten these limits on a queue with a backlog.
    PolicyDiscards { policy: String, queue: LiveQueue, changes: Vec<Change> },
    /// A policy wins over what the file says of a queue or an exchange.
    PolicyOverrides { policy: String, by_operator: bool, target: String, changes: Vec<Change> },
    /// A policy limits a queue of parked or waiting messages.
    PolicyEndangers { policy: String, by_operator: bool, queue: String, changes: Vec<Change> },
    /// A quorum queue has fewer members than its cluster allows.
    FewReplicas { queue: String, wanted: usize, found: usize },
    /// The file does not declare this queue.
    UndeclaredQueue(LiveQueue),
    /// The file does not declare the exchange of this name.
    UndeclaredExchange(String),
    /// The file does not declare the policy of this name.
    UndeclaredPolicy(String),
}

/// A queue that has to be deleted and declared again.
#[derive(Clone, Debug, PartialEq)]
pub struct Rebuild {
    /// The queue as the file has it.
    pub wanted: QueueSpec,
    /// The queue as the broker has it; an interrupted rebuild may have deleted it.
    pub found: Option<LiveQueue>,
    /// The holding queue of an interrupted rebuild.
    pub holding: Option<LiveQueue>,
    /// How `found` differs.
    pub changes: Vec<Change>,
    /// Whether it is a work queue, or one of a work queue's delay and dead queues.
    pub is_work: bool,
    /// How much the new queue keeps.
    pub capacity: Capacity,
    /// Why it cannot be done safely, and what to do instead.
    pub refusal: Option<String>,
}

/// A queue that takes over from another.
#[derive(Clone, Debug, PartialEq)]
pub struct Rename {
    /// The old name.
    pub from: String,
    /// The new name.
    pub to: String,
    /// Each queue of the old family, and the name of the one that gets its messages.
    pub moves: Vec<(LiveQueue, String)>,
    /// Whether the new queue is a work queue.
    pub is_work: bool,
    /// How much the new queue keeps.
    pub capacity: Capacity,
    /// Why it cannot be done safely, and what to do instead.
    pub refusal: Option<String>,
}

/// Queues that go together, once all of them are empty and unused.
#[derive(Clone, Debug, PartialEq)]
pub struct Retirement {
    /// The queue that the others belong to.
    pub name: String,
    /// Why they go.
    pub cause: RetirementCause,
    /// Those that still exist.
    pub queues: Vec<LiveQueue>,
    /// The bindings that still bring new traffic.
    pub inflow: Vec<BindingSpec>,
}

/// Why queues are to be deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum RetirementCause {
    /// The file lists the queue under `delete_queues`.
    Listed,
    /// It is a delay queue that no retry schedule uses.
    UnusedDelay,
    /// The queue of this name has taken over.
    RenamedTo(String),
}

/// What it takes to resolve a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// `provision`.
    Provision,
    /// `provision --prune`.
    Prune,
    /// `provision --migrate`. Without that flag it is a conflict.
    Migrate,
    /// A person, before `provision` changes anything.
    Conflict,
    /// A person, though `provision` can do the rest of its work.
    Manual,
    /// Nothing: it may belong to someone else.
    Nothing,
}

impl Difference {
    /// What it takes to resolve this.
    pub fn remedy(&self) -> Remedy {
        match self {
            Self::Rebuild(rebuild) if rebuild.refusal.is_some() => Remedy::Conflict,
            Self::Rename(rename) if rename.refusal.is_some() => Remedy::Conflict,
            Self::Rebuild(_) | Self::Rename(_) => Remedy::Migrate,
            Self::MissingUser(_)
            | Self::ChangedExchange { .. }
            | Self::AbandonedRebuild(_)
            | Self::PolicyDiscards { .. } => Remedy::Conflict,
            Self::StaleBinding(_)
            | Self::StaleMarker(_)
            | Self::Retirement(Retirement { cause: RetirementCause::UnusedDelay, .. }) => {
                Remedy::Prune
            }
            Self::MissingVhost(_)
            | Self::MissingExchange(_)
            | Self::MissingQueue(_)
            | Self::MissingBinding { .. }
            | Self::MissingMarker(_)
            | Self::Policy { .. }
            | Self::Permission { .. }
            | Self::Retirement(_) => Remedy::Provision,
            Self::PolicyOverrides { .. }
            | Self::PolicyEndangers { .. }
            | Self::FewReplicas { .. } => Remedy::Manual,
            Self::UndeclaredQueue(_) | Self::UndeclaredExchange(_) | Self::UndeclaredPolicy(_) => {
                Remedy::Nothing
            }
        }
    }

    /// The queues whose counts bear on this. An unknown count is taken for a backlog, so a caller
    /// can diff once, count these queues alone, and diff again.
    pub fn queues_to_count(&self) -> Vec<&LiveQueue> {
        match self {
            Self::Rebuild(rebuild) => rebuild.found.iter().chain(&rebuild.holding).collect(),
            Self::Rename(rename) => rename.moves.iter().map(|(queue, _)| queue).collect(),
            Self::Retirement(retirement) => retirement.queues.iter().collect(),
            Self::PolicyDiscards { queue, .. }
            | Self::AbandonedRebuild(queue)
            | Self::UndeclaredQueue(queue) => vec![queue],
            _ => Vec::new(),
        }
    }

    /// Whether the size of a backlog could decide this.
    pub fn depends_on_bytes(&self) -> bool {
        const LIMIT: &str = "max-length-bytes";
        match self {
            Self::PolicyDiscards { changes, .. } => changes.iter().any(|c| c.property == LIMIT),
            Self::Rebuild(rebuild) => rebuild.refusal.as_ref().is_some_and(|r| r.contains(LIMIT)),
            Self::Rename(rename) => rename.refusal.as_ref().is_some_and(|r| r.contains(LIMIT)),
            _ => false,
        }
    }
}

impl Rebuild {
    /// The name of the queue that has the bindings and messages meanwhile.
    pub fn holding_name(&self) -> String {
        names::holding_queue(&self.wanted.name)
    }
}
