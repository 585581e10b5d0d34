//! Tells which call a fragment of `tool_calls` belongs to. Servers differ: some put every call at index 0, some
//! give no ids or the same one, and some repeat the id and the name on each fragment.

use std::collections::BTreeMap;

use crate::conversation::{CallKind, Event, Events};
use crate::json::{Json, Kind, Quoting, Text};

#[derive(Debug, Default)]
pub(super) struct Calls {
    /// A call's key is its place here.
    all: Vec<Call>,
    latest_at_index: BTreeMap<u64, usize>,
    latest_with_id: BTreeMap<String, usize>,
    /// Arguments that came ahead of their call's name, by index.
    early: BTreeMap<u64, Text<'static>>,
    held_bytes: usize,
}

#[derive(Debug, Default)]
struct Call {
    id: String,
    name: String,
    /// The last byte of its arguments so far.
    last_byte: Option<u8>,
    quoting: Quoting,
}

impl Calls {
    pub fn read(&mut self, fragment: Json<'_>, is_whole: bool, events: &mut dyn Events) {
        let kind = if fragment.has("custom") { CallKind::Custom } else { CallKind::Function };
        let details = fragment.get("function").or(fragment.get("custom"));
        let (index, id, name) =
            (fragment.get("index").as_count().unwrap_or(0), fragment.get("id"), details.get("name"));
        let input = details.get("arguments").or(details.get("input"));
        let mut text = if input.kind() == Kind::Object { Text::plain(input.raw()) } else { input.as_text() };

        let place = match self.find(index, id.word()).filter(|_| !is_whole).map(|place| (place, &self.all[place])) {
            Some((place, call)) if name.is_empty() || call.goes_on(id.word(), name.word(), &text) => place,
            Some((_, call)) if call.awaits_more_name(id.word()) => {
                return events.emit(Event::Untranslatable("a tool's name in several pieces"));
            }
            _ if name.is_empty() => return self.hold(index, &text),
            _ => {
                let place = self.open(index, id.word(), name.word());
                events.emit(Event::Call { key: place as u64, id, name: name.as_text(), namespace: None, kind });
                if let Some(mut early) = self.early.remove(&index) {
                    early.push(&text);
                    text = early;
                }
                place
            }
        };
        let (key, call) = (place as u64, &mut self.all[place]);
        if call.id.is_empty() {
            call.id = id.word().into();
        }
        // Groq writes `null` for no arguments.
        let says_none = call.last_byte.is_none() && kind == CallKind::Function && text.as_str() == "null";
        if !text.is_empty() && !says_none {
            call.last_byte = text.as_str().bytes().last();
            if !is_whole {
                call.quoting.advance(&text);
            }
            events.emit(Event::Arguments { key, text });
        }
        if is_whole {
            events.emit(Event::End { key });
        }
    }

    pub fn has_nameless(&self) -> bool {
        !self.early.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// The latest call at `index`, unless the id names another.
    fn find(&mut self, index: u64, id: &str) -> Option<usize> {
        let latest = self.latest_at_index.get_mut(&index)?;
        if !id.is_empty() && self.all[*latest].id != id {
            *latest = self.latest_with_id.get(id).copied().unwrap_or(*latest);
        }
        Some(*latest)
    }

    fn open(&mut self, index: u64, id: &str, name: &str) -> usize {
        let place = self.all.len();
        self.held_bytes += 2 * (size_of::<Call>() + id.len()) + name.len();
        self.all.push(Call { id: id.into(), name: name.into(), ..Call::default() });
        self.latest_at_index.insert(index, place);
        self.latest_with_id.insert(id.into(), place);
        place
    }

    fn hold(&mut self, index: u64, text: &Text<'_>) {
        if !text.is_empty() {
            self.held_bytes += size_of::<Call>() + text.as_str().len();
            self.early.entry(index).or_default().push(text);
        }
    }
}

impl Call {
    /// Whether a fragment that has a name only repeats it.
    fn goes_on(&self, id: &str, name: &str, text: &Text<'_>) -> bool {
        let starts_over = self.last_byte == Some(b'}') && !self.quoting.is_in_string && text.as_str().starts_with('{');
        let has_no_other_id = id.is_empty() || id == self.id || (self.id.is_empty() && self.last_byte.is_none());
        name == self.name && has_no_other_id && !starts_over
    }

    /// A server that gives ids would give a new call one too.
    fn awaits_more_name(&self, id: &str) -> bool {
        id.is_empty() && !self.id.is_empty() && self.last_byte.is_none()
    }
}
