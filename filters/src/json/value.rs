//! A view of one JSON value.
//!
//! Requests are read with the methods that return a `Result`, which refuse a wrong type. Replies
//! are read with the others, which never fail: a surprise must not cost a paid answer.

use std::ops::Range;

use super::Text;
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value or key. A container's descendants follow it directly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    /// This node and its descendants.
    pub size: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a> {
    document: &'a str,
    /// This value's node and its descendants; empty for an absent value.
    nodes: &'a [Node],
}

impl<'a> Json<'a> {
    /// Reads as null.
    pub const ABSENT: Json<'static> = Json { document: "", nodes: &[] };

    pub(super) fn new(document: &'a str, nodes: &'a [Node]) -> Self {
        Self { document, nodes }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.nodes.first().map_or(Kind::Null, |node| node.kind)
    }

    #[inline]
    pub fn span(self) -> Range<usize> {
        self.nodes.first().map_or(0..0, |node| node.start as usize..node.end as usize)
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        if self.nodes.is_empty() { "null" } else { &self.document[self.span()] }
    }

    /// The value, unless it is null or absent.
    #[inline]
    pub fn present(self) -> Option<Self> {
        (self.kind() != Kind::Null).then_some(self)
    }

    /// Null, or an empty string, array or object.
    pub fn is_empty(self) -> bool {
        match self.kind() {
            Kind::Null => true,
            Kind::String => self.span().len() == 2,
            Kind::Array | Kind::Object => self.nodes.len() == 1,
            Kind::Bool | Kind::Number => false,
        }
    }

    #[inline]
    fn descendants(self, of: Kind) -> &'a [Node] {
        if self.kind() == of { &self.nodes[1..] } else { &[] }
    }

    #[inline]
    pub fn items(self) -> impl Iterator<Item = Json<'a>> + Clone {
        let mut rest = self.descendants(Kind::Array);
        std::iter::from_fn(move || {
            let (nodes, after) = rest.split_at_checked(rest.first()?.size as usize)?;
            rest = after;
            Some(Json { document: self.document, nodes })
        })
    }

    /// Keys are still escaped.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (&'a str, Json<'a>)> + Clone {
        let mut rest = self.descendants(Kind::Object);
        std::iter::from_fn(move || {
            let (key, values) = rest.split_first()?;
            let nodes = values.get(..values.first()?.size as usize)?;
            rest = &values[nodes.len()..];
            let key = &self.document[key.start as usize + 1..key.end as usize - 1];
            Some((key, Json { document: self.document, nodes }))
        })
    }

    #[inline]
    pub fn get(self, key: &str) -> Json<'a> {
        let mut at = if self.kind() == Kind::Object { 1 } else { self.nodes.len() };
        while let Some([name, value, ..]) = self.nodes.get(at..) {
            let next = at + 1 + value.size as usize;
            // A key's length is in the index, so most are ruled out without reading the text.
            if (name.end - name.start) as usize == key.len() + 2
                && self.document.as_bytes()[name.start as usize + 1..].starts_with(key.as_bytes())
            {
                return Json { document: self.document, nodes: &self.nodes[at + 1..next] };
            }
            at = next;
        }
        Json::ABSENT
    }

    pub fn has(self, key: &str) -> bool {
        self.get(key).present().is_some()
    }

    /// This value, or `other` if this one is null or absent.
    pub fn or(self, other: Self) -> Self {
        self.present().unwrap_or(other)
    }

    /// A string's contents, still escaped; empty for any other type.
    #[inline]
    pub fn word(self) -> &'a str {
        match self.nodes.first() {
            Some(node) if node.kind == Kind::String => &self.document[node.start as usize + 1..node.end as usize - 1],
            _ => "",
        }
    }

    /// A string; empty for any other type.
    #[inline]
    pub fn as_text(self) -> Text<'a> {
        Text::escaped(self.word())
    }

    #[inline]
    pub fn as_count(self) -> Option<u64> {
        if self.kind() != Kind::Number {
            return None;
        }
        self.raw().parse().ok().or_else(|| whole_number(self.raw()))
    }

    pub fn is_true(self) -> bool {
        self.raw() == "true"
    }

    /// A 400 about this value; its document adds the path.
    #[cold]
    pub fn error(self, message: impl Into<String>) -> Error {
        Error::invalid(message).at_address(self.raw().as_ptr().addr())
    }

    #[cold]
    pub fn expected(self, what: &str) -> Error {
        let found = match self.kind() {
            Kind::Array => "an array".into(),
            Kind::Object => "an object".into(),
            _ => format!("{:.40}", self.raw()),
        };
        self.error(format!("expected {what}, found {found}"))
    }

    fn of_kind(self, kind: Kind, what: &str) -> Result<Self, Error> {
        if self.kind() == kind { Ok(self) } else { Err(self.expected(what)) }
    }

    pub fn object(self) -> Result<Self, Error> {
        self.of_kind(Kind::Object, "an object")
    }

    pub fn array(self) -> Result<impl Iterator<Item = Json<'a>> + Clone, Error> {
        Ok(self.of_kind(Kind::Array, "an array")?.items())
    }

    /// Reads each item of an array.
    pub fn list<T>(self, mut read: impl FnMut(Json<'a>) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        // Most lists hold one block, and a vector that grows starts with room for four.
        let mut list = Vec::with_capacity(self.items().take(4096).count());
        for item in self.array()? {
            list.push(read(item)?);
        }
        Ok(list)
    }

    pub fn text(self) -> Result<Text<'a>, Error> {
        Ok(self.of_kind(Kind::String, "a string")?.as_text())
    }

    pub fn boolean(self) -> Result<bool, Error> {
        Ok(self.of_kind(Kind::Bool, "true or false")?.is_true())
    }

    pub fn count(self) -> Result<u64, Error> {
        self.as_count().ok_or_else(|| self.expected("a whole number, 0 or more"))
    }

    pub fn number(self) -> Result<f64, Error> {
        let number = self.of_kind(Kind::Number, "a number")?.raw().parse().ok();
        number.filter(|n: &f64| n.is_finite()).ok_or_else(|| self.expected("a finite number"))
    }

    pub fn require(self, key: &str) -> Result<Json<'a>, Error> {
        self.object()?.get(key).present().ok_or_else(|| self.error("this field is required").under(key))
    }

    /// Reads a member that may be null or absent.
    pub fn optional<T>(self, key: &str, read: impl FnOnce(Self) -> Result<T, Error>) -> Result<Option<T>, Error> {
        self.get(key).present().map(read).transpose()
    }
}

/// Some clients write 1024.0.
#[cold]
fn whole_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|n: &f64| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64)
}
