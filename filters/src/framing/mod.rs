//! Cuts a byte stream into whole events, wherever the reads happen to end.

mod event_stream;
mod sse;

use crate::Error;

/// Room for a generated image, or for a terminal event that repeats a whole reply.
pub(crate) const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Frame<'a> {
    /// `name` is the AWS event type. SSE events name themselves in their data.
    Event { name: &'a [u8], data: &'a [u8] },
    /// A failure in place of an event.
    Exception { name: &'a [u8], data: &'a [u8] },
}

pub(crate) type OnFrame<'f> = dyn FnMut(Frame<'_>) -> Result<(), Error> + 'f;

#[derive(Debug)]
pub(crate) enum Framing {
    Sse(sse::Decoder),
    EventStream(event_stream::Decoder),
}

impl Framing {
    pub fn sse() -> Self {
        Self::Sse(sse::Decoder::default())
    }

    pub fn event_stream() -> Self {
        Self::EventStream(event_stream::Decoder::default())
    }

    pub fn push(&mut self, bytes: &[u8], on_frame: &mut OnFrame<'_>) -> Result<(), Error> {
        match self {
            Self::Sse(decoder) => decoder.push(bytes, on_frame),
            Self::EventStream(decoder) => decoder.push(bytes, on_frame),
        }
    }

    pub fn finish(&mut self, on_frame: &mut OnFrame<'_>) -> Result<(), Error> {
        match self {
            Self::Sse(decoder) => decoder.finish(on_frame),
            Self::EventStream(decoder) => decoder.finish(),
        }
    }
}

fn too_large() -> Error {
    Error::upstream(format!("the provider sent an event above the limit of {} MB", MAX_EVENT_BYTES >> 20))
}
