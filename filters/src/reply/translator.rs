//! The public face of reply translation.

use std::mem::take;
use std::sync::Arc;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::sequencer::{MAX_REPLY_BYTES, Sequencer, too_large};
use super::{Setup, state::State};
use crate::conversation::{Degradations, Event, Events, PartKind, Usage, UsageDetails};
use crate::framing::Framing;
use crate::json::{Document, WriteJson};
use crate::protocols::{Opening, invoke};
use crate::reasoning::recall;
use crate::stored::{Draft, StoredResponse};
use crate::{Api, Description, Error, Findings, Protocol, Query, Rounds, SearchFailure};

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

impl ReplyTranslator {
    pub(crate) fn new(setup: Setup) -> Self {
        let streams = setup.upstream_streams;
        Self::start(Arc::new(setup), streams, None)
    }

    fn start(setup: Arc<Setup>, upstream_streams: bool, opening: Option<Opening>) -> Self {
        let is_binary = matches!(setup.api, Api::Invoke | Api::Converse);
        let state = Box::new(State::new(setup, upstream_streams, opening));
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
                let result =
                    state.try_with_output(out, |state| framing.push(bytes, &mut |frame| state.read_frame(frame)));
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
        state.try_with_output(out, |state| match framing {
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
            match self.state.with_output(out, |state| state.sequencer.open_search())? {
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
        self.state.with_output(out, |state| {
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

/// A `response.failed` event with the error's message in place of its own. `None` if it has none.
fn with_message(event: &str, error: &Error) -> Option<Document<'static>> {
    let event = Document::parse(event).ok()?;
    let said = event.root().get("response").get("error").get("message").present()?;
    let message = Vec::written(|out| out.plain(error.message()));
    Document::parse(Vec::written(|out| out.spliced(event.root(), &mut [(said.span(), &message)], ""))).ok()
}
