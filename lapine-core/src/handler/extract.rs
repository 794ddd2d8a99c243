//! A handler's arguments after the payload.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::ops::Deref;

use super::meta::Meta;
use super::outcome::BoxError;
use crate::{Bus, Publisher};

/// What a handler can take after its payload.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}` after its payload",
    note = "after the payload come any of `State<T>`, `Meta`, `Publisher` and `Bus`"
)]
pub trait Extractor: Sized {
    /// The state that start-up must find for it.
    const STATE: Option<fn() -> StateType> = None;

    /// Makes the argument for one message.
    fn extract(meta: &Meta, scope: &Scope) -> Result<Self, BoxError>;
}

/// What a running service offers its handlers.
pub struct Scope {
    pub(crate) bus: Bus,
    pub(crate) states: States,
}

pub(crate) type States = HashMap<TypeId, Box<dyn Any + Send + Sync>>;

/// The type inside a [`State`].
pub struct StateType {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
}

/// A clone of the value of this type that was given to [`Service::state`](crate::Service::state).
///
/// ```
/// use lapine::{Raw, State, consumer};
///
/// #[derive(Clone)]
/// struct Mailer {
///     sender: &'static str,
/// }
///
/// #[consumer("order.paid")]
/// async fn thank(_: Raw, State(mailer): State<Mailer>) {
///     println!("thanks, from {}", mailer.sender);
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct State<T>(pub T);

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone + Send + Sync + 'static> Extractor for State<T> {
    const STATE: Option<fn() -> StateType> =
        Some(|| StateType { id: TypeId::of::<T>(), name: type_name::<T>() });

    fn extract(_: &Meta, scope: &Scope) -> Result<Self, BoxError> {
        let state = scope.states.get(&TypeId::of::<T>()).and_then(|state| state.downcast_ref());
        state.cloned().map(Self).ok_or_else(|| format!("no state `{}`", type_name::<T>()).into())
    }
}

impl Extractor for Meta {
    fn extract(meta: &Meta, _: &Scope) -> Result<Self, BoxError> {
        Ok(meta.clone())
    }
}

impl Extractor for Publisher {
    fn extract(meta: &Meta, scope: &Scope) -> Result<Self, BoxError> {
        // Fixed here, so that it lasts into any task that the handler spawns.
        let publisher = scope.bus.publisher();
        Ok(match meta.correlation_id() {
            Some(id) => publisher.with_correlation_id(id),
            None => publisher,
        })
    }
}

impl Extractor for Bus {
    fn extract(_: &Meta, scope: &Scope) -> Result<Self, BoxError> {
        Ok(scope.bus.clone())
    }
}
