//! Chat's search models and their citations, as they are read and written on both sides.

use std::collections::HashSet;
use std::mem::take;
use std::ops::Range;

use crate::conversation::{Anchor, Answer, Citation, Event, Events, Extras, Page, PartKind, Search, SearchTool};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::search_options;

pub(crate) const SEARCH_OPTIONS: &str = "web_search_options";

pub(super) fn read_options(options: Json<'_>) -> SearchTool<'_> {
    SearchTool {
        location: search_options::read_location(options.get("user_location").get("approximate")),
        context_size: search_options::read_context_size(options),
        extras: Extras::of(options, &["user_location", "search_context_size"]),
        ..SearchTool::new(options, SEARCH_OPTIONS)
    }
}

pub(crate) fn write_search_options(tool: &SearchTool<'_>, out: &mut Vec<u8>) {
    out.object(|out| {
        out.optional("search_context_size", tool.context_size.as_ref(), Vec::text);
        if let Some(location) = tool.location {
            out.key("user_location").object(|out| {
                out.key("type").word("approximate");
                out.key("approximate").object(|out| search_options::write_place(location, out));
            });
        }
    });
}

/// What a reply has said of its sources. Servers give citations before their text or after it, so they wait for its end.
#[derive(Debug, Default)]
pub(super) struct Sources {
    has_told_of_search: bool,
    citations: Vec<(Page, Option<Range<u64>>)>,
    pub bytes: usize,
}

impl Sources {
    pub fn read_annotations(&mut self, annotations: Json<'_>, events: &mut dyn Events) {
        for note in annotations.items().map(|note| note.get("url_citation")) {
            let place = |key| note.get(key).as_count().unwrap_or(0);
            let range = Some(place("start_index")..place("end_index")).filter(|range| !range.is_empty());
            match read_page(note) {
                Some(page) => self.keep(page, range),
                None => events.emit(Event::Unknown("annotations")),
            }
        }
    }

    /// Perplexity lists its sources in every chunk, and the text refers to them by number.
    pub fn read_listed(&mut self, reply: Json<'_>, events: &mut dyn Events) {
        if std::mem::replace(&mut self.has_told_of_search, true) {
            return;
        }
        let pages: Vec<_> = match reply.get("search_results").is_empty() {
            true => {
                reply.get("citations").items().filter_map(|url| Page::new(url.as_text(), Text::default())).collect()
            }
            false => reply.get("search_results").items().filter_map(read_page).collect(),
        };
        if pages.is_empty() {
            return events.emit(Event::Unknown("citations"));
        }
        pages.iter().for_each(|page| self.keep(page.clone(), None));
        events.emit(Event::Search(Box::new(Search { pages, ..Search::default() })));
    }

    /// Groq's. A stream gives each tool twice, the second time with its output.
    pub fn read_executed_tools(&mut self, tools: Json<'_>, events: &mut dyn Events) {
        for tool in tools.items().filter(|tool| tool.has("output")) {
            if tool.get("type").word() != "search" {
                events.emit(Event::Unknown("executed_tools"));
                continue;
            }
            self.has_told_of_search = true;
            let query = search_options::read_query(&tool.get("arguments").as_text());
            let pages = tool.get("search_results").get("results").items().filter_map(read_page).collect();
            events.emit(Event::Search(Box::new(Search { pages, ..Search::of(query) })));
        }
    }

    fn keep(&mut self, page: Page, range: Option<Range<u64>>) {
        self.bytes += size_of::<(Page, Range<u64>)>() + page.url.as_str().len() + page.title.as_str().len();
        self.citations.push((page, range));
    }

    /// Where only citations show that there was a search.
    pub fn tell_of_search(&mut self, events: &mut dyn Events) {
        if !self.citations.is_empty() && !std::mem::replace(&mut self.has_told_of_search, true) {
            let mut seen = HashSet::new();
            let pages = self.citations.iter().map(|(page, _)| page).filter(|page| seen.insert(&page.url));
            events.emit(Event::Search(Box::new(Search { pages: pages.cloned().collect(), ..Search::default() })));
        }
    }

    pub fn finish(&mut self, events: &mut dyn Events) {
        for (page, range) in self.citations.iter().cloned() {
            events.emit(Event::Citation(Citation::of_page(page), range.map_or(Anchor::Block, Anchor::Characters)));
        }
        self.tell_of_search(events);
        take(&mut self.citations);
    }
}

fn read_page(page: Json<'_>) -> Option<Page> {
    Page::new(page.get("url").as_text(), page.get("title").as_text())
}

pub(super) fn has_annotations(answer: &Answer) -> bool {
    !answer.citations.is_empty() || answer.searches().any(|search| !search.pages.is_empty())
}

/// Chat has no place for a search. If the answer cites nothing, the pages that were found have an empty range.
pub(super) fn write_annotations(answer: &Answer, out: &mut Vec<u8>) {
    out.key("annotations").array(|out| {
        if answer.citations.is_empty() {
            let (pages, mut seen) = (answer.searches().flat_map(|search| &search.pages), HashSet::new());
            return pages.filter(|page| seen.insert(&page.url)).for_each(|page| write_annotation(page, 0..0, out));
        }
        let mut before = 0;
        for (at, part) in answer.parts.iter().enumerate().filter(|(_, part)| part.kind == PartKind::Text) {
            for cited in answer.citations_of(at) {
                write_annotation(
                    &cited.citation.page,
                    before + cited.characters.start..before + cited.characters.end,
                    out,
                );
            }
            before += part.body.decode().chars().count();
        }
    });
}

fn write_annotation(page: &Page, characters: Range<usize>, out: &mut Vec<u8>) {
    out.object(|out| {
        out.put(r#""type":"url_citation","url_citation":"#).object(|out| {
            out.key("url").text(&page.url);
            out.key("title").text(page.title_or_url());
            out.key("start_index").count(characters.start as u64);
            out.key("end_index").count(characters.end as u64);
        });
    });
}
