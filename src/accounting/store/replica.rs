//! Keeps this process's accounts in step with the store, and so with other replicas.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::database::{Heartbeat, Ledger, Result};
use crate::accounting::{Account, Accounts, Claim, Hold, Moment, Peers, Refused};

/// The beat's count stays the same for so many rounds, in which an idle process writes nothing.
const ROUNDS_PER_COUNT: i64 = 8;
/// After a failure, the store is trusted again once the other replicas have had so many rounds to report.
const RECOVERY_ROUNDS: u32 = 12;
/// So many accounts are exchanged well within the database's time limit.
const LARGEST_EXCHANGE: usize = 256;

/// A claim that waits for news of the other replicas.
pub struct Waiting {
    pub claim: Claim,
    pub reply: oneshot::Sender<std::result::Result<Hold, Refused>>,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub is_up: bool,
    pub peers: Peers,
    /// This one included, as last known.
    pub replicas: u64,
}

pub struct Replica<'d, D> {
    database: &'d D,
    /// For the log.
    location: String,
    /// Names this process in the store.
    run: String,
    accounts: Arc<Accounts>,
    pub status: Arc<Mutex<Status>>,
    last_beat: Heartbeat,
    rounds: i64,
    recovery_rounds: u32,
}

impl Status {
    /// What a replica must assume when the store does not answer.
    pub fn unheard(self) -> Peers {
        if self.replicas > 1 { Peers::Silent(self.replicas) } else { Peers::None }
    }
}

impl<'d, D: Ledger> Replica<'d, D> {
    /// Reads what the accounts have spent so far.
    pub async fn join(database: &'d D, location: String, accounts: Arc<Accounts>, now: Moment) -> Result<Self> {
        let mut replica = Self {
            database,
            location,
            run: format!("{:016x}", getrandom::u64().map_err(|error| error.to_string())?),
            accounts,
            status: Arc::new(Mutex::new(Status { is_up: true, peers: Peers::None, replicas: 1 })),
            last_beat: Heartbeat { count: None, cursor: i64::MAX },
            rounds: 0,
            recovery_rounds: 0,
        };
        replica.try_round(now).await?;
        replica.accounts.begin_storing();
        Ok(replica)
    }

    /// Saves what has changed here, and reads what has changed elsewhere.
    pub async fn round(&mut self, now: Moment) {
        let result = self.try_round(now).await;
        if result.is_ok() {
            self.accounts.close_saved();
        }
        self.note(result);
    }

    /// Decides on claims with fresh news, and tells the other replicas of the `changed` accounts at once.
    pub async fn decide(&mut self, waiting: Vec<Waiting>, changed: Vec<Arc<Account>>, now: Moment) {
        if self.is_trusted() {
            let result = self.exchange_claims(&waiting, &changed, now).await;
            self.note(result);
        }
        let peers = self.status.lock().peers;
        let decisions = Vec::from_iter(waiting.iter().map(|waiting| waiting.claim.decide(peers, now)));
        // A refused claim was reported too, and must not turn others away.
        let refused = waiting.iter().zip(&decisions).filter(|(_, decision)| decision.is_err());
        let refused = refused.flat_map(|(waiting, _)| waiting.claim.parts());
        let refused = Vec::from_iter(refused.map(|part| part.account.clone()));
        if self.is_trusted() && !refused.is_empty() {
            let result = self.exchange_claims(&[], &refused, now).await;
            self.note(result);
        }
        for (waiting, decision) in waiting.into_iter().zip(decisions) {
            // If the request has gone, its hold is dropped here.
            let _ = waiting.reply.send(decision);
        }
    }

    /// Saves what is left.
    pub async fn leave(mut self, now: Moment) {
        let left = async {
            self.try_round(now).await?;
            self.database.beat(&self.run, Heartbeat { count: None, ..self.last_beat }, now).await
        };
        if let Err(error) = left.await {
            log::error!(
                "the store at {} cannot be reached at exit; any spend that it lacks is lost: {error}",
                self.location
            );
        }
    }

    async fn try_round(&mut self, now: Moment) -> Result<()> {
        let was_up = self.status.lock().is_up;
        if !was_up {
            self.database.reconnect().await?;
        }
        self.rounds += 1;
        let count = Some(self.rounds / ROUNDS_PER_COUNT);
        let pulse = self.database.beat(&self.run, Heartbeat { count, ..self.last_beat }, now).await?;
        let has_lost_data = pulse.count != self.last_beat.count;
        self.last_beat = Heartbeat { count, cursor: pulse.cursor };

        let accounts = self.accounts.all();
        let is_last_of_recovery = self.recovery_rounds == 1;
        self.recovery_rounds = self.recovery_rounds.saturating_sub(1);
        if has_lost_data || !was_up {
            accounts.iter().for_each(|account| account.forget_reports());
            self.distrust(pulse.others + 1);
        }

        let changed = HashSet::<&str>::from_iter(pulse.changed.iter().map(String::as_str));
        let is_stale = |account: &Account| {
            let has_heard = is_last_of_recovery || changed.contains(&*account.name);
            (has_heard && self.recovery_rounds == 0) || account.viewed_at().is_none()
        };
        let due = accounts.iter().map(|account| (account, Vec::new(), is_stale(account)));
        self.exchange(due.filter(|(account, _, is_stale)| *is_stale || account.has_news(now)).collect(), now).await?;

        if !was_up {
            log::info!("the store at {} works again, and has this process's spend", self.location);
        } else if has_lost_data {
            log::warn!("the store at {} has lost data; this process's spend is saved there again", self.location);
        }
        let mut status = self.status.lock();
        status.is_up = true;
        if self.recovery_rounds == 0 {
            status.replicas = pulse.others + 1;
            status.peers = if pulse.others == 0 { Peers::None } else { Peers::Heard };
        }
        Ok(())
    }

    async fn exchange_claims(&self, waiting: &[Waiting], changed: &[Arc<Account>], now: Moment) -> Result<()> {
        let mut by_name = BTreeMap::new();
        for account in changed {
            by_name.insert(&account.name, (account, Vec::new(), false));
        }
        for claim in waiting.iter().flat_map(|waiting| waiting.claim.parts()) {
            let entry = by_name.entry(&claim.account.name).or_insert((&claim.account, Vec::new(), true));
            entry.1.push(claim);
            entry.2 = true;
        }
        self.exchange(by_name.into_values().collect(), now).await
    }

    /// Each account comes with its waiting claims, and whether it wants a view.
    async fn exchange(&self, due: Vec<(&Arc<Account>, Vec<&Claim>, bool)>, now: Moment) -> Result<()> {
        for batch in due.chunks(LARGEST_EXCHANGE) {
            let reports = batch.iter().map(|(account, waiting, wants_view)| account.report(waiting, *wants_view, now));
            let reports = Vec::from_iter(reports);
            let views = self.database.exchange(&self.run, &reports, now).await?;
            for (((account, ..), report), view) in batch.iter().zip(reports).zip(views) {
                // While others have yet to report, each share stays as it was when the store failed.
                if self.recovery_rounds == 0 || view.is_some() {
                    account.learn(report, view, now);
                }
            }
        }
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        self.recovery_rounds == 0
    }

    fn distrust(&mut self, replicas: u64) {
        let mut status = self.status.lock();
        status.replicas = status.replicas.max(replicas);
        status.peers = status.unheard();
        self.recovery_rounds = RECOVERY_ROUNDS;
    }

    fn note(&mut self, result: Result<()>) {
        let Err(error) = result else { return };
        self.distrust(1);
        if std::mem::replace(&mut self.status.lock().is_up, false) {
            let location = &self.location;
            log::warn!(
                "the store at {location} has failed; until it is back, each replica keeps to its share: {error}"
            );
        }
    }
}
