//! What requests learn about targets and share: cool-downs, retry budgets and where conversations live.
//!
//! Targets are known by their labels, so all of this outlives a reload.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;

/// The retries that a provider gets before requests have to earn more.
const RETRY_BURST: f64 = 20.0;
/// The longest life of a provider's prompt cache.
const CONVERSATION_LIFETIME: Duration = Duration::from_secs(60 * 60);
const MAX_CONVERSATIONS: u64 = 20_000;
const MAX_COOLING: usize = 1_000;

pub struct Health {
    cooling_until: Mutex<HashMap<String, Instant>>,
    /// Retries not yet earned back, by provider. Empty in good times.
    retry_debt: Mutex<HashMap<String, f64>>,
    /// Conversations that a fall-back target has answered.
    moved: Cache<u64, String>,
}

impl Default for Health {
    fn default() -> Self {
        let moved = Cache::builder()
            .max_capacity(MAX_CONVERSATIONS)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(CONVERSATION_LIFETIME)
            .build();
        Self { cooling_until: Mutex::default(), retry_debt: Mutex::default(), moved }
    }
}

impl Health {
    /// Puts the conversation's own target first and cooling ones last. None is removed.
    pub(super) fn arrange<T>(&self, targets: &mut [T], label: impl Fn(&T) -> &str, conversation: u64) {
        let home = self.moved.get(&conversation);
        targets.sort_by_cached_key(|target| (self.is_cooling(label(target)), home.as_deref() != Some(label(target))));
    }

    pub fn is_cooling(&self, label: &str) -> bool {
        self.cooling_until.lock().get(label).is_some_and(|until| Instant::now() < *until)
    }

    pub(super) fn cool_down(&self, label: &str, period: Duration) {
        let (now, mut cooling) = (Instant::now(), self.cooling_until.lock());
        cooling.retain(|_, until| now < *until);
        if let Some(until) = now.checked_add(period).filter(|_| cooling.len() < MAX_COOLING) {
            cooling.insert(label.to_owned(), until);
        }
    }

    /// Keeps a conversation with the target that now holds its prompt cache and its reasoning.
    pub(super) fn settle(&self, conversation: u64, label: &str, is_preferred: bool) {
        if !is_preferred {
            self.moved.insert(conversation, label.to_owned());
        } else if self.moved.contains_key(&conversation) {
            self.moved.invalidate(&conversation);
        }
    }

    /// Each request earns its provider `share` of a retry.
    pub(super) fn earn_retry(&self, provider: &str, share: f64) {
        let mut debts = self.retry_debt.lock();
        if let Some(debt) = debts.get_mut(provider) {
            *debt -= share;
            if *debt <= 0.0 {
                debts.remove(provider);
            }
        }
    }

    pub(super) fn spend_retry(&self, provider: &str) -> bool {
        let mut debts = self.retry_debt.lock();
        let debt = debts.entry(provider.to_owned()).or_default();
        let affordable = *debt + 1.0 <= RETRY_BURST;
        *debt += f64::from(affordable);
        affordable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(3600);

    fn order(health: &Health, conversation: u64) -> [&'static str; 3] {
        let mut targets = ["a", "b", "c"];
        health.arrange(&mut targets, |target| target, conversation);
        targets
    }

    #[test]
    fn a_cooling_target_moves_to_the_end_until_its_time_is_up() {
        let health = Health::default();
        health.cool_down("a", LONG);
        assert_eq!(order(&health, 1), ["b", "c", "a"]);
        health.cool_down("a", Duration::ZERO);
        assert_eq!(order(&health, 1), ["a", "b", "c"]);
    }

    #[test]
    fn a_conversation_stays_on_its_fall_back_while_that_is_healthy() {
        let health = Health::default();
        health.settle(1, "c", false);
        assert_eq!((order(&health, 1), order(&health, 2)), (["c", "a", "b"], ["a", "b", "c"]));
        health.cool_down("c", LONG);
        assert_eq!(order(&health, 1), ["a", "b", "c"]);
        health.settle(1, "a", true);
        health.cool_down("c", Duration::ZERO);
        assert_eq!(order(&health, 1), ["a", "b", "c"]);
    }

    #[test]
    fn an_outage_is_retried_only_by_the_budgeted_share() {
        let health = Health::default();
        let failing_request = |_: &u32| {
            health.earn_retry("aws", 0.25);
            health.spend_retry("aws")
        };
        assert_eq!((0..1000).filter(failing_request).count(), 269);
        assert!(health.spend_retry("google"));
    }
}
