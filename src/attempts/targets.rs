//! The targets that a request may still try, and the repairs of the current one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use tolmach_filters::{Context, Error, ErrorKind, Incoming, Repairs};

use crate::access::Caller;
use crate::providers::Destination;
use crate::routing::{Asker, Health, spread};

#[derive(Default)]
pub struct Targets {
    /// The current one first.
    remaining: VecDeque<Arc<Destination>>,
    /// The route's own first target, or the conversation's own member of its first pool, wherever cool-downs have put
    /// it. Only on a route with several.
    preferred: Option<Arc<str>>,
    prefers_member: bool,
    /// Only on a route with several targets.
    pub conversation: Option<u64>,
    pub(super) repairs: Option<Box<Repairs>>,
    /// By [`Destination::origin_key`].
    setbacks: Vec<(Arc<str>, Setback)>,
    has_moved: bool,
    /// The current target has answered some of the request's calls, which another would have to answer again.
    pub(super) is_partly_answered: bool,
}

/// Why a target that has refused the request is still on its route.
pub(super) enum Setback {
    /// It throttled while it served others, so it will have room. `outages` is its count of them at that time.
    Busy { refusal: Error, outages: u32, resend_at: Instant },
    /// It is a pool's member, and may be tried again after the others.
    Failed(Error),
}

impl Targets {
    /// `route` is in the config's order. Only if it has several targets is `request` called, for who asks and when.
    pub fn new(mut route: Vec<Arc<Destination>>, health: &Health, request: impl FnOnce() -> (Asker, Instant)) -> Self {
        if route.len() <= 1 {
            return Self { remaining: route.into(), ..Self::default() };
        }
        let (asker, now) = request();
        spread(&mut route, &asker);
        let (preferred, prefers_member) = (Some(route[0].origin_key().clone()), route[0].member.is_some());
        health.arrange(&mut route, &asker, now);
        Self {
            remaining: route.into(),
            preferred,
            prefers_member,
            conversation: Some(asker.conversation),
            ..Self::default()
        }
    }

    /// For a request that is no turn of a conversation, and so has no cache to stay with.
    pub fn without_conversation(self) -> Self {
        Self { conversation: None, ..self }
    }

    /// `None` unless the route begins with a pool.
    pub fn has_left_own_member(&self) -> Option<bool> {
        self.current().filter(|_| self.prefers_member).map(|target| !self.prefers(target))
    }

    pub fn current(&self) -> Option<&Arc<Destination>> {
        self.remaining.front()
    }

    /// Leaves a target that cannot take the request. False if no other may have it.
    pub fn pass_over(&mut self, refusal: &Error) -> bool {
        let Some(current) = self.current() else { return false };
        // A client chooses what its request holds, and must not get round the operator's rules by that.
        if refusal.kind() == ErrorKind::Permission && self.prefers(current) {
            return false;
        }
        let is_guarded = |target: &Destination| target.target.guardrail().is_some();
        if is_guarded(current) {
            self.remaining.retain(|other| is_guarded(other) || self.preferred.as_ref() == Some(other.origin_key()));
        }
        self.forget_setback();
        self.move_on()
    }

    /// Changes the current target's rules, if that would answer its refusal and the caller may use the result.
    pub fn mend(&mut self, incoming: &Incoming, context: &Context, refusal: &Error, caller: &Caller) -> bool {
        let Some(current) = self.remaining.front_mut() else { return false };
        let repairs = self.repairs.get_or_insert_with(|| Box::new(Repairs::new(current.target.clone())));
        if !repairs.mend(incoming, context, refusal) {
            return false;
        }
        let mended = current.with_target(repairs.target().clone());
        let is_permitted = caller.permit(&mended).is_ok();
        if is_permitted {
            *current = Arc::new(mended);
        }
        is_permitted
    }

    /// Leaves the current target, which stays on the route only if it has a setback. False if none is left.
    pub(super) fn move_on(&mut self) -> bool {
        let Some(current) = self.current() else { return false };
        let behind = match self.setback_at(current) {
            Some(Setback::Busy { .. }) if self.remaining.len() > 1 => Some(self.remaining.len() - 1),
            Some(Setback::Failed(_)) => self.remaining.iter().rposition(|other| other.shares_pool_with(current)),
            _ if self.remaining.len() > 1 => None,
            _ => return false,
        };
        match behind {
            Some(last) => self.remaining.make_contiguous()[..=last].rotate_left(1),
            None => drop(self.remaining.pop_front()),
        }
        self.note_move();
        true
    }

    /// Makes a later target the current one. Those before it stay on the route.
    pub(super) fn jump_to(&mut self, at: usize) {
        self.remaining.make_contiguous()[..=at].rotate_right(1);
        self.note_move();
    }

    fn note_move(&mut self) {
        self.repairs = None;
        self.has_moved = true;
        self.is_partly_answered = false;
    }

    /// The current one first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Destination>> {
        self.remaining.iter()
    }

    /// The current target is a pool's member, and has this conversation's cache if any has.
    pub(super) fn is_at_own_member(&self) -> bool {
        self.conversation.is_some() && !self.has_moved && self.current().is_some_and(|target| target.member.is_some())
    }

    pub(super) fn setback_at(&self, target: &Destination) -> Option<&Setback> {
        self.setbacks.iter().find(|(key, _)| key == target.origin_key()).map(|(_, setback)| setback)
    }

    /// At the current target.
    pub(super) fn note_setback(&mut self, setback: Setback) {
        self.forget_setback();
        self.setbacks.extend(self.remaining.front().map(|target| (target.origin_key().clone(), setback)));
    }

    /// At the current target.
    pub(super) fn forget_setback(&mut self) -> Option<Setback> {
        let current = self.remaining.front()?.origin_key();
        let at = self.setbacks.iter().position(|(key, _)| key == current)?;
        Some(self.setbacks.swap_remove(at).1)
    }

    pub(super) fn prefers(&self, target: &Destination) -> bool {
        self.preferred.as_ref() == Some(target.origin_key())
    }
}
