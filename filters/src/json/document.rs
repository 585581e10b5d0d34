//! A parsed JSON text from a client, and the paths within it that errors name.

use std::borrow::Cow;
use std::fmt::Write;

use super::index::Syntax;
use super::string::unicode_escape;
use super::{Index, Json, Kind};
use crate::Error;

#[derive(Debug)]
pub(crate) struct Document<'a> {
    text: Cow<'a, str>,
    index: Index,
}

impl<'a> Document<'a> {
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, Error> {
        let text = simdutf8::compat::from_utf8(bytes)
            .map_err(|error| Error::invalid(format!("the body is not UTF-8 (at byte {})", error.valid_up_to())))?;
        Self::parse(text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    /// Lone surrogates become U+FFFD, since providers refuse them. Escaped letters become plain,
    /// so that a key such as `mod\u0065l` cannot mean one thing to us and another upstream.
    pub fn parse(text: impl Into<Cow<'a, str>>) -> Result<Self, Error> {
        let text = text.into();
        let mut index = Index::default();
        if let Err(syntax) = index.parse(&text) {
            return Err(malformed(&text, &index, &syntax));
        }
        if index.odd_escapes.is_empty() {
            return Ok(Self { text, index });
        }
        let (mut mended, mut copied) = (String::with_capacity(text.len()), 0);
        for at in index.odd_escapes.into_iter().map(|at| at as usize) {
            mended.push_str(&text[copied..at]);
            mended.push(unicode_escape(text.as_bytes(), at).and_then(|(found, _)| found).unwrap_or('\u{fffd}'));
            copied = at + 6;
        }
        mended.push_str(&text[copied..]);
        Document::parse(mended)
    }

    /// Whether `text` is an object that `parse` would leave as it is.
    pub fn is_sound_object(text: &str) -> bool {
        let mut index = Index::default();
        index.parse(text).is_ok_and(|root| root.kind() == Kind::Object) && index.odd_escapes.is_empty()
    }

    pub fn root(&self) -> Json<'_> {
        Json::new(&self.text, &self.index.nodes)
    }

    pub fn into_text(self) -> Cow<'a, str> {
        self.text
    }

    /// Gives an error about one of this document's values its path. Readers track no paths, as
    /// they are needed only on failure.
    pub fn locate(&self, error: Error) -> Error {
        let offset = error.address().and_then(|address| address.checked_sub(self.text.as_ptr().addr()));
        match offset.filter(|&offset| offset < self.text.len()) {
            Some(offset) => error.located(&path_at(self.root(), offset)),
            None => error,
        }
    }
}

fn malformed(text: &str, index: &Index, syntax: &Syntax) -> Error {
    let before = &text.as_bytes()[..syntax.offset.min(text.len())];
    let line = memchr::memchr_iter(b'\n', before).count() + 1;
    let column = before.len() - memchr::memrchr(b'\n', before).map_or(0, |at| at + 1) + 1;
    let error = Error::invalid(format!("malformed JSON at line {line}, column {column}: {}", syntax.problem));
    match index.nodes.is_empty() {
        true => error,
        false => error.located(&path_at(Json::new(text, &index.nodes), before.len().saturating_sub(1))),
    }
}

fn path_at(mut value: Json<'_>, offset: usize) -> String {
    const MAX_LENGTH: usize = 200;
    let mut path = String::new();
    while path.len() < MAX_LENGTH {
        let holds = |child: &Json<'_>| child.span().contains(&offset);
        if let Some((key, child)) = value.members().find(|(_, child)| holds(child)) {
            let dot = if path.is_empty() { "" } else { "." };
            let _ = write!(path, "{dot}{key:.MAX_LENGTH$}");
            value = child;
        } else if value.kind() == Kind::Array
            && let Some((position, child)) = value.items().enumerate().find(|(_, child)| holds(child))
        {
            let _ = write!(path, "[{position}]");
            value = child;
        } else {
            break;
        }
    }
    path
}
