//! The one internal form. Every protocol is read into it and written from it.

mod answer;
mod block;
mod cache;
mod ceiling;
mod degradation;
mod estimate;
mod event;
mod extras;
mod reasoning;
mod request;
mod search;
mod tool;
mod units;
mod usage;

pub(crate) use answer::{Answer, CallHead, Echo, Part, PartKind};
pub(crate) use block::{
    Arguments, Block, Call, Citable, Content, Media, MediaKind, Native, Portable, Source, ToolResult,
};
pub(crate) use cache::Ttl;
pub use ceiling::Ceiling;
pub use degradation::{Degradation, Degradations};
pub(crate) use estimate::estimate_tokens;
pub(crate) use event::{Event, Events, Stop};
pub(crate) use extras::{Extra, Extras, Weight};
pub(crate) use reasoning::{Effort, Form, Mode, Reasoning, Thinking};
pub use request::without_window_suffix;
pub(crate) use request::{BILLING_LINE, BedrockOptions, Format, Request, Role, Sampling, Turn};
pub use search::SearchFailure;
pub(crate) use search::{Anchor, Citation, Cited, Page, Passage, PassageUnit, Search, SearchTool};
pub(crate) use tool::{CallKind, Choice, Function, Schema, Tool};
pub use units::{Unit, Units};
pub use usage::{Usage, UsageDetails};
