//! What the relay hands out to be written: the header, held until now, and the translated bytes.

use super::state::{Relay, State};
use crate::proxy::response::{self, Output};

impl Relay {
    /// What is ready for the client. Once the reply is done, that is its last piece.
    pub fn take_output(&mut self) -> Option<Output> {
        let is_last = self.is_done();
        if self.client_lost || (!is_last && self.unsent() == 0) {
            return None;
        }
        let mut storing = None;
        if is_last || self.translator.is_complete() {
            // First, because the client may refer to them the moment that it has these bytes.
            storing = self.gateway.recall_of(&self.caller).keep(self.translator.take_keepsakes());
            if let Some(response) = self.translator.take_stored_response() {
                // The store saves in order, so the later wait covers both.
                storing = self.gateway.responses_of(&self.snapshot, &self.caller).keep(response).or(storing);
            }
        }
        let body = std::mem::take(&mut self.unsent);
        if std::mem::replace(&mut self.head_sent, true) {
            return Some(Output { head: None, body, is_last, storing });
        }
        let mut response = response::ok(self.translator.content_type(), body);
        let headers = response.headers_mut();
        self.id.add_to(headers, self.protocol);
        self.translator.add_headers(headers);
        if self.translator.degradations().is_empty() {
            response::describe(headers, self.protocol, &self.attempt);
        } else {
            response::describe(headers, self.protocol, &self.provenance());
        }
        if !self.streams {
            return Some(Output { storing, ..response.into() });
        }
        response::mark_as_stream(headers, self.chunked);
        let (head, body) = response.into_parts();
        Some(Output { head: Some(head), body, is_last, storing })
    }

    /// The event that ends an open stream that has failed.
    pub fn take_error_event(&mut self) -> Option<Output> {
        let State::Failed(fault) = &self.state else { return None };
        let mut body = Vec::new();
        self.translator.fail(&self.id.mark(fault.error()?), &mut body);
        Some(Output { head: None, body, is_last: true, storing: None })
    }
}
