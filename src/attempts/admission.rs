//! The machine's part in the queue: a place at the target before each attempt, and a wait if there is none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tolmach_filters::{Error, ErrorKind};

use super::targets::Setback;
use super::wait::Queued;
use super::{Attempts, Ending, Fault, Progress, Step, Wait, WaitEnd};
use crate::providers::Destination;
use crate::routing::{Place, STEP, Turn};

/// What the driver does before an attempt.
pub enum Admission {
    /// The current target has room for it.
    Granted,
    /// Ask again at that time, or when woken.
    Wait(Instant, Arc<Notify>),
    /// Take this step, and then ask again.
    Instead(Step),
}

impl Attempts {
    /// Whether the next attempt can begin with no more ado. If not, [`admit`](Self::admit) says what to do.
    pub fn try_enter(&mut self, now: Instant) -> bool {
        let Some(target) = self.targets.current().filter(|_| !self.is_optional) else { return true };
        let queue = &self.shared.queue;
        // The target that gave it a place may have proved unable to take the request.
        if let Some(place) = self.place.take_if(|place| !queue.is_at(place, target)) {
            queue.leave(place, None);
        }
        if self.place.is_none() && self.queued.is_none() {
            let despite_throttling = || self.has_fall_back(now).then(|| queue.try_enter(target, false, now))?;
            self.place = queue.try_enter(target, true, now).or_else(despite_throttling);
        }
        self.place.is_some()
    }

    pub fn admit(&mut self, now: Instant) -> Admission {
        if self.try_enter(now) {
            return Admission::Granted;
        }
        let Some(target) = self.targets.current().cloned() else { return Admission::Granted };
        if let Some(refusal) = self.refusal_before_outage(&target).cloned() {
            self.stop_waiting(WaitEnd::TurnedAway, now);
            self.targets.forget_setback();
            self.failure = Some((Fault::Provider(refusal), Progress::Declined));
            return Admission::Instead(self.recover(now));
        }
        let own_member_until = self.queued(now).own_member_until;
        let (wanted, until) = self.wanted(own_member_until, now);
        let shared = self.shared.clone();
        let queued = self.queued(now);
        match shared.queue.wait(&queued.ticket, &target, &wanted, now) {
            Turn::Granted(place) => self.take(place, now),
            Turn::NotYet if now < queued.deadline => {
                queued.begin_wait(&target, now);
                Admission::Wait(until.min(queued.deadline), queued.ticket.wake.clone())
            }
            Turn::NotYet => self.give_up_waiting(&target, WaitEnd::TimedOut, now),
            Turn::QueueFull => self.give_up_waiting(&target, WaitEnd::Full, now),
        }
    }

    /// How many of `calls` the open attempt may have under way at once.
    pub fn room_for(&mut self, calls: usize, now: Instant) -> usize {
        match (&mut self.place, self.targets.current()) {
            (Some(place), Some(target)) if calls > 1 => self.shared.queue.widen(place, target, calls, now),
            _ => 1,
        }
    }

    /// For a request that is over. Returns its waits, in order.
    pub fn take_waits(&mut self, now: impl FnOnce() -> Instant) -> Vec<Wait> {
        if self.queued.is_some() {
            self.stop_waiting(WaitEnd::Cancelled, now());
        }
        self.queued.take().map_or_else(Vec::new, |queued| queued.ended)
    }

    /// Gives back the attempt's place. Returns whether the target has throttled it, and is worth waiting for.
    pub(super) fn leave(&mut self, ending: &Ending, now: Instant) -> bool {
        let (Some(place), queue) = (self.place.take(), &self.shared.queue) else { return false };
        match (&ending.fault, self.targets.current()) {
            (Some(Fault::Provider(error)), Some(target))
                if error.kind() == ErrorKind::RateLimited
                    && error.is_retryable()
                    && ending.progress != Progress::Output
                    && !self.settings.queue.is_zero() =>
            {
                let asked = error.retry_after().unwrap_or_default();
                queue.leave_throttled(place, target, asked, ending.has_advanced, self.queued.is_some(), now)
            }
            _ => {
                let answered_at = ending.fault.is_none().then_some(now);
                queue.leave(place, answered_at);
                // A request may go on to a further round.
                if let (Some(queued), Some(now)) = (&mut self.queued, answered_at) {
                    queued.renew(&self.settings, now);
                }
                false
            }
        }
    }

    /// For a busy target's refusal. Returns whether the request waits for room. Otherwise it is a failure like any other.
    pub(super) fn queue_after(&mut self, refusal: Error, now: Instant) -> bool {
        let Some(outages) = self.targets.current().map(|target| self.shared.queue.outages(target)) else {
            return false;
        };
        let (asked, has_fall_back) = (refusal.retry_after().unwrap_or_default(), self.has_fall_back(now));
        let resend_at = match has_fall_back {
            // It may come back here, if the fall-back fails it.
            true => (asked < self.settings.queue).then(|| now + asked),
            false => self.queued(now).resend(asked, now),
        };
        let Some(resend_at) = resend_at else { return false };
        self.targets.note_setback(Setback::Busy { refusal, outages, resend_at });
        !has_fall_back
    }

    /// Outside a pool, a request that has somewhere else to go has no need of the queue.
    fn has_fall_back(&self, now: Instant) -> bool {
        let mut targets = self.targets.iter();
        self.queued.is_none()
            && targets.next().is_some_and(|current| current.member.is_none())
            && targets.any(|target| self.is_untried_and_healthy(target, now))
    }

    fn is_untried_and_healthy(&self, target: &Destination, now: Instant) -> bool {
        self.targets.setback_at(target).is_none() && !self.shared.health.is_cooling(&target.label, &self.asker(), now)
    }

    /// The target's refusal, if it seemed busy then but has since been found to serve nobody.
    fn refusal_before_outage(&self, target: &Destination) -> Option<&Error> {
        match self.targets.setback_at(target)? {
            Setback::Busy { refusal, outages, .. } if *outages != self.shared.queue.outages(target) => Some(refusal),
            _ => None,
        }
    }

    /// The targets where a place would do, the best first, and when that may change.
    fn wanted(&self, own_member_until: Instant, now: Instant) -> (Vec<Arc<Destination>>, Instant) {
        let (mut untried, mut busy, mut until) = (Vec::new(), Vec::new(), now + STEP);
        for (at, target) in self.targets.iter().enumerate() {
            let mut ready_at = now;
            match self.targets.setback_at(target) {
                Some(Setback::Busy { .. }) if self.refusal_before_outage(target).is_some() => {}
                Some(Setback::Busy { resend_at, .. }) if now < *resend_at => {
                    (ready_at, until) = (*resend_at, until.min(*resend_at));
                }
                Some(Setback::Busy { .. }) => busy.push(target.clone()),
                _ if at == 0 || self.is_untried_and_healthy(target, now) => untried.push(target.clone()),
                _ => {}
            }
            if self.targets.is_partly_answered {
                break;
            }
            if at == 0 && self.targets.is_at_own_member() && ready_at < own_member_until {
                until = until.min(own_member_until);
                break;
            }
        }
        untried.append(&mut busy);
        (untried, until)
    }

    fn take(&mut self, place: Place, now: Instant) -> Admission {
        let at = self.targets.iter().position(|target| self.shared.queue.is_at(&place, target)).unwrap_or(0);
        self.place = Some(place);
        self.queued(now).end_wait(if at == 0 { WaitEnd::Admitted } else { WaitEnd::Moved }, now);
        if at == 0 {
            return Admission::Granted;
        }
        self.targets.jump_to(at);
        self.start_afresh();
        Admission::Instead(Step::Translate)
    }

    /// Targets that are cooling down still get their one chance.
    fn give_up_waiting(&mut self, target: &Arc<Destination>, end: WaitEnd, now: Instant) -> Admission {
        let limit = self.settings.queue;
        let queued = self.queued(now);
        if queued.is_waiting() || !queued.ended.last().is_some_and(|wait| wait.end.is_refusal()) {
            queued.begin_wait(target, now);
        }
        self.stop_waiting(end, now);
        let message = match end {
            WaitEnd::Full => format!("{} is busy, and the proxy's queue is full", target.label),
            _ => format!("{} is busy, and had no room within {limit:?} (retry.queue)", target.label),
        };
        let refusal = match self.targets.forget_setback() {
            Some(Setback::Busy { refusal, .. }) => Some(refusal),
            _ => self.last_throttling_by(target).cloned(),
        };
        let error = match refusal {
            // As the provider's error, so that what it may quote of the prompt stays out of the log.
            Some(refusal) => refusal.with_note(&format!("[{message}]")),
            None => Error::new(ErrorKind::RateLimited, message),
        };
        self.failure = Some((Fault::Refused(error.with_retry_after(Duration::from_secs(1))), Progress::Unsent));
        Admission::Instead(self.move_on())
    }

    /// A refusal that came too late to be waited out is retried like any failure, and so leaves no setback.
    fn last_throttling_by(&self, target: &Destination) -> Option<&Error> {
        let Some((Fault::Provider(error), _)) = &self.failure else { return None };
        let is_targets = self.ended.last()?.provenance.destination.origin_key() == target.origin_key();
        (is_targets && error.kind() == ErrorKind::RateLimited).then_some(error)
    }

    fn stop_waiting(&mut self, end: WaitEnd, now: Instant) {
        if let Some(queued) = &mut self.queued {
            self.shared.queue.forget(&queued.ticket);
            queued.end_wait(end, now);
        }
    }

    fn queued(&mut self, now: Instant) -> &mut Queued {
        let key = self.key().cloned();
        self.queued.get_or_insert_with(|| Box::new(Queued::new(self.shared.queue.ticket(key), &self.settings, now)))
    }
}

/// However a request ends, it keeps nobody waiting.
impl Drop for Attempts {
    fn drop(&mut self) {
        if let Some(place) = self.place.take() {
            self.shared.queue.leave(place, None);
        }
        if let Some(queued) = &self.queued {
            self.shared.queue.forget(&queued.ticket);
        }
    }
}
