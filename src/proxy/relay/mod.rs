//! The reply on its way back, over all attempts: upstream bytes in, client bytes out, and the clocks between.
//!
//! It does no I/O. The filter chain feeds it, and the session decorator writes what it holds.

mod clocks;
mod output;
mod searches;
mod state;

pub use self::clocks::Due;
pub use self::state::Relay;
