//! Pingora's phases, and what each does to a request.
//!
//! ```text
//! chain        the phases, in the order in which a request meets them
//! exchange     one request: access checks, then the body, then one of the two drivers of its attempts:
//! generation   a call to a model, whose attempts Pingora sends
//! search       runs the web searches of a model that has none of its own
//! rounds       sends the attempts that follow those
//! side         a token count, embeddings or a task, whose calls are sent directly
//! stored       gets or deletes a stored response, which takes no provider
//! call         parses, routes and translates for either
//! relay        the reply's translation, keep-alives and time limits
//! workarounds  all that makes Pingora do this job
//! ```

mod blocking;
mod body;
mod call;
mod chain;
mod exchange;
mod generation;
mod me;
mod relay;
mod response;
mod rounds;
mod search;
mod seed;
mod side;
mod stored;
mod workarounds;

pub use self::chain::FilterChain;
pub use self::workarounds::{Activity, CLIENT_IDLE_SECONDS, ClientSocket, http1, http2};
