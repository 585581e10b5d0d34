//! OpenAI's web search and citations, as they are read and written on both sides.

use crate::Error;
use crate::conversation::{Anchor, Citation, Cited, Event, Events, Extras, Page, Search, SearchFailure, SearchTool};
use crate::json::{Json, Text, WriteJson};
use crate::protocols::search_options;
use crate::rules::Rules;

const LIVE_ACCESS: &str = "external_web_access";

pub(super) fn read_tool<'a>(tool: Json<'a>, label: &'a str) -> Result<SearchTool<'a>, Error> {
    let filters = tool.get("filters");
    let mut extras = Extras::of(tool, &["type", "filters", "user_location", "search_context_size", LIVE_ACCESS]);
    extras.gather("filters", filters, &["allowed_domains", "blocked_domains"]);
    extras.quiet_defaults(&[("search_content_types", r#"["text"]"#)]);
    Ok(SearchTool {
        allowed_domains: search_options::read_domains(filters.get("allowed_domains"))?,
        blocked_domains: search_options::read_domains(filters.get("blocked_domains"))?,
        location: search_options::read_location(tool.get("user_location")),
        context_size: search_options::read_context_size(tool),
        is_offline: tool.get(LIVE_ACCESS).raw() == "false",
        extras,
        ..SearchTool::new(tool, label)
    })
}

pub(super) fn write_tool(tool: &SearchTool<'_>, rules: &Rules, out: &mut Vec<u8>) {
    if tool.is_verbatim && (!rules.search_offline || tool.source.members().any(|(key, _)| key == LIVE_ACCESS)) {
        return out.raw(tool.source.raw());
    }
    out.object(|out| {
        if tool.is_verbatim {
            tool.source.members().for_each(|(key, value)| out.key(key).raw(value.raw()));
        } else {
            out.key("type").word("web_search");
            out.section("filters", |out| {
                search_options::write_domains("allowed_domains", &tool.allowed_domains, out);
                search_options::write_domains("blocked_domains", &tool.blocked_domains, out);
            });
            search_options::write_user_location(tool, out);
            out.optional("search_context_size", tool.context_size.as_ref(), Vec::text);
        }
        let is_offline = tool.is_offline || (rules.search_offline && !tool.source.get(LIVE_ACCESS).is_true());
        out.optional(LIVE_ACCESS, is_offline.then_some(false), Vec::boolean);
    });
}

/// From a `web_search_call`. None if it opened a page or looked inside one.
pub(super) fn read_search(item: Json<'_>) -> Option<Search> {
    let action = item.get("action");
    if !matches!(action.get("type").word(), "search" | "") {
        return None;
    }
    let query = action.get("query").or(action.get("queries").items().next().unwrap_or(Json::ABSENT));
    let found = if item.get("results").is_empty() { action.get("sources") } else { item.get("results") };
    let read_page = |page: Json<'_>| Page::new(page.get("url").as_text(), page.get("title").as_text());
    Some(Search {
        pages: found.items().filter_map(read_page).collect(),
        failure: matches!(item.get("status").word(), "failed" | "incomplete").then_some(SearchFailure::Unavailable),
        ..Search::of(query.as_text())
    })
}

/// The members of a `web_search_call`, but for its id.
pub(super) fn write_search(search: &Search, is_done: bool, out: &mut Vec<u8>) {
    out.key("type").word("web_search_call");
    out.key("status").word(match search.failure {
        _ if !is_done => "in_progress",
        Some(_) => "failed",
        None => "completed",
    });
    out.key("action").object(|out| {
        out.put(r#""type":"search","query":"#).text(&search.query);
        out.key("queries").list(Some(&search.query).filter(|query| !query.is_empty()), Vec::text);
        if is_done && !search.pages.is_empty() {
            out.key("sources").list(&search.pages, |out, page| {
                out.object(|out| out.put(r#""type":"url","url":"#).text(&page.url));
            });
        }
    });
}

/// Each content part counts characters from its own start.
pub(super) fn read_citations(message: Json<'_>, events: &mut dyn Events) {
    let parts = message.get("content").items();
    if events.is_copied() || parts.clone().all(|part| part.get("annotations").is_empty()) {
        return;
    }
    let mut before = 0u64;
    for part in parts {
        for note in part.get("annotations").items() {
            let place = |key| note.get(key).as_count().unwrap_or(0).saturating_add(before);
            events.emit(match Page::new(note.get("url").as_text(), note.get("title").as_text()) {
                Some(page) => Event::Citation(
                    Citation::of_page(page),
                    Anchor::Characters(place("start_index")..place("end_index")),
                ),
                None => Event::Unknown("citations"),
            });
        }
        before += part.get("text").as_text().decode().chars().count() as u64;
    }
}

pub(super) fn write_annotation(out: &mut Vec<u8>, cited: &Cited) {
    let Citation { page, passage, .. } = &cited.citation;
    out.object(|out| match passage.as_ref().filter(|_| page.url.is_empty()) {
        Some(passage) => {
            out.key("type").word("file_citation");
            out.key("file_id").text(&Text::escaped(format!("document_{}", passage.index)));
            out.key("filename").text(&page.title);
            out.key("index").count(cited.characters.end as u64);
        }
        None => {
            out.key("type").word("url_citation");
            out.key("url").text(&page.url);
            out.key("title").text(page.title_or_url());
            out.key("start_index").count(cited.characters.start as u64);
            out.key("end_index").count(cited.characters.end as u64);
        }
    });
}
