//! A client's request, from its bytes to its translation.

mod read;
mod translate;

pub use self::read::Incoming;
pub(crate) use self::translate::Outline;
pub use self::translate::Translation;
