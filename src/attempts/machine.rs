//! The attempts of one request. Nothing else decides what follows a failure, charges a key or judges a target.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tolmach_filters::{Degradations, Error, ErrorKind, Repairs};

use super::retry::{Remedy, Tries, is_targets_fault};
use super::targets::Setback;
use super::wait::Queued;
use super::{Attempt, Ending, Fault, Outcome, Progress, Provenance, Quote, Search, Targets, billing};
use crate::access::Caller;
use crate::accounting::{Accounts, Allowance, CachedPrompts, Claim, Hold, Moment};
use crate::config::Retry;
use crate::providers::Destination;
use crate::routing::{Asker, Evidence, Health, Place, Queue};

/// A stream's status comes long before this, unless its provider hangs.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(15);

/// What the attempts of all requests have in common.
#[derive(Default)]
pub struct Shared {
    pub health: Health,
    pub queue: Queue,
    pub accounts: Arc<Accounts>,
    cached_prompts: CachedPrompts,
}

/// What the driver does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing: the request is answered, or [`Attempts::fault`] says why not.
    Stop,
    /// Send the same bytes again, after a pause.
    Resend(Duration),
    /// Translate for the current target, and send that.
    Translate,
    /// The same, after a pause, for a pool's member that has failed before.
    Revisit(Duration),
    /// Try [`Targets::mend`], and tell [`Attempts::after_repair`].
    Repair,
}

pub struct Attempts {
    pub(super) shared: Arc<Shared>,
    pub(super) settings: Retry,
    pub caller: Caller,
    pub targets: Targets,
    /// Those that have been run for the model, in order.
    pub searches: Vec<Search>,
    /// The request has passed its key's rate limits, though it has had no attempt here.
    is_admitted: bool,
    /// On the current target.
    tries: Tries,
    /// A pool's members share their retries.
    revisits: Tries,
    /// At the current target, for the open or the next attempt.
    pub(super) place: Option<Place>,
    pub(super) queued: Option<Box<Queued>>,
    /// False once a pooled connection has proved dead.
    trusts_pool: bool,
    /// For a request that has an answer of its own to fall back on.
    pub(super) is_optional: bool,
    quote: Quote,
    open: Option<Open>,
    pub(super) ended: Vec<Attempt>,
    /// The last failure, and how far its attempt had come.
    pub(super) failure: Option<(Fault, Progress)>,
    /// The refusal that began the current target's repairs.
    first_refusal: Option<Error>,
}

struct Open {
    started: Instant,
    hold: Option<Hold>,
}

impl Attempts {
    pub fn new(shared: Arc<Shared>, settings: Retry) -> Self {
        Self {
            shared,
            settings,
            caller: Caller::default(),
            targets: Targets::default(),
            searches: Vec::new(),
            is_admitted: false,
            tries: Tries::default(),
            revisits: Tries::default(),
            place: None,
            queued: None,
            trusts_pool: true,
            is_optional: false,
            quote: Quote::default(),
            open: None,
            ended: Vec::new(),
            failure: None,
            first_refusal: None,
        }
    }

    /// Only a dead connection or expired credentials will be tried again, no target is judged, and nothing waits.
    pub fn make_optional(&mut self) {
        self.is_optional = true;
        self.settings.retries = 0;
    }

    /// For a search that this request needs, on a route of its own.
    pub fn for_search(&self) -> Self {
        let mut attempts = Self::new(self.shared.clone(), self.settings);
        attempts.caller = self.caller.clone();
        attempts.is_admitted = true;
        attempts
    }

    /// A claim has been granted for a first round that is not sent.
    pub fn skip_round(&mut self) {
        self.is_admitted = true;
    }

    /// The model has asked for searches. The round that follows them has retries and a wait of its own.
    pub fn next_round(&mut self, now: Instant) -> Step {
        self.tries = self.tries.for_next_round();
        self.revisits = Tries::default();
        self.first_refusal = None;
        self.queued.iter_mut().for_each(|queued| queued.renew(&self.settings, now));
        Step::Translate
    }

    /// Takes note of a new translation for the current target.
    pub fn quote(&mut self, quote: Quote) {
        self.quote = quote;
        if let Some(target) = self.targets.current() {
            self.shared.health.earn_retry(target.provider.name(), self.key(), self.settings.budget);
        }
    }

    /// What the next attempt must be granted before it begins. `None` for a caller without limits.
    pub fn claim(&self) -> Result<Option<Claim>, Error> {
        let (Some(key), Some(target)) = (self.caller.limited(), self.targets.current()) else { return Ok(None) };
        let demand = billing::demand(key, target, &self.quote)?;
        let mut claims = key.limits().map(|(account, allowance)| {
            // The rate limits are on requests, and this one has passed them.
            let budget_alone = Allowance { budget: allowance.budget, ..Allowance::default() };
            let allowance = if self.ended.is_empty() && !self.is_admitted { *allowance } else { budget_alone };
            Claim { account: self.shared.accounts.get(account), allowance, demand, team: None }
        });
        Ok(claims.next().map(|first| Claim { team: claims.next().map(Box::new), ..first }))
    }

    pub fn begin(
        &mut self,
        destination: Arc<Destination>,
        degradations: Degradations,
        hold: Option<Hold>,
        now: Instant,
    ) -> Provenance {
        if self.place.is_none() && !self.is_optional {
            self.place = Some(self.shared.queue.enter(&destination, now));
        }
        self.open = Some(Open { started: now, hold });
        Provenance { destination, number: self.ended.len() as u32 + 1, degradations, request_id: None }
    }

    /// The open attempt has begun to answer. Returns the repairs that it took, if any.
    pub fn settle(&mut self, now: Instant) -> Option<Box<Repairs>> {
        if let (Some(_), Some(target)) = (self.targets.conversation, self.targets.current()) {
            self.shared.health.place(&self.asker(), target, self.targets.prefers(target), now);
        }
        self.targets.repairs.take()
    }

    /// Records and charges the open attempt, and decides what follows.
    pub fn end(&mut self, ending: Ending, now: Instant, moment: impl FnOnce() -> Moment) -> Step {
        let Some(Open { started, hold }) = self.open.take() else { return Step::Stop };
        let attempt = self.record(&ending, started, now);
        // In this order, so that the money is never missing from both the spend and the holds.
        billing::charge(&self.shared.accounts, &self.caller, &attempt, moment);
        drop(hold);
        let is_busy = self.leave(&ending, now);
        self.targets.forget_setback();
        let duration = attempt.duration;
        // Most requests have one attempt, and a record is large.
        self.ended.reserve_exact(1);
        self.ended.push(attempt);

        let Ending { provenance, fault, progress, is_abandoned, has_advanced, .. } = ending;
        self.failure = fault.map(|fault| (fault, progress));
        if has_advanced {
            self.tries = Tries::default();
            self.targets.is_partly_answered = true;
            self.queued.iter_mut().for_each(|queued| queued.renew(&self.settings, now));
        }
        match &self.failure {
            None if self.is_optional => {}
            None => self.shared.health.note_answer(&provenance.destination),
            Some((Fault::ClientLeft, Progress::Sent)) if self.quote.streams && duration >= SUSPICIOUS_SILENCE => {
                self.judge(Evidence::FailedRequest, now);
            }
            // The client's own retry should find another target.
            Some((fault, progress)) if is_abandoned || *progress == Progress::Output => {
                if fault.upstream_error().is_some_and(|error| is_targets_fault(error.kind())) {
                    self.judge(Evidence::FailedRequest, now);
                }
            }
            Some((Fault::Provider(refusal), _)) if is_busy => {
                let waits = self.queue_after(refusal.clone(), now);
                return if waits { Step::Resend(Duration::ZERO) } else { self.recover(now) };
            }
            Some((Fault::Provider(error), _)) if error.may_be_repaired() && !self.is_optional => return Step::Repair,
            Some(_) => return self.recover(now),
        }
        Step::Stop
    }

    /// Records why the attempt that has just ended failed, if it did. `request` is the body that it sent, if still held.
    pub fn explain(&mut self, request: Option<&[u8]>) {
        if let (Some((fault, progress)), Some(attempt)) = (&self.failure, self.ended.last_mut()) {
            // From the first output on, an error may quote the reply too.
            let request = request.filter(|_| *progress != Progress::Output);
            attempt.reason = fault.error().map(|error| Box::new(error.reason(request)));
        }
    }

    /// If no change of rules would help, decides what follows as for any other failure.
    pub fn after_repair(&mut self, is_mended: bool, now: Instant) -> Step {
        let Some(refusal) = self.fault().and_then(Fault::upstream_error).cloned() else { return Step::Stop };
        let first = self.first_refusal.get_or_insert_with(|| refusal.clone()).clone();
        if is_mended {
            // If the request cannot do without a search, the client is told what to set, as on any model that has none.
            self.failure.take_if(|_| refusal.denies_search());
            return Step::Translate;
        }
        let step = self.recover(now);
        // The later refusals are of our own changes, but a prompt that is too long is the client's to shorten.
        if refusal.kind() != ErrorKind::ContextOverflow {
            self.failure = Some((Fault::Provider(first), Progress::Declined));
        }
        step
    }

    /// Ends the request between two attempts, and returns what the client is told.
    pub fn stop(&mut self, fault: Fault) -> Fault {
        // That a further attempt cannot be made matters less than why the last one failed.
        let is_about_next = matches!(&fault, Fault::Refused(error) if error.kind() != ErrorKind::Overloaded);
        let earlier = self.failure.take().filter(|_| is_about_next);
        self.failure.insert(earlier.unwrap_or((fault, Progress::Unsent))).0.clone()
    }

    /// Why the last attempt failed, if it did.
    pub fn fault(&self) -> Option<&Fault> {
        self.failure.as_ref().map(|(fault, _)| fault)
    }

    /// How long the open attempt's reply is read on if the client leaves. Only a budget needs its true counts.
    pub fn grace(&self) -> Option<Duration> {
        self.caller.has_budget().then(|| billing::grace(&self.quote))
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn trusts_pool(&self) -> bool {
        self.trusts_pool
    }

    /// The current target has refused the history's reasoning.
    pub fn drops_reasoning(&self) -> bool {
        self.tries.dropped_reasoning
    }

    /// The attempts that have ended, in order.
    pub fn history(&self) -> &[Attempt] {
        &self.ended
    }

    pub fn take_history(&mut self) -> Vec<Attempt> {
        std::mem::take(&mut self.ended)
    }

    fn record(&self, ending: &Ending, started: Instant, now: Instant) -> Attempt {
        let (cached_prompts, duration) = (&self.shared.cached_prompts, now - started);
        let conversation = (self.key(), &ending.provenance.destination.label, self.quote.opening);
        let conversation = || BuildHasherDefault::<DefaultHasher>::default().hash_one(conversation);
        let usage = ending.counts.usage.unwrap_or_default();
        cached_prompts.note(conversation, self.quote.estimated_input, &usage, now);
        let split = |prompt| cached_prompts.split(conversation(), prompt, now);
        let silence = ending.first_output.unwrap_or(now) - started;
        let mut attempt = Attempt {
            provenance: ending.provenance.clone(),
            started,
            first_output: ending.first_output,
            duration,
            outcome: Outcome::of(ending.fault.as_ref()),
            reason: None,
            is_upstream_failure: !self.is_optional
                && matches!(ending.fault, Some(Fault::Provider(_) | Fault::Transport(_))),
            usage,
            estimated: billing::estimate(ending, &self.quote, self.caller.has_budget(), silence, split),
            is_partial: false,
            cost: None,
        };
        attempt.is_partial =
            ending.fault.is_some() && !ending.counts.is_final && attempt.billed() != Default::default();
        attempt.cost = billing::cost(&attempt, ending, &self.quote, self.caller.has_budget());
        attempt
    }

    pub(super) fn recover(&mut self, now: Instant) -> Step {
        let (Some((fault, progress)), Some(target)) = (&self.failure, self.targets.current()) else {
            return Step::Stop;
        };
        self.trusts_pool &= !matches!(fault, Fault::DeadConnection(_));
        let key = self.caller.key.as_ref().map(|key| &key.name);
        // The other members come first, and then `move_on` decides whether this one is tried again.
        let yields = target.member.is_some() && !self.targets.is_partly_answered;
        let settings = Retry { retries: if yields { 0 } else { self.settings.retries }, ..self.settings };
        match self.tries.after(fault, &settings, || self.shared.health.spend_retry(target.provider.name(), key)) {
            Remedy::Repeat(pause) => Step::Resend(pause),
            _ if self.is_optional => Step::Stop,
            Remedy::DropReasoning => Step::Translate,
            Remedy::GiveUp => {
                let may_go_on = target.next_if_too_long;
                let overflow = fault.upstream_error().filter(|error| error.kind() == ErrorKind::ContextOverflow);
                if !(may_go_on && overflow.is_some_and(|error| self.targets.pass_over(error))) {
                    return Step::Stop;
                }
                self.start_afresh();
                Step::Translate
            }
            Remedy::FailOver => {
                if !fault.upstream_error().is_some_and(Error::exceeds_whole_quota) {
                    let is_unsent = *progress == Progress::Unsent;
                    self.judge(if is_unsent { Evidence::Unreachable } else { Evidence::FailedRequest }, now);
                }
                if let Some(error) = fault.upstream_error().filter(|_| yields) {
                    self.targets.note_setback(Setback::Failed(error.clone()));
                }
                self.move_on()
            }
        }
    }

    /// Leaves the current target for the next that may be tried.
    pub(super) fn move_on(&mut self) -> Step {
        self.start_afresh();
        while self.targets.move_on() {
            let Some(target) = self.targets.current() else { break };
            let Some(Setback::Failed(error)) = self.targets.setback_at(target) else { return Step::Translate };
            let pause = self.revisits.pause(error, &self.settings);
            let pause = pause.filter(|_| self.shared.health.spend_retry(target.provider.name(), self.key()));
            self.targets.forget_setback();
            if let Some(pause) = pause {
                return Step::Revisit(pause);
            }
        }
        Step::Stop
    }

    /// For another target.
    pub(super) fn start_afresh(&mut self) {
        self.tries = Tries::default();
        self.first_refusal = None;
    }

    fn judge(&self, evidence: Evidence, now: Instant) {
        if let Some(target) = self.targets.current() {
            self.shared.health.note_failure(target, &self.asker(), evidence, now, self.settings.cooldown);
        }
    }

    pub(super) fn asker(&self) -> Asker {
        Asker { key: self.key().cloned(), conversation: self.targets.conversation.unwrap_or(self.quote.opening) }
    }

    pub(super) fn key(&self) -> Option<&Arc<str>> {
        self.caller.key.as_ref().map(|key| &key.name)
    }
}
