//! Builds the answer one part at a time, and tells the client's writer as it goes.

use crate::conversation::{Answer, Part, PartKind};
use crate::json::Text;
use crate::protocols::ReplyWriter;

#[derive(Debug)]
pub(super) struct Output {
    pub answer: Answer,
    pub writer: Box<dyn ReplyWriter>,
    pub bytes: Vec<u8>,
    /// The client gets events as they come, from the writer.
    pub is_live: bool,
    started: bool,
    is_open: bool,
}

impl Output {
    pub fn new(answer: Answer, writer: Box<dyn ReplyWriter>, is_live: bool) -> Self {
        Self { answer, writer, bytes: Vec::new(), is_live, started: false, is_open: false }
    }

    #[inline]
    pub fn open_part(&mut self) -> Option<&mut Part> {
        self.answer.parts.last_mut().filter(|_| self.is_open)
    }

    pub fn open(&mut self, kind: PartKind, body: Text<'static>) {
        self.close();
        self.start();
        self.is_open = true;
        self.answer.parts.push(Part { kind, body });
        self.tell(|writer, answer, part, out| writer.open(answer, part, out));
    }

    /// Continues the open part if it is of this kind, or else opens one.
    #[inline]
    pub fn write(&mut self, kind: PartKind, text: &Text<'_>) {
        let continues =
            self.open_part().is_some_and(|part| std::mem::discriminant(&part.kind) == std::mem::discriminant(&kind));
        if !continues {
            self.open(kind, Text::default());
        }
        self.append(text);
    }

    #[inline]
    pub fn append(&mut self, text: &Text<'_>) {
        if let Some(part) = self.open_part().filter(|_| !text.is_empty()) {
            part.body.push(text);
            self.tell(|writer, answer, part, out| writer.delta(answer, part, text.as_str(), out));
        }
    }

    pub fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.tell(|writer, answer, part, out| writer.close(answer, part, out));
        }
    }

    /// Goes back to where the first `parts` had ended. The client must have seen nothing of the others.
    pub fn rewind(&mut self, parts: usize) {
        self.answer.parts.truncate(parts);
        self.answer.citations.retain(|cited| cited.part < parts);
        self.answer.usage = None;
        self.answer.stop = None;
        self.is_open = false;
        self.bytes.clear();
    }

    pub fn finish(&mut self) {
        self.close();
        self.start();
        if self.is_live {
            self.writer.finish(&self.answer, &mut self.bytes);
        }
    }

    fn start(&mut self) {
        if self.is_live && !std::mem::replace(&mut self.started, true) {
            self.writer.start(&self.answer, &mut self.bytes);
        }
    }

    #[inline]
    fn tell(&mut self, call: impl FnOnce(&mut dyn ReplyWriter, &Answer, &Part, &mut Vec<u8>)) {
        if let Some(part) = self.answer.parts.last().filter(|_| self.is_live) {
            call(&mut *self.writer, &self.answer, part, &mut self.bytes);
        }
    }
}
