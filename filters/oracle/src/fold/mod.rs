//! Folds a client's stream into the whole reply, as its SDK does, holding it to the grammar.

mod chat;
mod converse;
mod gemini;
mod messages;
mod responses;

use serde_json::Value;
use tolmach_filters::Protocol;

use crate::frames::{self, Sent};

pub enum End {
    Finished,
    /// With the object that holds the `error`.
    Failed(Value),
    /// Neither a proper end nor an error.
    Cut,
}

/// The whole reply, or the error that the stream ends with.
pub fn fold(client: Protocol, stream: &[u8]) -> Result<Value, Value> {
    match fold_so_far(client, stream) {
        (reply, End::Finished) => Ok(reply),
        (_, End::Failed(holder)) => Err(holder["error"].clone()),
        (_, End::Cut) => panic!("the stream has no end"),
    }
}

/// As much of the reply as arrived, and how the stream ends.
pub fn fold_so_far(client: Protocol, stream: &[u8]) -> (Value, End) {
    let stream = frames::readable(client, stream);
    let events = frames::events(&stream);
    match client {
        Protocol::Chat => chat::fold(&events),
        Protocol::Messages | Protocol::Invoke => messages::fold(&events),
        Protocol::Converse => converse::fold(&events),
        Protocol::Responses => responses::fold(&events),
        Protocol::Gemini => gemini::fold(&events),
        other => panic!("the oracle has no client for {other}"),
    }
}

fn parsed(event: &Sent<'_>) -> Value {
    serde_json::from_str(event.data).unwrap_or_else(|error| panic!("{error} in {}", event.data))
}

/// For the protocols whose SDKs go by the `event:` line.
fn named(event: &Sent<'_>) -> Value {
    let data = parsed(event);
    assert!(data["type"] == event.name && !event.is_bare, "misnamed: {data}");
    data
}

fn append(text: &mut Value, more: &Value) {
    let more = more.as_str().unwrap_or_else(|| panic!("{more} is not text"));
    match text {
        Value::String(text) => text.push_str(more),
        _ => *text = more.into(),
    }
}

/// To a list that may still be null.
fn push(list: &mut Value, entry: &Value) {
    match list {
        Value::Array(list) => list.push(entry.clone()),
        _ => *list = Value::Array(vec![entry.clone()]),
    }
}

/// Adds an entry, which must be numbered as the next.
fn add(list: &mut Value, number: &Value, entry: Value) {
    let list = list.as_array_mut().expect("a list to add to");
    assert_eq!(number, list.len(), "out of sequence: {entry}");
    list.push(entry);
}

fn position(number: &Value) -> usize {
    number.as_u64().expect("an index") as usize
}
