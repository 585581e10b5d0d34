//! What a model thought, and how much it is asked to.

use serde::{Deserialize, Serialize};

use crate::json::{Json, Text};

#[derive(Debug, Default)]
pub(crate) struct Reasoning<'a> {
    pub text: Text<'a>,
    /// A signature, encrypted reasoning, or a carrier of ours that wraps either.
    pub opaque: Option<Text<'a>>,
    pub form: Form,
    /// The item as the client wrote it, where its protocol has more in it than the above.
    pub source: Option<Json<'a>>,
}

/// How the issuer handed reasoning out, and so how it wants it back.
///
/// The names are stored in carriers, which clients keep: never rename one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    /// A block of its own, with any signature.
    #[default]
    Block,
    Redacted,
    /// A signature on the next tool call.
    OnCall,
    /// A signature on the next other part. The issuer can do without it.
    OnPart,
    /// Text in Chat's `reasoning_content`.
    ReasoningContent,
    /// Text in Chat's `reasoning`.
    Reasoning,
    /// The JSON array in Chat's `reasoning_details`.
    Details,
    /// No model's: the [record](crate::rounds::Record) of a search that we ran for one. Any target may have it back.
    Round,
    /// A JSON array of the blocks or parts in which the issuer keeps a web search and its results.
    Search,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Thinking {
    pub mode: Option<Mode>,
    pub effort: Option<Effort>,
    /// Whether the client wants to read the reasoning.
    pub shown: Option<bool>,
    /// Read from members that the client's own protocol forwards as extras.
    pub in_extras: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Off,
    /// The model decides, guided by any effort.
    Adaptive,
    Budget(u64),
}

impl Thinking {
    pub fn is_on(&self) -> bool {
        matches!(self.mode, Some(Mode::Adaptive | Mode::Budget(_)))
    }

    /// For protocols in which an effort also switches reasoning on or off.
    pub fn ask_for(&mut self, effort: Effort) {
        self.effort = Some(effort);
        self.mode = Some(if effort == Effort::None { Mode::Off } else { Mode::Adaptive });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    pub const ALL: [Self; 7] = [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    pub fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|effort| effort.name().eq_ignore_ascii_case(word))
    }

    pub fn name(self) -> &'static str {
        ["none", "minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }

    pub fn budget(self) -> u64 {
        [0, 1024, 2048, 8192, 16_384, 24_576, 32_768][self as usize]
    }

    /// Never above `High`: a budget is a ceiling, and the levels above spend freely.
    pub fn of_budget(budget: u64) -> Self {
        [Self::High, Self::Medium].into_iter().find(|effort| budget >= effort.budget()).unwrap_or(Self::Low)
    }
}
