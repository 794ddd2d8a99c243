//! The macros of the lapine message bus. Use them through the `lapine` crate.
//!
//! Each checks its key against `topology.yml` while the crate compiles. The file is the one that
//! `LAPINE_TOPOLOGY` names, or else the nearest above the source file. Editing it rebuilds the crate.

mod context;
mod event;
mod handler;
mod inline;
mod request;

use lapine_topology::code::Kind;
use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Makes an async function the handler of the events that match a key or a pattern.
///
/// ```text
/// #[consumer("order.created")]
/// async fn charge(order: OrderCreated, State(db): State<Db>) -> anyhow::Result<()> { … }
/// ```
///
/// The payload comes first: an `Event`, an enum of events, `Json<T>` or `Raw`. Any of `State<T>`,
/// `Meta`, `Publisher` and `Bus` may follow. It returns `()` or `Result<(), E>`, and stays an
/// ordinary function that a test can call.
///
/// In the pattern, `*` or `{name}` is one word and `#` is any number. The handler gets the one queue
/// of its service that receives those keys. The service is the crate's
/// `[package.metadata.lapine] service`, or else the only one that has such a queue.
///
/// | Option | Meaning |
/// |---|---|
/// | `queue = "name"` | Names the queue. Needed where several could feed it, and for an open exchange. |
/// | `allow(rule)` | Silences a lint rule here. |
#[proc_macro_attribute]
pub fn consumer(arguments: TokenStream, item: TokenStream) -> TokenStream {
    handler::expand(Kind::Consumer, arguments.into(), item.into()).into()
}

/// Makes an async function answer the requests with a key that a queue `serves`.
///
/// ```text
/// #[responder("price.quote")]
/// async fn quote(request: GetQuote, State(prices): State<Prices>) -> anyhow::Result<Quote> { … }
/// ```
///
/// The `Request` comes first, then the same extractors as for a consumer. It returns the request's
/// reply, or a `Result` of it.
#[proc_macro_attribute]
pub fn responder(arguments: TokenStream, item: TokenStream) -> TokenStream {
    handler::expand(Kind::Responder, arguments.into(), item.into()).into()
}

/// Ties a type to a registered key, given as `#[event("stock.{region}.low")]`.
///
/// A placeholder is filled from the field of its name, through `Display`. The type needs `Serialize`
/// to be published and `Deserialize` to be consumed. Add `exchange = "name"` where two exchanges
/// register the key, or for an open exchange.
///
/// An enum with no `#[event]` holds one event in each variant, and the routing key picks the variant.
#[proc_macro_derive(Event, attributes(event))]
pub fn derive_event(item: TokenStream) -> TokenStream {
    event::expand(&parse_macro_input!(item)).into()
}

/// Ties a type to a request key and a reply, given as `#[request("price.quote", reply = Quote)]`.
#[proc_macro_derive(Request, attributes(request))]
pub fn derive_request(item: TokenStream) -> TokenStream {
    request::expand(&parse_macro_input!(item)).into()
}

/// A routing key as a `&'static str`, checked against the registry: `key!("order.created")`.
///
/// Write `key!("any.key", exchange = "name")` to check it against one exchange.
#[proc_macro]
pub fn key(arguments: TokenStream) -> TokenStream {
    inline::key(arguments.into()).into()
}

/// The `Topology` that the other macros check against, embedded in the program: `topology!()`.
#[proc_macro]
pub fn topology(arguments: TokenStream) -> TokenStream {
    inline::topology(&arguments.into()).into()
}

/// A list of handlers for `Service::handlers`: `handlers![charge, refunds::refund]`.
#[proc_macro]
pub fn handlers(arguments: TokenStream) -> TokenStream {
    inline::handlers(arguments.into()).into()
}
