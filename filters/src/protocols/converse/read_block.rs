//! The content blocks of a Converse request. Each is a union: an object whose one member names its kind.

use super::formats::media_type;
use super::names::{BESIDE, UNSENT};
use super::search;
use crate::Error;
use crate::conversation::{
    Arguments, Block, Call, Content, Extras, Form, Media, MediaKind, Native, Portable, Reasoning, Search, Source,
    ToolResult, Ttl, Weight,
};
use crate::json::{Json, Text};
use crate::reasoning::recall;

const KINDS: [&str; 15] = [
    "text",
    "toolUse",
    "toolResult",
    "reasoningContent",
    "cachePoint",
    "image",
    "document",
    "video",
    "audio",
    "json",
    "guardContent",
    "citationsContent",
    "searchResult",
    "toolAddition",
    "toolRemoval",
];

/// The member that gives a union its kind: one of `known`, or else the first.
pub(super) fn variant_of<'a>(union: Json<'a>, known: &[&str]) -> Result<(&'a str, Json<'a>), Error> {
    let mut members = union.object()?.members().filter(|(_, value)| value.present().is_some());
    let found = members.clone().find(|(key, _)| known.contains(key)).or_else(|| members.next());
    found.ok_or_else(|| union.error(format!("expected one member, such as `{}`", known.first().unwrap_or(&"text"))))
}

/// Also gives the marker of a cache point that no block precedes. What else a cache point holds goes to `extras`.
pub(super) fn read_blocks<'a>(
    content: Json<'a>,
    extras: &mut Extras<'a>,
) -> Result<(Option<Ttl>, Vec<Block<'a>>), Error> {
    let mut opening_marker = None;
    let mut blocks: Vec<Block<'a>> = Vec::with_capacity(content.items().take(4096).count());
    for block in content.array()? {
        if hides_guarded_content(block) {
            return Err(block.error("expected `guardContent` in a block of its own"));
        }
        match variant_of(block, &KINDS)? {
            ("cachePoint", _) => {
                let marker = blocks.last_mut().map_or(&mut opening_marker, |last| &mut last.cache);
                *marker = Some(read_cache_point(block, extras)?);
            }
            (kind, value) => {
                let mut block = read_block(block, kind, value, extras)?;
                name_query(&mut block, blocks.last());
                blocks.push(block);
            }
        }
    }
    Ok((opening_marker, blocks))
}

/// A search's query is in the block before its result.
fn name_query(block: &mut Block<'_>, before: Option<&Block<'_>>) {
    if let Content::Native(Native { portable: Portable::Search { search: Some(search), .. }, .. }) = &mut block.content
        && let Some(Content::Native(call)) = before.map(|before| &before.content)
    {
        search.query = call.source.get("toolUse").get("input").get("query").as_text().into_owned();
    }
}

/// Beside another kind, one of the two is forwarded unseen, and the operator's guardrail reads only the guarded one.
fn hides_guarded_content(block: Json<'_>) -> bool {
    let has = |kind: &str| block.get(kind).present().is_some();
    has("guardContent") && KINDS.iter().any(|kind| *kind != "guardContent" && has(kind))
}

pub(super) fn read_cache_point<'a>(block: Json<'a>, extras: &mut Extras<'a>) -> Result<Ttl, Error> {
    let point = block.get("cachePoint").object()?;
    let ttl = match point.get("ttl").word() {
        "5m" => Ttl::FiveMinutes,
        "1h" => Ttl::OneHour,
        _ => Ttl::Default,
    };
    extras.gather(UNSENT, point, if ttl == Ttl::Default { &["type"] } else { &["type", "ttl"] });
    extras.gather(UNSENT, block, &["cachePoint"]);
    Ok(ttl)
}

fn read_block<'a>(block: Json<'a>, kind: &'a str, value: Json<'a>, outer: &mut Extras<'a>) -> Result<Block<'a>, Error> {
    let is_hosted = !matches!(value.get("type").word(), "" | "tool_use");
    let read = match kind {
        "text" => Some(Block::text(value.text()?)),
        "toolUse" if !is_hosted => Some(read_call(value)?),
        "toolResult" if !is_hosted => Some(read_result(value, outer)?),
        "reasoningContent" => read_reasoning(value)?,
        // Bedrock cites a text only if it comes as text, and other protocols have no place for a context.
        "document" if value.has("context") || value.get("source").has("text") => None,
        "image" | "document" | "video" | "audio" => read_media(kind, value)?,
        _ => None,
    };
    let Some(mut read) = read else { return Ok(Block::native(block, kind, portable(kind, value, outer)?)) };
    read.extras.gather(BESIDE, block, &[kind]);
    Ok(read)
}

fn read_call(call: Json<'_>) -> Result<Block<'_>, Error> {
    let (id, name) = (call.require("toolUseId")?.text()?, call.require("name")?.text()?);
    let mut extras = Extras::of(call, &["toolUseId", "name", "input"]);
    extras.weigh(&["type"], Weight::Quiet);
    Ok(Block { content: Content::Call(Call::new(id, name, Arguments::of(call.get("input")))), cache: None, extras })
}

fn read_result<'a>(result: Json<'a>, outer: &mut Extras<'a>) -> Result<Block<'a>, Error> {
    let has_failed = result.get("status").word() == "error";
    let known = ["toolUseId", "content", if has_failed { "status" } else { "content" }];
    let mut extras = Extras::of(result, &known);
    extras.quiet_defaults(&[("status", r#""success""#)]);
    let id = result.require("toolUseId")?.text()?;
    let (cache, content) = read_blocks(result.require("content")?, outer)?;
    let result = ToolResult { id, content, is_error: has_failed.then_some(true), ..ToolResult::default() };
    Ok(Block { content: Content::Result(result), cache, extras })
}

fn read_reasoning(holder: Json<'_>) -> Result<Option<Block<'_>>, Error> {
    let (kind, value) = variant_of(holder, &["reasoningText", "redactedContent"])?;
    let reasoning = match kind {
        "reasoningText" => {
            let opaque = value.object()?.get("signature").as_text().filled();
            Reasoning { text: value.get("text").as_text(), opaque, ..Reasoning::default() }
        }
        "redactedContent" => Reasoning { opaque: value.text()?.filled(), form: Form::Redacted, ..Reasoning::default() },
        _ => return Ok(None),
    };
    let mut extras = Extras::of(holder, &[kind]);
    extras.gather("reasoningText", value, &["text", "signature"]);
    Ok(Some(Block { content: Content::Reasoning(reasoning), cache: None, extras }))
}

/// None for a format or a source that only Converse has.
fn read_media<'a>(kind: &str, media: Json<'a>) -> Result<Option<Block<'a>>, Error> {
    let holder = media.require("source")?;
    let (source_kind, value) = variant_of(holder, &["bytes", "s3Location", "text"])?;
    let source = match source_kind {
        "bytes" => Source::Base64(value.text()?),
        "s3Location" => Source::Url(value.require("uri")?.text()?),
        "text" => Source::Plain(value.text()?),
        _ => return Ok(None),
    };
    let mime = match media.optional("format", Json::text)? {
        Some(format) if let Some(mime) = media_type(kind, format.as_str()) => mime,
        Some(_) => return Ok(None),
        None => "",
    };
    let mut extras = Extras::of(media, &["format", "name", "source", "context"]);
    extras.weigh(&["citations"], Weight::Quiet);
    extras.gather("source", holder, &[source_kind]);
    extras.gather("s3Location", value, &["uri"]);
    let name = media.optional("name", Json::text)?;
    let is_cited = media.get("citations").get("enabled").is_true();
    let media = Media { name, is_cited, ..Media::new(MediaKind::of(kind), Text::escaped(mime), source, media) };
    Ok(Some(Block { content: Content::Media(media), cache: None, extras }))
}

/// What stands for a block of Converse's own in another protocol.
fn portable<'a>(kind: &str, value: Json<'a>, outer: &mut Extras<'a>) -> Result<Portable<'a>, Error> {
    let word = |key| value.get(key).word();
    let saying = |pieces: &[&str]| vec![Block::text(Text::concat(pieces))];
    let texts = |list: Json<'a>| list.items().map(|piece| Block::text(piece.get("text").as_text()));
    let tool_name = value.get("tool").get("name").word();
    Ok(match kind {
        "json" => Portable::Same(vec![Block::text(Text::plain(value.raw()))]),
        "document" if value.get("source").has("content") => {
            let mut blocks = saying(&[word("name"), r"\n", word("context")]);
            blocks.extend(texts(value.get("source").get("content")));
            Portable::citable(value, "name", blocks)
        }
        "document" if let Some(media) = read_media(kind, value)? => {
            Portable::Same(saying(&[word("context")]).into_iter().chain([media]).collect())
        }
        "searchResult" => {
            let mut blocks = saying(&[word("title"), " (", word("source"), ")"]);
            blocks.extend(texts(value.get("content")));
            Portable::Same(blocks)
        }
        "guardContent" if value.has("text") => Portable::Lossy(saying(&[value.get("text").get("text").word()])),
        "guardContent" if value.has("image") => {
            let image = read_block(value, "image", value.get("image"), outer)?;
            Portable::Lossy(vec![image])
        }
        "citationsContent" => Portable::Lossy(texts(value.get("content")).collect()),
        "toolAddition" => Portable::Same(saying(&["The tool ", tool_name, " is now available."])),
        "toolRemoval" => Portable::Lossy(saying(&["The tool ", tool_name, " is no longer available."])),
        "toolUse" if search::is_call(value) => {
            Portable::Search { search: None, is_ours: recall::is_minted(word("toolUseId")) }
        }
        "toolResult" if word("type") == search::RESULT => {
            let mut search = Box::<Search>::default();
            search::read_result(value, &mut search);
            Portable::Search { search: Some(search), is_ours: recall::is_minted(word("toolUseId")) }
        }
        "toolUse" | "toolResult" | "reasoningContent" => Portable::Lossy(Vec::new()),
        "image" | "document" | "video" | "audio" => Portable::Refused("only Converse has this format or source"),
        _ => Portable::Refused("no other protocol has such a block"),
    })
}
