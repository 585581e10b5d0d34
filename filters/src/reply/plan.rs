//! What the translation of a request leaves for the translation of its reply.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::conversation::CallKind;
use crate::json::Text;
use crate::rounds::Query;
use crate::rules::Rules;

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
    /// The client takes one call, in Chat's older form.
    pub legacy_calls: bool,
    /// The answer may open with reasoning in `<think>` tags.
    pub think_tags: bool,
    /// The provider counts cached tokens in the input too, against its protocol.
    pub input_includes_cache: bool,
    /// The tool choice is `none`, which not every server obeys.
    pub forbids_calls: bool,
    pub offers_search: bool,
    /// Web search is the request's one tool.
    pub only_searches: bool,
    pub search: Option<Box<SearchPlan>>,
    /// Sorted hashes, so that an open stream holds little.
    history_call_ids: Vec<u64>,
}

#[derive(Debug)]
pub(crate) struct ClientTool {
    pub name: Text<'static>,
    pub namespace: Option<Text<'static>>,
    pub kind: CallKind,
    /// The client's names of its properties, by those that went upstream.
    pub properties: HashMap<String, String>,
}

impl ClientTool {
    pub fn named(name: Text<'static>) -> Self {
        Self { name, namespace: None, kind: CallKind::Function, properties: HashMap::new() }
    }
}

/// The answer must be JSON, and the model has no format of its own for that.
#[derive(Debug)]
pub(crate) struct JsonAnswer {
    /// The tool whose input is the answer.
    pub tool: Option<String>,
    /// The answer is that input's member `value`.
    pub is_wrapped: bool,
}

/// The model is offered a function in place of the client's search tool, and the caller runs its calls.
#[derive(Debug)]
pub(crate) struct SearchPlan {
    pub function: Text<'static>,
    pub max_uses: usize,
    /// The client's filters, with no text.
    pub domains: Query,
    /// The request is nothing but this query, so the first round is not sent.
    pub first_query: Option<Text<'static>>,
    /// The client is shown the prompt's count of the last round, and not that of all together.
    pub shows_last_prompt: bool,
}

impl Plan {
    pub fn new(rules: &Rules) -> Self {
        Self { think_tags: rules.think_tags, input_includes_cache: rules.input_includes_cache, ..Self::default() }
    }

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
        self.search.is_some()
            || !self.client_tools.is_empty()
            || self.json_answer.is_some()
            || !self.stops.is_empty()
            || self.compaction
    }
}

fn hash(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}
