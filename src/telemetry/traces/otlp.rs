//! Writes spans in OTLP's two encodings. The field numbers are those of `trace.proto` and `common.proto` in
//! `open-telemetry/opentelemetry-proto`, which are stable.

use std::io::Write;

const SCOPE: &str = "tolmach";
const STATUS_ERROR: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Internal = 1,
    Server = 2,
    Client = 3,
}

pub struct Span<'a> {
    pub trace: u128,
    pub trace_state: Option<&'a str>,
    pub id: u64,
    pub parent: Option<u64>,
    pub name: &'a str,
    pub kind: Kind,
    /// In nanoseconds of Unix time.
    pub start: u64,
    pub end: u64,
    /// Marks the span as failed.
    pub error: Option<&'a str>,
}

/// The attributes of a span or a resource.
pub struct Attributes<'a> {
    out: &'a mut Vec<u8>,
    encoding: Encoding,
    /// Their field in the message that holds them.
    field: u8,
}

impl Encoding {
    /// Appends a span to a batch.
    pub fn span(self, span: &Span, out: &mut Vec<u8>, attributes: impl FnOnce(&mut Attributes)) {
        match self {
            Self::Protobuf => message(out, 2, |out| {
                bytes(out, 1, &span.trace.to_be_bytes());
                bytes(out, 2, &span.id.to_be_bytes());
                span.trace_state.into_iter().for_each(|state| bytes(out, 3, state.as_bytes()));
                span.parent.into_iter().for_each(|parent| bytes(out, 4, &parent.to_be_bytes()));
                bytes(out, 5, span.name.as_bytes());
                number(out, 6, span.kind as u64);
                fixed(out, 7, span.start);
                fixed(out, 8, span.end);
                attributes(&mut Attributes { out, encoding: self, field: 9 });
                if let Some(error) = span.error {
                    message(out, 15, |out| {
                        bytes(out, 2, error.as_bytes());
                        number(out, 3, STATUS_ERROR);
                    });
                }
            }),
            Self::Json => {
                let Span { trace, id, start, end, .. } = span;
                let _ = write!(out, r#"{{"traceId":"{trace:032x}","spanId":"{id:016x}","kind":{},"#, span.kind as u8);
                let _ = write!(out, r#""startTimeUnixNano":"{start}","endTimeUnixNano":"{end}","#);
                span.parent.into_iter().for_each(|parent| drop(write!(out, r#""parentSpanId":"{parent:016x}","#)));
                span.trace_state.into_iter().for_each(|state| string(out, r#""traceState":"#, state, ","));
                if let Some(error) = span.error {
                    string(out, &format!(r#""status":{{"code":{STATUS_ERROR},"message":"#), error, "},");
                }
                string(out, r#""name":"#, span.name, r#","attributes":["#);
                attributes(&mut Attributes { out, encoding: self, field: 9 });
                end_list(out, "]},");
            }
        }
    }

    /// The body that exports a batch.
    pub fn request(self, resource: &[(String, String)], batch: &[u8]) -> Vec<u8> {
        let mut body = Vec::with_capacity(batch.len() + 512);
        let write_resource = |out: &mut Vec<u8>| {
            let mut attributes = Attributes { out, encoding: self, field: 1 };
            resource.iter().for_each(|(name, value)| attributes.text(name, value.as_str()));
        };
        match self {
            Self::Protobuf => message(&mut body, 1, |out| {
                message(out, 1, write_resource);
                message(out, 2, |out| {
                    message(out, 1, |out| bytes(out, 1, SCOPE.as_bytes()));
                    out.extend_from_slice(batch);
                });
            }),
            Self::Json => {
                body.extend_from_slice(br#"{"resourceSpans":[{"resource":{"attributes":["#);
                write_resource(&mut body);
                end_list(&mut body, "]},");
                string(&mut body, r#""scopeSpans":[{"scope":{"name":"#, SCOPE, r#"},"spans":["#);
                body.extend_from_slice(batch);
                end_list(&mut body, "]}]}]}");
            }
        }
        body
    }
}

/// Each of these leaves out an attribute that has no value.
impl Attributes<'_> {
    pub fn text<'t>(&mut self, name: &str, value: impl Into<Option<&'t str>>) {
        if let Some(value) = value.into() {
            self.add(name, |encoding, out| text(encoding, out, value));
        }
    }

    pub fn count(&mut self, name: &str, value: impl Into<Option<u64>>) {
        // The field is signed.
        let Some(value) = value.into().map(|value| value.min(i64::MAX as u64)) else { return };
        self.add(name, |encoding, out| match encoding {
            Encoding::Protobuf => number(out, 3, value),
            Encoding::Json => drop(write!(out, r#"{{"intValue":"{value}"}},"#)),
        });
    }

    pub fn float(&mut self, name: &str, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        self.add(name, |encoding, out| match encoding {
            Encoding::Protobuf => fixed(out, 4, value.to_bits()),
            Encoding::Json => drop(write!(out, r#"{{"doubleValue":{value:?}}},"#)),
        });
    }

    pub fn flag(&mut self, name: &str, is_set: bool) {
        if is_set {
            self.add(name, |encoding, out| match encoding {
                Encoding::Protobuf => number(out, 2, 1),
                Encoding::Json => out.extend_from_slice(br#"{"boolValue":true},"#),
            });
        }
    }

    pub fn list(&mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut values = values.into_iter().peekable();
        if values.peek().is_none() {
            return;
        }
        self.add(name, |encoding, out| match encoding {
            Encoding::Protobuf => message(out, 5, |out| {
                values.for_each(|value| message(out, 1, |out| text(encoding, out, value.as_ref())));
            }),
            Encoding::Json => {
                out.extend_from_slice(br#"{"arrayValue":{"values":["#);
                values.for_each(|value| text(encoding, out, value.as_ref()));
                end_list(out, "]}},");
            }
        });
    }

    fn add(&mut self, name: &str, value: impl FnOnce(Encoding, &mut Vec<u8>)) {
        match self.encoding {
            Encoding::Protobuf => message(self.out, self.field, |out| {
                bytes(out, 1, name.as_bytes());
                message(out, 2, |out| value(Encoding::Protobuf, out));
            }),
            Encoding::Json => {
                string(self.out, r#"{"key":"#, name, r#","value":"#);
                value(Encoding::Json, self.out);
                end_list(self.out, "},");
            }
        }
    }
}

fn text(encoding: Encoding, out: &mut Vec<u8>, value: &str) {
    match encoding {
        Encoding::Protobuf => bytes(out, 1, value.as_bytes()),
        Encoding::Json => string(out, r#"{"stringValue":"#, value, "},"),
    }
}

fn string(out: &mut Vec<u8>, before: &str, value: &str, after: &str) {
    out.extend_from_slice(before.as_bytes());
    let _ = serde_json::to_writer(&mut *out, value);
    out.extend_from_slice(after.as_bytes());
}

/// Every JSON value is written with a comma after it, and the last must have none.
fn end_list(out: &mut Vec<u8>, closing: &str) {
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(closing.as_bytes());
}

fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn number(out: &mut Vec<u8>, field: u8, value: u64) {
    out.push(field << 3);
    varint(out, value);
}

fn fixed(out: &mut Vec<u8>, field: u8, value: u64) {
    out.push(field << 3 | 1);
    out.extend_from_slice(&value.to_le_bytes());
}

fn bytes(out: &mut Vec<u8>, field: u8, value: &[u8]) {
    out.push(field << 3 | 2);
    varint(out, value.len() as u64);
    out.extend_from_slice(value);
}

/// A message's length comes before it. Most lengths take one byte, and a longer message is moved to make room.
fn message(out: &mut Vec<u8>, field: u8, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[field << 3 | 2, 0]);
    let start = out.len();
    write(out);
    let length = out.len() - start;
    out[start - 1] = length as u8;
    if length >= 0x80 {
        out[start - 1] |= 0x80;
        varint(out, length as u64 >> 7);
        let added = out.len() - start - length;
        out[start..].rotate_right(added);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_any_length_is_written_as_its_bytes_would_be() {
        for length in [0, 1, 127, 128, 300, 16_383, 16_384, 2_097_152] {
            let content = Vec::from_iter((0..length).map(|place| place as u8));
            let (mut nested, mut plain) = (vec![9], vec![9]);
            message(&mut nested, 2, |out| out.extend_from_slice(&content));
            bytes(&mut plain, 2, &content);
            assert!(nested == plain, "{length}");
        }
    }
}
