//! The thread that talks to the database. Whatever gathers during one exchange goes into the next.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Access, Database, Keepsake, Location, Motion, Result};
use crate::quota::{Account, Accounts, Allowance, Demand, Hold, Moment, Refusal};

/// How often changes are saved, and so about the most that a crash loses.
const ROUND: Duration = Duration::from_millis(250);
/// Once in so many rounds, an unchanged account goes to a shared store too, to renew its holds and hear the news.
const ROUNDS_PER_REFRESH: u64 = 8;
/// How much waits for a store that is down. Beyond it, the oldest go.
const MOST_UNSAVED_BYTES: usize = 16 << 20;

pub(super) enum Job {
    Admit(Arc<Account>, Applicant),
    Announce(Arc<Account>),
    Keep(Vec<Keepsake>, oneshot::Sender<()>),
    Recall(String, Vec<String>, oneshot::Sender<Vec<(String, String)>>),
    Close,
}

pub(super) struct Applicant {
    pub allowance: Allowance,
    pub demand: Demand,
    /// Dropping it leaves the decision to the request's own replica.
    pub reply: oneshot::Sender<std::result::Result<Hold, Refusal>>,
}

/// The accounts of the next exchange, by name.
#[derive(Default)]
struct Agenda(BTreeMap<Arc<str>, (Arc<Account>, Vec<Applicant>)>);

impl Agenda {
    fn add(&mut self, account: Arc<Account>) -> &mut Vec<Applicant> {
        &mut self.0.entry(account.name.clone()).or_insert((account, Vec::new())).1
    }
}

pub(super) struct Keeper {
    location: Location,
    /// `None` after a failure.
    database: Option<Box<dyn Database>>,
    /// Names this process in the store.
    run: String,
    accounts: Arc<Accounts>,
    is_up: Arc<AtomicBool>,
    unsaved: VecDeque<Keepsake>,
}

impl Keeper {
    pub fn open(location: Location, accounts: Arc<Accounts>, is_up: Arc<AtomicBool>) -> Result<Self> {
        let (mut database, today) = (location.open(Access::Create)?, Moment::now().day);
        for row in database.rows(today.first_of_month()..=today.last_of_month())? {
            accounts.get(&row.key).restore(row.day, row.totals.nano_usd);
        }
        let run = format!("{:016x}", getrandom::u64().map_err(|error| error.to_string())?);
        Ok(Self { location, database: Some(database), run, accounts, is_up, unsaved: VecDeque::new() })
    }

    pub fn work(mut self, queue: &mpsc::Receiver<Job>) {
        let (mut round, mut next_round) = (0, Instant::now() + ROUND);
        let mut is_closing = false;
        while !is_closing {
            let first = queue.recv_timeout(next_round.saturating_duration_since(Instant::now()));
            is_closing = matches!(first, Err(mpsc::RecvTimeoutError::Disconnected));
            let (mut agenda, mut kept, mut recalls) = (Agenda::default(), Vec::new(), Vec::new());
            for job in first.into_iter().chain(queue.try_iter()) {
                match job {
                    Job::Admit(account, applicant) => agenda.add(account).push(applicant),
                    Job::Announce(account) => _ = agenda.add(account),
                    Job::Keep(keepsakes, reply) => {
                        self.unsaved.extend(keepsakes);
                        kept.push(reply);
                    }
                    Job::Recall(owner, keys, reply) => recalls.push((owner, keys, reply)),
                    Job::Close => is_closing = true,
                }
            }

            let is_due = is_closing || Instant::now() >= next_round;
            if is_due {
                (round, next_round) = (round + 1, Instant::now() + ROUND);
                self.recover();
                for (account, turn) in self.accounts.all().into_iter().zip(round..) {
                    let refreshes = self.location.is_shared() && turn % ROUNDS_PER_REFRESH == 0;
                    if refreshes || account.has_changed() {
                        agenda.add(account);
                    }
                }
            }
            if is_due || !agenda.0.is_empty() {
                self.exchange(agenda, false);
            }
            // Nobody waits for the embedded store, so it writes once a round.
            if is_due || self.location.is_shared() {
                self.save_keepsakes();
            }
            drop(kept);
            for (owner, keys, reply) in recalls {
                let found = self.attempt(|database| database.recall(&owner, &keys, Moment::now()));
                let _ = reply.send(found.unwrap_or_default());
            }
        }
        self.close();
    }

    fn close(mut self) {
        // The failure may have been only that of an old connection.
        self.recover();
        if self.database.is_none() {
            log::error!("the store at {} is still failing, so the spend since it began to is lost", self.location);
        }
    }

    /// Opens the database again after a failure, and gives it everything: it may have lost what it had.
    fn recover(&mut self) {
        if self.database.is_some() {
            return;
        }
        self.database = self.location.open(Access::Write).ok();
        let mut agenda = Agenda::default();
        self.accounts.all().into_iter().for_each(|account| _ = agenda.add(account));
        self.exchange(agenda, true);
        self.save_keepsakes();
        if self.database.is_some() {
            self.is_up.store(true, Relaxed);
            log::info!("the store at {} works again, and has this process's spend", self.location);
        }
    }

    fn exchange(&mut self, agenda: Agenda, all_rows: bool) {
        if self.database.is_none() {
            return;
        }
        let (now, run) = (Moment::now(), self.run.clone());
        let motions = Vec::from_iter(agenda.0.values().map(|(account, applicants)| Motion {
            report: account.report(now, all_rows),
            requests: applicants.iter().map(|applicant| (applicant.allowance, applicant.demand)).collect(),
        }));
        let Some(verdicts) = self.attempt(|database| database.exchange(&run, &motions, now)) else {
            let reports = agenda.0.values().zip(&motions);
            return reports.for_each(|((account, _), motion)| account.take_back(&motion.report));
        };
        for ((account, applicants), verdict) in agenda.0.into_values().zip(verdicts) {
            account.learn(verdict.view, now);
            for (applicant, is_admitted) in applicants.into_iter().zip(verdict.admitted) {
                let _ = applicant.reply.send(match is_admitted {
                    true => Ok(account.hold(applicant.demand)),
                    false => Err(account.check_used(&applicant.allowance, now).err().unwrap_or(Refusal::Held)),
                });
            }
        }
    }

    fn save_keepsakes(&mut self) {
        let mut unsaved = std::mem::take(&mut self.unsaved);
        if unsaved.is_empty()
            || self.attempt(|database| database.keep(unsaved.make_contiguous(), Moment::now())).is_some()
        {
            return;
        }
        let mut bytes = 0;
        let fits = |keepsake: &&Keepsake| {
            bytes += size_of::<Keepsake>() + keepsake.key.len() + keepsake.value.len();
            bytes <= MOST_UNSAVED_BYTES
        };
        let newest = unsaved.iter().rev().take_while(fits).count();
        unsaved.drain(..unsaved.len() - newest);
        self.unsaved = unsaved;
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut dyn Database) -> Result<T>) -> Option<T> {
        let result = work(self.database.as_deref_mut()?);
        if let Err(error) = &result {
            self.database = None;
            if self.is_up.swap(false, Relaxed) {
                log::warn!(
                    "the store at {} has failed; until it is back, limits hold from what is known here: {error}",
                    self.location
                );
            }
        }
        result.ok()
    }
}
