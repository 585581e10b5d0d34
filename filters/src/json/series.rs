//! Indexes the events of a stream, each from the one before.
//!
//! Most events repeat the last one but for a piece of text and a counter or two. Comparing bytes is far cheaper than
//! parsing them, so only the strings and numbers that differ are read again.

use fearless_simd::{Level, dispatch, prelude::*, u8x16};

use super::index::{Syntax, number_end};
use super::string::{StringEnd, scan_string};
use super::value::Node;
use super::{Index, Json, Kind};

/// An open stream keeps small buffers only.
const MAX_KEPT: usize = 2048;
/// Each difference moves the nodes behind it, so with many a fresh parse is cheaper.
const MAX_DIFFERENCES: usize = 6;

#[derive(Debug, Default)]
pub(crate) struct Series {
    index: Index,
    /// The text that `index` describes; empty if there is none.
    previous: Vec<u8>,
}

impl Series {
    pub fn parse<'a>(&'a mut self, text: &'a str) -> Result<Json<'a>, Syntax> {
        let follows = self.follow(text.as_bytes()).is_some();
        self.previous.clear();
        if !follows {
            self.index.parse(text)?;
        }
        if text.len() < MAX_KEPT {
            self.previous.extend_from_slice(text.as_bytes());
        }
        Ok(Json::new(text, &self.index.nodes))
    }

    /// Whether it is small enough to keep until the next event.
    pub fn is_reusable(&self) -> bool {
        !self.previous.is_empty()
    }

    /// Moves the index over to `text`. Fails, and spoils the index, unless only strings and numbers differ.
    fn follow(&mut self, text: &[u8]) -> Option<()> {
        if self.previous.is_empty() || text.len() >= MAX_KEPT {
            return None;
        }
        let Index { nodes, odd_escapes, .. } = &mut self.index;
        odd_escapes.clear();
        let (mut old_at, mut at) = (0, 0);
        for _ in 0..=MAX_DIFFERENCES {
            let same = common_length(&self.previous[old_at..], &text[at..]);
            old_at += same;
            at += same;
            if old_at == self.previous.len() && at == text.len() {
                return Some(());
            }
            let position = nodes.partition_point(|node| node.start as usize <= at).checked_sub(1)?;
            let (start, old_end) = (nodes[position].start as usize, nodes[position].end as usize);
            let end = match nodes[position].kind {
                Kind::String if start < at && at < old_end => match scan_string(text, start + 1, odd_escapes) {
                    StringEnd::Quote(quote) => quote + 1,
                    StringEnd::Invalid(..) => return None,
                },
                Kind::Number if at <= old_end && start < text.len() => number_end(text, start)?,
                _ => return None,
            };
            move_end(nodes, position, end as u32);
            old_at += old_end - at;
            at = end;
        }
        None
    }
}

/// Ends one string or number elsewhere, and with it the containers around it and the nodes behind it.
fn move_end(nodes: &mut [Node], position: usize, end: u32) {
    let old_end = nodes[position].end;
    let shift = end.wrapping_sub(old_end);
    if shift == 0 {
        return;
    }
    let (before, behind) = nodes.split_at_mut(position + 1);
    for node in before.iter_mut().filter(|node| node.end >= old_end) {
        node.end = node.end.wrapping_add(shift);
    }
    for node in behind {
        node.start = node.start.wrapping_add(shift);
        node.end = node.end.wrapping_add(shift);
    }
}

/// The length of the prefix that both share.
#[inline]
fn common_length(left: &[u8], right: &[u8]) -> usize {
    let mut length = 0;
    for (left, right) in left.as_chunks::<16>().0.iter().zip(right.as_chunks::<16>().0) {
        let same = dispatch!(Level::baseline(), simd => {
            u8x16::from_slice(simd, left).simd_eq(u8x16::from_slice(simd, right)).to_bitmask()
        });
        if same != 0xFFFF {
            return length + same.trailing_ones() as usize;
        }
        length += 16;
    }
    length + left[length..].iter().zip(&right[length..]).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENTS: [&str; 4] = [
        r#"{"id":"a","n":12,"choices":[{"index":0,"delta":{"content":"é \"x\" \u00e9"},"stop":null}],"pad":"abc"}"#,
        r#" [1, -2.5e3 ,"", true,{"a":[]},0]  "#,
        r#""text""#,
        "17",
    ];
    const PIECES: [&str; 16] =
        ["", "\"", "\\", "\\n", "é", "0", "19", "-", ".5", "e", ",", ":", "}", "[", " ", "a word that fills one block"];

    fn spans(parsed: Result<Json<'_>, Syntax>) -> String {
        format!("{parsed:?}")
    }

    #[test]
    fn every_edit_gives_what_a_fresh_parse_gives() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut series, mut followed) = (Series::default(), 0);
        for _ in 0..30_000 {
            let event = random.choice(EVENTS).unwrap();
            let mut edited = event.to_owned();
            for _ in 0..random.usize(..4) {
                let start = edited.floor_char_boundary(random.usize(..=edited.len()));
                let end = edited.floor_char_boundary(start + random.usize(..3));
                edited.replace_range(start..end, random.choice(PIECES).unwrap());
            }
            for text in [event, &edited, event] {
                assert_eq!(spans(series.parse(text)), spans(Index::default().parse(text)), "{edited}");
            }
            followed += usize::from(edited != event && series.follow(edited.as_bytes()).is_some());
            series.previous.clear();
        }
        assert!(followed > 2000, "{followed}");
    }
}
