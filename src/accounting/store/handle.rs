//! The store as requests see it, and the thread behind it. Every queue to that thread is bounded.

use std::cell::Cell;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::database::{Entries, Entry, Ledger, Result, TIMEOUT};
use super::entries::{Backlog, Lookup};
use super::replica::{Replica, Status, Waiting};
use super::{sqlite::Sqlite, valkey::Valkey};
use crate::accounting::{Account, Accounts, Allowance, Claim, Demand, Hold, Moment, Peers, Refused};
use crate::config::StoreLocation;

/// How often changes are saved, and so about the most that a crash loses.
const ROUND: Duration = Duration::from_millis(250);
/// A replica that believes itself alone has noticed a newcomer by then.
const INTRODUCTION: Duration = Duration::from_millis(600);
/// A request goes on without the store after this long.
const LONGEST_WAIT: Duration = TIMEOUT.saturating_add(ROUND);
const QUEUE_LENGTH: usize = 4096;
const PARALLEL_LOOKUPS: usize = 32;

pub struct Store {
    status: Arc<Mutex<Status>>,
    jobs: mpsc::Sender<Job>,
    lookups: mpsc::Sender<Lookup>,
    backlog: Arc<Backlog>,
    /// Dropping the sender stops the thread.
    thread: Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

enum Job {
    Decide(Waiting),
    Announce(Arc<Account>),
}

/// Resolves when the store has done a job, or has failed to.
pub struct Pending<T>(oneshot::Receiver<T>);

impl<T> Pending<T> {
    pub async fn wait(self) -> Option<T> {
        timeout(LONGEST_WAIT, self.0).await.ok()?.ok()
    }
}

impl Store {
    /// Blocks until the accounts know their spend so far. Without that, budgets would start again from nothing.
    pub fn open(location: &StoreLocation, accounts: Arc<Accounts>) -> std::result::Result<Self, String> {
        Self::start(location.clone(), accounts).map_err(|error| format!("cannot use the store at {location}: {error}"))
    }

    fn start(location: StoreLocation, accounts: Arc<Accounts>) -> Result<Self> {
        let ((jobs, job_queue), (lookups, lookup_queue)) = (mpsc::channel(QUEUE_LENGTH), mpsc::channel(QUEUE_LENGTH));
        let ((stop, stopped), (started, start)) = (oneshot::channel(), std::sync::mpsc::channel());
        let backlog = Arc::new(Backlog::default());
        let worker = Worker { accounts, job_queue, lookup_queue, backlog: backlog.clone(), stopped };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || {
            let (name, ready) = (location.to_string(), |status| drop(started.send(Ok(status))));
            let work = async {
                match &location {
                    StoreLocation::Embedded(file) => worker.run(&Sqlite::open(file)?, name, ready).await,
                    StoreLocation::Shared(url) => worker.run(&Valkey::open(url).await?, name, ready).await,
                }
            };
            if let Err(error) = runtime.block_on(work) {
                let _ = started.send(Err(error));
            }
            // A look-up of the store's name may be stuck.
            runtime.shutdown_background();
        })?;
        let status = start.recv()?;
        Ok(Self { status: status?, jobs, lookups, backlog, thread: Mutex::new(Some((stop, thread))) })
    }

    pub fn is_up(&self) -> bool {
        self.status.lock().is_up
    }

    /// Decides for all replicas, or for this one's share while the store does not answer.
    pub async fn admit(&self, claim: Claim) -> std::result::Result<Hold, Refused> {
        let (status, now) = (*self.status.lock(), Moment::now());
        // A lone replica still looks once a second: those of earlier releases spend without showing themselves.
        let is_current = claim.parts().all(|part| part.account.viewed_at() == Some(now.second));
        if status.peers != Peers::Heard && (is_current || !status.is_up) {
            return claim.decide(status.peers, now);
        }
        // A flood from a key with nothing left never reaches the store.
        claim.parts().try_for_each(|part| part.account.check_used(&part.allowance, now))?;
        let (reply, decision) = oneshot::channel();
        // If the queue is full, the reply is dropped.
        let _ = self.jobs.try_send(Job::Decide(Waiting { claim: claim.clone(), reply }));
        let decision = Box::pin(Pending(decision).wait()).await;
        decision.unwrap_or_else(|| claim.decide(status.unheard(), Moment::now()))
    }

    /// Has the account learn what the store knows of it, if it has yet to. It counts nothing.
    pub async fn consult(&self, account: Arc<Account>) {
        if account.viewed_at().is_none() {
            let claim = Claim { account, allowance: Allowance::default(), demand: Demand::default(), team: None };
            let _ = self.admit(claim).await;
        }
    }

    /// Tells other replicas of a change now, not at the next round.
    pub fn announce(&self, account: impl FnOnce() -> Arc<Account>) {
        if self.has_listeners() {
            let _ = self.jobs.try_send(Job::Announce(account()));
        }
    }

    /// If there are other replicas, what is returned tells when they can read the entries.
    pub fn keep(&self, entries: Vec<Entry>) -> Option<Pending<()>> {
        let (waiter, saved) = self.has_listeners().then(oneshot::channel).unzip();
        self.backlog.add(entries, waiter);
        saved.map(Pending)
    }

    /// What is returned tells when the entries have been saved, or have failed to be.
    pub fn save(&self, entries: Vec<Entry>) -> Pending<()> {
        let (waiter, saved) = oneshot::channel();
        self.backlog.add(entries, Some(waiter));
        Pending(saved)
    }

    pub fn recall(&self, owner: &str, keys: Vec<String>) -> Option<Pending<Vec<(String, String)>>> {
        let (reply, found) = oneshot::channel();
        let lookup = Lookup { owner: owner.to_owned(), keys, reply };
        (self.is_up() && self.lookups.try_send(lookup).is_ok()).then_some(Pending(found))
    }

    /// Saves what is left, and waits for that.
    pub fn close(&self) {
        if let Some((stop, thread)) = self.thread.lock().take() {
            drop(stop);
            let _ = thread.join();
        }
    }

    fn has_listeners(&self) -> bool {
        let status = self.status.lock();
        status.is_up && status.replicas > 1
    }
}

struct Worker {
    accounts: Arc<Accounts>,
    job_queue: mpsc::Receiver<Job>,
    lookup_queue: mpsc::Receiver<Lookup>,
    backlog: Arc<Backlog>,
    stopped: oneshot::Receiver<()>,
}

impl Worker {
    async fn run<D: Ledger + Entries>(
        self,
        database: &D,
        location: String,
        ready: impl FnOnce(Arc<Mutex<Status>>),
    ) -> Result<()> {
        let Self { accounts, job_queue, mut lookup_queue, backlog, stopped } = self;
        let mut replica = Replica::join(database, location, accounts, Moment::now()).await?;
        if replica.status.lock().replicas > 1 {
            sleep(INTRODUCTION).await;
            replica.round(Moment::now()).await;
        }
        ready(replica.status.clone());

        let is_stopping = Cell::new(false);
        let keep_accounts = async {
            keep_in_step(&mut replica, job_queue, stopped).await;
            is_stopping.set(true);
            backlog.added.notify_one();
            replica.leave(Moment::now()).await;
        };
        let save_entries = async {
            while !is_stopping.get() {
                backlog.added.notified().await;
                while backlog.save(database).await.is_err() && !is_stopping.get() {
                    sleep(ROUND).await;
                }
            }
        };
        let lookups = futures::stream::poll_fn(|context| lookup_queue.poll_recv(context));
        tokio::select! {
            _ = async { tokio::join!(keep_accounts, save_entries) } => {}
            () = lookups.for_each_concurrent(PARALLEL_LOOKUPS, |lookup| lookup.run(database)) => {}
        }
        Ok(())
    }
}

/// Whatever gathers during one exchange goes into the next.
async fn keep_in_step<D: Ledger>(
    replica: &mut Replica<'_, D>,
    mut queue: mpsc::Receiver<Job>,
    mut stopped: oneshot::Receiver<()>,
) {
    let mut rounds = interval(ROUND);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let mut jobs = Vec::new();
        tokio::select! {
            _ = &mut stopped => return,
            _ = rounds.tick() => replica.round(Moment::now()).await,
            _ = queue.recv_many(&mut jobs, QUEUE_LENGTH) => {
                let (mut waiting, mut changed) = (Vec::new(), Vec::new());
                for job in jobs {
                    match job {
                        Job::Decide(claim) => waiting.push(claim),
                        Job::Announce(account) => changed.push(account),
                    }
                }
                replica.decide(waiting, changed, Moment::now()).await;
            }
        }
    }
}
