//! One history: up to three replicas, one key or one team, and whatever happens to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use futures::FutureExt;
use tolmach_filters::Degradations;

use super::provider::{dearest, own_route, random_quote, respond};
use super::store::{Condition, Store};
use crate::accounting::store::{Replica, Waiting};
use crate::accounting::{Demand, Moment, Peers, Refusal, Refused, team_account};
use crate::attempts::{Admission, Attempts, Fault, Provenance, Quote, Shared, Step, Targets};
use crate::gateway::{Snapshot, tests::load};
use crate::routing::Asker;

const BUDGET: u64 = 10_000_000;
/// `a` and `b` are in the team, whose budget is [`BUDGET`] too. `a` has this one besides.
const MEMBERS_BUDGET: u64 = 6_000_000;
/// More than a replica needs to trust the store again.
const ROUNDS_TO_RECOVER: usize = 14;

/// How often each kind of event has happened.
pub type Seen = BTreeMap<&'static str, u64>;

/// A reload switches between them.
pub struct Configs([Snapshot; 3]);

impl Configs {
    pub fn load() -> Self {
        let config = |route: &str, retries: u32, limit: &str| {
            let text = format!(
                "providers.p = {{ kind = 'openai', base_url = 'http://127.0.0.1:1'{limit} }}\n\
                 prices.'p/cheap' = {{ input = 1, cache_write = 2, output = 4 }}\n\
                 prices.'p/dear' = {{ input = 3, cache_write = 5, output = 9 }}\n\
                 keys.k = {{ key.env = 'K', budget = {{ usd = 0.01, per = 'month' }} }}\n\
                 keys.a = {{ key.env = 'A', team = 't', budget = {{ usd = 0.006, per = 'day' }} }}\n\
                 keys.b = {{ key.env = 'B', team = 't' }}\n\
                 teams.t.budget = {{ usd = 0.01, per = 'week' }}\n\
                 routes = [{{ match = 'm', to = {route} }}]\nretry.retries = {retries}"
            );
            load(&text, &[("K", "k"), ("A", "a"), ("B", "b")]).unwrap()
        };
        Self([
            config("['p/cheap', 'p/dear']", 2, ""),
            config("['p/dear', 'p/cheap']", 0, ""),
            config("[['p/cheap', 'p/dear']]", 2, ", max_concurrent = 2"),
        ])
    }
}

struct Process<'a> {
    shared: Arc<Shared>,
    replica: Replica<'a, Store>,
    snapshot: &'a Snapshot,
}

struct Request {
    process: usize,
    attempts: Attempts,
    quote: Quote,
    /// `None` between attempts.
    open: Option<Provenance>,
}

pub struct World<'a> {
    random: Rng,
    store: &'a Store,
    /// The keys that call. Each is its own secret.
    keys: &'static [&'static str],
    /// Each account in use, with its budget. The first is charged for every attempt.
    budgets: Vec<(Arc<str>, u64)>,
    processes: Vec<Process<'a>>,
    requests: Vec<Request>,
    now: (Instant, Moment),
    /// By the providers, where they gave counts.
    billed: BTreeMap<Arc<str>, u64>,
    dearest_attempt: u64,
    seen: &'a mut Seen,
}

impl World<'_> {
    pub fn play(seed: u64, configs: &Configs, seen: &mut Seen) {
        let (mut random, store, moment) = (Rng::with_seed(seed), Store::default(), Moment::now());
        let (keys, budgets): (&[&str], _) = if random.bool() {
            (&["k"], vec![("k".into(), BUDGET)])
        } else {
            (&["a", "b"], vec![(team_account("t"), BUDGET), ("a".into(), MEMBERS_BUDGET), ("b".into(), BUDGET)])
        };
        let snapshot = &configs.0[2 * random.usize(..2)];
        let join = |_| {
            let shared = Arc::new(Shared::default());
            budgets.iter().for_each(|(name, _)| drop(shared.accounts.get(name)));
            let replica = Replica::join(&store, String::new(), shared.accounts.clone(), moment).now_or_never();
            Process { shared, replica: replica.unwrap().unwrap(), snapshot }
        };
        let processes = (0..random.usize(1..=3)).map(join).collect();
        let (now, billed, requests) = ((Instant::now(), moment), BTreeMap::new(), Vec::new());
        let mut world =
            World { random, store: &store, keys, budgets, processes, requests, now, billed, dearest_attempt: 0, seen };
        world.round();
        for _ in 0..world.random.u8(10..50) {
            let process = world.random.usize(..world.processes.len());
            match world.random.u8(..40) {
                0 => world.processes[process].snapshot = &configs.0[world.random.usize(..3)],
                1 | 2 => world.disturb_store(),
                3..=6 => world.round(),
                7..=18 => world.arrive(process),
                _ => world.advance(),
            }
        }
        world.wind_down();
        world.check(seed);
    }

    /// The second lets each replica hear what later ones saved in the first.
    fn round(&mut self) {
        (0..2).for_each(|_| self.round_of_each());
    }

    fn round_of_each(&mut self) {
        self.processes.iter_mut().for_each(|process| process.replica.round(self.now.1).now_or_never().unwrap());
    }

    fn disturb_store(&mut self) {
        if self.store.condition.get() != Condition::Up {
            if self.random.bool() {
                self.store.data.take();
            }
            self.store.condition.set(Condition::Up);
            return;
        }
        self.store.condition.set(if self.random.bool() { Condition::Down } else { Condition::Mute });
        self.round_of_each();
    }

    fn arrive(&mut self, process: usize) {
        let Process { shared, snapshot, .. } = &self.processes[process];
        let mut attempts = Attempts::new(shared.clone(), snapshot.config.retry);
        attempts.caller = snapshot.keys.find(self.random.choice(self.keys).unwrap().as_bytes()).unwrap();
        let quote = random_quote(&mut self.random);
        let asker = Asker { key: Some("k".into()), conversation: quote.opening };
        attempts.targets = Targets::new(own_route(snapshot), &shared.health, || (asker, self.now.0));
        attempts.quote(quote.clone());
        self.begin(Request { process, attempts, quote, open: None });
    }

    fn begin(&mut self, mut request: Request) {
        match request.attempts.admit(self.now.0) {
            Admission::Granted => {}
            Admission::Wait(until, _) => {
                self.now.0 = until;
                self.requests.push(request);
                return self.see("wait");
            }
            Admission::Instead(Step::Stop) => return self.see("error"),
            Admission::Instead(_) => return self.requests.push(request),
        }
        let (claim, (reply, mut decision)) =
            (request.attempts.claim().unwrap().unwrap(), tokio::sync::oneshot::channel());
        let replica = &mut self.processes[request.process].replica;
        replica.decide(vec![Waiting { claim, reply }], Vec::new(), self.now.1).now_or_never().unwrap();
        match decision.try_recv().unwrap() {
            Ok(hold) => {
                let target = request.attempts.targets.current().unwrap().clone();
                let most = dearest(&request.quote, &target.label);
                self.dearest_attempt = self.dearest_attempt.max(most);
                request.open = Some(request.attempts.begin(target, Degradations::default(), Some(hold), self.now.0));
                self.requests.push(request);
            }
            Err(Refused { why: Refusal::ShareUsed, .. }) => self.see("share used"),
            Err(Refused { why: Refusal::Held, .. }) => self.see("held"),
            Err(Refused { by_team: true, .. }) => self.see("team spent"),
            Err(_) => self.see("spent"),
        }
    }

    /// Moves one request on by a step.
    fn advance(&mut self) {
        let Some(at) = self.random.choice(0..self.requests.len()) else { return };
        let mut request = self.requests.swap_remove(at);
        let Some(attempt) = request.open.take() else {
            if self.random.u8(..8) > 0 {
                return self.begin(request);
            }
            request.attempts.stop(Fault::ClientLeft);
            return self.see("abort");
        };
        assert!(attempt.number < 20, "the attempts do not end");
        let label = attempt.destination.label.as_str().into();
        let (ending, bill) = respond(&mut self.random, attempt, &request.quote);
        *self.billed.entry(label).or_default() += bill;
        let mut step = request.attempts.end(ending, self.now.0, || self.now.1);
        if step == Step::Repair {
            step = request.attempts.after_repair(self.random.bool(), self.now.0);
        }
        if bill > 0 && step != Step::Stop {
            self.see("billed failure");
        }
        match step {
            Step::Stop => return self.see(if request.attempts.fault().is_none() { "answer" } else { "error" }),
            Step::Resend(_) => self.see("resend"),
            Step::Revisit(_) => self.see("revisit"),
            Step::Translate | Step::Repair => self.see("translate"),
        }
        self.requests.push(request);
    }

    fn wind_down(&mut self) {
        while !self.requests.is_empty() {
            self.advance();
        }
        self.store.condition.set(Condition::Up);
        let is_recovering = self.processes.iter().any(|it| matches!(it.replica.status.lock().peers, Peers::Silent(_)));
        (0..if is_recovering { ROUNDS_TO_RECOVER } else { 2 }).for_each(|_| self.round_of_each());
    }

    fn check(mut self, seed: u64) {
        let data = self.store.data.borrow();
        for (label, billed) in &self.billed {
            let rows = data.rows.iter().filter(|((_, _, model), _)| model == label);
            let counted: u64 = rows.map(|(_, totals)| totals.nano_usd - totals.estimated_nano_usd).sum();
            assert_eq!(counted, *billed, "seed {seed}: the ledger and the bill of {label} differ");
        }
        let spent = data.spent_by(&self.budgets[0].0);
        assert_eq!(spent, self.keys.iter().map(|key| data.spent_by(key)).sum::<u64>(), "seed {seed}");
        for (name, budget) in &self.budgets {
            let (spent, allowed) = (data.spent_by(name), budget + self.processes.len() as u64 * self.dearest_attempt);
            assert!(spent <= allowed, "seed {seed}: `{name}` has spent {spent}, of {allowed}");
            for account in self.processes.iter().map(|process| process.shared.accounts.get(name)) {
                let known = (account.held(), account.spent_since(self.now.1.day));
                assert_eq!(known, (Demand::default(), spent), "seed {seed}: `{name}`");
            }
        }
        for Process { shared, .. } in &self.processes {
            let is_idle = shared.queue.standing(self.now.0).iter().all(|it| it.under_way + it.waiting == 0);
            assert!(is_idle, "seed {seed}: a place or a ticket has leaked");
        }
        assert!(data.presences.values().all(|(_, presence)| presence.held == Demand::default()), "seed {seed}");
        if spent > BUDGET {
            self.see("overrun");
        }
    }

    fn see(&mut self, event: &'static str) {
        *self.seen.entry(event).or_default() += 1;
    }
}
