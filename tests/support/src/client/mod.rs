//! The client's side: HTTP, and requests and replies in the four client protocols.

mod ask;
mod connection;
mod outcome;
mod request;

pub use ask::{Ask, Protocol};
pub use connection::{Connection, Received, Receiving};
pub use outcome::{End, Outcome};
pub use request::Request;
