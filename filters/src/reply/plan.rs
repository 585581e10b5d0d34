//! What the translation of a request leaves for the translation of its reply.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::conversation::CallKind;
use crate::json::Text;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Tools that the client knows differently, by the name that went upstream.
    pub client_tools: BTreeMap<String, ClientTool>,
    pub json_answer: Option<JsonAnswer>,
    /// Stop sequences that we enforce, unescaped.
    pub stops: Vec<String>,
    /// The reply's text is a summary that replaces the history.
    pub compaction: bool,
    pub asked_for_reasoning: bool,
    pub asked_for_json: bool,
    /// The tool choice is `none`, which not every server obeys.
    pub forbids_calls: bool,
    /// Sorted hashes, so that an open stream holds little.
    history_call_ids: Vec<u64>,
}

#[derive(Debug)]
pub(crate) struct ClientTool {
    pub name: Text<'static>,
    pub namespace: Option<Text<'static>>,
    pub kind: CallKind,
}

/// The answer must be JSON, and the model has no format of its own for that.
#[derive(Debug)]
pub(crate) struct JsonAnswer {
    /// The tool whose input is the answer.
    pub tool: Option<String>,
    /// The answer is that input's member `value`.
    pub is_wrapped: bool,
}

impl Plan {
    pub fn note_call_ids<'i>(&mut self, ids: impl Iterator<Item = &'i str>) {
        self.history_call_ids = ids.map(hash).collect();
        self.history_call_ids.sort_unstable();
    }

    pub fn history_call_count(&self) -> usize {
        self.history_call_ids.len()
    }

    pub fn history_has_call(&self, id: &str) -> bool {
        self.history_call_ids.binary_search(&hash(id)).is_ok()
    }

    /// Whether the reply cannot be copied, even within one protocol.
    pub fn changes_content(&self) -> bool {
        !self.client_tools.is_empty() || self.json_answer.is_some() || !self.stops.is_empty() || self.compaction
    }
}

fn hash(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}
