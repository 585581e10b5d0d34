//! Rate limits, budgets and the running count of spend, for each key.
//!
//! A request takes a [`Hold`] on what it may use, and gives it back together with what it did use. All of that
//! happens in memory. The [`store`](crate::store) collects each account's [`Report`] several times a second.

mod account;
mod allowance;
mod ledger;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

pub use self::account::{Account, Hold, LEASE_SECONDS, Report, View};
pub use self::allowance::{Allowance, Budget, Demand, Period, Refusal};
pub use self::ledger::{Row, Totals};
pub use self::tally::{Load, Moment, Tally, WINDOW_SECONDS};

/// By the key's name, so that they outlast reloads and rotations. Requests without a named key go under "".
pub struct Accounts {
    by_name: RwLock<HashMap<Arc<str>, Arc<Account>>>,
    is_shared: bool,
}

impl Accounts {
    /// Shared accounts also report their use of the rate limits.
    pub fn new(is_shared: bool) -> Self {
        Self { by_name: RwLock::default(), is_shared }
    }

    pub fn get(&self, name: &str) -> Arc<Account> {
        if let Some(account) = self.by_name.read().get(name) {
            return account.clone();
        }
        let new = || Arc::new(Account::new(name, self.is_shared));
        self.by_name.write().entry(name.into()).or_insert_with(new).clone()
    }

    pub fn all(&self) -> Vec<Arc<Account>> {
        self.by_name.read().values().cloned().collect()
    }
}
