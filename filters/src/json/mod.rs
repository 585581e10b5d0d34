//! JSON as spans of the bytes that arrived.
//!
//! One pass validates a document and notes where each value lies. Strings stay escaped, so text,
//! base64 and schemas are copied once into the output, with key order and big numbers intact.
//! General parsers either decode every string or scan a nested value once for each level above it.

mod document;
mod index;
mod series;
mod string;
mod text;
mod tree;
mod value;
mod write;

pub(crate) use document::Document;
pub(crate) use index::{Index, Syntax};
pub(crate) use series::Series;
pub(crate) use text::{Quoting, Text};
pub(crate) use tree::{Raw, Tree};
pub(crate) use value::{Json, Kind};
pub(crate) use write::WriteJson;
