//! What SQLite and Valkey both do. They only keep things: every rule is in the accounts.

use std::sync::Arc;
use std::time::Duration;

use crate::accounting::{AccountReport, Moment, View};

/// Raised when an older program could misread the ledger that a newer one writes.
pub const FORMAT: u32 = 1;
/// A database that takes longer has failed.
pub const TIMEOUT: Duration = Duration::from_secs(2);

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The part of a database that replicas keep their accounts in. `run` names a process.
pub trait Ledger {
    /// Replaces the connection, after a failure.
    async fn reconnect(&self) -> Result<()>;
    async fn beat(&self, run: &str, beat: Heartbeat, now: Moment) -> Result<HeartbeatReply>;
    /// Saves each report and, in the same atomic step, reads its view if it wants one.
    async fn exchange(&self, run: &str, reports: &[AccountReport], now: Moment) -> Result<Vec<Option<View>>>;
}

/// A process's sign of life.
#[derive(Clone, Copy)]
pub struct Heartbeat {
    /// Goes up every few seconds. `None` when the process leaves.
    pub count: Option<i64>,
    /// That of the last pulse.
    pub cursor: i64,
}

pub struct HeartbeatReply {
    /// The count that the database had for this process. Any but the last one sent means that it has lost data.
    pub count: Option<i64>,
    /// The other processes that are alive.
    pub others: u64,
    /// The keys that they have reported on since the beat's cursor.
    pub changed: Vec<String>,
    pub cursor: i64,
}

/// The part of a database that holds model output, encrypted.
pub trait Entries {
    async fn put(&self, entries: &[Encrypted], now: Moment) -> Result<()>;
    async fn get(&self, names: &[Name], now: Moment) -> Result<Vec<Option<Vec<u8>>>>;
}

/// Model output that a client may refer to by `key`, which holds an id that only that client has.
pub struct Entry {
    pub owner: String,
    pub key: String,
    pub value: Arc<str>,
    pub lifetime: Duration,
}

impl Entry {
    pub fn new(owner: &str, key: String, value: &str, lifetime: Duration) -> Self {
        Self { owner: owner.to_owned(), key, value: value.into(), lifetime }
    }

    /// Overwrites what is under `key` with nothing, which is never found.
    pub fn erasing(owner: &str, key: String) -> Self {
        Self::new(owner, key, "", Duration::from_secs(1))
    }
}

/// A hash of an entry's owner and key.
pub type Name = [u8; 32];

pub struct Encrypted {
    pub name: Name,
    pub value: Vec<u8>,
    pub lifetime: Duration,
}

pub fn check_format(found: &str) -> Result<()> {
    if found == FORMAT.to_string() {
        return Ok(());
    }
    Err(format!("it has format {found:.20}, and this version of Tolmach knows only format {FORMAT}").into())
}
