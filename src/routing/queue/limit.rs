//! How many requests a target takes at once, as its throttling shows.

use std::time::{Duration, Instant};

/// From throttling to the first probe, and from each doubling of the probes to the next.
pub const STEP: Duration = Duration::from_millis(250);
/// Short, since a request may be throttled for its own size, and must not keep others out for long.
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// A `Retry-After` holds back the probes of other requests for this long at most.
const LONGEST_ASKED_DELAY: Duration = Duration::from_secs(8);
/// After so many, the limit is beyond any use.
const MAX_DOUBLINGS: u128 = 16;
/// So many answers earn one more place. Without that, a target that throttles a few requests whatever its load would
/// lose a place each time, and under heavy traffic never wait long enough for a probe.
const ANSWERS_FOR_A_PLACE: usize = 16;
/// A target that has answered this recently is still serving, even if nothing is under way there.
const LULL: Duration = Duration::from_secs(1);

pub struct Limit {
    /// What was under way when it last throttled.
    level: usize,
    /// From then on, more than `level` are let in, to find out whether it still holds.
    probe_at: Instant,
    delay: Duration,
    /// The end of its `Retry-After`, before which no place is earned.
    asked_until: Instant,
    answered_at: Option<Instant>,
    /// Since it last throttled.
    answers: usize,
}

impl Limit {
    pub fn new(now: Instant) -> Self {
        Self { level: 0, probe_at: now + STEP, delay: STEP, asked_until: now, answered_at: None, answers: 0 }
    }

    /// `None` once the target has not throttled for long enough.
    pub fn at(&self, now: Instant) -> Option<usize> {
        let earned = self.without_probes(now);
        let Some(probing) = now.checked_duration_since(self.probe_at) else { return Some(earned) };
        let doublings = probing.as_nanos() / STEP.as_nanos();
        (doublings < MAX_DOUBLINGS).then(|| earned + (1 << doublings))
    }

    pub fn without_probes(&self, now: Instant) -> usize {
        let earned = if now < self.asked_until { 0 } else { self.answers / ANSWERS_FOR_A_PLACE };
        self.level + earned
    }

    /// `asked` is the provider's `Retry-After`.
    pub fn note_throttle(&mut self, under_way: usize, asked: Duration, now: Instant) {
        if self.answers > 0 {
            self.delay = STEP;
        } else if now >= self.probe_at {
            self.delay = (2 * self.delay).min(LONGEST_DELAY);
        }
        self.level = under_way;
        self.answers = 0;
        self.asked_until = now + asked.min(LONGEST_ASKED_DELAY);
        self.probe_at = self.asked_until.max(now + self.delay);
    }

    pub fn note_answer(&mut self, now: Instant) {
        self.answered_at = Some(now);
        self.answers += 1;
    }

    pub fn has_just_answered(&self, now: Instant) -> bool {
        self.answered_at.is_some_and(|at| now < at + LULL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn throttled_at_twenty(now: Instant) -> Limit {
        let mut limit = Limit::new(now);
        limit.note_throttle(20, Duration::ZERO, now);
        limit
    }

    #[test]
    fn probes_double_until_the_limit_is_forgotten() {
        let now = Instant::now();
        let limits = [0, 1, 2, 3, 17].map(|steps| throttled_at_twenty(now).at(now + steps * STEP));
        assert_eq!(limits, [Some(20), Some(21), Some(22), Some(24), None]);
    }

    #[test]
    fn a_target_that_throttles_one_request_in_twenty_whatever_its_load_keeps_its_places() {
        let now = Instant::now();
        let mut limit = throttled_at_twenty(now);
        for _ in 0..100 {
            (0..19).for_each(|_| limit.note_answer(now));
            limit.note_throttle(limit.at(now).unwrap() - 1, Duration::ZERO, now);
        }
        assert_eq!(limit.level, 20);
    }

    #[test]
    fn no_place_is_earned_before_the_time_that_the_provider_has_named() {
        let (now, asked) = (Instant::now(), Duration::from_secs(3));
        let mut limit = Limit::new(now);
        limit.note_throttle(20, asked, now);
        (0..32).for_each(|_| limit.note_answer(now));
        assert_eq!([now, now + asked].map(|at| limit.without_probes(at)), [20, 22]);
    }

    #[test]
    fn refused_probes_slow_down_until_something_is_answered() {
        let mut now = Instant::now();
        let mut limit = throttled_at_twenty(now);
        let delays = [false, false, false, true].map(|is_answered| {
            now = limit.probe_at;
            if is_answered {
                limit.note_answer(now - STEP);
            }
            limit.note_throttle(20, Duration::ZERO, now);
            (limit.probe_at - now).as_millis()
        });
        assert_eq!(delays, [500, 1000, 1000, 250]);
    }
}
