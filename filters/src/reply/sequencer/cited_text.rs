//! The text of a part as citations count it: decoded, in bytes and in characters.

use crate::json::Text;

/// Citations mostly come in the order of their text, so each look-up starts where the last one ended.
#[derive(Debug, Default)]
pub(super) struct CitedText {
    text: String,
    /// How much of the escaped text has been decoded.
    read: usize,
    last_look_up: Offset,
    /// Of the provider's latest block.
    pub block_start: Offset,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Offset {
    pub byte: usize,
    pub character: usize,
}

impl CitedText {
    /// Decodes what has been added to the part since the last call.
    pub fn catch_up(&mut self, escaped: &str) {
        if let Some(added) = escaped.get(self.read..) {
            self.text.push_str(&Text::escaped(added).decode());
            self.read = escaped.len();
        }
    }

    /// What is added from now on is a new block.
    pub fn start_block(&mut self, escaped: &str) {
        self.catch_up(escaped);
        self.block_start = Offset { byte: self.text.len(), character: self.character_at(self.text.len()) };
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How many characters come before `byte`.
    pub fn character_at(&mut self, byte: usize) -> usize {
        let from = self.last_look_up;
        let character = match byte >= from.byte {
            true => from.character + self.text[from.byte..byte].chars().count(),
            false => from.character - self.text[byte..from.byte].chars().count(),
        };
        self.last_look_up = Offset { byte, character };
        character
    }

    /// Where a character starts, or else the end of the text.
    pub fn byte_at(&self, character: usize) -> usize {
        let from = self.last_look_up;
        let found = match character.checked_sub(from.character) {
            Some(ahead) => self.text[from.byte..].char_indices().nth(ahead).map(|(at, _)| from.byte + at),
            None => self.text[..from.byte].char_indices().nth_back(from.character - character - 1).map(|(at, _)| at),
        };
        found.unwrap_or(self.text.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_right_in_any_order_while_the_text_grows() {
        let (mut cited, mut escaped, mut random) = (CitedText::default(), String::new(), fastrand::Rng::with_seed(1));
        for _ in 0..500 {
            escaped.push_str(["word ", r"\n", "é", r"\ud83d\ude00", "🗣"][random.usize(..5)]);
            cited.catch_up(&escaped);
            let text = Text::escaped(escaped.as_str()).decode().into_owned();
            let character = random.usize(..text.chars().count() + 3);
            let byte = text.char_indices().nth(character).map_or(text.len(), |(at, _)| at);
            assert_eq!(cited.byte_at(character), byte);
            assert_eq!(cited.character_at(byte), text[..byte].chars().count());
        }
    }
}
