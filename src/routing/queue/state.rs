//! The targets that have a limit, the requests that wait for them, and who gets each place that is free.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use tokio::sync::Notify;

use super::limit::Limit;
use super::line::{Key, Line};
use crate::providers::{Destination, Load};

pub const MAX_WAITING: usize = 10_000;
/// So that one key cannot fill the queue.
pub const MAX_WAITING_OF_A_KEY: usize = 2_000;

#[derive(Default)]
pub struct State {
    /// Few, and none in good times. The one that was served last is at the end.
    pub lanes: Vec<Lane>,
    /// By ticket.
    pub waiters: HashMap<u64, Waiter>,
    waiting_by_key: HashMap<Key, usize>,
    pub last_ticket: u64,
    /// The latest time that any request has told.
    pub now: Option<Instant>,
}

/// One target that has a limit, or is waited for.
pub struct Lane {
    /// From the latest new request, so that a reload's `max_concurrent` takes effect.
    pub destination: Arc<Destination>,
    pub load: Arc<Load>,
    pub limit: Option<Limit>,
    pub line: Line,
}

pub struct Waiter {
    pub key: Key,
    /// Where it is counted as waiting.
    pub target: Arc<Destination>,
    /// It is in the line of each.
    pub wanted: Vec<Arc<Load>>,
    /// A place that is kept for it, and already counted as under way.
    pub granted: Option<Arc<Load>>,
    pub wake: Arc<Notify>,
}

impl Lane {
    pub fn under_way(&self) -> usize {
        self.load.under_way.load(SeqCst)
    }

    pub fn learnt_limit(&self, now: Instant) -> Option<usize> {
        self.limit.as_ref()?.at(now)
    }

    pub fn is_serving(&self, now: Instant) -> bool {
        self.under_way() > 0 || self.limit.as_ref().is_some_and(|limit| limit.has_just_answered(now))
    }

    fn is_needed(&self) -> bool {
        let counts_for_provider = self.destination.provider.max_concurrent.is_some() && self.under_way() > 0;
        self.limit.is_some() || !self.line.is_empty() || counts_for_provider
    }

    fn next(&mut self, now: Instant) -> Option<u64> {
        let is_probe = self.limit.as_ref().is_some_and(|limit| limit.without_probes(now) == self.under_way());
        if is_probe { self.line.prober() } else { self.line.take_turn() }
    }
}

impl State {
    pub fn find(&mut self, load: &Arc<Load>) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| Arc::ptr_eq(&lane.load, load))
    }

    /// The index of the target's lane, which is opened if there is none.
    pub fn open(&mut self, destination: &Arc<Destination>, load: &Arc<Load>) -> usize {
        if let Some(at) = self.lanes.iter().position(|lane| Arc::ptr_eq(&lane.load, load)) {
            return at;
        }
        load.is_limited.store(true, SeqCst);
        let (destination, load) = (destination.clone(), load.clone());
        self.lanes.push(Lane { destination, load, limit: None, line: Line::default() });
        self.lanes.len() - 1
    }

    /// How many more requests the lane's provider takes, under its `max_concurrent`.
    pub fn room_at_provider(&self, lane: usize) -> usize {
        let provider = &self.lanes[lane].destination.provider;
        let Some(most) = provider.max_concurrent else { return usize::MAX };
        let of_provider = self.lanes.iter().filter(|other| other.destination.provider.name() == provider.name());
        most.saturating_sub(of_provider.map(Lane::under_way).sum())
    }

    pub fn room(&self, at: usize, now: Instant) -> usize {
        let lane = &self.lanes[at];
        let learnt = lane.learnt_limit(now).map_or(usize::MAX, |limit| limit.saturating_sub(lane.under_way()));
        learnt.min(self.room_at_provider(at))
    }

    /// Gives away every free place that is waited for. So any room that is left is a newcomer's to take.
    pub fn serve(&mut self) {
        let Some(now) = self.now else { return };
        for lane in &mut self.lanes {
            lane.limit.take_if(|limit| limit.at(now).is_none());
        }
        let can_serve = |state: &Self, at: usize| !state.lanes[at].line.is_empty() && state.room(at, now) > 0;
        while let Some(at) = (0..self.lanes.len()).find(|at| can_serve(self, *at)) {
            let Some(ticket) = self.lanes[at].next(now) else { break };
            let load = self.lanes[at].load.clone();
            load.under_way.fetch_add(1, SeqCst);
            // The models of a provider take turns at its `max_concurrent`.
            self.lanes[at..].rotate_left(1);
            self.call(ticket, Some(load));
        }
    }

    pub fn close_idle_lanes(&mut self) {
        for lane in self.lanes.extract_if(.., |lane| !lane.is_needed()) {
            lane.load.is_limited.store(false, SeqCst);
        }
    }

    /// Takes a waiter out of all lines, and wakes it.
    pub fn call(&mut self, ticket: u64, granted: Option<Arc<Load>>) {
        self.line_up(ticket, Vec::new());
        if let Some(waiter) = self.waiters.get_mut(&ticket) {
            waiter.granted = granted;
            waiter.wake.notify_one();
        }
    }

    /// Puts a waiter in the lines of `wanted`, whose lanes are open, and in no others.
    pub fn line_up(&mut self, ticket: u64, wanted: Vec<Arc<Load>>) {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return };
        for lane in &mut self.lanes {
            let is_among = |loads: &[Arc<Load>]| loads.iter().any(|load| Arc::ptr_eq(load, &lane.load));
            match (is_among(&waiter.wanted), is_among(&wanted)) {
                (false, true) => lane.line.join(&waiter.key, ticket),
                (true, false) => lane.line.leave(&waiter.key, ticket),
                _ => {}
            }
        }
        waiter.wanted = wanted;
    }

    /// False if the queue is full.
    pub fn add(&mut self, ticket: u64, waiter: Waiter) -> bool {
        let of_key = self.waiting_by_key.get(&waiter.key).copied().unwrap_or(0);
        let has_room = self.waiters.len() < MAX_WAITING && of_key < MAX_WAITING_OF_A_KEY;
        if has_room {
            self.waiting_by_key.insert(waiter.key.clone(), of_key + 1);
            self.waiters.insert(ticket, waiter);
        }
        has_room
    }

    /// Returns the place that was kept for it, if any.
    pub fn remove(&mut self, ticket: u64) -> Option<Arc<Load>> {
        self.line_up(ticket, Vec::new());
        let waiter = self.waiters.remove(&ticket)?;
        match self.waiting_by_key.get_mut(&waiter.key) {
            Some(of_key @ 2..) => *of_key -= 1,
            _ => drop(self.waiting_by_key.remove(&waiter.key)),
        }
        waiter.granted
    }
}
