//! Who has been refused lately and, where no ledger keeps it, who has used what.

use std::collections::HashMap;
use std::sync::Arc;

use hashlink::LruCache;
use tolmach_filters::ErrorKind::{Permission, QuotaSpent, RateLimited};

use super::{Amounts, Entry};
use crate::access::Key;
use crate::attempts::Outcome;
use crate::telemetry::Record;

const MAX_REFUSED: usize = 500;
/// Any number of people can sign in. Past this many rows, those of one issuer share one.
const MAX_ROWS: usize = 10_000;

/// By what reports call each caller. The unnamed key is "".
#[derive(Clone)]
pub struct Callers {
    /// Each caller's latest request that was refused by its own or its team's limits.
    pub refused: LruCache<Arc<str>, Arc<Entry>>,
    /// Since start-up. `None` if there is a store.
    pub used: Option<Usage>,
}

/// The `requests` here are billed attempts, as in the ledger.
#[derive(Clone, Default)]
pub struct Usage {
    pub by_key: HashMap<Arc<str>, Amounts>,
    pub by_team: HashMap<Arc<str>, Amounts>,
}

impl Default for Callers {
    fn default() -> Self {
        Self { refused: LruCache::new(MAX_REFUSED), used: Some(Usage::default()) }
    }
}

impl Callers {
    pub(super) fn add(&mut self, record: &Record, entry: &Arc<Entry>, amounts: Amounts) {
        let key = record.caller.key.as_deref();
        if record.attempts.is_empty() {
            // A full queue is no refusal of the key.
            if let (Some(key), Outcome::Failed(Permission | RateLimited | QuotaSpent), true) =
                (key, record.outcome, record.waits.is_empty())
            {
                self.refused.insert(key.name_in_reports().clone(), entry.clone());
            }
            return;
        }
        let billed = record.all_attempts().filter(|attempt| attempt.cost.is_some()).count() as u64;
        if let Some(used) = self.used.as_mut().filter(|_| billed > 0) {
            let name = key.map_or("", |key| used.row_of(key));
            used.add(name, record.caller.team().unwrap_or_default(), Amounts { requests: billed, ..amounts });
        }
    }
}

impl Usage {
    pub fn add(&mut self, key: &str, team: &str, amounts: Amounts) {
        let add = |sums: &mut HashMap<Arc<str>, Amounts>, name: &str| match sums.get_mut(name) {
            Some(sum) => *sum += amounts,
            None => drop(sums.insert(name.into(), amounts)),
        };
        add(&mut self.by_key, key);
        if !team.is_empty() {
            add(&mut self.by_team, team);
        }
    }

    fn row_of<'k>(&self, key: &'k Key) -> &'k str {
        let name = key.name_in_reports();
        if self.by_key.len() < MAX_ROWS || self.by_key.contains_key(name) { name } else { key.series() }
    }
}
