//! Server-sent events, with any line ending.

use std::mem::take;

use super::{Frame, MAX_EVENT_BYTES, OnFrame, too_large};
use crate::Error;

#[derive(Debug, Default)]
pub(crate) struct Decoder {
    /// The start of a line that the last read cut.
    line: Vec<u8>,
    /// The data lines of the event so far.
    data: Vec<u8>,
    /// The last read ended on CR, so a first LF belongs to it.
    after_return: bool,
    /// `data` is JSON outside any field, which is how Google reports a failure in mid-stream.
    bare: bool,
}

impl Decoder {
    pub fn push(&mut self, mut bytes: &[u8], on_frame: &mut OnFrame<'_>) -> Result<(), Error> {
        if !bytes.is_empty() && take(&mut self.after_return) {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let (line, rest) = bytes.split_at(end);
            bytes = self.past_line_end(rest);
            if !self.line.is_empty() {
                let mut whole = take(&mut self.line);
                whole.extend_from_slice(line);
                self.read_line(&whole, on_frame)?;
            } else if let (Some(data), Some(b'\n' | b'\r'), true) = (data_of(line), bytes.first(), self.data.is_empty())
            {
                // The usual case, a whole one-line event, needs no copy.
                bytes = self.past_line_end(bytes);
                on_frame(Frame::Event { name: b"", data })?;
            } else {
                self.read_line(line, on_frame)?;
            }
        }
        self.line.extend_from_slice(bytes);
        if self.line.len() + self.data.len() > MAX_EVENT_BYTES { Err(too_large()) } else { Ok(()) }
    }

    /// Some servers leave out the last blank line.
    pub fn finish(&mut self, on_frame: &mut OnFrame<'_>) -> Result<(), Error> {
        let line = take(&mut self.line);
        self.read_line(&line, on_frame)?;
        self.read_line(b"", on_frame)
    }

    fn past_line_end<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        self.after_return = bytes == b"\r";
        bytes.strip_prefix(b"\r\n").unwrap_or(&bytes[1..])
    }

    fn read_line(&mut self, line: &[u8], on_frame: &mut OnFrame<'_>) -> Result<(), Error> {
        if line.is_empty() {
            self.bare = false;
            let data = take(&mut self.data);
            return if data.is_empty() { Ok(()) } else { on_frame(Frame::Event { name: b"", data: &data }) };
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        self.bare |= self.data.is_empty() && matches!(line.first(), Some(b'{' | b'['));
        if let Some(data) = if self.bare { Some(line) } else { data_of(line) } {
            // A space does for JSON what the standard's line break would, and keeps it on one line.
            if !self.data.is_empty() {
                self.data.push(b' ');
            }
            self.data.extend_from_slice(data);
        }
        Ok(())
    }
}

fn data_of(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").map(<[u8]>::trim_ascii_start)
}
