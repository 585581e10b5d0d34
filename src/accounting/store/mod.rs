//! What outlasts the process: spend, and model output that clients refer to later.
//!
//! A thread of its own talks to the database. A request waits for it only while other replicas use the same store.

mod cipher;
mod connection;
mod database;
mod earlier;
mod entries;
mod handle;
mod replica;
mod sqlite;
mod sums;
mod valkey;

pub use self::database::Entry;
#[cfg(test)]
pub(crate) use self::database::{Heartbeat, HeartbeatReply, Ledger, Result};
pub use self::earlier::earlier_spend;
pub use self::handle::{Pending, Store};
#[cfg(test)]
pub(crate) use self::replica::{Replica, Waiting};
pub use self::sums::{Group, Sums};
