//! The last hour of the counters, minute by minute.

use std::collections::VecDeque;

use super::tally::Tally;

const MINUTES: usize = 60;

#[derive(Default)]
pub struct History {
    /// The counters when the current minute began.
    baseline: Tally,
    /// Oldest first.
    closed: VecDeque<Tally>,
}

impl History {
    pub fn close_minute(&mut self, counters: Tally) {
        if self.closed.len() == MINUTES - 1 {
            self.closed.pop_front();
        }
        self.closed.push_back(counters.since(&self.baseline));
        self.baseline = counters;
    }

    /// What happened in each minute, ending with the current one.
    pub fn minutes(&self, counters: &Tally) -> Vec<Tally> {
        self.closed.iter().cloned().chain([counters.since(&self.baseline)]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tally::Subject;
    use super::*;

    fn counters(requests: u32) -> Tally {
        Tally([(Subject::All, [("requests", requests.into())].into())].into())
    }

    #[test]
    fn keeps_the_increases_of_the_last_hour() {
        let mut history = History::default();
        let after = |minute: u32| counters((1..=minute).sum());
        (1..100).for_each(|minute| history.close_minute(after(minute)));
        assert_eq!(history.minutes(&after(100)), Vec::from_iter((41..=100).map(counters)));
        assert_eq!(history.minutes(&after(99)).last(), Some(&Tally::default()));
    }
}
