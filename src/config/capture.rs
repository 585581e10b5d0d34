//! The `[capture]` table.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values;

/// Tolmach keeps whole requests and replies, and so prompts, in files. Without this table or `--capture`, it keeps
/// none.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    /// Captures go into this directory.
    pub path: PathBuf,
    /// This decides which requests are kept.
    #[serde(deserialize_with = "values::word")]
    pub when: CaptureWhen,
    /// All captures together may be this large. Tolmach deletes the oldest to make room.
    #[serde(deserialize_with = "values::size", serialize_with = "values::write_size")]
    #[schemars(with = "values::Size")]
    pub max_size: usize,
}

impl Capture {
    /// Warns of an unwritable directory now, before a capture is lost to it.
    pub(super) fn warning(&self) -> Option<String> {
        let error = may_write_under(&self.path).err()?;
        Some(format!("captures cannot be written to {}: {error}", self.path.display()))
    }
}

impl Default for Capture {
    fn default() -> Self {
        Self { path: "captures".into(), when: CaptureWhen::Errors, max_size: 256 << 20 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum CaptureWhen {
    /// A request is kept if it failed, or if one of its attempts did.
    Errors,
    /// Every request is kept.
    All,
}

/// Makes nothing. A directory that is missing is judged by the nearest one above it.
fn may_write_under(directory: &Path) -> io::Result<()> {
    let directory = std::env::current_dir().unwrap_or_default().join(directory);
    let nearest = directory.ancestors().find(|path| path.exists()).unwrap_or(&directory);
    if !nearest.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let name = CString::new(nearest.as_os_str().as_bytes())?;
    // SAFETY: `name` ends in a null byte, and outlives the call.
    let is_allowed = unsafe { libc::access(name.as_ptr(), libc::W_OK | libc::X_OK) } == 0;
    if is_allowed { Ok(()) } else { Err(io::Error::last_os_error()) }
}
