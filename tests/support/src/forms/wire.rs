//! Has the oracle write an answer or an error in each form.

use bytes::Bytes;
use serde_json::Value;
use tolmach_oracle::form::{self, Ending, Piece};
use tolmach_oracle::wire::{self, Envelope, Scripted, errors};
use tolmach_oracle::{Api, frames};

use super::{Answer, Call, Form};

const MODEL: &str = "upstream-model";
const SIGNATURE: &str = "c2lnbmVkIGJ5IHRoZSBzdGFuZC1pbg==";

impl Form {
    pub fn whole(self, answer: &Answer) -> Bytes {
        let mut body = wire::server(self.api()).reply(&self.said(answer, false));
        self.envelope().fill(self.api(), &mut body);
        body.to_string().into()
    }

    /// The frames of a streamed answer.
    pub fn frames(self, answer: &Answer) -> Vec<Bytes> {
        let arguments = answer.call.as_ref().map_or(&[][..], |call| &call.arguments);
        let mut pace = Scripted(vec![&answer.reasoning, &answer.text, arguments]);
        let mut events = wire::server(self.api()).events(&self.said(answer, true), &mut pace);
        for (_, event) in &mut events {
            self.envelope().fill(self.api(), event);
        }
        wire::framed(self.api(), &events).into_iter().map(Bytes::from).collect()
    }

    /// One event. `data` need not be valid JSON.
    pub fn frame(self, name: &str, data: &str) -> Bytes {
        let name = if matches!(self, Self::Chat | Self::Gemini) { "" } else { name };
        frames::frame(self.api(), name, data.as_bytes()).into()
    }

    /// The frame with which the provider gives up after its 200.
    pub fn exception_frame(self, status: u16, message: &str) -> Bytes {
        let (name, event) = errors::event(self.api(), self.envelope().id, status, message);
        self.frame(&name, &event.to_string())
    }

    pub(crate) fn error_body(self, status: u16, message: &str) -> Value {
        errors::body(self.api(), status, message)
    }

    pub(crate) fn error_kind(self, status: u16) -> &'static str {
        errors::kind(self.api(), status)
    }

    pub fn api(self) -> Api {
        match self {
            Self::Invoke => Api::Invoke,
            Self::Converse => Api::Converse,
            Self::Gemini => Api::Gemini,
            Self::Responses => Api::Responses,
            Self::Chat => Api::Chat,
            Self::Messages => Api::Messages,
        }
    }

    fn envelope(self) -> Envelope<'static> {
        Envelope { id: self.ids().0, model: MODEL }
    }

    /// The id of a reply, and of its call.
    fn ids(self) -> (&'static str, &'static str) {
        match self {
            Self::Invoke | Self::Messages => ("msg_1", "toolu_1"),
            Self::Converse => ("", "tooluse_1"),
            Self::Gemini => ("response-1", ""),
            Self::Responses => ("resp_1", "call_1"),
            Self::Chat => ("chatcmpl-1", "call_1"),
        }
    }

    /// `answer` in the oracle's terms.
    fn said(self, answer: &Answer, streams: bool) -> form::Answer {
        // Gemini signs the call, and the others sign the reasoning.
        let signs_call = self == Self::Gemini;
        let mut pieces = Vec::new();
        if !answer.reasoning.is_empty() {
            let signature = if signs_call { "" } else { SIGNATURE };
            pieces.push(Piece::Thought { text: answer.reasoning.concat(), signature: signature.into() });
        }
        if !answer.text.is_empty() {
            pieces.push(Piece::Text(answer.text.concat()));
        }
        if let Some(call) = &answer.call {
            pieces.extend(signs_call.then(|| Piece::Thought { text: String::new(), signature: SIGNATURE.into() }));
            pieces.push(self.call(call, streams));
        }
        let ending = if answer.call.is_some() { Ending::Calls } else { Ending::Done };
        let super::Tokens { input, cache_read, cache_write, output } = self.reported(answer.tokens);
        let tokens = form::Tokens { fresh: input, cached: cache_read, written: cache_write, output };
        form::Answer { pieces, ending, tokens }
    }

    /// Where arguments travel as text, they go exactly as the test wrote them.
    fn call(self, call: &Call, streams: bool) -> Piece {
        let is_text = match self {
            Self::Chat | Self::Responses => true,
            Self::Invoke | Self::Messages | Self::Converse => streams,
            Self::Gemini => false,
        };
        let arguments = if is_text { call.arguments.concat().into() } else { call.input() };
        Piece::Call { id: self.ids().1.into(), name: call.name.clone(), arguments }
    }
}
