//! Every workaround for Pingora. Each file says which of its habits it is there for.
//!
//! One more is `providers::network::cork`, which lies lower because side calls use it too.

mod activity;
mod connecting;
pub mod decorator;
mod halt;
pub mod http1;
pub mod http2;
mod session;
mod socket;

pub use self::activity::{Activity, Busy, CLIENT_IDLE_SECONDS};
pub use self::connecting::Parked;
pub use self::halt::{halt, is_halt};
pub use self::session::{attend, flush, linger, send};
pub use self::socket::ClientSocket;
