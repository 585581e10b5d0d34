//! The running objects: those built from a config, which a reload replaces, and those that outlast it.

mod limits;
mod memory;
mod running;
mod search;
mod snapshot;
#[cfg(test)]
pub(crate) mod tests;
mod tls;
mod warnings;

#[cfg(test)]
pub use self::memory::Memory;
pub use self::memory::{PEAK, Reservation};
pub use self::running::Gateway;
pub use self::search::{Engine, Searcher};
pub use self::snapshot::Snapshot;
