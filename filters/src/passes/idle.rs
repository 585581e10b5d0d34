//! Keeps out of the report what changes nothing when it is left out.

use super::Job;
use crate::conversation::{Effort, Request, Turn, Weight};
use crate::json::Json;

const CONTEXT_MANAGEMENT: &str = "context_management";
const OUTPUT_CONFIG: &str = "output_config";

/// Settings that ask for what the target does in any case.
pub(super) fn weigh(request: &mut Request<'_>) {
    if request.extras.get(CONTEXT_MANAGEMENT).is_some_and(|settings| settings.inspect(clears_nothing)) {
        request.extras.weigh(&[CONTEXT_MANAGEMENT], Weight::Quiet);
    }
    // A turn may set the effort from there on, so the last such turn decides for this reply.
    let Some(effort) = request.thinking.effort else { return };
    if request.turns.iter().rev().find_map(effort_of) == Some(effort) {
        let settings = request.turns.iter_mut().filter(|turn| effort_of(turn).is_some());
        settings.for_each(|turn| turn.extras.weigh(&[OUTPUT_CONFIG], Weight::Quiet));
    }
}

/// What the target's rules say is no loss there.
pub(super) fn strike_from_report(job: &mut Job<'_>) {
    job.degradations.retain(|change| change.action != "dropped" || !job.rules.unreported.matches(&change.field));
}

fn clears_nothing(settings: Json<'_>) -> bool {
    let keeps_all_thinking = |edit: Json<'_>| {
        let keep = edit.get("keep");
        edit.get("type").word().starts_with("clear_thinking") && keep.get("type").or(keep).word() == "all"
    };
    has_only(settings, "edits") && settings.get("edits").items().all(keeps_all_thinking)
}

/// None if the turn sets no effort, or sets more than that.
fn effort_of(turn: &Turn<'_>) -> Option<Effort> {
    let read = |config: Json<'_>| Effort::parse(config.get("effort").word()).filter(|_| has_only(config, "effort"));
    turn.extras.get(OUTPUT_CONFIG)?.inspect(read)
}

fn has_only(object: Json<'_>, key: &str) -> bool {
    object.members().map(|(key, _)| key).eq([key])
}
