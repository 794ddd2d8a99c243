//! What a handler returns, and what that means for its message.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::message::Message;
use crate::report::{chain, describe, without_values};
use crate::request::Request;
use crate::wire;

/// Any error of a handler or a layer.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A handler at work.
pub type Handling = BoxFuture<'static, Result<Handled, BoxError>>;

/// Proof that a message was handled. A layer that skips the handler answers `Handled::default()`.
#[derive(Debug, Default)]
pub struct Handled {
    /// A request's reply, not yet addressed.
    pub(crate) reply: Option<Box<Message>>,
}

/// An error that no retry can mend, made by [`ResultExt::permanent`].
#[derive(Debug)]
pub struct Permanent(Marker);

/// Stands in the `source()` chain, because anyhow hides the type of the outermost error.
#[derive(Debug)]
struct Marker(BoxError);

impl Permanent {
    /// Marks `error`, so that its message is parked at once.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self(Marker(error.into()))
    }
}

impl fmt::Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Permanent {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl Error for Marker {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

/// Adds `.permanent()` to results.
///
/// ```
/// use lapine::{Raw, ResultExt, consumer};
///
/// #[consumer("order.paid")]
/// async fn record(body: Raw) -> anyhow::Result<()> {
///     let text = str::from_utf8(&body).permanent()?; // parked at once, with no retry
///     std::fs::write("last-order.json", text)?; // retried on the queue's schedule
///     Ok(())
/// }
/// ```
pub trait ResultExt<T> {
    /// Says that a retry cannot mend this error, so that the message is parked at once.
    fn permanent(self) -> Result<T, Permanent>;
}

impl<T, E: Into<BoxError>> ResultExt<T> for Result<T, E> {
    fn permanent(self) -> Result<T, Permanent> {
        self.map_err(Permanent::new)
    }
}

/// A failure that lapine itself finds.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the body is not a valid {expected}: {cause}")]
    Undecodable { expected: &'static str, cause: serde_json::Error },
    #[error("no handler takes the key {0:?}")]
    Unhandled(String),
    #[error("the handler timed out after {0:?}")]
    TimedOut(Duration),
    #[error("a responder was lost while it held the request, which may or may not have run")]
    Interrupted,
    #[error("the handler panicked: {0}")]
    Panicked(String),
}

/// Any error of a handler, a layer or lapine, read for what it means.
pub(crate) struct Failure(pub(crate) BoxError);

impl Failure {
    pub(crate) fn fault(&self) -> Option<&Fault> {
        chain(&*self.0).find_map(|error| match error.downcast_ref() {
            // A marker stands in the chain in place of what it marks.
            Some(Marker(marked)) => marked.downcast_ref(),
            None => error.downcast_ref(),
        })
    }

    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self.fault(), Some(Fault::Undecodable { .. }))
            || chain(&*self.0).any(|error| error.is::<Marker>())
    }

    /// The whole reason, to be stored with the message.
    pub(crate) fn reason(&self) -> String {
        describe(&*self.0)
    }

    /// The reason for a log. A decoding error quotes the payload, which no log may hold.
    pub(crate) fn loggable(&self) -> String {
        let reason = match self.fault() {
            Some(Fault::Undecodable { expected, cause }) => {
                format!("the body is not a valid {expected}: {}", without_values(cause))
            }
            _ => self.reason(),
        };
        wire::bounded_error(&reason).to_owned()
    }
}

/// What a consumer may return.
#[diagnostic::on_unimplemented(
    message = "a consumer cannot return `{Self}`",
    note = "return `()`, or `Result<(), E>` with an `E` that converts into `Box<dyn Error + Send + Sync>`"
)]
pub trait ConsumerOutput {
    /// As a result.
    fn into_result(self) -> Result<(), BoxError>;
}

impl ConsumerOutput for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<E: Into<BoxError>> ConsumerOutput for Result<(), E> {
    fn into_result(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}

/// What the responder to a request with the reply `R` may return. `Form` keeps the two apart.
#[diagnostic::on_unimplemented(
    message = "this responder cannot return `{Self}`",
    note = "return the request's reply `{R}`, or `Result<{R}, E>`"
)]
pub trait ResponderOutput<R, Form> {
    /// As a result.
    fn into_result(self) -> Result<R, BoxError>;
}

impl<R> ResponderOutput<R, ()> for R {
    fn into_result(self) -> Result<R, BoxError> {
        Ok(self)
    }
}

impl<R, E: Into<BoxError>> ResponderOutput<R, BoxError> for Result<R, E> {
    fn into_result(self) -> Result<R, BoxError> {
        self.map_err(Into::into)
    }
}

/// Erases the type of a running consumer.
pub fn consume<F>(running: F) -> Handling
where
    F: Future<Output: ConsumerOutput> + Send + 'static,
{
    Box::pin(running.map(|output| ConsumerOutput::into_result(output).map(|()| Handled::default())))
}

/// Erases the type of a running responder.
pub fn respond<R, Form, F>(running: F) -> Handling
where
    R: Request<Reply: Serialize>,
    F: Future<Output: ResponderOutput<R::Reply, Form>> + Send + 'static,
{
    Box::pin(running.map(|output| {
        let mut reply =
            Message::new("", "", serde_json::to_vec(&ResponderOutput::into_result(output)?)?);
        reply.properties.content_type = Some(wire::JSON.to_owned());
        Ok(Handled { reply: Some(Box::new(reply)) })
    }))
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[test]
    fn the_permanent_marker_survives_anyhow_and_adds_no_text() {
        let marked = || Err::<(), _>("card declined").permanent();
        let bare = Failure(anyhow::Error::from(marked().unwrap_err()).into());
        let wrapped = Failure(marked().context("charging").unwrap_err().into());
        assert!(bare.is_permanent() && wrapped.is_permanent());
        assert_eq!(bare.reason(), "card declined");
        assert_eq!(wrapped.reason(), "charging: card declined");
        assert!(!Failure(anyhow::anyhow!("try later").into()).is_permanent());
    }

    #[test]
    fn a_marked_decoding_error_is_still_kept_out_of_the_log() {
        let cause = serde_json::from_str::<u8>(r#""secret""#).unwrap_err();
        let failure = Failure(Permanent::new(Fault::Undecodable { expected: "u8", cause }).into());
        assert!(failure.reason().contains("secret") && !failure.loggable().contains("secret"));
    }
}
