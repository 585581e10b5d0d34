//! The public face of reply translation.

use std::mem::{swap, take};
use std::sync::Arc;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Setup;
use super::sequencer::{MAX_REPLY_BYTES, Sequencer, too_large};
use crate::conversation::{Degradations, Event, Events, PartKind, Usage, UsageDetails};
use crate::framing::{Frame, Framing, MAX_EVENT_BYTES};
use crate::json::{Document, Index, Json, Series, Syntax, WriteJson};
use crate::protocols::{self, Opening, ReplyReader, invoke, relay_json};
use crate::reasoning::recall;
use crate::stored::{Draft, StoredResponse};
use crate::{Api, Description, Error, Findings, Protocol, Query, Rounds, SearchFailure, encoding};

const SERVICE_TIER: HeaderName = HeaderName::from_static("x-amzn-bedrock-service-tier");

/// Translates one successful reply, streamed or whole, from bytes as they arrive.
///
/// Call [`push`](Self::push) with each read and [`finish`](Self::finish) at the end. If either
/// fails while [`has_output`](Self::has_output) is false, the client has seen nothing, so retry
/// or send [`Error::response`]. Otherwise end the stream with [`fail`](Self::fail).
#[derive(Debug)]
pub struct ReplyTranslator {
    /// None while the reply is collected whole.
    framing: Option<Framing>,
    whole: Vec<u8>,
    /// Boxed, as a translation is moved several times before its reply comes.
    state: Box<State>,
}

#[derive(Debug)]
struct State {
    setup: Arc<Setup>,
    reader: Box<dyn ReplyReader>,
    sequencer: Sequencer,
    /// Taken out while an event is read.
    buffers: Option<Box<Buffers>>,
    /// Relayed events that come ahead of any content. While they wait, a retry is still possible.
    preamble: Vec<u8>,
    /// How beats have opened the client's stream.
    opening: Option<Opening>,
    has_output: bool,
    /// Nothing more is read. Unless searches are awaited, the client's last event has been written too.
    is_complete: bool,
    client_knows_of_failure: bool,
    /// The upstream's own `response.failed`, which is copied with the message that the caller gives it.
    failed_event: Option<Box<str>>,
    entries_taken: bool,
    to_store: Option<Box<StoredResponse>>,
}

/// What one event of a stream leaves for the next.
#[derive(Debug, Default)]
struct Buffers {
    events: Series,
    /// InvokeModel's wrappers, and the event inside the last one.
    chunks: Series,
    unwrapped: Vec<u8>,
}

impl ReplyTranslator {
    pub(crate) fn new(setup: Setup) -> Self {
        let streams = setup.upstream_streams;
        Self::start(Arc::new(setup), streams, None)
    }

    fn start(setup: Arc<Setup>, upstream_streams: bool, opening: Option<Opening>) -> Self {
        let is_binary = matches!(setup.api, Api::Invoke | Api::Converse);
        let mut sequencer = Sequencer::new(Arc::clone(&setup), upstream_streams);
        opening.iter().for_each(|opening| sequencer.output.writer.resume(opening.clone()));
        let is_complete = sequencer.is_paused();
        let state = Box::new(State {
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
        });
        let framing = upstream_streams.then(if is_binary { Framing::event_stream } else { Framing::sse });
        Self { framing, whole: Vec::new(), state }
    }

    /// Shows the reply's headers, before any bytes. With them, a whole reply to a stream request
    /// is understood, and the reverse.
    pub fn begin(&mut self, headers: &HeaderMap) {
        if self.state.has_output {
            return;
        }
        let header = |name: HeaderName| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let content_type = header(CONTENT_TYPE);
        let streams = content_type.contains("event-stream") || content_type.contains("eventstream");
        if self.state.setup.is_vendors_own {
            invoke::usage_in_headers(headers)
                .into_iter()
                .for_each(|usage| self.state.sequencer.emit(Event::usage(usage)));
        } else if streams != self.framing.is_some() && (streams || content_type.starts_with("application/json")) {
            self.renew(streams);
        }
        if self.framing.is_none() {
            self.whole.reserve(header(CONTENT_LENGTH).parse().unwrap_or(0).min(MAX_REPLY_BYTES));
        }
        self.state.sequencer.service_tier = header(SERVICE_TIER).to_ascii_lowercase();
    }

    /// Keeps the start of what the model says, for [`describe`](Self::describe). Call it after [`begin`](Self::begin).
    pub fn keep_transcript(&mut self) {
        self.state.sequencer.transcript.get_or_insert_default();
    }

    /// Adds how the reply ended, and its transcript if that was kept.
    pub fn describe(&self, description: &mut Description) {
        let Sequencer { output, transcript, .. } = &self.state.sequencer;
        description.add_reply(output.answer.stop.as_ref(), output.answer.has_calls(), transcript.as_deref());
    }

    /// Reads more of the reply, and appends what the client should get now to `out`. That is
    /// nothing until the model's first output, and nothing ever for an unstreamed request.
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let Self { framing, whole, state } = self;
        match framing {
            _ if state.is_complete => Ok(()),
            Some(framing) => {
                let result = state.writing_to(out, |state| framing.push(bytes, &mut |frame| state.read_frame(frame)));
                if state.is_complete { Ok(()) } else { result }
            }
            None if whole.len() + bytes.len() > MAX_REPLY_BYTES => Err(too_large()),
            None => {
                whole.extend_from_slice(bytes);
                Ok(())
            }
        }
    }

    /// The reply has ended. Fails if it was cut short. For an unstreamed request, this appends the
    /// whole body.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        let Self { framing, whole, state } = self;
        state.writing_to(out, |state| match framing {
            _ if state.is_complete => Ok(()),
            None => state.read_whole(&take(whole)),
            Some(framing) => {
                framing.finish(&mut |frame| state.read_frame(frame))?;
                // Messages names its stop reason one event before its end. The other protocols
                // end with theirs, but for usage, and many servers send no more.
                if state.setup.api.is_messages() && !state.setup.is_vendors_own && !state.is_complete {
                    state.sequencer.output.answer.stop = None;
                }
                if state.is_complete { Ok(()) } else { state.complete(None) }
            }
        })
    }

    /// Whether the model's output has begun to reach the client, which rules out a retry.
    pub fn has_output(&self) -> bool {
        self.state.has_output
    }

    /// Whether the client's last event has been written, so that a later fault does not matter.
    pub fn is_complete(&self) -> bool {
        self.state.is_complete && !self.state.sequencer.is_paused()
    }

    /// Appends a beat that the client's idle timer counts. It is not output, but it releases an empty block that
    /// was held back, and that is.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        if self.state.setup.streams && !self.is_complete() {
            self.state.open_stream(out);
            let output = &mut self.state.sequencer.output;
            output.writer.keep_alive(&output.answer, out);
            self.state.opening = output.writer.opening();
        }
    }

    /// Appends the error that ends a stream. Send it in a write of its own, for Google's clients.
    pub fn fail(&mut self, error: &Error, out: &mut Vec<u8>) {
        if !self.state.client_knows_of_failure && !self.is_complete() {
            self.state.open_stream(out);
            let failed_event = self.state.failed_event.take().and_then(|event| with_message(&event, error));
            let output = &mut self.state.sequencer.output;
            match failed_event {
                Some(event) => output.writer.relay(&output.answer, event.root(), &[], out),
                None => output.writer.fail(&output.answer, error, out),
            }
            self.state.client_knows_of_failure = true;
        }
    }

    /// Starts again, for another attempt at the same target.
    pub fn restart(&mut self) {
        self.renew(self.state.setup.upstream_streams);
    }

    fn renew(&mut self, upstream_streams: bool) {
        let fresh = Self::start(Arc::clone(&self.state.setup), upstream_streams, self.state.opening.take());
        let mut old = std::mem::replace(self, fresh);
        if old.state.sequencer.has_rounds() {
            self.take_over(&mut old);
        }
    }

    /// Takes over from another target's translator, whose beats may have opened the stream.
    pub fn continue_from(&mut self, previous: &Self) {
        self.state.opening.clone_from(&previous.state.opening);
        self.restart();
    }

    /// The content type of what the client gets.
    pub fn content_type(&self) -> &'static str {
        let setup = &self.state.setup;
        if !setup.streams || setup.style.json_array {
            "application/json"
        } else if setup.protocol.is_bedrock() {
            "application/vnd.amazon.eventstream"
        } else {
            "text/event-stream"
        }
    }

    /// Adds the headers that the client's protocol has beside its content type. Those of a whole reply are known once
    /// it is complete.
    pub fn add_headers(&self, headers: &mut HeaderMap) {
        if self.state.setup.protocol != Protocol::Invoke {
            return;
        }
        if self.state.setup.streams {
            headers.insert("x-amzn-bedrock-content-type", HeaderValue::from_static("application/json"));
        } else if let Some(usage) = self.state.sequencer.output.answer.usage {
            invoke::write_usage_headers(usage, headers);
        }
        if let Some(tier) = self.service_tier().filter(|_| self.state.setup.api == Api::Invoke) {
            headers.extend(HeaderValue::from_str(tier).map(|tier| (SERVICE_TIER, tier)));
        }
    }

    /// What the provider will bill, as far as it has said.
    pub fn usage(&self) -> Option<Usage> {
        self.state.sequencer.billed
    }

    /// What else changes the price, as far as the provider has said.
    pub fn usage_details(&self) -> &UsageDetails {
        &self.state.sequencer.usage_details
    }

    /// A rough count of the output so far, for a reply whose own count never comes.
    pub fn estimated_output_tokens(&self) -> u64 {
        let parts = self.state.sequencer.output.answer.parts.iter();
        let images =
            parts.filter(|part| matches!(part.kind, PartKind::Image { .. })).map(|part| part.body.as_str().len());
        self.state.sequencer.output_bytes.saturating_sub(images.sum()).div_ceil(4) as u64
    }

    /// The service tier that the provider says it used, in lower case.
    pub fn service_tier(&self) -> Option<&str> {
        Some(self.state.sequencer.service_tier.as_str()).filter(|tier| !tier.is_empty())
    }

    /// What the reply held that the client's protocol has no place for.
    pub fn degradations(&self) -> &Degradations {
        &self.state.sequencer.degradations
    }

    /// Keys and values for a [`Recall`](crate::Recall) store, once the reply is complete. Store
    /// them before the last bytes go out, since the client's next request may follow at once.
    pub fn take_keepsakes(&mut self) -> Vec<(String, String)> {
        if !self.is_complete() || std::mem::replace(&mut self.state.entries_taken, true) {
            return Vec::new();
        }
        let Sequencer { output, stored_ids, relays, .. } = &self.state.sequencer;
        let mut entries = output.writer.recall_entries(&output.answer);
        if *relays && self.state.setup.protocol == Protocol::Responses {
            for part in &output.answer.parts {
                if let PartKind::Reasoning { opaque: Some(opaque), .. } = &part.kind {
                    entries.push((recall::origin_key(opaque), output.answer.issuer.clone()));
                }
            }
            let owned = stored_ids.iter().filter(|_| self.state.setup.tracks_ownership).map(|id| (id, id));
            let alias = self.state.opening.as_ref().map(|opening| &opening.id).zip(stored_ids.last());
            entries.extend(owned.chain(alias).map(|(seen, own)| (recall::stored_key(seen), own.clone())));
        }
        entries
    }

    /// The response to keep, once it is complete, if [`Incoming::storing`](crate::Incoming::storing) asked for
    /// that. Store it before the last bytes go out.
    pub fn take_stored_response(&mut self) -> Option<StoredResponse> {
        self.state.to_store.take().map(|response| *response)
    }

    /// The bytes of the prompt that are held until the reply ends, to be repeated in it or stored with it.
    pub fn held_prompt_size(&self) -> usize {
        let Setup { draft, blank_answer, .. } = &*self.state.setup;
        draft.as_ref().map_or(0, Draft::size) + blank_answer.echo.as_ref().map_or(0, |echo| echo.members.len())
    }
}

/// Search for a model that has none, where [`Incoming::searching`](crate::Incoming::searching) allows it.
impl ReplyTranslator {
    /// Whether the model can ask for searches, so that the request has to be kept.
    pub fn may_search(&self) -> bool {
        self.state.setup.plan.search.is_some()
    }

    /// Whether this round is over, and the answer is not. Run each search from [`begin_search`](Self::begin_search).
    /// Then, if this still holds, translate the request again with the [`rounds`](Self::rounds), and have the new
    /// translator [`take_over`](Self::take_over).
    ///
    /// It holds from the start for a request that is nothing but a query. That translation is not to be sent.
    pub fn awaits_searches(&self) -> bool {
        self.state.sequencer.is_paused()
    }

    /// Appends the opening of the round's next search, and gives its query. `None` when all have run.
    pub fn begin_search(&mut self, out: &mut Vec<u8>) -> Option<Query> {
        loop {
            match self.state.written_to(out, |state| state.sequencer.open_search())? {
                Ok(query) => return Some(query),
                Err(failure) => self.end_search(Err(failure), out),
            }
        }
    }

    /// Appends how that search went. After the last one, the reply ends if the model has called the client's tools too.
    pub fn end_search(&mut self, outcome: Result<Findings, SearchFailure>, out: &mut Vec<u8>) {
        if !self.awaits_searches() {
            return;
        }
        self.state.written_to(out, |state| {
            state.sequencer.close_search(outcome);
            if !state.sequencer.is_paused() {
                state.write_end(None);
            }
        });
    }

    /// What has been said and found so far. `None` until a round's searches have run.
    pub fn rounds(&self) -> Option<&Rounds> {
        self.state.sequencer.rounds()
    }

    /// Goes on with the answer of an earlier round or attempt. `previous` is of no use afterwards.
    pub fn take_over(&mut self, previous: &mut Self) {
        match previous.state.sequencer.has_rounds() {
            true => self.state.sequencer.take_over(&mut previous.state.sequencer),
            false => return self.continue_from(previous),
        }
        self.state.is_complete = false;
    }
}

impl State {
    fn writing_to(
        &mut self,
        out: &mut Vec<u8>,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.written_to(out, work).map_err(|error| error.in_protocol(self.setup.api.protocol()))
    }

    #[inline]
    fn written_to<T>(&mut self, out: &mut Vec<u8>, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = out.len();
        swap(out, &mut self.sequencer.output.bytes);
        let result = work(self);
        swap(out, &mut self.sequencer.output.bytes);
        self.has_output |= out.len() > before;
        result
    }

    /// A beat on Responses needs `response.created` before it, which may be among the held events. A block that
    /// stays empty for so long is a model that thinks in silence, which clients show.
    fn open_stream(&mut self, out: &mut Vec<u8>) {
        let sequencer = &mut self.sequencer;
        if sequencer.relays && sequencer.has_opened_block {
            (sequencer.has_content, sequencer.has_relayed, self.has_output) = (true, true, true);
        }
        if self.has_output || self.setup.protocol == Protocol::Responses {
            out.append(&mut self.preamble);
        }
    }

    fn read_frame(&mut self, frame: Frame<'_>) -> Result<(), Error> {
        let (name, data) = match frame {
            _ if self.is_complete => return Ok(()),
            Frame::Exception { name, data } => return Err(Error::exception(name, data)),
            Frame::Event { data: b"", .. } => return Ok(()),
            Frame::Event { data, .. } if data.trim_ascii_end() == b"[DONE]" => {
                self.reader.done(&mut self.sequencer);
                self.sequencer.failure.take().map_or(Ok(()), Err)?;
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

    fn read_whole(&mut self, body: &[u8]) -> Result<(), Error> {
        let mut index = Index::default();
        let body = index.parse(text_of(body)?).map_err(malformed)?;
        self.reader.whole(body, &mut self.sequencer);
        self.sequencer.failure.take().map_or(Ok(()), Err)?;
        self.complete(Some(body))
    }

    /// `last` is the terminal event, or the whole body.
    fn complete(&mut self, last: Option<Json<'_>>) -> Result<(), Error> {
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

    fn write_end(&mut self, last: Option<Json<'_>>) {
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
        output.bytes.splice(..0, earlier);
        self.is_complete = true;
        self.to_store = self.stored_response(last).map(Box::new);
    }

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
        draft.finish(&output.writer.response(&output.answer, relayed)?, output.answer.created, *relays)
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

/// A `response.failed` event with the error's message in place of its own. `None` if it has none.
fn with_message(event: &str, error: &Error) -> Option<Document<'static>> {
    let event = Document::parse(event).ok()?;
    let said = event.root().get("response").get("error").get("message").present()?;
    let message = Vec::written(|out| out.plain(error.message()));
    Document::parse(Vec::written(|out| out.spliced(event.root(), &mut [(said.span(), &message)], ""))).ok()
}
