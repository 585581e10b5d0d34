//! The model's calls, under the names and ids that the client can use.

use std::sync::Arc;

use super::state::{PART_BYTES, Sequencer};
use crate::conversation::{CallHead, CallKind, PartKind};
use crate::json::{Json, Text};
use crate::reasoning::recall;
use crate::reply::lanes::Rewrite;
use crate::{Error, Protocol, digest};

impl Sequencer {
    pub(super) fn call(&mut self, key: u64, id: Json<'_>, name: Text<'_>, namespace: Option<Text<'_>>, kind: CallKind) {
        self.has_content = true;
        self.parts_seen += (id.raw().len() + name.as_str().len()) / PART_BYTES;
        self.end_think_tags();
        self.flush_text();
        let setup = Arc::clone(&self.setup);
        if let Some(json) = setup.plan.json_answer.as_ref().filter(|json| json.tool.as_deref() == Some(name.as_str())) {
            return match std::mem::replace(&mut self.held.is_superseded, true) {
                true => self.degradations.dropped("second_answer"),
                false => self.lanes.call(
                    key,
                    PartKind::Text,
                    json.is_wrapped.then_some(Rewrite::Unwrap("value")),
                    &mut self.output,
                ),
            };
        }
        if setup.plan.forbids_calls {
            return self.fail(Error::upstream("the model called a tool, though the request allowed none"));
        }
        if let Some((round, plan)) = self.round.as_mut().zip(setup.plan.search.as_ref()) {
            round.release(key);
            if plan.function == name {
                return round.call(key, id, self.call_ids.len());
            }
        }
        if setup.plan.legacy_calls && !self.call_ids.is_empty() {
            return self
                .fail(Error::upstream("the model made several calls, and `functions` has room for one; send `tools`"));
        }
        let id = self.client_call_id(id);
        let (head, rewrite) = match setup.plan.client_tools.get(name.as_str()) {
            Some(tool) => {
                let head = CallHead { id, name: tool.name.clone(), namespace: tool.namespace.clone(), kind: tool.kind };
                let rewrite = match tool.kind {
                    CallKind::Custom => Some(Rewrite::Unwrap("input")),
                    _ => (!tool.properties.is_empty()).then(|| Rewrite::Rename(tool.properties.clone())),
                };
                (head, rewrite)
            }
            None => (CallHead { id, name: name.into_owned(), namespace: namespace.map(Text::into_owned), kind }, None),
        };
        match self.relays {
            true => self.lanes.insert(PartKind::Call(head), Text::default(), &mut self.output),
            false => self.lanes.call(key, PartKind::Call(head), rewrite, &mut self.output),
        }
    }

    /// The upstream's id if it is new to the conversation. A Chat client's reasoning is stored
    /// under a call's id, which must then be ours, since only ours cannot be guessed.
    fn client_call_id(&mut self, upstream: Json<'_>) -> Text<'static> {
        let (own, is_chat) = (upstream.word(), self.setup.protocol == Protocol::Chat);
        let is_new = !own.is_empty() && !self.setup.plan.history_has_call(own) && !self.call_ids.contains(own);
        let id = if is_new && !(is_chat && (self.has_reasoning || self.round.is_some())) {
            own.to_owned()
        } else {
            let random = digest::token(&[&self.setup.seed[..], &self.call_ids.len().to_be_bytes()[..]], 26);
            recall::call_id(&random, own)
        };
        self.call_ids.insert(id.clone());
        self.last_call_id.clone_from(&id);
        Text::escaped(id)
    }
}
