//! Takes reasoning out of an answer that opens with `<think>`, wherever the stream is split.

use crate::json::Text;

const OPENING: &str = "<think>";
const CLOSING: &str = "</think>";

#[derive(Debug, Default)]
pub(super) struct ThinkTags {
    state: State,
    /// What may yet turn out to be a tag.
    held: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Opening,
    Thinking,
    /// The white space after the closing tag is no part of the answer.
    Closed,
    Answering,
}

/// A piece of text, divided.
#[derive(Default)]
pub(super) struct Divided {
    pub thought: Text<'static>,
    pub answer: Text<'static>,
}

impl ThinkTags {
    pub fn is_over(&self) -> bool {
        self.state == State::Answering
    }

    /// Whether a reply's first text could be the start of the opening tag.
    pub fn may_open(text: &Text<'_>) -> bool {
        let text = text.decode();
        text.trim_start().starts_with(OPENING) || OPENING.starts_with(text.trim_start())
    }

    pub fn pass(&mut self, text: &Text<'_>) -> Divided {
        self.held.push_str(&text.decode());
        let mut divided = Divided::default();
        if self.state == State::Opening {
            // Bounded, so that endless white space is not searched again for each piece.
            let start = self.held.trim_start();
            match start.strip_prefix(OPENING) {
                Some(rest) => (self.state, self.held) = (State::Thinking, rest.to_owned()),
                None if OPENING.starts_with(start) && self.held.len() < 256 => return divided,
                None => self.state = State::Answering,
            }
        }
        if self.state == State::Thinking {
            let closed_at = self.held.find(CLOSING);
            let partial = (1..CLOSING.len()).rev().find(|length| self.held.ends_with(&CLOSING[..*length]));
            let end = closed_at.unwrap_or(self.held.len() - partial.unwrap_or(0));
            divided.thought = Text::plain(self.held.drain(..end).as_str());
            if closed_at.is_none() {
                return divided;
            }
            self.state = State::Closed;
            self.held = self.held.split_off(CLOSING.len());
        }
        if self.state == State::Closed {
            self.held = self.held.trim_start().to_owned();
            self.state = if self.held.is_empty() { State::Closed } else { State::Answering };
        }
        divided.answer = Text::plain(&std::mem::take(&mut self.held));
        divided
    }

    /// No more text comes, or something else comes first.
    pub fn flush(&mut self) -> Divided {
        let held = Text::plain(&std::mem::take(&mut self.held));
        match std::mem::replace(&mut self.state, State::Answering) {
            State::Thinking => Divided { thought: held, ..Divided::default() },
            _ => Divided { answer: held, ..Divided::default() },
        }
    }
}
