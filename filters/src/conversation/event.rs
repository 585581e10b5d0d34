//! A reply, as readers report it. Whole replies and streams give the same events.

use super::{Anchor, CallKind, Citation, Form, Search, Usage, UsageDetails};
use crate::Error;
use crate::json::{Json, Text};

/// Readers promise no order: calls may interleave, and nothing needs opening or closing.
#[derive(Debug)]
pub(crate) enum Event<'a> {
    /// The protocol's opening event.
    Start,
    /// A text or a thought has opened. While it is empty, another attempt can still take its place.
    EmptyBlock,
    /// The model has begun something else, though there is nothing to show yet.
    Activity,
    Text(Text<'a>),
    /// What the model says on the way to its answer.
    Commentary(Text<'a>),
    Refusal(Text<'a>),
    Thought(Text<'a>, Form),
    /// A signature or encrypted reasoning. It ends the open thought, or stands alone.
    Signature(Text<'a>, Form),
    /// `key` tells the calls of one reply apart.
    Call {
        key: u64,
        id: Json<'a>,
        name: Text<'a>,
        namespace: Option<Text<'a>>,
        kind: CallKind,
    },
    Arguments {
        key: u64,
        text: Text<'a>,
    },
    /// The call with this key, or else the open text or thought, is over.
    End {
        key: u64,
    },
    Image {
        mime: Text<'a>,
        base64: Text<'a>,
    },
    /// A web search that the provider has run.
    Search(Box<Search>),
    /// It follows the text that it is for, and comes before that block's `End` if it can.
    Citation(Box<Citation>, Anchor<'a>),
    /// Replaces earlier counts. `billed` differs where the provider charges for more than it shows.
    Usage {
        shown: Usage,
        billed: Usage,
    },
    ServiceTier(&'a str),
    /// Something under this id is now stored at the provider.
    Stored(&'a str),
    /// A `bedrock_*` member for the client.
    BedrockField(&'static str, Json<'a>),
    /// A guardrail of Bedrock's has blocked or masked something.
    GuardrailIntervened,
    /// Something that the internal form has no place for.
    Unknown(&'a str),
    /// Something that can be copied, but not translated without a wrong result.
    Untranslatable(&'static str),
    /// For a reply that is copied: JSON to put in place of a value that would mislead the client.
    Amend(Json<'a>, String),
    /// The reply is not in the form that its protocol's clients read, so it is better translated than copied.
    Irregular,
    /// For a stream that is copied: the members of a choice that the server should have sent by now.
    Supply(String),
    Stop(Stop),
    /// The protocol's terminal event.
    Done,
    Failure(Error),
}

impl Event<'_> {
    pub fn usage(usage: Usage) -> Self {
        Self::Usage { shown: usage, billed: usage }
    }
}

pub(crate) trait Events {
    fn emit(&mut self, event: Event<'_>);
    fn usage_details(&mut self) -> &mut UsageDetails;
    /// Whether the upstream's own events go to the client.
    fn is_copied(&self) -> bool;
    /// The id under which the client gets the latest call.
    fn last_call_id(&self) -> &str;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Done,
    Sequence(Text<'static>),
    ToolCalls,
    Length,
    ContextFull,
    Filtered,
    /// The output must not be used, for this reason.
    Unusable(String),
    /// A reason that only its own protocol has.
    Other(String),
}
