//! How a vhost on a broker differs from the file.
//!
//! `drift`, `provision --dry-run` and `provision` all start from [`diff`], so they cannot disagree.

mod changes;
mod compare;
mod describe;
mod difference;
mod limits;
mod live;
pub mod names;
mod policies;
mod queues;

pub use changes::Change;
pub use compare::{diff, scoped_resources};
pub use describe::{Description, plural};
pub use difference::{Difference, Rebuild, Remedy, Rename, Retirement, RetirementCause};
pub use limits::Capacity;
pub use live::{Live, LiveQueue};
pub use policies::{capacity, is_mirroring};
