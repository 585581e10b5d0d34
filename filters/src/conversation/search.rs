//! Web search: the tool that a client offers, a search that was run, and the citations in an answer.

use std::ops::Range;

use super::Extras;
use crate::json::{Json, Text};

/// The provider runs it. Every protocol has one, under a name of its own.
#[derive(Debug)]
pub(crate) struct SearchTool<'a> {
    pub source: Json<'a>,
    /// The target speaks the client's protocol, and gets `source`.
    pub is_verbatim: bool,
    /// The client's word for the tool's type.
    pub label: &'a str,
    pub max_uses: Option<u64>,
    pub allowed_domains: Vec<Text<'a>>,
    pub blocked_domains: Vec<Text<'a>>,
    /// An object with any of `city`, `region`, `country` and `timezone`.
    pub location: Option<Json<'a>>,
    /// How much of the results the model reads: `low` or `high`.
    pub context_size: Option<Text<'a>>,
    /// Only the provider's index may be read, and no live page.
    pub is_offline: bool,
    pub extras: Extras<'a>,
}

impl<'a> SearchTool<'a> {
    /// What Messages calls the tool, whatever its version.
    pub const NAME: &'static str = "web_search";

    pub fn new(source: Json<'a>, label: &'a str) -> Self {
        Self {
            source,
            is_verbatim: true,
            label,
            max_uses: None,
            allowed_domains: Vec::new(),
            blocked_domains: Vec::new(),
            location: None,
            context_size: None,
            is_offline: false,
            extras: Extras::default(),
        }
    }

    /// Whether a tool choice with this name means this tool.
    pub fn is_called(&self, name: &str) -> bool {
        // OpenAI takes any version's type for the choice.
        let is_version = name.starts_with(Self::NAME) && !self.source.has("name") && self.label.starts_with(Self::NAME);
        name == self.label || name == self.source.get("name").word() || (is_version && name.contains("preview"))
    }
}

/// One search, as providers count and charge them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Search {
    /// Anthropic's id, which goes with the `opaque` values of its pages. Empty for any other search.
    pub id: Text<'static>,
    /// Empty if the provider does not say.
    pub query: Text<'static>,
    pub pages: Vec<Page>,
    pub failure: Option<SearchFailure>,
}

impl Search {
    pub fn of(query: Text<'_>) -> Self {
        Self { query: query.into_owned(), ..Self::default() }
    }

    pub fn size(&self) -> usize {
        let texts = self.pages.iter().flat_map(|page| [&page.url, &page.title, &page.age, &page.opaque]);
        texts.chain([&self.id, &self.query]).map(|text| size_of::<Text<'_>>() + text.as_str().len()).sum()
    }
}

/// A page that a search found. All but the address may be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Page {
    pub url: Text<'static>,
    pub title: Text<'static>,
    pub age: Text<'static>,
    /// Its contents, which only Anthropic can read.
    pub opaque: Text<'static>,
}

impl Page {
    /// None without an address.
    pub fn new(url: Text<'_>, title: Text<'_>) -> Option<Self> {
        Some(Self { url: url.filled()?.into_owned(), title: title.into_owned(), ..Self::default() })
    }

    /// For the protocols that need a title.
    pub fn title_or_url(&self) -> &Text<'static> {
        if self.title.is_empty() { &self.url } else { &self.title }
    }
}

/// Why a web search has no results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchFailure {
    /// The search service failed, or took too long.
    Unavailable,
    /// The call had no query.
    InvalidInput,
    /// The request has had all the searches that it may.
    MaxUsesExceeded,
    /// The search service is throttling.
    TooManyRequests,
    /// The query was too long to send.
    QueryTooLong,
    /// The search service refused the request for its size.
    RequestTooLarge,
}

impl SearchFailure {
    /// Anthropic's word for it. No other protocol gives a reason.
    pub fn code(self) -> &'static str {
        match self {
            Self::Unavailable => "unavailable",
            Self::InvalidInput => "invalid_tool_input",
            Self::MaxUsesExceeded => "max_uses_exceeded",
            Self::TooManyRequests => "too_many_requests",
            Self::QueryTooLong => "query_too_long",
            Self::RequestTooLarge => "request_too_large",
        }
    }

    pub(crate) fn of_code(code: &str) -> Self {
        [Self::InvalidInput, Self::MaxUsesExceeded, Self::TooManyRequests, Self::QueryTooLong, Self::RequestTooLarge]
            .into_iter()
            .find(|failure| failure.code() == code)
            .unwrap_or(Self::Unavailable)
    }
}

/// What a piece of the answer rests on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Citation {
    /// A document has only a title.
    pub page: Page,
    /// The source's own words, if the provider gives them.
    pub quote: Text<'static>,
    /// None for a page of the web.
    pub passage: Option<Passage>,
}

impl Citation {
    pub fn of_page(page: Page) -> Box<Self> {
        Box::new(Self { page, quote: Text::default(), passage: None })
    }
}

/// A place in something that the client sent.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Passage {
    pub unit: PassageUnit,
    /// Which of the request's documents, or of its search results.
    pub index: u64,
    pub range: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PassageUnit {
    Characters,
    Pages,
    Blocks,
    /// Blocks of a search result that the client supplied.
    ResultBlocks,
}

/// How a provider says which of the model's words a citation is for.
#[derive(Debug)]
pub(crate) enum Anchor<'a> {
    /// The latest block of text.
    Block,
    /// These characters of the latest block.
    Characters(Range<u64>),
    /// These words, which start at about this byte of the reply's text.
    Words(Text<'a>, u64),
}

/// A citation, in its place in the answer.
#[derive(Clone, Debug)]
pub(crate) struct Cited {
    pub citation: Citation,
    /// The index of a part that is text.
    pub part: usize,
    /// In that part's decoded text.
    pub bytes: Range<usize>,
    pub characters: Range<usize>,
}
