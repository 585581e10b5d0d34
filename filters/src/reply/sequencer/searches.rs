//! The provider's web searches, and the places in the answer that its citations are for.

use std::mem::take;
use std::ops::Range;

use super::cited_text::CitedText;
use super::state::{PART_BYTES, Sequencer};
use crate::conversation::{Anchor, Citation, Cited, PartKind, Search};
use crate::json::Text;
use crate::{Api, Protocol};

/// Placing a citation may read the text so far, so both are bounded, far above any real answer.
const MAX_CITATIONS: usize = 1000;
const MAX_CITED_TEXT: usize = 1 << 20;

impl Sequencer {
    pub(super) fn search(&mut self, search: Box<Search>) {
        if !self.makes_room_for(&search) {
            return;
        }
        // Claude Code asks for a search alone, and takes its links from the results and never from citations.
        let needs_pages = self.setup.plan.only_searches && self.setup.protocol.unwrapped() == Protocol::Messages;
        let hides_pages = search.pages.is_empty() && search.failure.is_none() && search.id.is_empty();
        let searches = self.searches.get_or_insert_default();
        searches.has_pages |= !search.pages.is_empty();
        if needs_pages && hides_pages && self.output.is_live && !searches.has_pages {
            return searches.waiting.push(*search);
        }
        self.lanes.insert(PartKind::Search(search), Text::default(), &mut self.output);
    }

    /// False if the search is not for the client.
    fn makes_room_for(&mut self, search: &Search) -> bool {
        self.has_content = true;
        self.parts_seen += search.size() / PART_BYTES;
        if self.relays || self.stops.matched.is_some() || !self.count_part() {
            return false;
        }
        self.searches.get_or_insert_default();
        // Some Chat models always search. A client that offered no tool takes the first block for the answer.
        if self.setup.api == Api::Chat && !self.setup.plan.offers_search && self.client_reads_blocks() {
            self.degradations.dropped("web_search");
            return false;
        }
        self.flush_text();
        true
    }

    pub(super) fn client_reads_blocks(&self) -> bool {
        matches!(self.setup.protocol.unwrapped(), Protocol::Messages | Protocol::Converse)
    }

    /// True if the open text stays open for now.
    pub(super) fn puts_off_end(&mut self) -> bool {
        let Some(searches) = &mut self.searches else { return false };
        let is_text = self.output.open_part().is_some_and(|part| part.kind == PartKind::Text);
        searches.block_has_ended = is_text && !self.lanes.has_open_call();
        searches.block_has_ended
    }

    /// Providers cut a sentence into blocks where its citations change. Other clients get it in one piece.
    #[cold]
    pub(super) fn continue_cited_text(&mut self) {
        let (reads_blocks, last) = (self.client_reads_blocks(), self.output.answer.parts.len().saturating_sub(1));
        let Some(searches) = &mut self.searches else { return };
        if !take(&mut searches.block_has_ended) {
            return;
        }
        match self.output.open_part().filter(|part| part.kind == PartKind::Text) {
            Some(_) if reads_blocks => self.output.close(),
            Some(part) if self.output_bytes <= MAX_CITED_TEXT => {
                searches.texts.resize_with(last + 1, CitedText::default);
                searches.texts[last].start_block(part.body.as_str());
            }
            _ => {}
        }
    }

    pub(super) fn cite(&mut self, citation: Citation, anchor: Anchor<'_>) {
        self.has_content = true;
        if self.relays {
            return;
        }
        self.flush_text();
        self.searches.get_or_insert_default();
        let texts = [&citation.quote, &citation.page.url, &citation.page.title, &citation.page.opaque];
        self.parts_seen += texts.iter().map(|text| text.as_str().len()).sum::<usize>() / PART_BYTES;
        let has_room = self.count_part() && self.output.answer.citations.len() < MAX_CITATIONS;
        let has_a_form = !citation.page.url.is_empty() || self.setup.protocol != Protocol::Chat;
        let is_placeable = has_room && has_a_form && self.output_bytes <= MAX_CITED_TEXT;
        let Some((part, bytes)) = is_placeable.then(|| self.place(&anchor)).flatten() else {
            return self.degradations.dropped("citations");
        };
        let text = &mut self.searches.get_or_insert_default().texts[part];
        let characters = text.character_at(bytes.start)..text.character_at(bytes.end);
        self.output.answer.citations.push(Cited { citation, part, bytes, characters });
    }

    /// A part, and a range of its decoded text.
    fn place(&mut self, anchor: &Anchor<'_>) -> Option<(usize, Range<usize>)> {
        let writes_at_end = !self.output.is_live || matches!(self.setup.protocol, Protocol::Chat | Protocol::Gemini);
        let is_open = self.output.open_part().is_some();
        let parts = &self.output.answer.parts;
        let can_change = |at: usize| writes_at_end || (is_open && at + 1 == parts.len());
        let mut of_text = (0..parts.len()).filter(|at| parts[*at].kind == PartKind::Text);
        let last = of_text.next_back().filter(|at| can_change(*at))?;
        let texts = &mut self.searches.get_or_insert_default().texts;
        texts.resize_with(parts.len(), CitedText::default);

        let text = &mut texts[last];
        text.catch_up(parts[last].body.as_str());
        let (block, end) = (text.block_start, text.as_str().len());
        Some(match anchor {
            Anchor::Block => (last, block.byte..end),
            Anchor::Characters(range) => {
                let byte = |count: u64| text.byte_at(block.character.saturating_add(count as usize));
                (last, byte(range.start.min(range.end))..byte(range.end))
            }
            Anchor::Words(words, about) => {
                let (words, mut before) = (words.decode(), 0);
                let found = of_text.chain([last]).filter_map(|at| {
                    texts[at].catch_up(parts[at].body.as_str());
                    let (text, offset) = (texts[at].as_str(), before);
                    before += text.len() as u64;
                    let start = nearest(text, &words, about.saturating_sub(offset)).filter(|_| can_change(at))?;
                    Some(((offset + start as u64).abs_diff(*about), at, start))
                });
                match found.min() {
                    Some((_, at, start)) => (at, start..start + words.len()),
                    None => (last, end..end),
                }
            }
        })
    }

    /// Gives the last search the cited pages that none has listed, and counts the searches.
    pub(super) fn settle_searches(&mut self) {
        // A server may give the count alone.
        self.output.answer.search_count = self.usage_details.searches;
        let Some(searches) = &mut self.searches else { return };
        let answer = &mut self.output.answer;
        let mut waiting = take(&mut searches.waiting);
        let unlisted = answer.unlisted_pages();
        let unsent = answer.parts.iter_mut().rev().filter(|_| !self.output.is_live);
        let mut unsent = unsent.filter_map(|part| match &mut part.kind {
            PartKind::Search(search) => Some(&mut **search),
            _ => None,
        });
        if let Some(last) = waiting.last_mut().or(unsent.next()).filter(|it| it.pages.is_empty() && it.id.is_empty()) {
            last.pages = unlisted;
        }
        for search in waiting {
            self.lanes.insert(PartKind::Search(Box::new(search)), Text::default(), &mut self.output);
        }
        let shown = self.output.answer.searches().filter(|search| search.failure.is_none()).count();
        self.output.answer.search_count = self.usage_details.searches.max(shown as u64);
    }
}

/// Where `words` stand closest to the byte `about`.
fn nearest(text: &str, words: &str, about: u64) -> Option<usize> {
    if text.get(about as usize..).is_some_and(|rest| rest.starts_with(words)) {
        return Some(about as usize);
    }
    text.match_indices(words).map(|(start, _)| start).min_by_key(|start| (*start as u64).abs_diff(about))
}
