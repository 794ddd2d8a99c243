//! A handler's first argument.

use std::ops::Deref;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::meta::Meta;
use super::outcome::{BoxError, Fault};
use crate::event::Keys;

/// What a handler can take as its first argument.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the payload of a consumer",
    label = "the first argument is the payload",
    note = "use a type that derives `Event` and `Deserialize`, an enum of such events, `Json<T>` or `Raw`"
)]
pub trait Payload: Sized {
    /// The keys that it can be decoded from.
    const KEYS: Keys;

    /// Reads it from a message.
    fn decode(meta: &Meta) -> Result<Self, BoxError>;
}

/// A payload of any type that serde can read, whatever the key.
///
/// ```
/// use lapine::{Json, consumer};
///
/// #[consumer("order.paid")]
/// async fn log_payment(Json(order): Json<serde_json::Value>) {
///     println!("paid: {}", order["id"]);
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// A payload as the bytes that were sent, whatever the key.
///
/// ```
/// use lapine::{Raw, consumer};
///
/// #[consumer("order.paid")]
/// async fn archive(body: Raw) {
///     println!("{} bytes", body.len());
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Raw(pub Bytes);

impl<T: DeserializeOwned> Payload for Json<T> {
    const KEYS: Keys = Keys::Any;

    fn decode(meta: &Meta) -> Result<Self, BoxError> {
        decode_json(meta).map(Self)
    }
}

impl Payload for Raw {
    const KEYS: Keys = Keys::Any;

    fn decode(meta: &Meta) -> Result<Self, BoxError> {
        Ok(Self(meta.message().body.clone()))
    }
}

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Deref for Raw {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Reads the body as JSON, whatever its content type says.
pub fn decode_json<T: DeserializeOwned>(meta: &Meta) -> Result<T, BoxError> {
    meta.message()
        .json()
        .map_err(|cause| Fault::Undecodable { expected: std::any::type_name::<T>(), cause }.into())
}

/// The error of an enum of events that has no variant for this key.
pub fn no_variant(meta: &Meta) -> BoxError {
    Fault::Unhandled(meta.key().to_owned()).into()
}
