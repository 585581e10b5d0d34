//! A request, borrowed from the client's bytes.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use http::{HeaderName, HeaderValue};

use super::{Block, Call, Choice, Content, Extra, Extras, Function, Schema, SearchTool, Source, Thinking, Tool, Ttl};
use crate::json::{Json, Raw, Text};
use crate::{Protocol, digest};

/// Claude Code opens its prompt with this, and a value that changes on every request.
pub(crate) const BILLING_LINE: &str = "x-anthropic-billing-header:";

/// A model's name without the `[1m]` with which Claude Code asks for the long context window.
pub fn without_window_suffix(name: &str) -> &str {
    name.strip_suffix("[1m]").or(name.strip_suffix("[1M]")).unwrap_or(name)
}

#[derive(Debug, Default)]
pub(crate) struct Request<'a> {
    /// The protocol that extras and native blocks belong to; none if the client mixed two.
    pub protocol: Option<Protocol>,
    /// Leading system turns are the system prompt.
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<Tool<'a>>,
    /// Tools declared inside the history, which other protocols need in `tools`.
    pub history_tools: Vec<Tool<'a>>,
    pub choice: Option<Choice<'a>>,
    pub allowed_tools: Option<Vec<Text<'a>>>,
    /// The tool choice as the client wrote it, until a pass changes it.
    pub choice_source: Option<Json<'a>>,
    /// The client uses Chat's older `functions`, with this choice, and wants its calls back in that form.
    pub legacy_choice: Option<Choice<'a>>,
    /// Every call must fit its tool's schema, in a protocol that has one switch for all.
    pub validates_calls: bool,
    pub parallel_calls: Option<bool>,
    pub format: Option<Format<'a>>,
    pub max_tokens: Option<u64>,
    /// The client's name for `max_tokens`, where its protocol has two.
    pub max_tokens_key: Option<&'a str>,
    pub sampling: Sampling<'a>,
    pub stop: Vec<Text<'a>>,
    pub thinking: Thinking,
    /// A cache marker on the request as a whole.
    pub cache: Option<Ttl>,
    pub auto_cache: Option<bool>,
    pub cache_key: Option<Text<'a>>,
    pub user: Option<Text<'a>>,
    pub service_tier: Option<Text<'a>>,
    pub previous_response: Option<Text<'a>>,
    pub stream: bool,
    pub wants_usage_chunk: bool,
    /// The client expects to refer to the reply's items by id later.
    pub wants_storage: bool,
    /// The reply is a summary that will replace the history.
    pub wants_compaction: bool,
    /// The model's name ends in `[1m]`.
    pub wants_long_context: bool,
    /// The client's headers that go upstream.
    pub headers: Vec<(&'a HeaderName, &'a HeaderValue)>,
    pub api_version: Option<&'a str>,
    pub betas: Vec<String>,
    pub bedrock: BedrockOptions<'a>,
    pub extras: Extras<'a>,
}

impl<'a> Request<'a> {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol: Some(protocol), ..Self::default() }
    }

    /// The system prompt, and the turns after it.
    pub fn split_system(&self) -> (&[Turn<'a>], &[Turn<'a>]) {
        self.turns
            .split_at(self.turns.iter().take_while(|turn| turn.role == Role::System && !turn.is_setting()).count())
    }

    /// For a pass that puts them back one by one.
    pub fn take_turns(&mut self) -> Vec<Turn<'a>> {
        let room = Vec::with_capacity(self.turns.len());
        std::mem::replace(&mut self.turns, room)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block<'a>> {
        self.turns.iter().flat_map(|turn| &turn.blocks)
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block<'a>> {
        self.turns.iter_mut().flat_map(|turn| &mut turn.blocks)
    }

    /// The effort to write in the object `scope`. None if the client wrote a word there that we do not know, which stands.
    pub fn effort_in(&self, scope: &str) -> Option<&'static str> {
        let is_clients =
            |extra: &Extra<'_>| (extra.scope, extra.key) == (scope, "effort") && extra.value.as_str() != "null";
        let effort = self.thinking.effort?;
        (!self.extras.iter().any(is_clients)).then(|| effort.name())
    }

    /// Removes every search tool, and returns the last.
    pub fn take_search_tool(&mut self) -> Option<Box<SearchTool<'a>>> {
        let searches = self.tools.extract_if(.., |tool| matches!(tool, Tool::Search(_)));
        let Tool::Search(tool) = searches.last()? else { return None };
        Some(tool)
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function<'a>> {
        self.tools.iter().filter_map(|tool| if let Tool::Function(function) = tool { Some(function) } else { None })
    }

    pub fn functions_mut(&mut self) -> impl Iterator<Item = &mut Function<'a>> {
        self.tools.iter_mut().filter_map(Tool::as_function_mut)
    }

    pub fn search_tool(&self) -> Option<&SearchTool<'a>> {
        self.tools.iter().find_map(|tool| if let Tool::Search(search) = tool { Some(&**search) } else { None })
    }

    /// The tool choice leaves the model nothing but to search.
    pub fn forces_search(&self) -> bool {
        self.search_tool().is_some_and(|tool| match &self.choice {
            Some(Choice::Named { name, .. }) => tool.is_called(name.as_str()),
            Some(Choice::Required) => self.tools.len() == 1,
            _ => false,
        })
    }

    /// Two functions of one name count as one.
    pub fn tool_count(&self) -> usize {
        let mut names = Vec::from_iter(self.functions().map(|function| function.name.as_str()));
        let others = self.tools.len() - names.len();
        names.sort_unstable();
        names.dedup();
        names.len() + others
    }

    pub fn set_choice(&mut self, choice: Option<Choice<'a>>) {
        self.choice = choice;
        self.choice_source = None;
    }

    pub fn forces_a_call(&self) -> bool {
        matches!(self.choice, Some(Choice::Required | Choice::Named { .. }))
    }

    /// Adds our own words to the end of the system prompt.
    pub fn instruct(&mut self, text: Text<'a>) {
        match self.split_system().0.len().checked_sub(1) {
            Some(last) => self.turns[last].blocks.push(Block::text(text)),
            None => self.turns.insert(0, Turn::new(Role::System, vec![Block::text(text)])),
        }
    }

    pub fn add_beta(&mut self, beta: &str) {
        if !self.betas.iter().any(|known| known == beta) {
            self.betas.push(beta.to_owned());
        }
    }

    /// Part of the history is stored at the provider.
    pub fn is_stateful(&self) -> bool {
        self.previous_response.is_some()
            || self.extras.get("conversation").is_some()
            || self
                .extras
                .get("thread")
                .is_some_and(|thread| thread.inspect(|thread| thread.has("previous_message_id")))
            || self.blocks().any(|block| matches!(&block.content, Content::Native(n) if n.label == "item_reference"))
    }

    /// A call may go without a result for some turns, or get several.
    pub fn has_async_calls(&self) -> bool {
        let says = |extras: &Extras<'_>, key, value| extras.get(key).is_some_and(|found| found.as_str() == value);
        self.functions().any(|function| says(&function.extras, "async", "true"))
            || self
                .blocks()
                .any(|block| says(&block.extras, "async", "true") || says(&block.extras, "status", r#""running""#))
    }

    /// What the user has just sent: the last message, and any before it that are attachments alone. What stands beside
    /// a tool's result came from the tool.
    pub fn newest_turns(&self) -> Range<usize> {
        let since_results = self.turns.iter().rposition(Turn::has_results).map_or(0, |at| at + 1);
        let Some(last) = self.turns.iter().rposition(|turn| turn.role == Role::User) else {
            return 0..self.turns.len();
        };
        let is_attachment = |turn: &&Turn<'_>| {
            turn.role != Role::Assistant && turn.blocks.iter().all(|block| block.as_text().is_none())
        };
        let first = last - self.turns[..last].iter().rev().take_while(is_attachment).count();
        first.max(since_results)..last + 1
    }

    /// The same on every turn of a conversation: a digest of how it opens.
    pub fn fingerprint(&self) -> String {
        digest::token(&self.opening(OPENING).collect::<Vec<_>>(), 32)
    }

    /// Tells conversations apart in a pool. Beside what `fingerprint` reads, it takes the first message's files and the
    /// starts of its texts, since a batch job's requests may differ in nothing else.
    pub fn conversation(&self) -> u64 {
        if let Some(key) = &self.cache_key {
            return digest::number([key.as_str().as_bytes()]);
        }
        let first_message = self.turns.get(self.split_system().0.len());
        let details = first_message.into_iter().flat_map(|turn| &turn.blocks).flat_map(details);
        digest::number(self.opening(OPENING).chain(details.filter(|detail| !detail.is_empty())))
    }

    /// As `fingerprint`, but quick, and not the same in every release.
    pub fn opening_hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.opening(128).for_each(|text| hasher.write(text));
        hasher.finish()
    }

    /// The last `length` bytes of each text up to the first message's end.
    fn opening(&self, length: usize) -> impl Iterator<Item = &[u8]> {
        let opening =
            self.turns.iter().take_while(|turn| turn.role != Role::Assistant).take(self.split_system().0.len() + 1);
        let texts = opening.flat_map(|turn| &turn.blocks).filter_map(Block::as_text).map(Text::as_str);
        let texts = texts.filter(|text| !text.starts_with(BILLING_LINE));
        texts.map(move |text| &text.as_bytes()[text.len().saturating_sub(length)..])
    }

    /// Visits the extras of the request and of everything in it.
    pub fn for_each_extras(&mut self, mut visit: impl FnMut(&mut Extras<'a>)) {
        visit(&mut self.extras);
        self.functions_mut().for_each(|function| visit(&mut function.extras));
        for turn in &mut self.turns {
            visit(&mut turn.extras);
            for block in &mut turn.blocks {
                visit(&mut block.extras);
                if let Content::Result(result) = &mut block.content {
                    result.content.iter_mut().for_each(|inner| visit(&mut inner.extras));
                }
            }
        }
    }
}

/// Of a longer text or file, so much of an end is read to recognise a conversation.
const OPENING: usize = 2048;

/// What sets a block apart, beside the end of its text.
fn details<'b>(block: &'b Block) -> [&'b [u8]; 2] {
    match &block.content {
        Content::Text(text) => {
            let text = text.as_str().as_bytes();
            [&text[..text.len().saturating_sub(OPENING).min(OPENING)], &[]]
        }
        Content::Media(media) => match &media.source {
            // A signed address is made afresh for each turn.
            Source::Url(url) => [url.as_str().split('?').next().unwrap_or_default().as_bytes(), &[]],
            Source::Base64(data) | Source::Plain(data) => {
                let data = data.as_str().as_bytes();
                [&data[..data.len().min(OPENING)], &data[data.len().saturating_sub(OPENING)..]]
            }
        },
        _ => [&[], &[]],
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    System,
    User,
    Assistant,
}

#[derive(Debug)]
pub(crate) struct Turn<'a> {
    pub role: Role,
    pub blocks: Vec<Block<'a>>,
    /// The client's own word for the role, such as `developer`.
    pub spelling: Option<&'a str>,
    /// The content was a string, not a list of parts.
    pub bare: bool,
    pub extras: Extras<'a>,
}

impl<'a> Turn<'a> {
    pub fn new(role: Role, blocks: Vec<Block<'a>>) -> Self {
        Self { role, blocks, spelling: None, bare: false, extras: Extras::default() }
    }

    /// A turn in our own words.
    pub fn saying(role: Role, text: &'static str) -> Self {
        Self::new(role, vec![Block::text(Text::escaped(text))])
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.blocks.iter().filter_map(|block| if let Content::Call(call) = &block.content { Some(call) } else { None })
    }

    /// It says nothing, and changes a setting from here on.
    pub fn is_setting(&self) -> bool {
        self.blocks.is_empty() && !self.extras.is_empty()
    }

    pub fn has_results(&self) -> bool {
        self.blocks.iter().any(Block::is_result)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sampling<'a> {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub frequency_penalty: Option<f64>,
    /// Raw, as it may not fit a float.
    pub seed: Option<Json<'a>>,
}

/// The reply must be JSON: any object, or one that fits `schema`.
#[derive(Debug, Default)]
pub(crate) struct Format<'a> {
    pub schema: Option<Schema<'a>>,
    pub name: Option<Text<'a>>,
    pub description: Option<Text<'a>>,
    pub strict: Option<bool>,
}

/// What the `bedrock_*` fields, their headers and the operator's guardrail come to.
#[derive(Debug, Default)]
pub(crate) struct BedrockOptions<'a> {
    /// Id and version.
    pub guardrail: Option<(Text<'a>, Text<'a>)>,
    pub guardrail_is_async: bool,
    /// Names the tags around the text that InvokeModel's guardrail must read.
    pub guardrail_tag_suffix: Option<String>,
    /// The client speaks InvokeModel, and so has tagged whatever it wants tagged for its own guardrail.
    pub client_tags: bool,
    /// The client speaks Converse, and has used something that InvokeModel cannot carry.
    pub needs_converse: bool,
    /// Lower case.
    pub trace: Option<&'static str>,
    pub latency: Option<&'static str>,
    pub metadata: Vec<(&'a str, Text<'a>)>,
    pub prompt_variables: Option<Json<'a>>,
    pub response_field_paths: Option<Json<'a>>,
    pub additional_fields: Vec<(&'a str, Raw<'a>)>,
}
