//! The most that a request can use.

use super::{Block, Content, Extras, Media, MediaKind, Request, Source, Tool, Ttl, Units};
use crate::json::Json;

/// No provider states a limit, and few turns come near this.
const USUAL_MOST_SEARCHES: u64 = 10;
/// Prompt tokens for the results of one search. Recorded replies with one or two searches have about 10,000 for each.
const TOKENS_A_SEARCH: u64 = 20_000;
/// Each stands for prompt text that the provider holds.
const HELD_PROMPTS: [&str; 5] = ["prompt", "cachedContent", "cached_content", "container", "mcp_servers"];
/// Each multiplies the output.
const CANDIDATES: [&str; 4] = ["n", "best_of", "candidateCount", "candidate_count"];

/// The most that a request can use, for those who must set money aside before they send it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ceiling {
    /// Prompt tokens. A prompt whose size only the provider knows counts as a full context window.
    pub prompt: u64,
    /// Generated tokens, over all candidates.
    pub output: u64,
    /// How many candidates are generated side by side, if that is more than one.
    pub candidates: u16,
    /// Web searches.
    pub searches: u64,
    /// It asks for a cache of the provider's longer lifetime.
    pub writes_long_cache: bool,
    /// It starts a job that goes on after the reply, so its counts may never be seen.
    pub is_background: bool,
    /// Its text and its first candidate say little of what it uses, so only the provider's counts will do.
    pub defies_estimate: bool,
    /// What its model may be sold by, in place of tokens.
    pub units: Option<Units>,
}

impl Ceiling {
    /// From the settings alone, assuming the worst of the prompt. No token is shorter than a byte of the `body`.
    pub(crate) fn of(request: &Request<'_>, body: &[u8], window: u64, longest_output: Option<u64>) -> Self {
        let cap = [request.max_tokens, longest_output].into_iter().flatten().min().unwrap_or(window);
        let searches_always = request.extras.get("web_search_options").map_or(0, |_| 1);
        let ceiling = Self {
            prompt: window.max(body.len() as u64),
            output: cap,
            candidates: 1,
            searches: request.tools.iter().map(most_searches).sum::<u64>() + searches_always,
            writes_long_cache: true,
            is_background: unquoted(request, "background").is_some_and(|flag| !matches!(flag, "false" | "0")),
            defies_estimate: true,
            units: None,
        };
        ceiling.for_candidates(candidates(request))
    }

    /// From the ceiling of one candidate.
    pub(crate) fn for_candidates(self, count: u64) -> Self {
        let output = self.output.saturating_mul(count).min(u32::MAX.into());
        Self { output, candidates: count.try_into().unwrap_or(u16::MAX), ..self }
    }

    /// Looks at each block of the prompt. `estimate` is at four bytes a token.
    pub(crate) fn tighten(&mut self, request: &Request<'_>, body: &[u8], estimate: u64, window: u64) {
        let has_hidden_prompt = request.is_stateful()
            || request.blocks().any(has_unknown_size)
            || HELD_PROMPTS.iter().any(|key| request.extras.get(key).is_some());
        let is_hosted = |tool: &Tool<'_>| matches!(tool, Tool::Native { equivalent: None, .. });
        let is_open_ended = has_hidden_prompt || request.tools.iter().any(is_hosted);
        let text_bytes = body.len().saturating_sub(request.blocks().map(media_bytes).sum()) as u64;
        let sent = text_bytes.max(4 * estimate);
        let with_results = sent.saturating_add(self.searches.saturating_mul(TOKENS_A_SEARCH));
        self.prompt = sent.max(if is_open_ended { window } else { with_results.min(window) });
        self.writes_long_cache = writes_long_cache(request);
        self.defies_estimate = has_hidden_prompt || candidates(request) > 1;
    }
}

fn candidates(request: &Request<'_>) -> u64 {
    let counts = CANDIDATES.into_iter().filter_map(|key| unquoted(request, key)?.parse::<f64>().ok());
    counts.fold(1.0, f64::max) as u64
}

/// Providers take a number or a flag in quotes too.
fn unquoted<'r>(request: &'r Request<'_>, key: &str) -> Option<&'r str> {
    Some(request.extras.get(key)?.as_str().trim_matches(['"', ' ']))
}

fn media_bytes(block: &Block<'_>) -> usize {
    match &block.content {
        Content::Media(Media { source: Source::Base64(data), .. }) => data.as_str().len(),
        Content::Result(result) => result.content.iter().map(media_bytes).sum(),
        _ => 0,
    }
}

/// A small document or recording can hold many tokens.
fn has_unknown_size(block: &Block<'_>) -> bool {
    match &block.content {
        Content::Media(media) => media.kind != MediaKind::Image,
        Content::Native(native) => {
            native.label == "video" || ["file", "s3Location"].iter().any(|word| native.source.raw().contains(word))
        }
        Content::Result(result) => result.content.iter().any(has_unknown_size),
        Content::Text(_) | Content::Citable(_) | Content::Call(_) | Content::Reasoning(_) | Content::Search(_) => false,
    }
}

fn most_searches(tool: &Tool<'_>) -> u64 {
    let most = match tool {
        Tool::Search(search) => search.max_uses,
        // A Chat server's own, such as `openrouter:web_search`.
        Tool::Native { source, label, equivalent: None } if label.contains("web_search") => {
            source.get("parameters").or(*source).get("max_uses").as_count()
        }
        _ => return 0,
    };
    most.map_or(USUAL_MOST_SEARCHES, |most| most.min(u32::MAX.into()))
}

fn writes_long_cache(request: &Request<'_>) -> bool {
    let is_long = |marker: Json<'_>| matches!(marker.get("ttl").word(), "1h" | "12h");
    let asks =
        |cache, extras: &Extras<'_>| cache == Some(Ttl::OneHour) || extras.iter().any(|it| it.value.inspect(is_long));
    asks(request.cache, &request.extras)
        || request.blocks().any(|block| asks(block.cache, &block.extras))
        || request.functions().any(|function| asks(function.cache, &function.extras))
}
