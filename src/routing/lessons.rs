//! What refusals have taught about each target. It lasts as long as its config at most.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tolmach_filters::Lesson;

use crate::providers::Destination;

/// Providers change, and forgetting costs one refused attempt.
const LIFETIME: Duration = Duration::from_secs(60 * 60);
const MAX_LESSONS_OF_A_TARGET: usize = 32;
const MAX_TARGETS: usize = 256;
/// One target can be reached by several names.
const MAX_TAUGHT_COPIES: usize = 8;

/// By [`Destination::origin_key`].
#[derive(Default)]
pub struct Lessons(RwLock<HashMap<Arc<str>, Learnt>>);

#[derive(Default)]
struct Learnt {
    label: String,
    /// Each with its expiry, the oldest first.
    lessons: Vec<(Lesson, Instant)>,
    /// Destinations, and what these lessons make of each.
    taught: Vec<(Arc<Destination>, Arc<Destination>)>,
}

impl Lessons {
    /// The destination with all that has been learnt about it.
    pub fn apply(&self, destination: &Arc<Destination>, now: impl Fn() -> Instant) -> Arc<Destination> {
        let key = destination.origin_key();
        match self.0.read().get(key) {
            None => return destination.clone(),
            Some(learnt) if let Some(taught) = learnt.taught(destination, now()) => return taught,
            Some(_) => {}
        }
        let mut all = self.0.write();
        let Some(learnt) = all.get_mut(key) else { return destination.clone() };
        learnt.forget_expired(now());
        if learnt.lessons.is_empty() {
            all.remove(key);
            return destination.clone();
        }
        let target = destination.target.clone().with_lessons(learnt.lessons.iter().map(|(lesson, _)| lesson));
        let taught = Arc::new(destination.with_target(target));
        learnt.taught.truncate(MAX_TAUGHT_COPIES - 1);
        learnt.taught.push((destination.clone(), taught.clone()));
        taught
    }

    /// False if it was known already.
    pub fn learn(&self, destination: &Destination, lesson: &Lesson, now: Instant) -> bool {
        let (mut all, key) = (self.0.write(), destination.origin_key());
        if all.len() >= MAX_TARGETS && !all.contains_key(key) {
            let stalest = all.iter().min_by_key(|(_, learnt)| learnt.lessons.last().map(|(_, expiry)| *expiry));
            stalest.map(|(key, _)| key.clone()).map(|key| all.remove(&key));
        }
        let learnt = all.entry(key.clone()).or_default();
        learnt.forget_expired(now);
        if learnt.lessons.iter().any(|(known, _)| known == lesson) {
            return false;
        }
        if learnt.lessons.len() == MAX_LESSONS_OF_A_TARGET {
            learnt.lessons.remove(0);
        }
        learnt.lessons.push((lesson.clone(), now + LIFETIME));
        learnt.label.clone_from(&destination.label);
        learnt.taught.clear();
        true
    }

    /// Each with its target's label and its expiry, the newest first.
    pub fn all(&self, now: Instant) -> Vec<(String, Lesson, Instant)> {
        let mut all = Vec::new();
        for Learnt { label, lessons, .. } in self.0.read().values() {
            let current = lessons.iter().filter(|(_, expiry)| now < *expiry);
            all.extend(current.map(|(lesson, expiry)| (label.clone(), lesson.clone(), *expiry)));
        }
        all.sort_by_key(|(_, _, expiry)| std::cmp::Reverse(*expiry));
        all
    }
}

impl Learnt {
    fn taught(&self, destination: &Arc<Destination>, now: Instant) -> Option<Arc<Destination>> {
        let (_, taught) = self.taught.iter().find(|(untaught, _)| Arc::ptr_eq(untaught, destination))?;
        self.lessons.first().filter(|(_, expiry)| now < *expiry).map(|_| taught.clone())
    }

    fn forget_expired(&mut self, now: Instant) {
        if self.lessons.extract_if(.., |(_, expiry)| *expiry <= now).count() > 0 {
            self.taught.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderMap;
    use tolmach_filters::{Context, Endpoint, Error, Incoming, Protocol, Repairs};

    use super::*;
    use crate::gateway::tests::load;

    fn destinations(count: usize) -> Vec<Arc<Destination>> {
        let router = load("[providers.p]\nkind = 'openai'\nbase_url = 'http://127.0.0.1:1'", &[]).unwrap().router;
        (0..count).map(|number| router.resolve(&format!("p/m{number}"), Protocol::Chat).unwrap()[0].clone()).collect()
    }

    fn with_field<T>(field: &str, work: impl FnOnce(&Incoming<'_>) -> T) -> T {
        let body = format!(r#"{{"model":"m","{field}":1,"messages":[{{"role":"user","content":"Hi"}}]}}"#);
        work(&Incoming::parse(&Endpoint::generate(Protocol::Chat), &HeaderMap::new(), body.as_bytes()).unwrap())
    }

    fn teach(lessons: &Lessons, destination: &Destination, field: &str, now: Instant) -> bool {
        let said = format!("Unknown parameter: '{field}'.");
        let refusal = Error::from_upstream(&destination.target, 400, &HeaderMap::new(), said.as_bytes(), 0);
        let mut repairs = Repairs::new(destination.target.clone());
        assert!(with_field(field, |incoming| repairs.mend(incoming, &Context::default(), &refusal)));
        lessons.learn(destination, &repairs.lessons()[0], now)
    }

    fn knows(lessons: &Lessons, destination: &Arc<Destination>, field: &str, now: Instant) -> bool {
        let target = &lessons.apply(destination, || now).target;
        with_field(field, |incoming| !incoming.translate(target, &Context::default()).unwrap().degradations.is_empty())
    }

    #[test]
    fn a_lesson_is_for_one_target_and_expires() {
        let (lessons, targets, now) = (Lessons::default(), destinations(2), Instant::now());
        assert!(teach(&lessons, &targets[0], "k", now) && !teach(&lessons, &targets[0], "k", now));
        assert!(knows(&lessons, &targets[0], "k", now + LIFETIME / 2) && !knows(&lessons, &targets[1], "k", now));
        assert!(!knows(&lessons, &targets[0], "k", now + LIFETIME));
    }

    #[test]
    fn the_oldest_lesson_and_the_stalest_target_make_room() {
        let (lessons, targets, now) = (Lessons::default(), destinations(MAX_TARGETS + 1), Instant::now());
        (0..=MAX_LESSONS_OF_A_TARGET).for_each(|number| _ = teach(&lessons, &targets[0], &format!("k_{number}"), now));
        assert!(!knows(&lessons, &targets[0], "k_0", now) && knows(&lessons, &targets[0], "k_1", now));
        targets[1..].iter().for_each(|target| _ = teach(&lessons, target, "k", now + LIFETIME / 2));
        assert!(!knows(&lessons, &targets[0], "k_1", now) && knows(&lessons, &targets[1], "k", now));
    }
}
