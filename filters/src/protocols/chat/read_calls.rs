//! Tells which call a fragment of `tool_calls` belongs to. Servers differ: some put every call at index 0, some
//! give no ids or the same one, and some repeat the id and the name on each fragment.

use std::collections::BTreeMap;

use super::arguments::Arguments;
use super::names::EXTRA_CONTENT;
use crate::conversation::{CallKind, Event, Events, Form};
use crate::json::{Json, Kind, Text, WriteJson};

#[derive(Debug, Default)]
pub(super) struct Calls {
    /// A call's key is its place here.
    all: Vec<Call>,
    latest_at_index: BTreeMap<u64, usize>,
    latest_with_id: BTreeMap<String, usize>,
    /// Arguments that came ahead of their call's name, by index.
    early: BTreeMap<u64, Text<'static>>,
    held_bytes: usize,
    /// How many calls have nothing held back.
    finished: usize,
}

#[derive(Debug, Default)]
struct Call {
    id: String,
    name: String,
    arguments: Arguments,
}

/// A fragment as OpenAI would have sent it.
struct NormalizedFragment<'a> {
    source: Json<'a>,
    place: usize,
    /// The id that the client gets, if the fragment opens its call.
    id: Option<String>,
    has_name: bool,
    arguments: Text<'a>,
}

impl Calls {
    /// In a reply that is copied, irregular fragments are rewritten, since SDKs join them blindly.
    pub fn read(&mut self, fragments: Json<'_>, is_whole: bool, events: &mut dyn Events) {
        let mut regular = Vec::new();
        for fragment in fragments.items() {
            let read = self.read_fragment(fragment, is_whole, events);
            regular.extend(read.filter(|_| events.is_copied()));
        }
        let is_unchanged =
            regular.len() == fragments.items().count() && regular.iter().all(|it| it.is_as_sent(is_whole));
        if events.is_copied() && !is_unchanged {
            let json = Vec::written(|out| out.list(&regular, |out, fragment| fragment.write(is_whole, out)));
            events.emit(Event::Amend(fragments, json));
        }
    }

    /// None for a fragment that is held until its call has a name.
    fn read_fragment<'a>(
        &mut self,
        fragment: Json<'a>,
        is_whole: bool,
        events: &mut dyn Events,
    ) -> Option<NormalizedFragment<'a>> {
        let kind = if fragment.has("custom") { CallKind::Custom } else { CallKind::Function };
        let index = fragment.get("index").as_count().unwrap_or(0);
        let (id, name, input) = parts(fragment);
        let mut text = if input.kind() == Kind::Object { Text::plain(input.raw()) } else { input.as_text() };

        let mut client_id = None;
        let place = match self.find(index, id.word()).filter(|_| !is_whole).map(|place| (place, &self.all[place])) {
            Some((place, call)) if name.is_empty() || call.goes_on(id.word(), name.word(), &text) => place,
            Some((place, call)) if call.awaits_more_name(id.word()) => {
                events.emit(Event::Untranslatable("a tool's name in several pieces"));
                return Some(NormalizedFragment { source: fragment, place, id: None, has_name: true, arguments: text });
            }
            _ if name.is_empty() => {
                self.hold(index, &text);
                return None;
            }
            _ => {
                let place = self.open(fragment, index, kind, events);
                client_id = Some(events.last_call_id().to_owned());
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
        if call.arguments.is_empty() && kind == CallKind::Function && text.as_str() == "null" {
            text = Text::escaped("{}");
        }
        self.held_bytes += text.as_str().len();
        let is_joined = !is_whole && kind == CallKind::Function && !text.is_empty();
        let new = is_joined.then(|| call.arguments.add(&text)).flatten();
        events.emit(Event::Arguments { key, text: new.clone().unwrap_or_else(|| Text::escaped(text.as_str())) });
        if is_whole {
            events.emit(Event::End { key });
        }
        let arguments = new.filter(|_| !call.arguments.is_placeholder()).unwrap_or(text);
        Some(NormalizedFragment { source: fragment, place, has_name: client_id.is_some(), id: client_id, arguments })
    }

    /// Passes on the arguments that were held back.
    pub fn finish(&mut self, events: &mut dyn Events) {
        let unfinished = std::mem::replace(&mut self.finished, self.all.len())..self.all.len();
        unfinished.for_each(|place| self.finish_call(place, events));
    }

    fn finish_call(&mut self, place: usize, events: &mut dyn Events) {
        let arguments = &mut self.all[place].arguments;
        let was_copied = arguments.is_placeholder();
        let Some(text) = arguments.finish().filled() else { return };
        if !was_copied {
            let function = format!(r#""index":{place},"function":{{"arguments":"{}"}}"#, text.as_str());
            events.emit(Event::Supply(format!(r#""delta":{{"tool_calls":[{{{function}}}]}}"#)));
        }
        events.emit(Event::Arguments { key: place as u64, text });
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn is_cut_short(&self) -> bool {
        self.all.iter().any(|call| call.arguments.is_cut_short())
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

    fn open(&mut self, fragment: Json<'_>, index: u64, kind: CallKind, events: &mut dyn Events) -> usize {
        let place = self.all.len();
        if self.all.last().is_some_and(|call| call.arguments.is_placeholder()) {
            self.finish_call(place - 1, events);
        }
        if let Some(earlier) = self.latest_at_index.insert(index, place) {
            self.finish_call(earlier, events);
        }
        let (id, name, _) = parts(fragment);
        self.held_bytes += 2 * (size_of::<Call>() + id.word().len()) + name.word().len();
        self.all.push(Call { id: id.word().into(), name: name.word().into(), ..Call::default() });
        self.latest_with_id.insert(id.word().into(), place);

        if let Some(signature) = fragment.get(EXTRA_CONTENT).get("google").get("thought_signature").as_text().filled() {
            events.emit(Event::Signature(signature, Form::OnCall));
        }
        events.emit(Event::Call { key: place as u64, id, name: name.as_text(), namespace: None, kind });
        place
    }

    fn hold(&mut self, index: u64, text: &Text<'_>) {
        if !text.is_empty() {
            self.held_bytes += size_of::<Call>() + text.as_str().len();
            self.early.entry(index).or_default().push(text);
        }
    }
}

/// A fragment's id, name and input.
fn parts(fragment: Json<'_>) -> (Json<'_>, Json<'_>, Json<'_>) {
    let details = fragment.get("function").or(fragment.get("custom"));
    (fragment.get("id"), details.get("name"), details.get("arguments").or(details.get("input")))
}

impl Call {
    /// Whether a fragment that has a name only repeats it.
    fn goes_on(&self, id: &str, name: &str, text: &Text<'_>) -> bool {
        let replaces_placeholder = self.arguments.is_placeholder() && !id.is_empty() && id == self.id;
        let starts_over = self.arguments.starts_over(text) && !replaces_placeholder;
        let has_no_other_id = id.is_empty() || id == self.id || (self.id.is_empty() && self.arguments.is_empty());
        name == self.name && has_no_other_id && !starts_over
    }

    /// A server that gives ids would give a new call one too.
    fn awaits_more_name(&self, id: &str) -> bool {
        id.is_empty() && !self.id.is_empty() && self.arguments.is_empty()
    }
}

impl NormalizedFragment<'_> {
    fn is_as_sent(&self, is_whole: bool) -> bool {
        let (id, name, input) = parts(self.source);
        let is_in_place = is_whole || self.source.get("index").as_count() == Some(self.place as u64);
        let has_its_head = match &self.id {
            Some(client_id) => id.word() == client_id && self.source.has("type"),
            None => id.is_empty() && (name.is_empty() || self.has_name),
        };
        is_in_place && has_its_head && input.kind() != Kind::Object && input.word() == self.arguments.as_str()
    }

    fn write(&self, is_whole: bool, out: &mut Vec<u8>) {
        let (kind, input) = if self.source.has("custom") { ("custom", "input") } else { ("function", "arguments") };
        let write_others = |holder: Json<'_>, written: &[&str], out: &mut Vec<u8>| {
            let others = holder.members().filter(|(key, _)| !written.contains(key));
            others.for_each(|(key, value)| out.key(key).raw(value.raw()));
        };
        out.object(|out| {
            out.optional("index", (!is_whole).then_some(self.place as u64), Vec::count);
            out.optional("id", self.id.as_deref(), Vec::word);
            out.optional("type", self.id.as_ref().map(|_| kind), Vec::word);
            out.key(kind).object(|out| {
                out.optional("name", self.has_name.then(|| parts(self.source).1.word()), Vec::word);
                out.key(input).text(&self.arguments);
                write_others(self.source.get(kind), &["name", input], out);
            });
            write_others(self.source, &["index", "id", "type", kind], out);
        });
    }
}
