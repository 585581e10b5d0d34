//! Puts system messages where the target takes them.

use super::Job;
use crate::conversation::{BILLING_LINE, Block, Content, Request, Role};
use crate::json::Text;
use crate::{Api, Host};

/// Only Anthropic's own API knows to leave that line out of the cached prefix.
pub(super) fn drop_billing_line(request: &mut Request<'_>, job: &Job<'_>) {
    let first =
        request.turns.first_mut().filter(|turn| turn.role == Role::System).and_then(|turn| turn.blocks.first_mut());
    if let Some(Block { content: Content::Text(text), .. }) = first
        && text.as_str().starts_with(BILLING_LINE)
        && job.target.host() != Host::Anthropic
    {
        *text = Text::plain(text.decode().split_once('\n').map_or("", |(_, rest)| rest));
    }
}

/// A later system message keeps its place: moving it to the top would void the cached history.
pub(super) fn place(request: &mut Request<'_>, job: &mut Job<'_>) {
    if !job.reshapes() && job.api != Api::Gemini {
        return;
    }
    let prompt_length = if job.model.system_prompt { request.split_system().0.len() } else { 0 };
    for at in prompt_length..request.turns.len() {
        let role_at = |at: Option<usize>| request.turns.get(at?).map(|turn| turn.role);
        let stays = match job.api {
            Api::Responses => true,
            Api::Chat => job.model.system_turns,
            // Claude takes one only where its own turn comes next.
            Api::Invoke | Api::Messages => {
                job.model.system_turns
                    && role_at(at.checked_sub(1)) == Some(Role::User)
                    && role_at(Some(at + 1)) != Some(Role::User)
            }
            Api::Converse | Api::Gemini => false,
        };
        let turn = &mut request.turns[at];
        if turn.role != Role::System || stays {
            continue;
        }
        turn.role = Role::User;
        job.notes.note("system", "converted");
        job.notes.dropped_extras(turn.extras.take_if(|_| true));
        for block in &mut turn.blocks {
            if let Content::Text(text) = &mut block.content {
                *text = Text::concat(&[r"<system>\n", text.as_str(), r"\n</system>"]);
            }
        }
    }
}
