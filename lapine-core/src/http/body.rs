//! A body that is all there.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::handler::outcome::BoxError;
use crate::message::read_json;

/// The body of a request or a response. One message carries it whole, so it derefs to bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body(pub Bytes);

impl Body {
    /// Reads it as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        read_json(&self.0)
    }

    /// Reads it as UTF-8, with U+FFFD for what is not.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = std::mem::take(&mut self.0);
        Poll::Ready((!data.is_empty()).then(|| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len() as u64)
    }
}

/// Reads a whole body; `None` as soon as it passes `limit`.
pub(super) async fn collect<B>(body: B, limit: u32) -> Result<Option<Bytes>, BoxError>
where
    B: http_body::Body<Error: Into<BoxError>>,
{
    match Limited::new(body, limit as usize).collect().await {
        Ok(collected) => Ok(Some(collected.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => Ok(None),
        Err(error) => Err(error),
    }
}
