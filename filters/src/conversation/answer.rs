//! A reply so far, in order, as writers see it.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Arguments, CallKind, Cited, Form, Page, Search, Stop, Usage};
use crate::json::{Document, Kind, Text, WriteJson};

#[derive(Clone, Debug, Default)]
pub(crate) struct Answer {
    /// Unique to the request; each protocol adds its prefix.
    pub id: String,
    /// The name that the client asked for.
    pub model: Text<'static>,
    pub created: u64,
    /// Who may be sent this answer's reasoning again.
    pub issuer: String,
    pub parts: Vec<Part>,
    pub citations: Vec<Cited>,
    /// Web searches, as the provider counts them. Known at the end.
    pub search_count: u64,
    pub usage: Option<Usage>,
    pub stop: Option<Stop>,
    /// A guardrail of Bedrock's is what filtered it.
    pub guardrail_intervened: bool,
    /// Members to add to the end of the reply, as JSON text.
    pub bedrock_fields: Vec<(&'static str, String)>,
    /// For a protocol whose replies repeat the request.
    pub echo: Option<Arc<Echo>>,
}

#[derive(Debug)]
pub(crate) struct Echo {
    /// JSON members, on one line.
    pub members: String,
    /// Escaped. A provider that was sent the whole history does not know of it.
    pub previous_response: Option<String>,
}

impl Answer {
    pub fn previous_response(&self) -> Option<&str> {
        self.echo.as_ref()?.previous_response.as_deref()
    }

    pub fn has_calls(&self) -> bool {
        self.parts.iter().any(|part| matches!(part.kind, PartKind::Call(_)))
    }

    pub fn searches(&self) -> impl Iterator<Item = &Search> {
        self.parts.iter().filter_map(Part::as_search)
    }

    pub fn citations_of(&self, part: usize) -> impl Iterator<Item = &Cited> + Clone {
        self.citations.iter().filter(move |cited| cited.part == part)
    }

    /// The pages of the web that are cited, and that no search lists.
    pub fn unlisted_pages(&self) -> Vec<Page> {
        let mut listed: HashSet<_> = self.searches().flat_map(|search| &search.pages).map(|page| &page.url).collect();
        let of_the_web = self.citations.iter().map(|cited| &cited.citation).filter(|it| it.passage.is_none());
        of_the_web.map(|citation| &citation.page).filter(|page| listed.insert(&page.url)).cloned().collect()
    }

    pub fn write_bedrock_fields(&self, out: &mut Vec<u8>) {
        self.bedrock_fields.iter().for_each(|(name, json)| out.key(name).raw_line(json));
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub kind: PartKind,
    /// The text, the arguments or the base64.
    pub body: Text<'static>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PartKind {
    Text,
    Refusal,
    Reasoning {
        form: Form,
        opaque: Option<Text<'static>>,
    },
    Call(CallHead),
    /// It has its query when it opens, and its pages when it closes.
    Search(Box<Search>),
    Image {
        mime: Text<'static>,
    },
    /// A summary that will replace the history.
    Compaction,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallHead {
    pub id: Text<'static>,
    pub name: Text<'static>,
    pub namespace: Option<Text<'static>>,
    pub kind: CallKind,
}

impl Part {
    pub fn is_reasoning(&self) -> bool {
        matches!(self.kind, PartKind::Reasoning { .. })
    }

    pub fn as_search(&self) -> Option<&Search> {
        if let PartKind::Search(search) = &self.kind { Some(search) } else { None }
    }

    /// A call whose arguments were cut off, or are no JSON object.
    pub fn is_broken_call(&self) -> bool {
        let is_sound = |arguments: Document<'_>| matches!(arguments.root().kind(), Kind::Object | Kind::Null);
        matches!(&self.kind, PartKind::Call(call) if call.kind != CallKind::Custom)
            && !Document::parse(self.body.decode()).is_ok_and(is_sound)
    }

    /// A call's arguments, for protocols that need an object.
    pub fn write_arguments(&self, out: &mut Vec<u8>) {
        out.raw_line(&Arguments::Text(Text::escaped(self.body.as_str())).to_object());
    }
}
