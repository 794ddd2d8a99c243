//! What `provision` and `drift` found and did.

use lapine_topology::diff::Description;
use serde::Serialize;

/// What [`provision`](super::provision()) or [`drift`](super::drift) found and did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether the actions were carried out. They are not on a dry run, or after any conflict.
    pub applied: bool,
    /// Each vhost, on each independent node.
    pub vhosts: Vec<VhostReport>,
}

/// The part of a [`Report`] for one vhost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VhostReport {
    /// Its name on the broker.
    pub vhost: String,
    /// The node's address, if there are independent nodes.
    pub node: Option<String>,
    /// Each difference from the file.
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub unchecked: Vec<String>,
}

/// One difference from the file, and what becomes of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What becomes of it.
    pub status: Status,
    /// What it is.
    #[serde(flatten)]
    pub description: Description,
}

/// What becomes of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// An action: the resource is created.
    Create,
    /// An action: the policy or permission is set again.
    Update,
    /// An action: the queue is rebuilt or renamed.
    Migrate,
    /// An action: the binding or queue is removed.
    Remove,
    /// It stays until a run with `--prune`.
    Stale,
    /// The queue stays until it is empty and unused.
    Draining,
    /// `drift` found it.
    Drift,
    /// It keeps `provision` from changing anything.
    Conflict,
    /// `provision` did the rest of its work, and could not resolve this.
    Problem,
    /// It may belong to someone else.
    Note,
}

impl Status {
    /// Whether it changes the broker.
    pub fn is_action(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Migrate | Self::Remove)
    }

    /// Whether it fails a deploy.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Drift | Self::Conflict | Self::Problem)
    }
}

impl Finding {
    pub(super) fn new(status: Status, mut description: Description) -> Self {
        description.fix.take_if(|_| status.is_action());
        Self { status, description }
    }
}

impl Report {
    /// The findings of every vhost.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.vhosts.iter().flat_map(|vhost| &vhost.findings)
    }

    /// Whether nothing in it [fails a deploy](Status::is_failure).
    pub fn is_fine(&self) -> bool {
        !self.findings().any(|finding| finding.status.is_failure())
    }
}
