//! Handlers: the functions under `#[consumer]` and `#[responder]`.

pub(crate) mod extract;
pub(crate) mod meta;
pub(crate) mod outcome;
pub(crate) mod payload;

use std::fmt;

use lapine_topology::Rule;

use self::extract::{Scope, StateType};
use self::meta::Meta;
use self::outcome::{BoxError, Handling};
use crate::event::Keys;

/// A function under `#[consumer]` or `#[responder]`, as `handlers!` lists it.
pub struct Handler(pub(crate) Registration);

inventory::collect!(Handler);

/// What a macro knows of a handler.
pub struct Registration {
    /// The function's path.
    pub name: &'static str,
    /// Which attribute it has.
    pub kind: Kind,
    /// The attribute's key or pattern.
    pub pattern: &'static str,
    /// The keys that its payload type stands for.
    pub keys: Keys,
    /// The attribute's `queue`.
    pub queue: Option<&'static str>,
    /// The service in its crate's metadata.
    pub service: Option<&'static str>,
    /// The attribute's `allow`.
    pub allow: &'static [Rule],
    /// For each extractor, the state that it needs.
    pub states: &'static [Option<fn() -> StateType>],
    /// Decodes the arguments and calls the function.
    pub call: fn(&Meta, &Scope) -> Result<Handling, BoxError>,
}

/// Which attribute a handler has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `#[consumer]`.
    Consumer,
    /// `#[responder]`.
    Responder,
}

/// Seals a registration, so that its fields stay out of the API.
pub const fn handler(registration: Registration) -> Handler {
    Handler(registration)
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {:?}", self.0.name, self.0.pattern)
    }
}
