//! Anthropic's web search and citations, as they are read and written on both sides.

use crate::Error;
use crate::conversation::{
    Answer, Citation, Extras, Page, Passage, PassageUnit, Search, SearchFailure, SearchTool, Weight,
};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::{cache_control, search_options};
use crate::reasoning::carrier;
use crate::reasoning::recall::ID_MARK;

/// Each unit's `type`, and its members for the index, the title, the start and the end.
const PASSAGES: [(PassageUnit, &str, [&str; 4]); 4] = [
    (
        PassageUnit::Characters,
        "char_location",
        ["document_index", "document_title", "start_char_index", "end_char_index"],
    ),
    (PassageUnit::Pages, "page_location", ["document_index", "document_title", "start_page_number", "end_page_number"]),
    (
        PassageUnit::Blocks,
        "content_block_location",
        ["document_index", "document_title", "start_block_index", "end_block_index"],
    ),
    (
        PassageUnit::ResultBlocks,
        "search_result_location",
        ["search_result_index", "title", "start_block_index", "end_block_index"],
    ),
];

pub(super) fn read_tool<'a>(tool: Json<'a>, label: &'a str) -> Result<SearchTool<'a>, Error> {
    let mut extras =
        Extras::of(tool, &["type", "name", "max_uses", "allowed_domains", "blocked_domains", "user_location"]);
    extras.weigh(&["allowed_callers", "strict", "defer_loading", cache_control::KEY], Weight::Quiet);
    Ok(SearchTool {
        max_uses: tool.optional("max_uses", Json::count)?,
        allowed_domains: search_options::read_domains(tool.get("allowed_domains"))?,
        blocked_domains: search_options::read_domains(tool.get("blocked_domains"))?,
        location: search_options::read_location(tool.get("user_location")),
        extras,
        ..SearchTool::new(tool, label)
    })
}

/// The first version, which every host and model has, and which runs no code.
pub(super) fn write_tool(tool: &SearchTool<'_>, out: &mut Vec<u8>) {
    out.object(|out| {
        out.key("type").word("web_search_20250305");
        out.key("name").word(SearchTool::NAME);
        out.optional("max_uses", tool.max_uses, Vec::count);
        search_options::write_domains("allowed_domains", &tool.allowed_domains, out);
        search_options::write_domains("blocked_domains", &tool.blocked_domains, out);
        search_options::write_user_location(tool, out);
    });
}

pub(super) fn is_call(block: Json<'_>) -> bool {
    block.get("type").word() == "server_tool_use" && block.get("name").word() == SearchTool::NAME
}

/// False for what we put in place of an encrypted value.
pub(crate) fn is_anthropics(opaque: Json<'_>) -> bool {
    !opaque.word().starts_with(ID_MARK) && !carrier::is_carrier(opaque.word())
}

/// From a `web_search_tool_result`.
pub(super) fn read_search(query: Text<'_>, result: Json<'_>) -> Search {
    let content = result.get("content");
    let read_page = |found: Json<'_>| {
        let page = Page::new(found.get("url").as_text(), found.get("title").as_text())?;
        let (age, opaque) = (found.get("page_age").as_text(), found.get("encrypted_content").as_text());
        Some(Page { age: age.into_owned(), opaque: opaque.into_owned(), ..page })
    };
    Search {
        id: result.get("tool_use_id").as_text().into_owned(),
        pages: content.items().filter_map(read_page).collect(),
        failure: content.get("error_code").present().map(|code| SearchFailure::of_code(code.word())),
        ..Search::of(query)
    }
}

pub(super) fn search_id(answer: &Answer, search: &Search, block: u64) -> Text<'static> {
    search.id.clone().filled().unwrap_or_else(|| Text::escaped(format!("srvtoolu_{}{block}", answer.id)))
}

pub(super) fn write_call(id: &Text<'_>, input: &str, out: &mut Vec<u8>) {
    out.object(|out| {
        out.put(r#""type":"server_tool_use","id":"#).text(id);
        out.key("name").word(SearchTool::NAME);
        out.key("input").raw(input);
        out.key("caller").raw(r#"{"type":"direct"}"#);
    });
}

pub(super) fn write_result(id: &Text<'_>, search: &Search, out: &mut Vec<u8>) {
    out.object(|out| {
        out.put(r#""type":"web_search_tool_result","tool_use_id":"#).text(id);
        match search.failure {
            Some(failure) => out.key("content").object(|out| {
                out.put(r#""type":"web_search_tool_result_error","error_code":"#).word(failure.code());
            }),
            None => out.key("content").list(&search.pages, write_page),
        }
        out.key("caller").raw(r#"{"type":"direct"}"#);
    });
}

fn write_page(out: &mut Vec<u8>, page: &Page) {
    out.object(|out| {
        out.put(r#""type":"web_search_result","url":"#).text(&page.url);
        out.key("title").text(page.title_or_url());
        write_opaque(page, out.key("encrypted_content"));
        write_nullable(&page.age, out.key("page_age"));
    });
}

fn write_opaque(page: &Page, out: &mut Vec<u8>) {
    out.word(if page.opaque.is_empty() { ID_MARK } else { page.opaque.as_str() });
}

fn write_nullable(text: &Text<'_>, out: &mut Vec<u8>) {
    if text.is_empty() { out.raw("null") } else { out.text(text) }
}

/// None for a kind that we do not know.
pub(super) fn read_citation(citation: Json<'_>) -> Option<Citation> {
    let text = |key| citation.get(key).as_text().into_owned();
    let (kind, quote) = (citation.get("type").word(), text("cited_text"));
    if kind == "web_search_result_location" {
        let page = Page { opaque: text("encrypted_index"), ..Page::new(text("url"), text("title"))? };
        return Some(Citation { page, quote, passage: None });
    }
    let (unit, _, [index, title, start, end]) = PASSAGES.into_iter().find(|(_, name, _)| *name == kind)?;
    let count = |key| citation.get(key).as_count();
    let passage = Passage { unit, index: count(index)?, range: count(start)?..count(end)? };
    let page = Page { url: text("source"), title: text(title), ..Page::default() };
    Some(Citation { page, quote, passage: Some(passage) })
}

pub(super) fn write_citation(citation: &Citation, out: &mut Vec<u8>) {
    let page = &citation.page;
    let form = |passage: &Passage| PASSAGES.into_iter().find(|(unit, ..)| *unit == passage.unit);
    out.object(|out| {
        out.key("cited_text").text(&citation.quote);
        let Some((passage, (unit, kind, keys))) = citation.passage.as_ref().and_then(|it| Some((it, form(it)?))) else {
            out.key("type").word("web_search_result_location");
            out.key("url").text(&page.url);
            write_nullable(&page.title, out.key("title"));
            return write_opaque(page, out.key("encrypted_index"));
        };
        let [index, title, start, end] = keys;
        out.key("type").word(kind);
        out.optional("source", (unit == PassageUnit::ResultBlocks).then_some(&page.url), Vec::text);
        out.key(index).count(passage.index);
        write_nullable(&page.title, out.key(title));
        out.key(start).count(passage.range.start);
        out.key(end).count(passage.range.end);
    });
}
