//! What outlasts the process: spend, and model output that clients refer to later.
//!
//! One thread, the `keeper`, talks to the database. With the `embedded` one, requests never wait for it. With a
//! `shared` one, it also has that server decide on each request of a key with limits.

mod embedded;
mod keeper;
mod shared;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::civil::Date;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use url::Url;

use self::keeper::{Applicant, Job, Keeper};
use crate::quota::{Account, Accounts, Allowance, Demand, Hold, Moment, Refusal, Report, Row, View};

/// Raised when an older program could misread what a newer one writes.
const FORMAT: u32 = 1;
/// A request goes on without the store after this long.
const PATIENCE: Duration = Duration::from_secs(3);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// A directory.
    Embedded(PathBuf),
    /// A Valkey or Redis. The URL may hold a password.
    Shared(Url),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
    /// As `Write`, making the store if there is none.
    Create,
}

trait Database: Send {
    /// Saves the reports of the process `run`. A shared database answers each with a verdict.
    fn exchange(&mut self, run: &str, motions: &[Motion], now: Moment) -> Result<Vec<Verdict>>;
    /// Those of every process, so several may have the same day, key, team and model.
    fn rows(&mut self, days: RangeInclusive<Date>) -> Result<Vec<Row>>;
    fn keep(&mut self, keepsakes: &[Keepsake], now: Moment) -> Result<()>;
    fn recall(&mut self, owner: &str, keys: &[String], now: Moment) -> Result<Vec<(String, String)>>;
}

/// An account's report, and the requests that wait to be admitted to it.
struct Motion {
    report: Report,
    requests: Vec<(Allowance, Demand)>,
}

struct Verdict {
    admitted: Vec<bool>,
    view: View,
}

pub struct Keepsake {
    pub owner: String,
    pub key: String,
    pub value: Arc<str>,
    pub lifetime: Duration,
}

impl Location {
    /// Reads the ledger, whether or not a proxy is writing to it.
    pub fn rows(&self, days: RangeInclusive<Date>) -> std::result::Result<Vec<Row>, String> {
        let rows = self.open(Access::Read).and_then(|mut database| database.rows(days));
        rows.map_err(|error| format!("cannot read the store at {self}: {error}"))
    }

    fn open(&self, access: Access) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Embedded(directory) => Box::new(embedded::Sqlite::open(directory, access)?),
            Self::Shared(url) => Box::new(shared::Valkey::open(url, access)?),
        })
    }

    fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Embedded(directory) => directory.join(embedded::FILE).display().fmt(formatter),
            Self::Shared(url) => {
                let address = &url[url::Position::BeforeHost..url::Position::AfterPath];
                write!(formatter, "{}://{address}", url.scheme())
            }
        }
    }
}

fn check_format(found: &str) -> Result<()> {
    if found == FORMAT.to_string() {
        return Ok(());
    }
    Err(format!("it has format {found:.20}, and this version of Tolmach knows only format {FORMAT}").into())
}

/// The proxy's side of the keeper.
pub struct Store {
    pub accounts: Arc<Accounts>,
    jobs: mpsc::Sender<Job>,
    is_shared: bool,
    is_up: Arc<AtomicBool>,
    keeper: Mutex<Option<JoinHandle<()>>>,
}

/// Resolves when the store has done a job, or has failed to.
pub struct Pending<T>(oneshot::Receiver<T>);

impl<T> Pending<T> {
    pub async fn wait(self) -> Option<T> {
        tokio::time::timeout(PATIENCE, self.0).await.ok()?.ok()
    }
}

impl Store {
    /// Fails if the spend so far cannot be read, since budgets would start again from nothing.
    pub fn open(location: &Location) -> std::result::Result<Self, String> {
        let (is_shared, is_up) = (location.is_shared(), Arc::new(AtomicBool::new(true)));
        let (accounts, (jobs, queue)) = (Arc::new(Accounts::new(is_shared)), mpsc::channel());
        let start = || -> Result<_> {
            let keeper = Keeper::open(location.clone(), accounts.clone(), is_up.clone())?;
            Ok(std::thread::Builder::new().name("store".into()).spawn(move || keeper.work(&queue))?)
        };
        let keeper = start().map_err(|error| format!("cannot use the store at {location}: {error}"))?;
        Ok(Self { accounts, jobs, is_shared, is_up, keeper: Mutex::new(Some(keeper)) })
    }

    pub fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }

    /// Other replicas use it too.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// The decision for all replicas, if there are others and the store can be reached.
    pub fn admit(
        &self,
        account: &Arc<Account>,
        allowance: Allowance,
        demand: Demand,
    ) -> Option<Pending<std::result::Result<Hold, Refusal>>> {
        if !self.is_shared {
            return None;
        }
        self.ask(|reply| Job::Admit(account.clone(), Applicant { allowance, demand, reply }))
    }

    /// Tells other replicas of a change now, not at the next round.
    pub fn announce(&self, account: &Arc<Account>) {
        if self.is_shared && self.is_up() {
            let _ = self.jobs.send(Job::Announce(account.clone()));
        }
    }

    /// What is returned tells when other replicas can read them.
    pub fn keep(&self, keepsakes: Vec<Keepsake>) -> Option<Pending<()>> {
        let (reply, kept) = oneshot::channel();
        self.jobs.send(Job::Keep(keepsakes, reply)).ok()?;
        (self.is_shared && self.is_up()).then_some(Pending(kept))
    }

    pub fn recall(&self, owner: &str, keys: Vec<String>) -> Option<Pending<Vec<(String, String)>>> {
        self.ask(|reply| Job::Recall(owner.to_owned(), keys, reply))
    }

    fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> Option<Pending<T>> {
        let (reply, answer) = oneshot::channel();
        (self.is_up() && self.jobs.send(job(reply)).is_ok()).then_some(Pending(answer))
    }

    /// Saves what is left, and waits for that.
    pub fn close(&self) {
        let _ = self.jobs.send(Job::Close);
        if let Some(keeper) = self.keeper.lock().take() {
            let _ = keeper.join();
        }
    }
}
