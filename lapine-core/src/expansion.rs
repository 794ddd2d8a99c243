//! What the macros' output calls. None of it is stable. Below, `p` is `::lapine::__private`.
//!
//! ```text
//! topology!()        p::embedded_topology("topology.yml", include_str!("/path/topology.yml"))
//! key!("a.b")        a `&'static str`, usable in a const
//! handlers![a, m::b] ::std::vec![&<a>::HANDLER, &<m::b>::HANDLER], a Vec<&'static Handler>
//!
//! derive(Event) on a struct. The `for<'a>` bounds let a type that is only sent, or only
//! received, go without the other serde trait.
//!     impl ::lapine::Event for T where for<'a> T: p::Serialize {
//!         fn address(&self) -> p::Address {
//!             p::Address { template: "stock.{region}.low", exchange: None, values: vec![self.region.to_string()] }
//!         }
//!         fn to_json(&self) -> p::serde_json::Result<Vec<u8>> { p::serde_json::to_vec(self) }
//!     }
//!     impl p::Payload for T where for<'a> T: p::DeserializeOwned {
//!         const KEYS: p::Keys = p::Keys::One("stock.{region}.low");
//!         fn decode(meta: &::lapine::Meta) -> Result<Self, p::BoxError> { p::decode_json(meta) }
//!     }
//! On an enum, Event delegates to the variant, KEYS is p::Keys::Either(&[<A as p::Payload>::KEYS, …]),
//! and decode takes the first variant whose KEYS.cover(meta.key()), or is Err(p::no_variant(meta)).
//!
//! derive(Request)    impl ::lapine::Request for T { const KEY: &str = "…"; type Reply = …; }
//!
//! #[consumer] keeps the function, and adds a type of the same name and visibility:
//!     struct charge {}
//!     impl charge {
//!         pub const HANDLER: ::lapine::Handler = p::handler(p::Registration {
//!             name: concat!(module_path!(), "::charge"),
//!             kind: p::Kind::Consumer,
//!             pattern: "order.created",
//!             keys: <A0 as p::Payload>::KEYS,
//!             queue: None,                 // as written
//!             service: Some("billing"),    // from the crate's metadata
//!             allow: &[p::Rule::UnfedHandler],
//!             states: &[<A1 as p::Extractor>::STATE, …],
//!             call: |meta, scope| {
//!                 let running = charge(<A0 as p::Payload>::decode(meta)?, <A1 as p::Extractor>::extract(meta, scope)?, …);
//!                 Ok(p::consume(running))
//!             },
//!         });
//!     }
//!     p::inventory::submit!(charge::HANDLER);
//!     const _: () = assert!(<A0 as p::Payload>::KEYS.cover("order.created"), "…");   // each placed key
//! #[responder] differs in: Kind::Responder, p::Keys::Any, p::decode_json::<A0>(meta)?, p::respond::<A0, _, _>(running),
//! and asserting p::Keys::One(<A0 as ::lapine::Request>::KEY).cover("price.quote").
//! ```

pub use inventory;
pub use lapine_topology::Rule;
pub use serde::Serialize;
pub use serde::de::DeserializeOwned;
pub use serde_json;

pub use crate::event::{Address, Keys};
pub use crate::handler::extract::Extractor;
pub use crate::handler::outcome::{BoxError, Handling, consume, respond};
pub use crate::handler::payload::{Payload, decode_json, no_variant};
pub use crate::handler::{Kind, Registration, handler};

/// Reads the text that `topology!` embedded.
pub fn embedded_topology(name: &str, text: &str) -> crate::Topology {
    crate::Topology::parse(name, text).expect("the macro has read this text already")
}
