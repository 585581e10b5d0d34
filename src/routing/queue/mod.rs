//! The requests that each target has under way, and those that wait for room there. It reads no clock.
//!
//! A target with no limit costs a request an atomic addition, a subtraction and a store. All else happens under one
//! lock. Targets are known by their labels, so all of this outlives a reload.

mod limit;
mod line;
mod state;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use self::limit::Limit;
pub use self::limit::STEP;
use self::state::{State, Waiter};
use crate::providers::{Destination, Load};

/// Providers count their quotas by the minute, so a target that has answered within one will soon have room again.
const QUOTA_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Queue {
    /// By label. Destinations keep them alive.
    loads: Mutex<HashMap<String, Weak<Load>>>,
    state: Mutex<State>,
}

/// A request's room at a target. It must be given back to the queue.
#[must_use]
pub struct Place {
    load: Arc<Load>,
    /// The calls that it may have under way.
    calls: usize,
}

/// A request's standing in the queue. It keeps its number through all of its waits.
pub struct Ticket {
    number: u64,
    key: Option<Arc<str>>,
    /// Tells the request to ask again.
    pub wake: Arc<Notify>,
}

pub enum Turn {
    Granted(Place),
    /// Ask again when woken, and after a [`STEP`] at the latest, since a limit grows with time.
    NotYet,
    QueueFull,
}

/// One target that has a limit, or is waited for.
pub struct LaneStatus {
    pub destination: Arc<Destination>,
    pub under_way: usize,
    pub waiting: usize,
    /// The lower of the learnt limit and the provider's `max_concurrent`.
    pub limit: Option<usize>,
}

impl Queue {
    /// A place, if there is one that nobody waits for. Unless it `heeds_throttling`, only `max_concurrent` counts.
    pub fn try_enter(&self, target: &Arc<Destination>, heeds_throttling: bool, now: Instant) -> Option<Place> {
        let load = self.load(target);
        if !has_limit(target, load) {
            return Some(Place::take(load));
        }
        self.with_state(Some(now), |state| {
            let lane = self.open(state, target);
            state.lanes[lane].destination = target.clone();
            // Nobody begins to wait for a target that serves nobody.
            let heeds_throttling = heeds_throttling && state.lanes[lane].is_serving(now);
            let room = if heeds_throttling { state.room(lane, now) } else { state.room_at_provider(lane) };
            (room > 0).then(|| Place::take(load))
        })
    }

    /// A place, whether or not there is room.
    pub fn enter(&self, target: &Arc<Destination>, now: Instant) -> Place {
        self.try_enter(target, false, now).unwrap_or_else(|| Place::take(self.load(target)))
    }

    /// Makes room for up to `calls` at once, as far as nobody waits for it. Returns how many there is room for.
    pub fn widen(&self, place: &mut Place, target: &Arc<Destination>, calls: usize, now: Instant) -> usize {
        let is_free = !has_limit(target, &place.load);
        let mut take = |room: usize| {
            let more = calls.saturating_sub(place.calls).min(room);
            place.load.under_way.fetch_add(more, SeqCst);
            place.calls += more;
            place.calls
        };
        if is_free {
            return take(usize::MAX);
        }
        self.with_state(Some(now), |state| {
            let lane = self.open(state, target);
            take(state.room(lane, now))
        })
    }

    /// `answered_at` is for a request that the target has served.
    pub fn leave(&self, place: Place, answered_at: Option<Instant>) {
        // In this order, so that a limit which appears meanwhile is made from the new count.
        let load = place.give_back();
        if let Some(now) = answered_at {
            load.note_answer(now);
        }
        if load.is_limited.load(SeqCst) {
            self.with_state(answered_at, |state| {
                let limit = state.find(&load).and_then(|lane| lane.limit.as_mut());
                if let (Some(limit), Some(now)) = (limit, answered_at) {
                    limit.note_answer(now);
                }
            });
        }
    }

    /// Leaves a target that has throttled the request, and returns whether the request may wait for it. It may if the
    /// target is serving others, or if it `has_waited` already, and the target says when to come back and has answered
    /// within the last minute. Any other target has an outage, and those who wait for it are woken to find out.
    ///
    /// `asked` is its `Retry-After`, and `has_served` says that it answered some of the same request's calls.
    pub fn leave_throttled(
        &self,
        place: Place,
        target: &Arc<Destination>,
        asked: Duration,
        has_served: bool,
        has_waited: bool,
        now: Instant,
    ) -> bool {
        self.with_state(Some(now), |state| {
            let at = state.open(target, &place.load);
            let (load, lane) = (place.give_back(), &mut state.lanes[at]);
            if has_served {
                load.note_answer(now);
                lane.limit.get_or_insert_with(|| Limit::new(now)).note_answer(now);
            }
            let will_have_room = !asked.is_zero() && load.has_answered_within(QUOTA_PERIOD, now);
            if lane.is_serving(now) || (has_waited && will_have_room) {
                let under_way = lane.under_way();
                lane.limit.get_or_insert_with(|| Limit::new(now)).note_throttle(under_way, asked, now);
                return true;
            }
            // The limit stays as it is, or a trickle of newcomers would put off the waiters' probes for ever.
            if will_have_room {
                return false;
            }
            lane.limit = None;
            load.outages.fetch_add(1, SeqCst);
            Vec::from_iter(lane.line.tickets()).into_iter().for_each(|ticket| state.call(ticket, None));
            false
        })
    }

    pub fn ticket(&self, key: Option<Arc<str>>) -> Ticket {
        let mut state = self.state.lock();
        state.last_ticket += 1;
        Ticket { number: state.last_ticket, key, wake: Arc::default() }
    }

    /// Asks for a place at the first of `wanted` that has one. Until then, the request counts as waiting for `target`.
    pub fn wait(&self, ticket: &Ticket, target: &Arc<Destination>, wanted: &[Arc<Destination>], now: Instant) -> Turn {
        self.with_state(Some(now), |state| {
            if let Some(load) = state.waiters.get_mut(&ticket.number).and_then(|waiter| waiter.granted.take()) {
                state.remove(ticket.number);
                return Turn::Granted(Place { load, calls: 1 });
            }
            for target in wanted {
                let lane = self.open(state, target);
                if state.room(lane, now) > 0 {
                    state.remove(ticket.number);
                    return Turn::Granted(Place::take(self.load(target)));
                }
            }
            if !state.waiters.contains_key(&ticket.number) {
                let (key, target, wake) = (ticket.key.clone(), target.clone(), ticket.wake.clone());
                if !state.add(ticket.number, Waiter { key, target, wanted: Vec::new(), granted: None, wake }) {
                    return Turn::QueueFull;
                }
            }
            state.line_up(ticket.number, wanted.iter().map(|target| self.load(target).clone()).collect());
            Turn::NotYet
        })
    }

    /// Ends a wait that has got no place. One that was being kept for it goes to the next.
    pub fn forget(&self, ticket: &Ticket) {
        self.with_state(None, |state| {
            if let Some(load) = state.remove(ticket.number) {
                Place { load, calls: 1 }.give_back();
            }
        });
    }

    pub fn is_at(&self, place: &Place, target: &Destination) -> bool {
        Arc::ptr_eq(&place.load, self.load(target))
    }

    pub fn under_way(&self, target: &Destination) -> usize {
        self.load(target).under_way.load(SeqCst)
    }

    /// It rises each time that the target throttles while it serves nobody.
    pub fn outages(&self, target: &Destination) -> u32 {
        self.load(target).outages.load(SeqCst)
    }

    /// In the order of their labels.
    pub fn standing(&self, now: Instant) -> Vec<LaneStatus> {
        self.with_state(Some(now), |state| {
            state.close_idle_lanes();
            let of = |destination: &Arc<Destination>, learnt: Option<usize>| LaneStatus {
                destination: destination.clone(),
                under_way: self.under_way(destination),
                waiting: 0,
                limit: learnt.into_iter().chain(destination.provider.max_concurrent).min(),
            };
            let lanes = state.lanes.iter().map(|it| (&it.destination.label, of(&it.destination, it.learnt_limit(now))));
            let mut all = BTreeMap::from_iter(lanes);
            for Waiter { target, .. } in state.waiters.values() {
                all.entry(&target.label).or_insert_with(|| of(target, None)).waiting += 1;
            }
            all.into_values().collect()
        })
    }

    /// Those who wait are served both before and after `work`, so that it cannot overtake them.
    fn with_state<T>(&self, now: Option<Instant>, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.now = state.now.max(now);
        state.serve();
        let result = work(&mut state);
        state.serve();
        state.close_idle_lanes();
        result
    }

    fn open(&self, state: &mut State, target: &Arc<Destination>) -> usize {
        state.open(target, self.load(target))
    }

    fn load<'t>(&self, target: &'t Destination) -> &'t Arc<Load> {
        target.load.get_or_init(|| {
            let mut loads = self.loads.lock();
            if let Some(load) = loads.get(&target.label).and_then(Weak::upgrade) {
                return load;
            }
            if loads.len() == loads.capacity() {
                loads.retain(|_, load| load.strong_count() > 0);
            }
            let load = Arc::default();
            loads.insert(target.label.clone(), Arc::downgrade(&load));
            load
        })
    }
}

fn has_limit(target: &Destination, load: &Load) -> bool {
    target.provider.max_concurrent.is_some() || load.is_limited.load(SeqCst)
}

impl Place {
    fn take(load: &Arc<Load>) -> Self {
        load.under_way.fetch_add(1, SeqCst);
        Self { load: load.clone(), calls: 1 }
    }

    fn give_back(self) -> Arc<Load> {
        self.load.under_way.fetch_sub(self.calls, SeqCst);
        self.load
    }
}
