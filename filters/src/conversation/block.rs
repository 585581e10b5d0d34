//! The ordered pieces of a turn.

use std::borrow::Cow;

use super::{CallKind, Extras, Reasoning, Search, Ttl};
use crate::json::{Document, Json, Kind, Raw, Text, WriteJson};
use crate::media_type;

#[derive(Debug)]
pub(crate) struct Block<'a> {
    pub content: Content<'a>,
    /// The prompt up to and including this block should be cached.
    pub cache: Option<Ttl>,
    pub extras: Extras<'a>,
}

#[derive(Debug)]
pub(crate) enum Content<'a> {
    Text(Text<'a>),
    Media(Media<'a>),
    Citable(Box<Citable<'a>>),
    Call(Call<'a>),
    Result(ToolResult<'a>),
    Reasoning(Reasoning<'a>),
    /// An earlier web search, which is not the target's own.
    Search(Box<Search>),
    Native(Native<'a>),
}

impl<'a> From<Content<'a>> for Block<'a> {
    fn from(content: Content<'a>) -> Self {
        Self { content, cache: None, extras: Extras::default() }
    }
}

impl<'a> Block<'a> {
    pub fn text(text: Text<'a>) -> Self {
        Content::Text(text).into()
    }

    pub fn native(source: Json<'a>, label: &'a str, portable: Portable<'a>) -> Self {
        Content::Native(Native { source, label, standalone: false, portable }).into()
    }

    pub fn set_standalone(&mut self) {
        if let Content::Native(native) = &mut self.content {
            native.standalone = true;
        }
    }

    /// Whether it belongs in a message's `content`, in the protocols that keep calls, results
    /// and reasoning elsewhere.
    pub fn is_message_part(&self) -> bool {
        match &self.content {
            Content::Text(_) | Content::Media(_) | Content::Citable(_) => true,
            Content::Native(native) => !native.standalone,
            Content::Call(_) | Content::Result(_) | Content::Reasoning(_) | Content::Search(_) => false,
        }
    }

    pub fn as_text(&self) -> Option<&Text<'a>> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// Text that a protocol can write as a bare string.
    pub fn as_plain_text(&self) -> Option<&Text<'a>> {
        self.as_text().filter(|_| self.cache.is_none() && self.extras.is_empty())
    }

    pub fn is_result(&self) -> bool {
        matches!(self.content, Content::Result(_))
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.content, Content::Reasoning(_))
    }
}

/// A block that only the client's own protocol can express.
#[derive(Debug)]
pub(crate) struct Native<'a> {
    pub source: Json<'a>,
    pub label: &'a str,
    /// It stands beside messages, not inside one.
    pub standalone: bool,
    pub portable: Portable<'a>,
}

/// What becomes of a native block in another protocol.
#[derive(Debug)]
pub(crate) enum Portable<'a> {
    /// These say the same.
    Same(Vec<Block<'a>>),
    /// For a model that cannot cite, the blocks say the same.
    Citable(Box<Citable<'a>>, Vec<Block<'a>>),
    /// A trace of another provider's work: these, if any, stand in for it, and that is reported.
    Lossy(Vec<Block<'a>>),
    /// A web search, or the call that opens one. If we gave it its id, no provider can read it as it is.
    Search { search: Option<Box<Search>>, is_ours: bool },
    /// A user's content, which is never dropped. The text says what to send instead.
    Refused(&'static str),
}

/// A document or a search result that the client has cut into passages, for the answer to cite.
#[derive(Debug)]
pub(crate) struct Citable<'a> {
    /// Where a search result is from. None for a document.
    pub source: Option<Text<'a>>,
    pub title: Option<Text<'a>>,
    /// What the model should know of a document, and not cite.
    pub context: Option<Text<'a>>,
    pub passages: Vec<Text<'a>>,
}

impl<'a> Portable<'a> {
    /// For a document or a search result, which Messages and Converse spell nearly alike. `plain` says the same.
    pub fn citable(holder: Json<'a>, title_key: &str, plain: Vec<Block<'a>>) -> Self {
        let passages = holder.get("content").or(holder.get("source").get("content")).items();
        let passages: Option<Vec<_>> = passages.map(|passage| passage.get("text").as_text().filled()).collect();
        let text = |key| holder.get(key).as_text().filled();
        match passages.filter(|passages| !passages.is_empty() && holder.get("citations").get("enabled").is_true()) {
            Some(passages) => {
                let source = holder.has("content").then(|| holder.get("source").as_text());
                Self::Citable(
                    Box::new(Citable { source, title: text(title_key), context: text("context"), passages }),
                    plain,
                )
            }
            None => Self::Same(plain),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema, serde::Serialize))]
#[serde(rename_all = "lowercase")]
pub(crate) enum MediaKind {
    Image,
    Document,
    Audio,
    Video,
}

impl MediaKind {
    pub fn of(mime: &str) -> Self {
        match mime.split('/').next().unwrap_or_default().trim_end_matches('\\') {
            kind if kind.eq_ignore_ascii_case("image") => Self::Image,
            kind if kind.eq_ignore_ascii_case("audio") => Self::Audio,
            kind if kind.eq_ignore_ascii_case("video") => Self::Video,
            _ => Self::Document,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Document => "document",
            Self::Audio => "audio",
            Self::Video => "video",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Media<'a> {
    pub kind: MediaKind,
    /// Empty if the client named none.
    pub mime: Text<'a>,
    pub source: Source<'a>,
    pub name: Option<Text<'a>>,
    /// How closely to look at an image.
    pub detail: Option<Text<'a>>,
    /// The answer should cite it.
    pub is_cited: bool,
    /// Where it stands in the request, for errors.
    pub origin: Json<'a>,
}

#[derive(Debug)]
pub(crate) enum Source<'a> {
    Base64(Text<'a>),
    Url(Text<'a>),
    Plain(Text<'a>),
}

impl<'a> Media<'a> {
    pub fn new(kind: MediaKind, mime: Text<'a>, source: Source<'a>, origin: Json<'a>) -> Self {
        Self { kind, mime, source, name: None, detail: None, is_cited: false, origin }
    }

    /// From a web address or a `data:` URL.
    pub fn at_url(kind: MediaKind, url: &'a str, origin: Json<'a>) -> Self {
        let (mime, source) = match media_type::read_data_url(url) {
            Some((mime, base64)) => (mime, Source::Base64(base64)),
            None => (Text::default(), Source::Url(Text::escaped(url))),
        };
        Self::new(kind, mime, source, origin)
    }

    pub fn write_url(&self, out: &mut Vec<u8>) {
        match &self.source {
            Source::Base64(data) if self.mime.is_empty() => out.base64(&[], data),
            Source::Base64(data) => out.base64(&["data:", self.mime.as_str(), ";base64,"], data),
            Source::Url(text) | Source::Plain(text) => out.text(text),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Call<'a> {
    /// Empty if the client gave none.
    pub id: Text<'a>,
    pub name: Text<'a>,
    pub namespace: Option<Text<'a>>,
    pub kind: CallKind,
    pub arguments: Arguments<'a>,
}

impl<'a> Call<'a> {
    pub fn new(id: Text<'a>, name: Text<'a>, arguments: Arguments<'a>) -> Self {
        Self { id, name, namespace: None, kind: CallKind::Function, arguments }
    }

    /// Writes a string: a custom tool's text, or arguments that are sure to parse as an object.
    pub fn write_input(&self, out: &mut Vec<u8>) {
        match &self.arguments {
            Arguments::Text(text) if self.kind == CallKind::Custom => out.text(text),
            Arguments::Text(text) if Document::is_sound_object(&text.decode()) => out.text(text),
            arguments => out.plain(&arguments.to_object()),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Arguments<'a> {
    Object(Raw<'a>),
    /// JSON inside a string, which may be blank or cut off; or a custom tool's free text.
    Text(Text<'a>),
}

impl<'a> Arguments<'a> {
    pub fn of(value: Json<'a>) -> Self {
        match value.kind() {
            Kind::Object => Self::Object(Raw::Given(value)),
            Kind::String | Kind::Null => Self::Text(value.as_text()),
            _ => Self::Text(Text::plain(value.raw())),
        }
    }

    /// Always an object: `{}` for blank text, and a wrapper around text that is not one.
    pub fn to_object(&self) -> Cow<'_, str> {
        let text = match self {
            Self::Object(raw) => return raw.as_str().into(),
            Self::Text(text) if text.is_blank() => return "{}".into(),
            Self::Text(text) => text,
        };
        match Document::parse(text.decode()) {
            Ok(document) if document.root().kind() == Kind::Object => document.into_text(),
            Ok(document) if document.root().kind() == Kind::Null => "{}".into(),
            _ => format!(r#"{{"raw_arguments":"{}"}}"#, text.as_str()).into(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct ToolResult<'a> {
    /// The call's id.
    pub id: Text<'a>,
    /// The tool's name; pairing fills it in from the call.
    pub name: Text<'a>,
    pub kind: CallKind,
    pub content: Vec<Block<'a>>,
    /// The content was a string, not a list of parts.
    pub bare: bool,
    pub is_error: Option<bool>,
    /// The object that `content` was read from, in a protocol whose results are objects.
    pub structured: Option<Json<'a>>,
}
