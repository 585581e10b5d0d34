//! Citations that come ahead of the text that they are about.

use crate::conversation::{Anchor, Citation, Event, Events};
use crate::json::Json;

/// Those of the open block.
#[derive(Debug, Default)]
pub(super) struct BlockCitations {
    citations: Vec<Citation>,
    /// Roughly what the reply's citations have taken so far.
    pub bytes: usize,
}

impl BlockCitations {
    /// `read` is what the protocol makes of `written`.
    pub fn keep(&mut self, written: Json<'_>, read: Option<Citation>, events: &mut dyn Events) {
        match read.filter(|_| !events.is_copied()) {
            Some(citation) => {
                self.bytes += size_of::<Citation>() + written.raw().len();
                self.citations.push(citation);
            }
            None => events.emit(Event::Unknown("citations")),
        }
    }

    /// The block has ended.
    pub fn release(&mut self, events: &mut dyn Events) {
        for citation in self.citations.drain(..) {
            events.emit(Event::Citation(Box::new(citation), Anchor::Block));
        }
    }
}
