//! The parts of a web search that several protocols spell alike.

use crate::Error;
use crate::conversation::{Search, SearchTool};
use crate::json::{Document, Json, Text, WriteJson};

const LOCATION_KEYS: [&str; 4] = ["city", "region", "country", "timezone"];

pub(super) fn read_domains(list: Json<'_>) -> Result<Vec<Text<'_>>, Error> {
    list.present().map_or(Ok(Vec::new()), |list| list.list(Json::text))
}

pub(super) fn write_domains(key: &str, domains: &[Text<'_>], out: &mut Vec<u8>) {
    if !domains.is_empty() {
        out.key(key).list(domains, Vec::text);
    }
}

pub(super) fn read_location(location: Json<'_>) -> Option<Json<'_>> {
    LOCATION_KEYS.iter().any(|key| location.has(key)).then_some(location)
}

pub(super) fn write_place(location: Json<'_>, out: &mut Vec<u8>) {
    LOCATION_KEYS.iter().for_each(|key| out.optional(key, location.get(key).as_text().filled().as_ref(), Vec::text));
}

pub(super) fn write_user_location(tool: &SearchTool<'_>, out: &mut Vec<u8>) {
    if let Some(location) = tool.location {
        out.key("user_location").object(|out| write_place(location, out.put(r#""type":"approximate""#)));
    }
}

/// None for OpenAI's default.
pub(super) fn read_context_size(options: Json<'_>) -> Option<Text<'_>> {
    options.get("search_context_size").as_text().filled().filter(|size| size.as_str() != "medium")
}

/// From a search's input, which is JSON inside a string.
pub(super) fn read_query(input: &Text<'_>) -> Text<'static> {
    let input = Document::parse(input.decode());
    input.map(|input| input.root().get("query").as_text().into_owned()).unwrap_or_default()
}

/// A search's input, as JSON.
pub(super) fn input_of(search: &Search) -> String {
    format!(r#"{{"query":"{}"}}"#, search.query.as_str())
}

/// Writes the objects that a carrier has brought back. A client can forge one, so only those that `belongs` go.
pub(super) fn write_trace(trace: Option<&Text<'_>>, belongs: impl Fn(Json<'_>) -> bool, out: &mut Vec<u8>) {
    let Some(Ok(list)) = trace.map(|trace| Document::parse(trace.decode())) else { return };
    list.root().items().filter(|item| belongs(*item)).for_each(|item| out.raw(item.raw()));
}
