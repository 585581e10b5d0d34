//! Connections to other hosts: TLS, HTTP/2, pooling and the outbound proxy.

mod cork;
mod describe;
mod dial;
mod document;
mod exchange;
mod origin;

pub use self::cork::cork_for_this_turn;
pub use self::describe::{describe, is_lasting};
pub use self::dial::lookup;
pub use self::exchange::{Broken, ReadLimit, Reply, TOO_LARGE};
pub use self::origin::{Network, Origin, is_own_request};
