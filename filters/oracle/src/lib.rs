//! A second, plain implementation of the wire protocols, for the property tests, the fuzz targets, the
//! benchmark and the binary's test harness. It works on `serde_json` trees, shares no code with the
//! translator, and panics at whatever a provider or a client would refuse.

pub mod chain;
pub mod fold;
pub mod form;
pub mod frames;
pub mod fuzz;
pub mod pair;
pub mod search;
mod strict;
pub mod wire;

use serde_json::Value;

pub use strict::{repeated_key, strict_json};
pub use tolmach_filters::{Api, Protocol};

/// Reads a missing or mistyped value as an empty one.
pub trait Loose {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
}

impl Loose for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}
