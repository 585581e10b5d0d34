//! A request's time in the queue, and the record of each wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::Retry;
use crate::providers::Destination;
use crate::routing::{STEP, Ticket};

/// After so many, a request rests between resends, which bounds their number and lets others try.
const QUICK_RESENDS: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(3);

/// The record of one wait for room.
#[derive(Clone)]
pub struct Wait {
    /// The target that the request was meant for when the wait began.
    pub destination: Arc<Destination>,
    pub started: Instant,
    pub duration: Duration,
    pub end: WaitEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitEnd {
    Admitted,
    /// Another of the route's targets had room first.
    Moved,
    TimedOut,
    /// The target turned out to serve nobody.
    TurnedAway,
    /// The queue had no room for it.
    Full,
    /// The client left, or the proxy had to stop.
    Cancelled,
}

impl WaitEnd {
    pub const ALL: [Self; 6] =
        [Self::Admitted, Self::Moved, Self::TimedOut, Self::TurnedAway, Self::Full, Self::Cancelled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Moved => "moved",
            Self::TimedOut => "timed_out",
            Self::TurnedAway => "turned_away",
            Self::Full => "full",
            Self::Cancelled => "cancelled",
        }
    }

    /// The queue gave up on the request.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::TimedOut | Self::Full)
    }
}

/// Only for a request that has met a busy target.
pub(super) struct Queued {
    pub ticket: Ticket,
    /// For all of its waits together.
    pub deadline: Instant,
    /// Until then, a conversation waits for its own member alone.
    pub own_member_until: Instant,
    resends: u32,
    open: Option<(Arc<Destination>, Instant)>,
    pub ended: Vec<Wait>,
}

impl Queued {
    pub fn new(ticket: Ticket, settings: &Retry, now: Instant) -> Self {
        let mut queued =
            Self { ticket, deadline: now, own_member_until: now, resends: 0, open: None, ended: Vec::new() };
        queued.renew(settings, now);
        queued
    }

    /// The request has got somewhere, so its time and its resends start afresh.
    pub fn renew(&mut self, settings: &Retry, now: Instant) {
        self.deadline = now + settings.queue;
        self.own_member_until = now + settings.max_wait.min(settings.queue / 2);
        self.resends = 0;
    }

    /// Counts a resend, and returns the earliest time for it. `None` if the provider has `asked` for too long a pause.
    pub fn resend(&mut self, asked: Duration, now: Instant) -> Option<Instant> {
        let rest = match self.resends.checked_sub(QUICK_RESENDS) {
            Some(slow) => STEP.saturating_mul(2u32.saturating_pow(slow)).min(LONGEST_REST),
            None => Duration::ZERO,
        };
        self.resends += 1;
        (asked < self.deadline.saturating_duration_since(now)).then(|| now + asked.max(rest))
    }

    pub fn is_waiting(&self) -> bool {
        self.open.is_some()
    }

    /// Does nothing while a wait is open.
    pub fn begin_wait(&mut self, target: &Arc<Destination>, now: Instant) {
        self.open.get_or_insert_with(|| (target.clone(), now));
    }

    /// Does nothing unless a wait is open.
    pub fn end_wait(&mut self, end: WaitEnd, now: Instant) {
        if let Some((destination, started)) = self.open.take() {
            self.ended.push(Wait { destination, started, duration: now - started, end });
        }
    }
}
