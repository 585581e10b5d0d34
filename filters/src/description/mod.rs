//! A call as OpenTelemetry's conventions for generative AI describe it, for a caller that keeps traces.

mod call;
mod prompt;
mod room;
mod transcript;

pub use self::call::Description;
pub(crate) use self::prompt::describe as add_prompt;
pub(crate) use self::transcript::Transcript;
