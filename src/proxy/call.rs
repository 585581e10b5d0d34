//! A request on its way out: parsed, routed, and translated for one target after another.
//!
//! This is all that is held of the client's request, and it is dropped at the model's first output.

use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use pingora::protocols::http::ServerSession;
use tolmach_filters::{
    Context, Degradations, Description, Endpoint, Error, ErrorKind, Fetched, History, Incoming, Operation, Recall,
    Rounds, Upload,
};

use super::blocking::{INLINE_LIMIT, blocking};
use super::{body::Body, seed, workarounds::attend};
use crate::access::Caller;
use crate::accounting::Hold;
use crate::attempts::{Admission, Attempts, Fault, Provenance, Step, Targets};
use crate::capture::Recorder;
use crate::gateway::{Gateway, PEAK, Reservation, Snapshot};
use crate::providers::{BodyHasher, Destination};
use crate::routing::{Asker, Route};
use crate::telemetry::Record;

/// One of the operations of [`Incoming`], for one destination.
pub type Translate<T> = fn(&Incoming, &Destination, &Context, &mut BodyHasher) -> Result<T, Error>;

pub struct Call {
    request: Arc<Request>,
    plan: Plan,
    pub memory: Reservation,
}

struct Request {
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    caller: Caller,
    endpoint: Endpoint,
    headers: HeaderMap,
    body: Vec<u8>,
    upload: Option<Upload>,
    seed: [u8; 32],
}

/// What one translation leaves for the next.
#[derive(Default)]
struct Plan {
    /// `None` until the request has been routed.
    model: Option<String>,
    streams: bool,
    fetched: Vec<Fetched>,
    without_reasoning: bool,
    /// What the last translation could not recall, and the store may have.
    missed: Vec<String>,
    asked_of_store: HashSet<String>,
    previous: Previous,
    /// For a request of our own, whose model's name is not routed.
    route: Option<Route>,
    rounds: Option<Box<Rounds>>,
    hasher: BodyHasher,
    /// The request is traced: with its content, or without.
    traces_content: Option<bool>,
    description: Option<Box<Description>>,
    recorder: Option<Recorder>,
}

/// The stored response that a request continues.
#[derive(Default)]
enum Previous {
    /// The request names none, or has not been read yet.
    #[default]
    None,
    /// It must be looked up before the request can be translated.
    Wanted(String),
    Found(History),
    /// Only a provider can have it.
    Missing,
}

impl Previous {
    fn history(&self) -> Option<&History> {
        if let Self::Found(history) = self { Some(history) } else { None }
    }
}

impl Call {
    pub fn new(
        gateway: Arc<Gateway>,
        snapshot: Arc<Snapshot>,
        caller: Caller,
        endpoint: Endpoint,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Self, Error> {
        let seed = seed::fresh()?;
        let request =
            Request { gateway, snapshot, caller, endpoint, headers, body: body.bytes, upload: body.upload, seed };
        Ok(Self { request: request.into(), plan: Plan::default(), memory: body.memory })
    }

    pub fn recorder(&self) -> Option<&Recorder> {
        self.plan.recorder.as_ref()
    }

    pub fn record_with(&mut self, recorder: Option<&Recorder>) {
        self.plan.recorder = recorder.cloned();
    }

    pub fn on(mut self, route: Route) -> Self {
        self.plan.route = Some(route);
        self
    }

    /// The next translation is for the round that follows these.
    pub fn continue_after(&mut self, rounds: Rounds) {
        self.plan.rounds = Some(Box::new(rounds));
    }

    /// Translates for the current target, fetching any media that it cannot fetch itself.
    pub async fn translate<T: Send + 'static>(
        &mut self,
        client: &mut ServerSession,
        attempts: &mut Attempts,
        translate: Translate<T>,
    ) -> Result<(Arc<Destination>, T), Fault> {
        self.plan.without_reasoning = attempts.drops_reasoning();
        loop {
            let work =
                move |request: &Request, plan: &mut _, targets: &mut _| request.translate(plan, targets, translate);
            let translated = self.run(&mut attempts.targets, work).await?;
            if let Previous::Wanted(id) = &mut self.plan.previous {
                let id = take(id);
                self.plan.previous = Box::pin(self.look_up(&id)).await?;
                continue;
            }
            if !self.plan.missed.is_empty() {
                let recall = self.request.gateway.recall_of(&self.request.caller);
                let is_found = Box::pin(recall.fetch(take(&mut self.plan.missed))).await;
                if is_found.is_none() && translated.as_ref().is_err_and(|error| error.urls_to_fetch().is_empty()) {
                    let message = "this request refers to stored output, and the proxy's store does not answer";
                    return Err(Error::new(ErrorKind::Overloaded, message)
                        .with_retry_after(Duration::from_secs(5))
                        .into());
                }
                // After an error, the route's other targets have yet to be tried.
                if is_found == Some(true) || translated.is_err() {
                    continue;
                }
            }
            match translated {
                Err(error) if self.lacks(error.urls_to_fetch()) => {
                    Box::pin(self.fetch(client, error.urls_to_fetch())).await?
                }
                translated => return Ok(translated?),
            }
        }
    }

    /// Waits until the next attempt has room. Returns whether it must be translated again first, for another target.
    pub async fn wait_for_room(&mut self, client: &mut ServerSession, attempts: &mut Attempts) -> Result<bool, Fault> {
        let mut out_of_time = self.request.gateway.out_of_time.subscribe();
        loop {
            match attempts.admit(Instant::now()) {
                Admission::Granted => return Ok(false),
                Admission::Wait(until, wake) => tokio::select! {
                    woken = attend(client, tokio::time::timeout_at(until.into(), wake.notified())) => drop(woken?),
                    _ = out_of_time.wait_for(|out| *out) => return Err(Fault::shutting_down()),
                },
                Admission::Instead(step) => {
                    if self.follow(client, attempts, step).await? {
                        return Ok(true);
                    }
                }
            }
        }
    }

    /// Takes the next attempt's hold, and opens the attempt.
    pub async fn begin(
        &self,
        attempts: &mut Attempts,
        destination: Arc<Destination>,
        degradations: Degradations,
    ) -> Result<Provenance, Error> {
        let hold = self.hold(attempts).await?;
        Ok(attempts.begin(destination, degradations, hold, Instant::now()))
    }

    /// For a first round that is not sent: the request must still pass its key's limits before any search runs.
    pub async fn skip_round(&self, attempts: &mut Attempts) -> Result<(), Error> {
        self.hold(attempts).await?;
        attempts.skip_round();
        Ok(())
    }

    async fn hold(&self, attempts: &Attempts) -> Result<Option<Hold>, Error> {
        let Request { gateway, caller, endpoint, .. } = &*self.request;
        let Some(claim) = attempts.claim()? else { return Ok(None) };
        Box::pin(gateway.admit(claim, caller, endpoint.protocol)).await.map(Some)
    }

    /// Carries out a step's repair or pause. Returns whether the request must be translated again.
    pub async fn follow(
        &mut self,
        client: &mut ServerSession,
        attempts: &mut Attempts,
        step: Step,
    ) -> Result<bool, Fault> {
        let step = match (step, attempts.fault().and_then(Fault::upstream_error).cloned()) {
            (Step::Repair, Some(refusal)) => {
                let work =
                    move |request: &Request, plan: &mut Plan, targets: &mut _| request.mend(plan, targets, &refusal);
                let is_mended = self.run_apart(&mut attempts.targets, work).await?;
                attempts.after_repair(is_mended, Instant::now())
            }
            _ => step,
        };
        match step {
            Step::Translate => Ok(true),
            Step::Resend(pause) | Step::Revisit(pause) => {
                attend(client, tokio::time::sleep(pause)).await?;
                Ok(matches!(step, Step::Revisit(_)))
            }
            Step::Stop | Step::Repair => Err(attempts.fault().cloned().unwrap_or(Fault::ClientLeft)),
        }
    }

    /// The current target has answered, so its repairs are worth keeping.
    pub fn settle(&self, attempts: &mut Attempts, record: &mut Record) {
        let (Some(repairs), Some(target)) = (attempts.settle(Instant::now()), attempts.targets.current()) else {
            return;
        };
        record.repairs = repairs.fields().map(str::to_owned).collect();
        for lesson in repairs.lessons() {
            if self.request.snapshot.router.lessons.learn(target, &lesson, Instant::now()) {
                let (label, field) = (&target.label, lesson.field());
                log::warn!(
                    "{label} refused `{field}`, which is now repaired. To keep that, add to the config:\n{lesson}"
                );
            }
        }
    }

    /// Has the first translation describe the request, if that is traced.
    pub fn trace(&mut self, record: &Record) {
        self.plan.traces_content = record.trace.as_ref().map(|trace| trace.has_content);
    }

    pub fn describe(&mut self, record: &mut Record) {
        if let (Some(trace), Some(description)) = (&mut record.trace, self.plan.description.take()) {
            trace.description = Some(description);
        }
        record.model.clone_from(&self.plan.model);
        record.streams = self.plan.streams;
    }

    /// What the client sent; of a form, only its settings.
    pub fn body(&self) -> &[u8] {
        &self.request.body
    }

    pub fn size(&self) -> usize {
        let history = self.plan.previous.history().map_or(0, History::size);
        let fetched: usize = self.plan.fetched.iter().map(|fetched| fetched.bytes.len()).sum();
        self.request.body.len() + history + fetched + self.plan.rounds.as_deref().map_or(0, Rounds::size)
    }

    /// A chain counts against the limits as if the client had sent it.
    async fn look_up(&mut self, id: &str) -> Result<Previous, Error> {
        let Request { gateway, snapshot, caller, body, .. } = &*self.request;
        let room = snapshot.config.limits.request_body.saturating_sub(body.len());
        let Some(chain) = gateway.responses_of(snapshot, caller).chain(id, room).await? else {
            return Ok(Previous::Missing);
        };
        self.memory.grow_to((body.len() + chain.size()).saturating_mul(PEAK))?;
        Ok(chain.history().map_or(Previous::Missing, Previous::Found))
    }

    fn lacks(&self, urls: &[String]) -> bool {
        urls.iter().any(|url| self.plan.fetched.iter().all(|fetched| fetched.url != *url))
    }

    async fn fetch(&mut self, client: &mut ServerSession, urls: &[String]) -> Result<(), Fault> {
        let media = &self.request.snapshot.media;
        let limit = media.limit();
        let download = self.memory.grow_with(&limit, PEAK, media.fetch(urls, &limit));
        let within_memory = attend(client, download).await?;
        let fetched = within_memory?;
        self.plan.fetched.extend(fetched?);
        Ok(())
    }

    /// Runs `work` here if the request is small.
    async fn run<T: Send + 'static>(
        &mut self,
        targets: &mut Targets,
        work: impl FnOnce(&Request, &mut Plan, &mut Targets) -> T + Send + 'static,
    ) -> Result<T, Error> {
        if self.size() <= INLINE_LIMIT {
            return Ok(work(&self.request, &mut self.plan, targets));
        }
        Box::pin(self.run_apart(targets, work)).await
    }

    async fn run_apart<T: Send + 'static>(
        &mut self,
        targets: &mut Targets,
        work: impl FnOnce(&Request, &mut Plan, &mut Targets) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (request, mut plan, mut lent) = (self.request.clone(), take(&mut self.plan), take(targets));
        let result;
        (result, self.plan, *targets) = blocking(move || (work(&request, &mut plan, &mut lent), plan, lent)).await?;
        Ok(result)
    }
}

impl Request {
    /// One synchronous pass, since the parsed form borrows from the body.
    fn translate<T>(
        &self,
        plan: &mut Plan,
        targets: &mut Targets,
        translate: Translate<T>,
    ) -> Result<(Arc<Destination>, T), Error> {
        let parsed = self.parse(&plan.previous, plan.rounds.as_deref(), plan.route.is_some())?;
        let incoming = parsed.reading_once();
        if let (Previous::None, Some(id)) = (&plan.previous, incoming.previous_response()) {
            plan.previous = Previous::Wanted(id.to_owned());
            return Err(Error::previous_response_not_found("it has not been looked up"));
        }
        if plan.model.is_none() {
            plan.streams = incoming.streams();
            plan.description = plan.traces_content.map(|with_content| Box::new(incoming.describe(with_content)));
            *targets = self.route(&incoming, plan.model.insert(incoming.model()?), plan.route.clone())?;
        }
        let recall = self.gateway.recall_of(&self.caller);
        let context = self.context(&recall, &plan.fetched, plan.without_reasoning);
        let mut first_refusal = None;
        while let Some(target) = targets.current().cloned() {
            let translated = match &plan.recorder {
                None => translate(&incoming, &target, &context, &mut plan.hasher),
                Some(recorder) => {
                    let recall = recorder.translating(&target, plan.previous.history(), &plan.fetched, &recall);
                    translate(&incoming, &target, &Context { recall: Some(&recall), ..context }, &mut plan.hasher)
                }
            };
            plan.missed = recall.take_missed(&mut plan.asked_of_store);
            let refusal = match translated {
                Err(error) if error.urls_to_fetch().is_empty() && plan.missed.is_empty() => error,
                translated => return Ok((target, translated?)),
            };
            let has_another = targets.pass_over(&refusal);
            first_refusal.get_or_insert(refusal);
            if !has_another {
                break;
            }
        }
        Err(first_refusal.unwrap_or_else(|| Error::new(ErrorKind::Internal, "the route has no target")))
    }

    fn parse<'r>(
        &'r self,
        previous: &'r Previous,
        rounds: Option<&'r Rounds>,
        is_search: bool,
    ) -> Result<Incoming<'r>, Error> {
        let incoming = Incoming::parse(&self.endpoint, &self.headers, &self.body)?.with_upload(self.upload.as_ref());
        let incoming = incoming.storing(self.snapshot.config.limits.responses);
        let search = self.snapshot.search.as_ref().filter(|_| !is_search);
        let incoming = incoming.searching(search.map_or(0, |search| search.max_uses(&self.caller)), rounds);
        match previous {
            Previous::Found(history) => incoming.continuing(history),
            _ => Ok(incoming),
        }
    }

    fn mend(&self, plan: &Plan, targets: &mut Targets, refusal: &Error) -> bool {
        let Ok(incoming) = self.parse(&plan.previous, plan.rounds.as_deref(), plan.route.is_some()) else {
            return false;
        };
        let recall = self.gateway.recall_of(&self.caller);
        targets.mend(&incoming, &self.context(&recall, &plan.fetched, plan.without_reasoning), refusal, &self.caller)
    }

    /// Chooses the targets that this request may try, and their order.
    fn route(&self, incoming: &Incoming, model: &str, own_route: Option<Route>) -> Result<Targets, Error> {
        let router = &self.snapshot.router;
        let route = own_route.map_or_else(|| router.resolve(model, self.endpoint.protocol), Ok)?;
        let permitted = self.caller.permitted(route.iter().map(|target| router.lessons.apply(target, Instant::now)))?;
        // What is no turn of a conversation has no cache to find again, and equal requests should spread too.
        let is_turn = matches!(self.endpoint.operation, Operation::Generate | Operation::CountTokens);
        let is_placed_at_random = !is_turn && permitted.iter().any(|target| target.member.is_some());
        let targets = Targets::new(permitted, &self.gateway.shared.health, || {
            let key = self.caller.key.as_ref().map(|key| key.name.clone());
            let conversation = if is_placed_at_random { fastrand::u64(..) } else { incoming.conversation() };
            (Asker { key, conversation }, Instant::now())
        });
        Ok(if is_placed_at_random { targets.without_conversation() } else { targets })
    }

    fn context<'c>(&'c self, recall: &'c dyn Recall, fetched: &'c [Fetched], without_reasoning: bool) -> Context<'c> {
        Context {
            policy: Some(&self.snapshot.config.policy),
            now: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs()),
            seed: self.seed,
            recall: Some(recall),
            fetched,
            without_reasoning,
            key_name: self.caller.label(),
        }
    }
}
