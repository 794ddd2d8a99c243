//! Typed requests.

/// A type that is sent with [`Bus::call`](crate::Bus::call) and answered by a `#[responder]`.
/// Derive it.
///
/// ```
/// use lapine::Request;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Request, Serialize, Deserialize)]
/// #[request("price.quote", reply = Quote)]
/// struct GetQuote {
///     sku: String,
/// }
///
/// #[derive(Serialize, Deserialize)]
/// struct Quote {
///     cents: u64,
/// }
///
/// assert_eq!(GetQuote::KEY, "price.quote");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a request",
    note = "add `#[derive(lapine::Request)]` and `#[request(\"its.key\", reply = ItsReply)]` to it"
)]
pub trait Request {
    /// The key that a queue `serves`.
    const KEY: &'static str;
    /// What the responder answers.
    type Reply;
}
