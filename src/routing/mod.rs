//! From the model name that a client sent to the destinations that may answer it, and the order to try them in.

mod builtin;
mod health;
mod lessons;
mod listing;
mod offers;
mod outline;
mod pool;
mod queue;
mod router;
mod target;
#[cfg(test)]
mod tests;

pub use self::health::{Asker, Evidence, Health};
pub use self::listing::Listed;
pub use self::outline::{WrittenRoute, WrittenTarget};
pub use self::pool::spread;
pub use self::queue::{LaneStatus, Place, Queue, STEP, Ticket, Turn};
pub use self::router::Router;
pub use self::target::Route;
