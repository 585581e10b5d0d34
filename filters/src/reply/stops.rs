//! Enforces the stop sequences that the provider would not take.

use crate::json::Text;

#[derive(Debug, Default)]
pub(super) struct StopFilter {
    /// The end of the text so far, which may be the start of a sequence.
    held: String,
    pub matched: Option<Text<'static>>,
}

impl StopFilter {
    /// The text that is now known to come before any sequence.
    pub fn pass(&mut self, text: &Text<'_>, stops: &[String]) -> Text<'static> {
        self.held.push_str(&text.decode());
        let found = stops.iter().filter_map(|stop| Some((self.held.find(stop)?, stop)));
        // A model stops at the sequence that ends first.
        if let Some((at, stop)) = found.min_by_key(|(at, stop)| at + stop.len()) {
            self.matched = Some(Text::plain(stop));
            self.held.truncate(at);
            return self.flush();
        }
        let longest = stops.iter().map(String::len).max().unwrap_or(0);
        let opens_a_stop =
            |&at: &usize| self.held.get(at..).is_some_and(|end| stops.iter().any(|stop| stop.starts_with(end)));
        let safe =
            (self.held.len().saturating_sub(longest)..self.held.len()).find(opens_a_stop).unwrap_or(self.held.len());
        Text::plain(self.held.drain(..safe).as_str())
    }

    pub fn flush(&mut self) -> Text<'static> {
        Text::plain(&std::mem::take(&mut self.held))
    }
}
