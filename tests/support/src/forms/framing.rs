//! Server-sent events and the AWS event stream.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{BufMut, Bytes};

use super::Form;

impl Form {
    /// One event. `data` need not be valid JSON.
    pub fn frame(self, name: &str, data: &str) -> Bytes {
        match self {
            Self::Invoke => aws_frame("event", "chunk", &format!(r#"{{"bytes":"{}"}}"#, BASE64_STANDARD.encode(data))),
            Self::Converse => aws_frame("event", name, data),
            Self::Messages | Self::Responses => format!("event: {name}\ndata: {data}\n\n").into(),
            Self::Chat => format!("data: {data}\n\n").into(),
            Self::Gemini => format!("data: {data}\r\n\r\n").into(),
        }
    }

    pub(crate) fn stream_content_type(self) -> &'static str {
        if self.is_bedrock() { "application/vnd.amazon.eventstream" } else { "text/event-stream" }
    }
}

/// `class` is `event` or `exception`.
pub(super) fn aws_frame(class: &str, name: &str, payload: &str) -> Bytes {
    const STRING: u8 = 7;
    let name_key = format!(":{class}-type");
    let mut headers = Vec::new();
    for (key, value) in [(name_key.as_str(), name), (":content-type", "application/json"), (":message-type", class)] {
        headers.put_u8(key.len() as u8);
        headers.put_slice(key.as_bytes());
        headers.put_u8(STRING);
        headers.put_u16(value.len() as u16);
        headers.put_slice(value.as_bytes());
    }
    let length = 16 + headers.len() + payload.len();
    let mut frame = Vec::with_capacity(length);
    frame.put_u32(length as u32);
    frame.put_u32(headers.len() as u32);
    frame.put_u32(crc32fast::hash(&frame));
    frame.put_slice(&headers);
    frame.put_slice(payload.as_bytes());
    frame.put_u32(crc32fast::hash(&frame));
    frame.into()
}
