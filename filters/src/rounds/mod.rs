//! Web search for a model that has none. The model is offered a function, the caller runs its calls, and the request
//! is translated again with their results. Each such request and reply is a round, and the client gets one answer.

mod earlier;
mod findings;
mod query;
mod record;

pub use earlier::Rounds;
pub use findings::Findings;
pub use query::Query;
pub(crate) use record::{Position, Record};
