//! What the macros' output calls, as `::lapine::__private`. None of it is stable.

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
