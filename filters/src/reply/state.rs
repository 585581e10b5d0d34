//! Takes a reply's frames through the reader and the sequencer, and copies them where the protocols are the same.

use std::borrow::Cow;
use std::mem::{swap, take};
use std::sync::Arc;

use super::Setup;
use super::sequencer::{MAX_REPLY_BYTES, Sequencer, too_large};
use crate::conversation::PartKind;
use crate::framing::{Frame, MAX_EVENT_BYTES};
use crate::json::{Index, Json, Series, Syntax};
use crate::protocols::{self, Opening, ReplyReader, invoke, relay_json};
use crate::stored::StoredResponse;
use crate::{Api, Error, Protocol, encoding};

#[derive(Debug)]
pub(super) struct State {
    pub setup: Arc<Setup>,
    reader: Box<dyn ReplyReader>,
    pub sequencer: Sequencer,
    /// Taken out while an event is read.
    buffers: Option<Box<Buffers>>,
    /// Relayed events that come ahead of any content. While they wait, a retry is still possible.
    preamble: Vec<u8>,
    /// How beats have opened the client's stream.
    pub opening: Option<Opening>,
    pub has_output: bool,
    /// Nothing more is read. Unless searches are awaited, the client's last event has been written too.
    pub is_complete: bool,
    pub client_knows_of_failure: bool,
    /// The upstream's own `response.failed`, which is copied with the message that the caller gives it.
    pub failed_event: Option<Box<str>>,
    pub entries_taken: bool,
    pub to_store: Option<Box<StoredResponse>>,
}

/// What one event of a stream leaves for the next.
#[derive(Debug, Default)]
struct Buffers {
    events: Series,
    /// InvokeModel's wrappers, and the event inside the last one.
    chunks: Series,
    unwrapped: Vec<u8>,
}

impl State {
    pub fn new(setup: Arc<Setup>, upstream_streams: bool, opening: Option<Opening>) -> Self {
        let mut sequencer = Sequencer::new(Arc::clone(&setup), upstream_streams);
        opening.iter().for_each(|opening| sequencer.output.writer.resume(opening.clone()));
        let is_complete = sequencer.is_paused();
        Self {
            reader: match setup.is_vendors_own {
                true => Box::new(invoke::VendorReader),
                false => protocols::reply_reader(setup.api),
            },
            setup,
            sequencer,
            buffers: None,
            preamble: Vec::new(),
            opening,
            has_output: false,
            is_complete,
            client_knows_of_failure: false,
            failed_event: None,
            entries_taken: false,
            to_store: None,
        }
    }

    pub fn try_with_output(
        &mut self,
        out: &mut Vec<u8>,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.with_output(out, work).map_err(|error| error.in_protocol(self.setup.api.protocol()))
    }

    #[inline]
    pub fn with_output<T>(&mut self, out: &mut Vec<u8>, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = out.len();
        swap(out, &mut self.sequencer.output.bytes);
        let result = work(self);
        swap(out, &mut self.sequencer.output.bytes);
        self.has_output |= out.len() > before;
        result
    }

    /// A beat on Responses needs `response.created` before it, which may be among the held events. A block that
    /// stays empty for so long is a model that thinks in silence, which clients show.
    pub fn open_stream(&mut self, out: &mut Vec<u8>) {
        let sequencer = &mut self.sequencer;
        if sequencer.relays && sequencer.has_opened_block {
            sequencer.has_content = true;
            sequencer.has_relayed = true;
            self.has_output = true;
        }
        if self.has_output || self.setup.protocol == Protocol::Responses {
            out.append(&mut self.preamble);
        }
    }

    pub fn read_frame(&mut self, frame: Frame<'_>) -> Result<(), Error> {
        let (name, data) = match frame {
            _ if self.is_complete => return Ok(()),
            Frame::Exception { name, data } => return Err(Error::exception(name, data)),
            Frame::Event { data: b"", .. } => return Ok(()),
            Frame::Event { data, .. } if data.trim_ascii_end() == b"[DONE]" => {
                self.reader.done(&mut self.sequencer);
                if let Some(error) = self.sequencer.failure.take() {
                    return Err(error);
                }
                self.relay(Json::ABSENT);
                return self.complete(None);
            }
            Frame::Event { name, data } => (name, data),
        };
        let mut buffers = self.buffers.take().unwrap_or_default();
        let Buffers { events, chunks, unwrapped } = &mut *buffers;
        let is_wrapped = self.setup.api == Api::Invoke;
        let data = if is_wrapped { unwrap_chunk(data, chunks, unwrapped)? } else { data };
        self.read_event(name, events.parse(text_of(data)?).map_err(malformed)?)?;
        if events.is_reusable() && (chunks.is_reusable() || !is_wrapped) {
            self.buffers = Some(buffers);
        }
        Ok(())
    }

    fn read_event(&mut self, name: &[u8], event: Json<'_>) -> Result<(), Error> {
        self.reader.event(name, event, &mut self.sequencer);
        if self.sequencer.relays {
            self.sequencer.output.writer.name_event(name);
        }
        if self.reader.held_bytes() > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        if let Some(error) = self.sequencer.failure.take() {
            let has_output = self.has_output || !self.sequencer.output.bytes.is_empty();
            if self.sequencer.relays && has_output && event.get("type").word() == "response.failed" {
                self.failed_event = Some(event.raw().into());
            }
            return Err(error);
        }
        if self.sequencer.saw_terminal_event {
            return self.complete(Some(event));
        }
        self.relay(event);
        Ok(())
    }

    fn relay(&mut self, event: Json<'_>) {
        let Sequencer { relays: true, output, patches, supplied, has_content, has_relayed, .. } = &mut self.sequencer
        else {
            return;
        };
        *has_content |= self.preamble.len() > MAX_EVENT_BYTES;
        if *has_content && !self.preamble.is_empty() {
            output.bytes.append(&mut take(&mut self.preamble));
        }
        *has_relayed |= *has_content;
        let out = if *has_content { &mut output.bytes } else { &mut self.preamble };
        supplied.drain(..).for_each(|choice| output.writer.supply(&output.answer, &choice, out));
        if !event.span().is_empty() {
            output.writer.relay(&output.answer, event, &take(patches), out);
        }
    }

    pub fn read_whole(&mut self, body: &[u8]) -> Result<(), Error> {
        let mut index = Index::default();
        let body = index.parse(text_of(body)?).map_err(malformed)?;
        self.reader.whole(body, &mut self.sequencer);
        if let Some(error) = self.sequencer.failure.take() {
            return Err(error);
        }
        self.complete(Some(body))
    }

    /// `last` is the terminal event, or the whole body.
    pub fn complete(&mut self, last: Option<Json<'_>>) -> Result<(), Error> {
        self.sequencer.finish()?;
        if self.sequencer.is_paused() {
            self.is_complete = true;
            return Ok(());
        }
        let parts = &self.sequencer.output.answer.parts;
        // The client would put whatever it gets in place of its conversation.
        if self.setup.style.compacts && parts.iter().all(|part| part.kind != PartKind::Compaction) {
            return Err(Error::upstream("the model did not finish a summary of the conversation"));
        }
        self.write_end(last);
        Ok(())
    }

    pub fn write_end(&mut self, last: Option<Json<'_>>) {
        if self.setup.streams {
            last.into_iter().for_each(|event| self.relay(event));
        }
        let Sequencer { relays, output, patches, .. } = &mut self.sequencer;
        let earlier = if self.setup.streams { Vec::new() } else { take(&mut output.bytes) };
        // A buffer that doubled its way to a large reply would copy it all again.
        output.bytes.reserve(last.map_or(0, |json| json.raw().len()) + 512);
        match (self.setup.streams, last.filter(|_| *relays)) {
            (true, _) if *relays => output.writer.finish_relay(&output.answer, &mut output.bytes),
            (true, _) => {}
            (false, Some(body)) if self.setup.is_vendors_own => output.bytes.extend(body.raw().as_bytes()),
            (false, Some(body)) => {
                let previous = output.answer.previous_response();
                patches.extend(previous.map(|id| (body.get("previous_response_id").span(), format!("\"{id}\""))));
                relay_json(&output.answer, body, patches, &mut output.bytes);
            }
            (false, None) => output.writer.whole(&output.answer, &mut output.bytes),
        }
        self.to_store = self.stored_response(last).map(Box::new);
        self.sequencer.output.bytes.splice(..0, earlier);
        self.is_complete = true;
    }

    /// For a reply that is not streamed, the output must hold its body and nothing else.
    fn stored_response(&self, last: Option<Json<'_>>) -> Option<StoredResponse> {
        let draft = self.setup.draft.as_ref()?;
        let Sequencer { relays, output, stored_ids, .. } = &self.sequencer;
        let relayed = match (relays, self.setup.streams) {
            (false, _) => None,
            (true, false) => Some(last?),
            (true, true) => Some(last?.get("response")),
        };
        // Some hosts end a stream without repeating its items, and a chain must never lose one.
        if relayed.is_some_and(|response| response.get("output").items().count() + 1 < stored_ids.len()) {
            return None;
        }
        let response: Cow<'_, str> = match self.setup.streams {
            true => output.writer.response(&output.answer, relayed)?.into(),
            false => text_of(&output.bytes).ok()?.into(),
        };
        draft.finish(&response, output.answer.created, *relays)
    }
}

fn text_of(bytes: &[u8]) -> Result<&str, Error> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Error::upstream("the provider sent text that is not UTF-8"))
}

fn malformed(syntax: Syntax) -> Error {
    Error::upstream(format!("the provider sent malformed JSON: {}", syntax.problem))
}

/// InvokeModel wraps each event as `{"bytes": base64}`.
fn unwrap_chunk<'a>(chunk: &[u8], chunks: &mut Series, event: &'a mut Vec<u8>) -> Result<&'a [u8], Error> {
    event.clear();
    let encoded = chunks.parse(text_of(chunk)?).map_err(malformed)?.get("bytes").as_text();
    if encoded.is_empty() {
        return Ok(b"{}");
    }
    if !encoding::decode_into(&encoded.decode(), event) {
        return Err(Error::upstream("the provider sent a chunk that is not base64"));
    }
    // The event may be copied into one line of SSE.
    if memchr::memchr2(b'\n', b'\r', event).is_some() {
        event.retain(|byte| !matches!(byte, b'\n' | b'\r'));
    }
    Ok(event)
}
