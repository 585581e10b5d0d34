//! Text that cannot go out until the reply is over: it must be JSON, or it is a summary.

use super::Plan;
use crate::Error;
use crate::conversation::{Answer, Degradations, PartKind, Stop};
use crate::json::{Document, Text};

#[derive(Debug, Default)]
pub(super) struct HeldText {
    pub text: Text<'static>,
    /// The stand-in tool was called, and its input is the answer.
    pub is_superseded: bool,
}

impl HeldText {
    /// The part to add, if any. Prose is never passed off as the JSON that the client asked for.
    pub fn release(
        self,
        plan: &Plan,
        answer: &Answer,
        stop: &Stop,
        degradations: &mut Degradations,
    ) -> Result<Option<(PartKind, Text<'static>)>, Error> {
        let is_final = matches!(stop, Stop::Done | Stop::Sequence(_) | Stop::Other(_));
        let part_of = |kind| answer.parts.iter().find(|part| part.kind == kind);
        if self.is_superseded {
            if !self.text.is_blank() {
                degradations.dropped("text_beside_answer");
            }
            if is_final && let Some(input) = part_of(PartKind::Text) {
                as_json(&input.body)?;
            }
            return Ok(None);
        }
        Ok(if plan.compaction && is_final && !self.text.is_blank() {
            Some((PartKind::Compaction, self.text))
        } else if plan.json_answer.is_some() && is_final && part_of(PartKind::Refusal).is_none() {
            Some((PartKind::Text, as_json(&self.text)?))
        } else {
            self.text.filled().map(|text| (PartKind::Text, text))
        })
    }
}

/// The JSON in a model's text, without any code fence around it.
fn as_json(text: &Text<'_>) -> Result<Text<'static>, Error> {
    let text = text.decode();
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.trim_start_matches("json").strip_suffix("```"));
    let json = fenced.unwrap_or(&text).trim();
    match Document::parse(json) {
        Ok(_) => Ok(Text::plain(json)),
        Err(_) => Err(Error::upstream("the model did not answer with the JSON that was asked for")),
    }
}
