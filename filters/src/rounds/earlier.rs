//! The rounds that a request has had.

use crate::conversation::{Block, Content, Part, PartKind, Reasoning, Role, Turn};
use crate::json::Text;
use crate::reasoning::carrier;

/// A model that has been told this often that no searches are left is no longer offered any.
const MOST_REFUSALS: usize = 2;

/// What the model has said so far in answer to a request, and what its searches found.
#[derive(Clone, Debug, Default)]
pub struct Rounds {
    pieces: Vec<Piece>,
    pub(crate) count: usize,
    /// Failed ones too.
    pub(crate) searches: usize,
    /// The rounds in which it asked for more searches than it may have.
    pub(crate) refusals: usize,
}

/// As a client would send it back, so that the next round and the next turn are translated alike.
#[derive(Clone, Debug)]
enum Piece {
    Text(Text<'static>),
    Carrier(Text<'static>),
}

impl Rounds {
    /// In bytes.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|(Piece::Text(text) | Piece::Carrier(text))| text.as_str().len()).sum()
    }

    pub(crate) fn are_spent(&self) -> bool {
        self.refusals >= MOST_REFUSALS
    }

    pub(crate) fn add(&mut self, issuer: &str, part: &Part) {
        self.pieces.push(match part.kind {
            PartKind::Text | PartKind::Refusal => Piece::Text(part.body.clone()),
            PartKind::Reasoning { .. } => Piece::Carrier(carrier::pack(issuer, std::slice::from_ref(part))),
            _ => return,
        });
    }

    pub(crate) fn to_turn(&self) -> Turn<'_> {
        let blocks = self.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Block::text(Text::escaped(text.as_str())),
            Piece::Carrier(value) => {
                let opaque = Some(Text::escaped(value.as_str()));
                Content::Reasoning(Reasoning { opaque, ..Reasoning::default() }).into()
            }
        });
        Turn::new(Role::Assistant, blocks.collect())
    }
}
