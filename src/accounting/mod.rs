//! Prices, rate limits, budgets, the ledger and its stores.
//!
//! An attempt takes a [`Hold`] on the most that it can use, and gives it back together with what it did use. That
//! happens in memory, on the [`Account`] of the key or person, and on that of their team. The [`store`] saves each
//! account, and tells it of other replicas.

mod account;
mod accounts;
mod allowance;
mod cached_prompts;
mod holder;
mod ledger;
mod money;
mod presence;
pub mod prices;
mod standing;
pub mod store;
mod tally;
#[cfg(test)]
mod tests;

pub use self::account::{Account, Claim, Hold, Peers, Refused};
pub use self::accounts::Accounts;
pub use self::allowance::{Allowance, Budget, Demand, Refusal};
pub use self::cached_prompts::CachedPrompts;
pub use self::holder::{person_account, team_account};
pub use self::ledger::{Charge, Row, Totals};
pub use self::money::{Basis, Cost, NanoUsd, from_usd, usd};
pub use self::presence::{AccountReport, Presence, View};
pub use self::standing::{Rate, Standing};
pub use self::tally::Moment;
