//! Puts system messages where the target takes them.

use super::Job;
use crate::conversation::{BILLING_LINE, Block, Content, Request, Role, Turn};
use crate::json::Text;

/// Only Anthropic's own API knows to leave that line out of the cached prefix.
pub(super) fn drop_billing_line(request: &mut Request<'_>, job: &Job<'_>) {
    let first =
        request.turns.first_mut().filter(|turn| turn.role == Role::System).and_then(|turn| turn.blocks.first_mut());
    if let Some(Block { content: Content::Text(text), .. }) = first
        && text.as_str().starts_with(BILLING_LINE)
        && !job.rules.billing_line
    {
        *text = Text::plain(text.decode().split_once('\n').map_or("", |(_, rest)| rest));
    }
}

/// A later system message keeps its place: moving it to the top would void the cached history.
pub(super) fn place(request: &mut Request<'_>, job: &mut Job<'_>) {
    let rules = job.rules;
    if !rules.developer_role {
        let of_system = request.turns.iter_mut().filter(|turn| turn.role == Role::System);
        of_system.filter(|turn| turn.spelling != Some("instructions")).for_each(|turn| turn.spelling = Some("system"));
    }
    if !rules.instructions_in_chains && request.is_stateful() {
        let given = request.turns.first_mut().filter(|turn| turn.spelling == Some("instructions"));
        given.into_iter().for_each(|turn| turn.spelling = Some("system"));
    }
    let takes_later_ones = job.trusts(rules.system_turns);
    if !takes_later_ones {
        join_leading(request, job);
    }
    let prompt_length = if rules.system_prompt { request.split_system().0.len() } else { 0 };
    for at in prompt_length..request.turns.len() {
        if request.turns[at].role != Role::System {
            continue;
        }
        let is_in_place =
            !rules.system_before_reply || request.turns[at].is_setting() || is_before_reply(&request.turns, at);
        if takes_later_ones && rules.system_prompt && is_in_place {
            continue;
        }
        let turn = &mut request.turns[at];
        turn.spelling = None;
        turn.role = Role::User;
        job.degradations.note("system", "converted");
        job.degradations.dropped_extras(turn.extras.take_all());
        for block in &mut turn.blocks {
            if let Content::Text(text) = &mut block.content {
                *text = Text::concat(&[r"<system>\n", text.as_str(), r"\n</system>"]);
            }
        }
    }
}

/// A target that takes one system message takes only one at the start too.
fn join_leading(request: &mut Request<'_>, job: &mut Job<'_>) {
    let count = request.split_system().0.len();
    if count < 2 {
        return;
    }
    for mut turn in Vec::from_iter(request.turns.drain(1..count)) {
        job.degradations.dropped_extras(turn.extras.take_all());
        request.turns[0].blocks.append(&mut turn.blocks);
    }
}

fn is_before_reply(turns: &[Turn<'_>], at: usize) -> bool {
    let speaks = |turn: &&Turn<'_>| !turn.is_setting();
    let before = turns[..at].iter().rev().find(speaks).map(|turn| turn.role);
    let after = turns[at + 1..].iter().find(speaks).map(|turn| turn.role);
    before == Some(Role::User) && after != Some(Role::User)
}
