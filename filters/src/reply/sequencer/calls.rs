//! The model's calls, under the names and ids that the client can use.

use std::sync::Arc;

use super::{PART_BYTES, Sequencer};
use crate::conversation::{CallHead, CallKind, PartKind};
use crate::json::{Json, Text};
use crate::{Error, Protocol, digest, recall};

impl Sequencer {
    pub(super) fn call(&mut self, key: u64, id: Json<'_>, name: Text<'_>, namespace: Option<Text<'_>>, kind: CallKind) {
        self.has_content = true;
        self.parts_seen += (id.raw().len() + name.as_str().len()) / PART_BYTES;
        self.flush_text();
        let setup = Arc::clone(&self.setup);
        if let Some(json) = setup.plan.json_answer.as_ref().filter(|json| json.tool.as_deref() == Some(name.as_str())) {
            return match std::mem::replace(&mut self.held.is_superseded, true) {
                true => self.notes.dropped("second_answer"),
                false => self.lanes.call(key, PartKind::Text, json.is_wrapped.then_some("value"), &mut self.output),
            };
        }
        if setup.plan.forbids_calls {
            return self.fail(Error::upstream("the model called a tool, though the request allowed none"));
        }
        let id = self.client_call_id(id);
        let (head, unwrap) = match setup.plan.client_tools.get(name.as_str()) {
            Some(tool) => {
                let head = CallHead { id, name: tool.name.clone(), namespace: tool.namespace.clone(), kind: tool.kind };
                (head, (tool.kind == CallKind::Custom).then_some("input"))
            }
            None => (CallHead { id, name: name.into_owned(), namespace: namespace.map(Text::into_owned), kind }, None),
        };
        match self.relays {
            true => self.lanes.insert(PartKind::Call(head), Text::default(), &mut self.output),
            false => self.lanes.call(key, PartKind::Call(head), unwrap, &mut self.output),
        }
    }

    /// The upstream's id if it is new to the conversation. A Chat client's reasoning is stored
    /// under a call's id, which must then be ours, since only ours cannot be guessed.
    fn client_call_id(&mut self, upstream: Json<'_>) -> Text<'static> {
        let (own, is_chat) = (upstream.word(), self.setup.protocol == Protocol::Chat);
        let is_new = !own.is_empty() && !self.setup.plan.history_has_call(own) && !self.call_ids.contains(own);
        let id = if is_new && !(is_chat && self.has_reasoning) {
            own.to_owned()
        } else {
            let random = digest::token(&[&self.setup.seed[..], &self.call_ids.len().to_be_bytes()[..]], 26);
            let id = format!("call_{}{random}", recall::ID_MARK);
            self.new_ids.extend((self.relays && is_chat).then(|| (upstream.span(), id.clone())));
            id
        };
        self.call_ids.insert(id.clone());
        Text::escaped(id)
    }
}
