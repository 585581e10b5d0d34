//! What requests learn about targets and share: cool-downs, retry budgets and where conversations live.
//!
//! Targets are known by their labels, so all of this outlives a reload.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::providers::Destination;

/// One request can fail through its own fault. So many different ones in a row point at the target.
const FAILURES_TO_COOL: usize = 3;
const MAX_FAILURES: usize = 32;
/// Beside those of the config, as clients can name any number.
const MAX_TARGETS: usize = 1_000;
/// The retries that a provider gets before requests have to earn more. One named key gets half of them.
const RETRY_BURST: f64 = 20.0;
/// The longest life of a provider's prompt cache.
const CONVERSATION_LIFETIME: Duration = Duration::from_secs(60 * 60);
const MAX_CONVERSATIONS: usize = 20_000;

pub struct Health {
    /// Only targets that have failed since their last answer.
    failing: Mutex<HashMap<String, Failures>>,
    /// By provider. Empty in good times.
    retry_debts: Mutex<HashMap<String, Debt>>,
    /// Conversations that a fall-back target has answered: its label, and when.
    moved: Mutex<LruCache<Asker, (String, Instant)>>,
}

/// Whose request it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Asker {
    pub key: Option<Arc<str>>,
    /// The same for a request that is sent again.
    pub conversation: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// The target failed before it had the request, so the request is not to blame.
    Unreachable,
    /// The target failed this request, but the request may be to blame.
    FailedRequest,
}

/// Each with the end of the cool-down that it argues for.
#[derive(Default)]
struct Failures {
    unreachable: Option<Instant>,
    /// The oldest first.
    requests: Vec<(Asker, Instant)>,
}

/// Retries that have not yet been earned back.
#[derive(Default)]
struct Debt {
    total: f64,
    by_key: HashMap<Arc<str>, f64>,
}

impl Default for Health {
    fn default() -> Self {
        let moved = Mutex::new(LruCache::new(MAX_CONVERSATIONS));
        Self { failing: Mutex::default(), retry_debts: Mutex::default(), moved }
    }
}

impl Health {
    /// Puts the conversation's own target first and cooling ones last. None is removed.
    pub fn arrange(&self, targets: &mut [Arc<Destination>], asker: &Asker, now: Instant) {
        let home = Some(self.moved.lock()).filter(|moved| !moved.is_empty()).and_then(|mut it| it.get(asker).cloned());
        if home.is_none() && self.failing.lock().is_empty() {
            return;
        }
        let home = home.filter(|(_, at)| now - *at < CONVERSATION_LIFETIME).map(|(label, _)| label);
        targets.sort_by_cached_key(|it| (self.is_cooling(&it.label, asker, now), home.as_ref() != Some(&it.label)));
    }

    pub fn is_cooling(&self, label: &str, asker: &Asker, now: Instant) -> bool {
        self.failing.lock().get(label).is_some_and(|failures| failures.cool(asker, now))
    }

    pub fn note_answer(&self, target: &Destination) {
        let mut failing = self.failing.lock();
        if !failing.is_empty() {
            failing.remove(&target.label);
        }
    }

    pub fn note_failure(
        &self,
        target: &Destination,
        asker: &Asker,
        evidence: Evidence,
        now: Instant,
        cooldown: Duration,
    ) {
        let mut failing = self.failing.lock();
        if failing.len() >= MAX_TARGETS && !target.configured && !failing.contains_key(&target.label) {
            failing.retain(|_, failures| failures.is_recent(now));
            if failing.len() >= MAX_TARGETS {
                return;
            }
        }
        let failures = failing.entry(target.label.clone()).or_default();
        match evidence {
            Evidence::Unreachable => failures.unreachable = Some(now + cooldown),
            Evidence::FailedRequest => failures.add(asker, now + cooldown),
        }
    }

    /// Keeps a conversation with the target that now holds its prompt cache and its reasoning.
    pub fn place(&self, asker: &Asker, target: &Destination, is_preferred: bool, now: Instant) {
        let mut moved = self.moved.lock();
        if !is_preferred {
            moved.insert(asker.clone(), (target.label.clone(), now));
        } else if !moved.is_empty() {
            moved.remove(asker);
        }
    }

    /// Each request earns its provider `share` of a retry.
    pub fn earn_retry(&self, provider: &str, key: Option<&Arc<str>>, share: f64) {
        let mut debts = self.retry_debts.lock();
        let Some(debt) = debts.get_mut(provider) else { return };
        debt.total -= share;
        if let Some(own) = key.and_then(|key| debt.by_key.get_mut(key)) {
            *own = (*own - share).max(0.0);
        }
        if debt.total <= 0.0 {
            debts.remove(provider);
        }
    }

    pub fn spend_retry(&self, provider: &str, key: Option<&Arc<str>>) -> bool {
        let mut debts = self.retry_debts.lock();
        let Debt { total, by_key } = debts.entry(provider.to_owned()).or_default();
        let own = key.map(|key| by_key.entry(key.clone()).or_default());
        if *total + 1.0 > RETRY_BURST || own.as_ref().is_some_and(|own| **own + 1.0 > RETRY_BURST / 2.0) {
            return false;
        }
        *total += 1.0;
        own.into_iter().for_each(|own| *own += 1.0);
        true
    }
}

impl Failures {
    /// A key's own failures make room first, so that it cannot push out those of others.
    fn add(&mut self, asker: &Asker, until: Instant) {
        self.requests.retain(|(other, _)| other != asker);
        if self.requests.len() >= MAX_FAILURES {
            let oldest_own = self.requests.iter().position(|(other, _)| other.key == asker.key);
            self.requests.remove(oldest_own.unwrap_or(0));
        }
        self.requests.push((asker.clone(), until));
    }

    /// One conversation's failure counts for itself, one key's for that key, and those of several keys for all.
    fn cool(&self, asker: &Asker, now: Instant) -> bool {
        let recent = || self.requests.iter().filter(|(_, until)| now < *until).map(|(failed, _)| failed);
        if self.unreachable.is_some_and(|until| now < until) || recent().any(|failed| failed == asker) {
            return true;
        }
        let own = self.requests.iter().filter(|(failed, _)| failed.key == asker.key).count();
        let cools_for_key = own >= FAILURES_TO_COOL && recent().any(|failed| failed.key == asker.key);
        let has_several_keys = recent().zip(recent().skip(1)).any(|(one, next)| one.key != next.key);
        cools_for_key || (has_several_keys && self.requests.len() >= FAILURES_TO_COOL)
    }

    fn is_recent(&self, now: Instant) -> bool {
        self.unreachable.max(self.requests.last().map(|(_, until)| *until)).is_some_and(|until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use tolmach_filters::Protocol;

    use super::*;
    use crate::gateway::tests::load;

    const COOLDOWN: Duration = Duration::from_secs(30);

    struct Route {
        health: Health,
        targets: Vec<Arc<Destination>>,
        start: Instant,
    }

    fn asker(key: &str, conversation: u64) -> Asker {
        Asker { key: Some(key.into()), conversation }
    }

    impl Route {
        fn new() -> Self {
            let text = "providers.p = { kind = 'openai', base_url = 'http://127.0.0.1:1' }\n\
                        routes = [{ match = 'm', to = ['p/a', 'p/b', 'p/c'] }]";
            let targets = load(text, &[]).unwrap().router.resolve("m", Protocol::Chat).unwrap().to_vec();
            Self { health: Health::default(), targets, start: Instant::now() }
        }

        fn fail(&self, target: usize, asker: &Asker, evidence: Evidence) {
            self.health.note_failure(&self.targets[target], asker, evidence, self.start, COOLDOWN);
        }

        fn order(&self, asker: &Asker, after: Duration) -> String {
            let mut targets = self.targets.clone();
            self.health.arrange(&mut targets, asker, self.start + after);
            targets.iter().map(|target| target.target.id()).collect()
        }
    }

    #[test]
    fn an_unreachable_target_moves_to_the_end_for_all_until_its_time_is_up() {
        let route = Route::new();
        route.fail(0, &asker("x", 1), Evidence::Unreachable);
        assert_eq!([Duration::ZERO, COOLDOWN].map(|after| route.order(&asker("y", 2), after)), ["bca", "abc"]);
    }

    #[test]
    fn failed_requests_cool_a_target_for_their_conversation_then_their_key_then_all() {
        let route = Route::new();
        let orders = || [asker("x", 1), asker("x", 0), asker("z", 0)].map(|it| route.order(&it, Duration::ZERO));
        (0..9).for_each(|_| route.fail(0, &asker("x", 1), Evidence::FailedRequest));
        assert_eq!(orders(), ["bca", "abc", "abc"]);
        (2..99).rev().chain([1]).for_each(|number| route.fail(0, &asker("x", number), Evidence::FailedRequest));
        assert_eq!(orders(), ["bca", "bca", "abc"]);
        route.fail(0, &asker("y", 1), Evidence::FailedRequest);
        assert_eq!(orders(), ["bca"; 3]);
        route.health.note_answer(&route.targets[0]);
        assert_eq!(orders(), ["abc"; 3]);
    }

    #[test]
    fn a_conversation_stays_on_its_fall_back_while_that_is_healthy() {
        let (route, moved) = (Route::new(), asker("x", 1));
        route.health.place(&moved, &route.targets[2], false, route.start);
        let orders = [&moved, &asker("x", 2), &asker("y", 1)].map(|it| route.order(it, Duration::ZERO));
        assert_eq!(orders, ["cab", "abc", "abc"]);
        route.fail(2, &moved, Evidence::Unreachable);
        assert_eq!(route.order(&moved, Duration::ZERO), "abc");
        route.health.place(&moved, &route.targets[0], true, route.start);
        assert_eq!(route.order(&moved, COOLDOWN), "abc");
    }

    #[test]
    fn an_outage_is_retried_only_by_the_budgeted_share() {
        let health = Health::default();
        let failing_request = |_: &u32| {
            health.earn_retry("aws", None, 0.25);
            health.spend_retry("aws", None)
        };
        assert_eq!((0..1000).filter(failing_request).count(), 269);
        assert!(health.spend_retry("google", None));
    }

    #[test]
    fn one_key_cannot_spend_all_of_a_providers_retries() {
        let (health, [noisy, quiet]) = (Health::default(), ["noisy", "quiet"].map(Arc::<str>::from));
        assert_eq!((0..100).filter(|_| health.spend_retry("aws", Some(&noisy))).count(), 10);
        assert!(health.spend_retry("aws", Some(&quiet)));
    }
}
