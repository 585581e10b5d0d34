//! One history in simulated time: a crowd of requests, at providers that take only so many at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::FutureExt;
use tokio::sync::Notify;
use tolmach_filters::{Error, ErrorKind};

use super::provider::own_route;
use crate::accounting::Moment;
use crate::attempts::{Admission, Attempt, Attempts, Ending, Fault, Progress, Provenance, Shared, Step};
use crate::attempts::{Targets, Wait, WaitEnd};
use crate::gateway::{Snapshot, tests::load};
use crate::providers::Destination;
use crate::routing::{Asker, Place};

const SECOND: Duration = Duration::from_secs(1);
const POOL: &str = "[['a/m', 'b/m', 'c/m']]";

fn config(route: &str, settings_of_each: &str) -> Snapshot {
    let provider =
        |name| format!("[providers.{name}]\nkind = 'openai'\nbase_url = 'http://127.0.0.1:1'\n{settings_of_each}\n");
    let keys = "keys.batch.key.env = 'B'\nkeys.person.key.env = 'P'";
    let text =
        format!("{keys}\nroutes = [{{ match = 'm', to = {route} }}]\n{}", ["a", "b", "c"].map(provider).concat());
    load(&text, &[("B", "batch"), ("P", "person")]).unwrap()
}

#[derive(Clone, Copy, Default)]
struct Provider {
    capacity: usize,
    retry_after: Option<Duration>,
    /// Its status is 500 and not 429.
    is_down: bool,
    /// It takes nothing from the first of these times until the second.
    spent: Option<(Instant, Instant)>,
    serving: usize,
    most_sent: usize,
    sent: usize,
}

enum Stage {
    Ready,
    Waiting(Arc<Notify>),
    /// With whether the provider serves it.
    Sent(Provenance, bool),
    Over,
}

struct Request {
    attempts: Attempts,
    stage: Stage,
    /// Of its next step.
    at: Instant,
    arrived: Instant,
    leaves_at: Option<Instant>,
    /// No provider's quota has room for it.
    is_too_large: bool,
    waits: Vec<Wait>,
}

impl Request {
    fn is_answered(&self) -> bool {
        self.attempts.fault().is_none()
    }

    fn duration(&self) -> Duration {
        self.at - self.arrived
    }

    fn tried(&self) -> Vec<&str> {
        self.attempts.history().iter().map(Attempt::destination).map(|it| it.provider.name()).collect()
    }
}

struct Crowd<'a> {
    random: Rng,
    snapshot: &'a Snapshot,
    route: Vec<Arc<Destination>>,
    shared: Arc<Shared>,
    providers: BTreeMap<&'static str, Provider>,
    requests: Vec<Request>,
    start: Instant,
}

impl<'a> Crowd<'a> {
    fn new(seed: u64, snapshot: &'a Snapshot, providers: [Provider; 3]) -> Self {
        // For the jitter of pauses.
        fastrand::seed(seed);
        let (random, providers) = (Rng::with_seed(seed), ["a", "b", "c"].into_iter().zip(providers).collect());
        let route = own_route(snapshot);
        Self { random, snapshot, route, shared: Arc::default(), providers, requests: Vec::new(), start: Instant::now() }
    }

    fn add(&mut self, key: &str, after: Duration, patience: Option<Duration>) {
        let (mut attempts, at) = (Attempts::new(self.shared.clone(), self.snapshot.config.retry), self.start + after);
        attempts.caller = self.snapshot.keys.find(key.as_bytes()).unwrap();
        let asker = Asker { key: Some(key.into()), conversation: self.random.u64(..) };
        attempts.targets = Targets::new(self.route.clone(), &self.shared.health, || (asker, at));
        let leaves_at = patience.map(|patience| at + patience);
        self.requests.push(Request {
            attempts,
            stage: Stage::Ready,
            at,
            arrived: at,
            leaves_at,
            is_too_large: false,
            waits: Vec::new(),
        });
    }

    fn burst(&mut self, requests: usize) {
        for _ in 0..requests {
            let after = Duration::from_millis(self.random.u64(..50));
            self.add("batch", after, None);
        }
    }

    fn play(&mut self) {
        self.play_beside(None);
    }

    /// `place` is taken throughout.
    fn play_beside(&mut self, place: Option<Place>) {
        let is_open = |request: &&mut Request| !matches!(request.stage, Stage::Over);
        while let Some(request) = self.requests.iter_mut().filter(is_open).min_by_key(|request| request.at) {
            let now = request.at;
            assert!(now - self.start < 100 * SECOND, "a request never ends");
            step(request, &mut self.providers, &mut self.random);
            if matches!(request.stage, Stage::Over) {
                request.waits = request.attempts.take_waits(|| now);
            }
            for request in &mut self.requests {
                if matches!(&request.stage, Stage::Waiting(wake) if wake.notified().now_or_never().is_some()) {
                    request.stage = Stage::Ready;
                    request.at = now;
                }
            }
        }
        place.into_iter().for_each(|place| self.shared.queue.leave(place, None));
        assert!(self.route.iter().all(|target| self.shared.queue.under_way(target) == 0), "a place has leaked");
        assert_eq!(self.shared.queue.standing(self.start + 200 * SECOND).len(), 0, "a ticket or a limit has leaked");
    }

    fn attempts(&self) -> usize {
        self.requests.iter().map(|request| request.attempts.history().len()).sum()
    }
}

fn step(request: &mut Request, providers: &mut BTreeMap<&'static str, Provider>, random: &mut Rng) {
    let (now, attempts) = (request.at, &mut request.attempts);
    let step = match std::mem::replace(&mut request.stage, Stage::Ready) {
        Stage::Sent(provenance, is_served) => {
            let provider = providers.get_mut(provenance.destination.provider.name()).unwrap();
            attempts.end(provider.respond(provenance, is_served), now, Moment::now)
        }
        _ if request.leaves_at.is_some_and(|at| at <= now) => {
            attempts.stop(Fault::ClientLeft);
            Step::Stop
        }
        _ => match attempts.admit(now) {
            Admission::Granted => {
                let target = attempts.targets.current().unwrap().clone();
                let is_served = providers.get_mut(target.provider.name()).unwrap().receive(request.is_too_large, now);
                request.at += Duration::from_millis(if is_served { 1000 } else { 0 } + random.u64(1..30));
                request.stage = Stage::Sent(attempts.begin(target, Default::default(), None, now), is_served);
                return;
            }
            Admission::Wait(until, wake) => {
                assert!(until > now, "a wait that takes no time");
                request.stage = Stage::Waiting(wake);
                request.at = until;
                return;
            }
            Admission::Instead(step) => step,
        },
    };
    match step {
        Step::Resend(pause) | Step::Revisit(pause) => request.at += pause,
        Step::Translate => {}
        Step::Stop | Step::Repair => request.stage = Stage::Over,
    }
}

impl Provider {
    fn taking(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// Whether it serves the request.
    fn receive(&mut self, is_too_large: bool, now: Instant) -> bool {
        let is_spent = self.spent.is_some_and(|(from, until)| (from..until).contains(&now));
        let is_served = self.serving < self.capacity && !self.is_down && !is_too_large && !is_spent;
        self.serving += usize::from(is_served);
        self.sent += 1;
        self.most_sent = self.most_sent.max(self.sent);
        is_served
    }

    fn respond(&mut self, provenance: Provenance, is_served: bool) -> Ending {
        self.serving -= usize::from(is_served);
        self.sent -= 1;
        let error = Error::new(if self.is_down { ErrorKind::Upstream } else { ErrorKind::RateLimited }, "simulated");
        let error = self.retry_after.into_iter().fold(error, Error::with_retry_after);
        let (fault, progress) =
            if is_served { (None, Progress::Output) } else { (Some(Fault::Provider(error)), Progress::Declined) };
        let counts = Default::default();
        Ending { provenance, fault, progress, counts, first_output: None, is_abandoned: false, has_advanced: false }
    }
}

#[test]
fn a_burst_is_served_at_the_providers_pace_and_another_key_is_not_held_up() {
    let configs = [config("'a/m'", ""), config("'a/m'", "max_concurrent = 20")];
    for seed in 0..16 {
        let (is_capped, retry_after) = (seed % 4 == 0, (seed % 2 == 1).then_some(SECOND));
        let provider = Provider { retry_after, ..Provider::taking(20) };
        let mut crowd = Crowd::new(seed, &configs[usize::from(is_capped)], [provider; 3]);
        crowd.burst(200);
        let after = Duration::from_millis(crowd.random.u64(100..8000));
        crowd.add("person", after, None);
        crowd.play();
        assert!(crowd.requests.iter().all(|it| it.is_answered() && it.duration() < 13 * SECOND), "seed {seed}");
        assert!(crowd.attempts() <= if is_capped { 201 } else { 440 }, "seed {seed}: {}", crowd.attempts());
        assert!(crowd.requests[200].duration() < 5 * SECOND / 2, "seed {seed}: {:?}", crowd.requests[200].duration());
    }
}

#[test]
fn waiters_outlast_a_quota_that_is_counted_by_the_minute_and_newcomers_are_refused_at_once() {
    let snapshot = config("'a/m'", "");
    for seed in 0..8 {
        let retry_after = Some(20 * SECOND);
        let mut crowd = Crowd::new(seed, &snapshot, [Provider { retry_after, ..Provider::taking(200) }; 3]);
        (0..50).for_each(|_| crowd.add("batch", Duration::ZERO, None));
        (0..150).for_each(|_| crowd.add("batch", SECOND / 2, None));
        (4..19).step_by(2).for_each(|after| crowd.add("person", after * SECOND + SECOND / 7, None));
        crowd.providers.get_mut("a").unwrap().spent = Some((crowd.start + SECOND / 4, crowd.start + 20 * SECOND));
        crowd.play();
        let (burst, newcomers) = crowd.requests.split_at(200);
        assert_eq!(burst.iter().filter(|it| it.is_answered()).count(), 200, "seed {seed}");
        assert!(newcomers.iter().all(|it| !it.is_answered() && it.duration() < SECOND), "seed {seed}");
        assert!(crowd.attempts() < 500, "seed {seed}: {}", crowd.attempts());
    }
}

#[test]
fn waiters_give_up_on_a_target_that_has_answered_nobody_for_a_minute() {
    let mut snapshot = config("'a/m'", "");
    snapshot.config.retry.queue = 3600 * SECOND;
    let mut crowd = Crowd::new(0, &snapshot, [Provider { retry_after: Some(SECOND), ..Provider::taking(1) }; 3]);
    crowd.add("batch", Duration::ZERO, None);
    (0..5).for_each(|_| crowd.add("batch", SECOND / 2, None));
    crowd.providers.get_mut("a").unwrap().spent = Some((crowd.start + SECOND / 4, crowd.start + 3600 * SECOND));
    crowd.play();
    for request in &crowd.requests[1..] {
        assert!(!request.is_answered() && (60..70).contains(&request.duration().as_secs()), "{:?}", request.duration());
    }
}

#[test]
fn a_pool_that_serves_nobody_refuses_a_burst_soon_with_few_attempts() {
    let snapshot = config(POOL, "");
    for seed in 0..40 {
        let mut crowd = Crowd::new(seed, &snapshot, [Provider::taking(0); 3]);
        crowd.burst(1 + 2 * seed as usize);
        crowd.play();
        for request in &crowd.requests {
            let (mut tried, duration) = (request.tried(), request.duration());
            assert!(!request.is_answered() && duration < 2 * SECOND, "seed {seed}: {duration:?}");
            assert!(tried.len() <= 3 + 2, "seed {seed}: {tried:?}");
            tried.truncate(3);
            tried.sort_unstable();
            assert_eq!(tried, ["a", "b", "c"], "seed {seed}");
        }
    }
}

#[test]
fn any_crowd_ends_in_time_within_its_limits_and_is_served_if_a_target_has_the_room() {
    let routes = ["'a/m'", "['a/m', 'b/m', 'c/m']", POOL, "[['a/m', 'b/m'], 'c/m']", "['c/m', ['a/m', 'b/m']]"];
    let configs = routes.map(|route| [config(route, ""), config(route, "max_concurrent = 2")]);
    let mut seen = BTreeMap::<&str, usize>::new();
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let providers = [(); 3].map(|()| Provider {
            retry_after: random.bool().then(|| SECOND * random.u32(..3)),
            is_down: random.u8(..6) == 0,
            ..Provider::taking(random.usize(..5))
        });
        let (is_capped, size) = (random.u8(..3) == 0, random.usize(1..45));
        let mut crowd = Crowd::new(seed, &configs[random.usize(..routes.len())][usize::from(is_capped)], providers);
        for _ in 0..size {
            let patience = (random.u8(..10) == 0).then(|| Duration::from_millis(random.u64(..3000)));
            crowd.add(
                if random.bool() { "batch" } else { "person" },
                Duration::from_millis(random.u64(..2000)),
                patience,
            );
        }
        crowd.play();

        assert!(!is_capped || crowd.providers.values().all(|it| it.most_sent <= 2), "seed {seed}: over max_concurrent");
        let is_roomy = |target: &Arc<Destination>| {
            let provider = crowd.providers[target.provider.name()];
            provider.capacity >= 2 && !provider.is_down
        };
        for request in &crowd.requests {
            let (tried, waited) = (request.tried(), request.waits.iter().map(|wait| wait.duration).sum::<Duration>());
            assert!(tried.len() <= 3 * 3 + 16 && waited <= 30 * SECOND, "seed {seed}: {tried:?} {waited:?}");
            let is_owed_answer = request.leaves_at.is_none() && crowd.route.iter().any(is_roomy);
            assert!(request.is_answered() || !is_owed_answer, "seed {seed}: refused after {tried:?} {waited:?}");
            request.waits.iter().for_each(|wait| *seen.entry(wait.end.name()).or_default() += 1);
        }
    }
    // A simulation in which these were rare would prove little.
    for end in WaitEnd::ALL.into_iter().filter(|end| *end != WaitEnd::Full) {
        assert!(seen.get(end.name()).is_some_and(|count| *count > 10), "{seen:?}");
    }
}

#[test]
fn a_request_that_is_always_throttled_holds_up_nobody_else_for_long() {
    let snapshot = config("'a/m'", "");
    let mut crowd = Crowd::new(0, &snapshot, [Provider::taking(100); 3]);
    let long_stream = crowd.shared.queue.enter(&crowd.route[0], crowd.start);
    crowd.add("batch", Duration::ZERO, None);
    crowd.requests[0].is_too_large = true;
    (1..8).flat_map(|wave| [4 * wave * SECOND; 5]).for_each(|after| crowd.add("person", after, None));
    crowd.play_beside(Some(long_stream));
    let (large, others) = crowd.requests.split_first().unwrap();
    assert!(large.duration() >= 30 * SECOND && large.tried().len() <= 16, "{:?}", large.tried());
    assert!(others.iter().all(|request| request.is_answered() && request.duration() < 4 * SECOND));
}

#[test]
fn one_key_cannot_fill_the_queue() {
    let snapshot = config("'a/m'", "max_concurrent = 1");
    let mut crowd = Crowd::new(0, &snapshot, [Provider::taking(1); 3]);
    (0..2_002).for_each(|_| crowd.add("batch", Duration::ZERO, None));
    crowd.add("person", Duration::ZERO, None);
    crowd.requests.iter_mut().for_each(|request| step(request, &mut crowd.providers, &mut crowd.random));
    let stages = Vec::from_iter(crowd.requests[2_000..].iter().map(|request| &request.stage));
    assert!(matches!(stages[..], [Stage::Waiting(_), Stage::Over, Stage::Waiting(_)]));
}
