//! Grounding with Google Search, as it is read and written on both sides.

use std::collections::HashMap;

use super::field;
use crate::Error;
use crate::conversation::{Anchor, Answer, Citation, Event, Events, Extras, Page, PartKind, Search, SearchTool};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::search_options;

pub(super) fn read_tool<'a>(tool: Json<'a>, label: &'a str) -> Result<SearchTool<'a>, Error> {
    Ok(SearchTool {
        blocked_domains: search_options::read_domains(field(tool, "excludeDomains"))?,
        extras: Extras::of(tool, &["excludeDomains", "exclude_domains"]),
        ..SearchTool::new(tool, label)
    })
}

pub(super) fn write_tool(tool: &SearchTool<'_>, out: &mut Vec<u8>) {
    out.object(|out| match tool.is_verbatim {
        true => out.key(tool.label).raw(tool.source.raw()),
        false => out
            .key("googleSearch")
            .object(|out| search_options::write_domains("excludeDomains", &tool.blocked_domains, out)),
    });
}

/// A part in which Gemini 3 keeps a search or its results for later turns.
pub(super) fn is_trace(part: Json<'_>) -> bool {
    part.get("toolCall").or(part.get("toolResponse")).get("toolType").word() == "GOOGLE_SEARCH_WEB"
}

pub(super) fn queries(grounding: Json<'_>) -> impl Iterator<Item = Text<'_>> {
    grounding.get("webSearchQueries").items().filter_map(|query| query.as_text().filled())
}

fn read_page(chunk: Json<'_>) -> Option<Page> {
    Page::new(chunk.get("web").get("uri").as_text(), chunk.get("web").get("title").as_text())
}

/// Google charges for each query, and does not say which one found a page. The first gets them all.
pub(super) fn read_searches(grounding: Json<'_>, events: &mut dyn Events) {
    let mut pages = Vec::from_iter(grounding.get("groundingChunks").items().filter_map(read_page));
    for query in queries(grounding) {
        events.emit(Event::Search(Box::new(Search { pages: std::mem::take(&mut pages), ..Search::of(query) })));
    }
}

pub(super) fn read_citations(grounding: Json<'_>, events: &mut dyn Events) {
    let pages = Vec::from_iter(grounding.get("groundingChunks").items().map(read_page));
    for support in grounding.get("groundingSupports").items() {
        let segment = support.get("segment");
        for index in support.get("groundingChunkIndices").items().filter_map(Json::as_count) {
            let start = segment.get("startIndex").as_count().unwrap_or(0);
            events.emit(match pages.get(index as usize).cloned().flatten() {
                Some(page) => {
                    Event::Citation(Citation::of_page(page), Anchor::Words(segment.get("text").as_text(), start))
                }
                None => Event::Unknown("citations"),
            });
        }
    }
}

pub(super) fn write_grounding(answer: &Answer, out: &mut Vec<u8>) {
    if answer.citations.is_empty() && answer.searches().next().is_none() {
        return;
    }
    let found = answer.searches().flat_map(|search| &search.pages);
    let cited = answer.citations.iter().map(|cited| &cited.citation.page);
    let (mut chunks, mut places) = (Vec::<&Page>::new(), HashMap::new());
    for page in found.chain(cited) {
        let place = *places.entry(chunk_key(page)).or_insert(chunks.len());
        match chunks.get_mut(place) {
            Some(known) if known.title.is_empty() => *known = page,
            Some(_) => {}
            None => chunks.push(page),
        }
    }
    out.key("groundingMetadata").object(|out| {
        let ran = answer.searches().filter(|search| search.failure.is_none() && !search.query.is_empty());
        out.key("webSearchQueries").list(ran.map(|search| &search.query), Vec::text);
        out.key("groundingChunks").list(chunks, write_chunk);
        out.key("groundingSupports").array(|out| write_supports(answer, &places, out));
    });
}

fn chunk_key(page: &Page) -> &str {
    if page.url.is_empty() { page.title.as_str() } else { page.url.as_str() }
}

fn write_chunk(out: &mut Vec<u8>, page: &Page) {
    out.object(|out| match page.url.is_empty() {
        true => out.key("retrievedContext").object(|out| out.key("title").text(&page.title)),
        false => out.key("web").object(|out| {
            out.key("uri").text(&page.url);
            out.key("title").text(page.title_or_url());
        }),
    });
}

/// Segments are in bytes of the whole reply's text, as Google's are.
fn write_supports(answer: &Answer, places: &HashMap<&str, usize>, out: &mut Vec<u8>) {
    let mut before = 0;
    for (at, part) in answer.parts.iter().enumerate().filter(|(_, part)| part.kind == PartKind::Text) {
        let (text, citations) = (part.body.decode(), Vec::from_iter(answer.citations_of(at)));
        for same_words in citations.chunk_by(|a, b| a.bytes == b.bytes) {
            let bytes = &same_words[0].bytes;
            out.object(|out| {
                out.key("segment").object(|out| {
                    out.key("startIndex").count((before + bytes.start) as u64);
                    out.key("endIndex").count((before + bytes.end) as u64);
                    out.key("text").plain(text.get(bytes.clone()).unwrap_or_default());
                });
                let mut indices =
                    Vec::from_iter(same_words.iter().filter_map(|it| places.get(chunk_key(&it.citation.page))));
                indices.dedup();
                out.key("groundingChunkIndices").list(indices, |out, index| out.count(*index as u64));
            });
        }
        before += text.len();
    }
}
