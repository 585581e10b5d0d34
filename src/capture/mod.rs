//! Captures: all that went in and out for one request, in one file that `tolmach translate` can replay.
//!
//! ```text
//! recorder   gathers the bytes while the request runs, within a memory budget
//! writer     a thread that takes finished recordings, so that no request waits for the disk
//! redact     takes the credentials out
//! format     the file's content
//! directory  private files under a size cap
//! ```

mod directory;
pub mod format;
mod recorder;
mod redact;
mod writer;

pub use self::recorder::{Recorder, Tap};
pub use self::writer::{Captures, WriterStatus};
