//! Validates JSON and records the span of every value.

use super::string::{StringEnd, scan_string};
use super::value::{Json, Kind, Node};

/// Readers and schema rewriting recurse, so this bounds their stack too.
const MAX_DEPTH: usize = 256;
/// Bounds the index at 32 MB. A conversation of a million tokens has about a twentieth of this.
const MAX_VALUES: usize = 2_000_000;

#[derive(Debug)]
pub(crate) struct Syntax {
    pub offset: usize,
    pub problem: &'static str,
}

/// Reusable, so that a stream's events need no allocation.
#[derive(Debug)]
pub(crate) struct Index {
    pub(super) nodes: Vec<Node>,
    /// Offsets of `\u` escapes that [`super::Document`] rewrites.
    pub(super) odd_escapes: Vec<u32>,
    max_values: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self::with_limit(MAX_VALUES)
    }
}

impl Index {
    pub fn with_limit(max_values: usize) -> Self {
        Self { nodes: Vec::new(), odd_escapes: Vec::new(), max_values }
    }

    pub fn parse<'a>(&'a mut self, text: &'a str) -> Result<Json<'a>, Syntax> {
        self.nodes.clear();
        self.odd_escapes.clear();
        // Saves the first few doublings.
        self.nodes.reserve((text.len() / 8).min(4096));
        let bytes = text.as_bytes();
        if u32::try_from(bytes.len()).is_err() {
            return fail(0, "the document is larger than 4 GB");
        }
        let end = skip_space(bytes, self.value(bytes, 0, 0)?);
        if end < bytes.len() {
            return fail(end, "unexpected text after the JSON value");
        }
        Ok(Json::new(text, &self.nodes))
    }

    #[inline(always)]
    fn value(&mut self, bytes: &[u8], at: usize, depth: usize) -> Result<usize, Syntax> {
        let start = skip_space(bytes, at);
        let literal = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
        let (kind, end) = match bytes.get(start) {
            Some(b'"') => return self.string(bytes, start),
            Some(b'{') => return self.container(bytes, start, depth, Kind::Object),
            Some(b'[') => return self.container(bytes, start, depth, Kind::Array),
            Some(b't') => (Kind::Bool, literal(b"true")),
            Some(b'f') => (Kind::Bool, literal(b"false")),
            Some(b'n') => (Kind::Null, literal(b"null")),
            Some(_) => (Kind::Number, number_end(bytes, start)),
            None => return fail(start, "the JSON ends too early"),
        };
        let Some(end) = end else { return fail(start, "expected a value") };
        self.push(kind, start, end);
        Ok(end)
    }

    #[inline(always)]
    fn string(&mut self, bytes: &[u8], start: usize) -> Result<usize, Syntax> {
        match scan_string(bytes, start + 1, &mut self.odd_escapes) {
            StringEnd::Quote(at) => {
                self.push(Kind::String, start, at + 1);
                Ok(at + 1)
            }
            StringEnd::Invalid(at, problem) => fail(at, problem),
        }
    }

    fn container(&mut self, bytes: &[u8], start: usize, depth: usize, kind: Kind) -> Result<usize, Syntax> {
        if depth == MAX_DEPTH {
            return fail(start, "nesting is deeper than the limit of 256 levels");
        }
        let first = self.nodes.len();
        self.push(kind, start, start);
        let end = self.entries(bytes, start + 1, depth + 1, kind);
        // Closed on failure too, so that the error can name its path.
        let size = (self.nodes.len() - first) as u32;
        self.nodes[first].size = size;
        self.nodes[first].end = *end.as_ref().unwrap_or(&bytes.len()) as u32;
        end
    }

    #[inline]
    fn entries(&mut self, bytes: &[u8], at: usize, depth: usize, kind: Kind) -> Result<usize, Syntax> {
        let closer = if kind == Kind::Object { b'}' } else { b']' };
        let mut at = skip_space(bytes, at);
        if bytes.get(at) == Some(&closer) {
            return Ok(at + 1);
        }
        loop {
            if self.nodes.len() >= self.max_values {
                return fail(at, "the document holds more values than the limit");
            }
            if kind == Kind::Object {
                at = skip_space(bytes, at);
                if bytes.get(at) != Some(&b'"') {
                    return fail(at, "expected a key in double quotes");
                }
                at = skip_space(bytes, self.string(bytes, at)?);
                if bytes.get(at) != Some(&b':') {
                    return fail(at, "expected a colon");
                }
                at += 1;
            }
            at = skip_space(bytes, self.value(bytes, at, depth)?);
            match bytes.get(at) {
                Some(b',') => at += 1,
                Some(&byte) if byte == closer => return Ok(at + 1),
                Some(_) => return fail(at, "expected a comma or a closing bracket"),
                None => return fail(at, "the JSON ends too early"),
            }
        }
    }

    #[inline]
    fn push(&mut self, kind: Kind, start: usize, end: usize) {
        self.nodes.push(Node { start: start as u32, end: end as u32, size: 1, kind });
    }
}

#[cold]
fn fail<T>(offset: usize, problem: &'static str) -> Result<T, Syntax> {
    Err(Syntax { offset, problem })
}

#[inline]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

pub(super) fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let whole = start + usize::from(bytes[start] == b'-');
    let mut at = if bytes.get(whole) == Some(&b'0') { whole + 1 } else { digits(whole)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}
