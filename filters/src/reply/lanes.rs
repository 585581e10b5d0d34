//! Untangles calls that interleave: the open one streams, and whatever else comes waits its turn.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::take;

use super::output::Output;
use crate::conversation::{CallKind, PartKind};
use crate::json::{Document, Kind, Text, WriteJson};

#[derive(Debug, Default)]
pub(super) struct Lanes {
    open: Option<Lane>,
    waiting: VecDeque<Lane>,
    /// Each call's place in the order of arrival.
    places: BTreeMap<u64, usize>,
    /// How many lanes have ever waited and are no longer in `waiting`.
    released: usize,
}

#[derive(Debug)]
struct Lane {
    /// None for a part that is not a call.
    key: Option<u64>,
    kind: PartKind,
    /// Text that the client has not been given yet.
    held: Text<'static>,
    /// With one, the arguments are held until whole.
    rewrite: Option<Rewrite>,
    ended: bool,
}

/// How a call's arguments differ for the client.
#[derive(Debug)]
pub(super) enum Rewrite {
    /// It gets only this member.
    Unwrap(&'static str),
    /// It knows some members by other names.
    Rename(HashMap<String, String>),
}

impl Lanes {
    pub fn call(&mut self, key: u64, kind: PartKind, rewrite: Option<Rewrite>, output: &mut Output) {
        self.places.insert(key, self.released + self.waiting.len());
        self.enqueue(Lane { key: Some(key), kind, held: Text::default(), rewrite, ended: false }, output);
    }

    /// False if the call is over, so that the text is lost.
    #[inline]
    pub fn arguments(&mut self, key: u64, text: &Text<'_>, output: &mut Output) -> bool {
        match self.open.as_mut().filter(|lane| lane.key == Some(key)) {
            Some(lane) if lane.rewrite.is_some() => lane.held.push(text),
            Some(_) => output.append(text),
            None => match self.waiting_call(key) {
                Some(lane) => lane.held.push(text),
                // An unknown key belongs to a block that was skipped.
                None => return text.is_blank() || !self.places.contains_key(&key),
            },
        }
        true
    }

    /// Text or reasoning, which continues a part of its kind.
    #[inline]
    pub fn write(&mut self, kind: PartKind, text: &Text<'_>, output: &mut Output) {
        match self.waiting.back_mut() {
            None if self.open.is_none() => output.write(kind, text),
            Some(lane) if lane.key.is_none() && lane.kind == kind && !lane.ended => lane.held.push(text),
            _ => self.enqueue(
                Lane { key: None, kind, held: text.clone().into_owned(), rewrite: None, ended: false },
                output,
            ),
        }
    }

    /// A part that is whole already.
    pub fn insert(&mut self, kind: PartKind, body: Text<'static>, output: &mut Output) {
        self.enqueue(Lane { key: None, kind, held: body, rewrite: None, ended: true }, output);
    }

    pub fn has_open_call(&self) -> bool {
        self.open.is_some()
    }

    /// Ends the thought or search in progress as `settled`. Gives that back if there is none.
    pub fn settle(&mut self, settled: PartKind, output: &mut Output) -> Option<PartKind> {
        let is_alike = |kind: &PartKind| std::mem::discriminant(kind) == std::mem::discriminant(&settled);
        if let Some(lane) = self.waiting.back_mut().filter(|lane| is_alike(&lane.kind) && !lane.ended) {
            lane.kind = settled;
            lane.ended = true;
        } else if let Some(part) = output.open_part().filter(|part| is_alike(&part.kind)) {
            part.kind = settled;
            output.close();
        } else {
            return Some(settled);
        }
        None
    }

    pub fn end(&mut self, key: u64, output: &mut Output) {
        if let Some(lane) = self.waiting_call(key) {
            lane.ended = true;
        } else if self.open.as_ref().is_none_or(|lane| lane.key == Some(key)) {
            self.close_open(output);
            self.release(output);
        }
    }

    pub fn finish(&mut self, output: &mut Output) {
        self.waiting.iter_mut().for_each(|lane| lane.ended = true);
        self.close_open(output);
        self.release(output);
    }

    fn waiting_call(&mut self, key: u64) -> Option<&mut Lane> {
        self.waiting.get_mut(self.places.get(&key)?.checked_sub(self.released)?)
    }

    fn enqueue(&mut self, lane: Lane, output: &mut Output) {
        // Chat never says that a call is over, but whole JSON cannot go on.
        if self.waiting.is_empty() && self.open_call_is_whole(output) {
            self.close_open(output);
        }
        self.waiting.push_back(lane);
        self.release(output);
    }

    fn open_call_is_whole(&self, output: &mut Output) -> bool {
        let Some(lane) = &self.open else { return false };
        let so_far = output.open_part().map(|part| &part.body).filter(|_| lane.rewrite.is_none()).unwrap_or(&lane.held);
        Document::parse(so_far.decode()).is_ok_and(|arguments| arguments.root().kind() == Kind::Object)
    }

    fn release(&mut self, output: &mut Output) {
        while self.open.is_none()
            && let Some(mut lane) = self.waiting.pop_front()
        {
            self.released += 1;
            let (kind, ended) = (lane.kind.clone(), lane.ended);
            match kind {
                PartKind::Image { .. } => output.open(kind, take(&mut lane.held)),
                _ => output.open(kind, Text::default()),
            }
            if lane.rewrite.is_none() {
                output.append(&take(&mut lane.held));
            }
            self.open = lane.key.is_some().then_some(lane);
            if ended {
                self.close_open(output);
            }
        }
    }

    fn close_open(&mut self, output: &mut Output) {
        if let Some(lane) = self.open.take() {
            let takes_text = matches!(&lane.kind, PartKind::Call(call) if call.kind == CallKind::Custom);
            match &lane.rewrite {
                Some(Rewrite::Unwrap(member)) => output.append(&unwrapped(&lane.held, member, takes_text)),
                Some(Rewrite::Rename(names)) => output.append(&renamed(&lane.held, names)),
                None => {}
            }
            if !takes_text && output.open_part().is_some_and(|part| part.body.is_blank()) {
                output.append(&Text::escaped("{}"));
            }
        }
        output.close();
    }
}

/// One member of the arguments: its text, or its JSON. All of them, if they do not have it.
fn unwrapped(arguments: &Text<'static>, member: &str, as_text: bool) -> Text<'static> {
    let document = Document::parse(arguments.decode());
    let value = document.as_ref().ok().and_then(|document| document.root().members().find(|(key, _)| *key == member));
    match value {
        Some((_, value)) if as_text && value.kind() == Kind::String => value.as_text().into_owned(),
        Some((_, value)) => Text::plain(value.raw()),
        None => arguments.clone(),
    }
}

fn renamed(arguments: &Text<'static>, names: &HashMap<String, String>) -> Text<'static> {
    match Document::parse(arguments.decode()) {
        Ok(object) if object.root().kind() == Kind::Object => {
            Text::plain(&Vec::written(|out| out.renamed(object.root(), names)))
        }
        _ => arguments.clone(),
    }
}
