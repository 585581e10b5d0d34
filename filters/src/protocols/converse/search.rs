//! Nova's web grounding and Converse's citations, as they are read and written on both sides.

use crate::conversation::{Answer, Citation, Page, Passage, PassageUnit, Search, SearchFailure};
use crate::json::{Json, Text, WriteJson};

pub(super) const TOOL: &str = "nova_grounding";
pub(super) const RESULT: &str = "nova_grounding_result";

/// Each unit's member of `location`, and that member's name for the index.
const PASSAGES: [(PassageUnit, &str, &str); 4] = [
    (PassageUnit::Characters, "documentChar", "documentIndex"),
    (PassageUnit::Pages, "documentPage", "documentIndex"),
    (PassageUnit::Blocks, "documentChunk", "documentIndex"),
    (PassageUnit::ResultBlocks, "searchResultLocation", "searchResultIndex"),
];

pub(super) fn is_call(call: Json<'_>) -> bool {
    call.get("type").word() == "server_tool_use" && call.get("name").word() == TOOL
}

/// Nova hides its results. The pages are those that `write_pages` wrote.
pub(super) fn read_result(result: Json<'_>, search: &mut Search) {
    search.failure = (result.get("status").word() == "error").then_some(SearchFailure::Unavailable);
    read_pages(result.get("content"), search);
}

pub(super) fn read_pages(content: Json<'_>, search: &mut Search) {
    let pages = content.items().map(|block| block.get("json"));
    search.pages.extend(pages.filter_map(|page| Page::new(page.get("url").as_text(), page.get("title").as_text())));
}

pub(super) fn search_id(answer: &Answer, number: usize) -> String {
    format!("tooluse_{}{number}", answer.id)
}

pub(super) fn write_call_head(id: &str, out: &mut Vec<u8>) {
    out.key("toolUseId").word(id);
    out.key("name").word(TOOL);
    out.key("type").word("server_tool_use");
}

pub(super) fn write_result_head(id: &str, search: &Search, out: &mut Vec<u8>) {
    out.key("toolUseId").word(id);
    out.key("type").word(RESULT);
    out.key("status").word(if search.failure.is_some() { "error" } else { "success" });
}

pub(super) fn write_pages(search: &Search, out: &mut Vec<u8>) {
    out.list(&search.pages, |out, page| {
        out.object(|out| {
            out.key("json").object(|out| {
                out.key("url").text(&page.url);
                out.key("title").text(page.title_or_url());
            });
        });
    });
}

/// None for a kind that we do not know.
pub(super) fn read_citation(citation: Json<'_>) -> Option<Citation> {
    let (location, title) = (citation.get("location"), citation.get("title"));
    let quote = Text::concat(&Vec::from_iter(citation.get("sourceContent").items().map(|it| it.get("text").word())));
    if let Some(web) = location.get("web").present() {
        let page = Page::new(web.get("url").as_text(), title.or(web.get("domain")).as_text())?;
        return Some(Citation { page, quote, passage: None });
    }
    let (unit, key, index) = PASSAGES.into_iter().find(|(_, key, _)| location.has(key))?;
    let count = |member| location.get(key).get(member).as_count().unwrap_or(0);
    let passage = Passage { unit, index: count(index), range: count("start")..count("end") };
    let (url, title) = (citation.get("source").as_text().into_owned(), title.as_text().into_owned());
    Some(Citation { page: Page { url, title, ..Page::default() }, quote, passage: Some(passage) })
}

pub(super) fn write_citation(citation: &Citation, out: &mut Vec<u8>) {
    let Citation { page, quote, passage } = citation;
    out.object(|out| {
        out.optional("title", Some(&page.title).filter(|title| !title.is_empty()), Vec::text);
        out.optional("source", Some(&page.url).filter(|url| !url.is_empty() && passage.is_some()), Vec::text);
        if !quote.is_empty() {
            out.key("sourceContent").list([quote], |out, quote| out.object(|out| out.key("text").text(quote)));
        }
        out.key("location").object(|out| write_location(page, passage.as_ref(), out));
    });
}

fn write_location(page: &Page, passage: Option<&Passage>, out: &mut Vec<u8>) {
    let form = passage.and_then(|passage| Some((passage, PASSAGES.into_iter().find(|it| it.0 == passage.unit)?)));
    match form {
        Some((passage, (_, key, index))) => out.key(key).object(|out| {
            out.key(index).count(passage.index);
            out.key("start").count(passage.range.start);
            out.key("end").count(passage.range.end);
        }),
        None => out.key("web").object(|out| {
            out.key("url").text(&page.url);
            let address = page.url.decode().parse::<http::Uri>();
            out.optional("domain", address.as_ref().ok().and_then(http::Uri::host), Vec::plain);
        }),
    }
}
