//! The repairs of one request at one target.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Lesson;
use super::complaint::{Complaint, complaints};
use super::proposals::{Case, Evidence, Proposal};
use super::sent::Sent;
use super::trial::Trial;
use crate::failure::{ErrorReport, WORDINGS};
use crate::json::Document;
use crate::{Context, Error, ErrorKind, Incoming, Target};

/// How often one request is sent again.
const MAX_ROUNDS: usize = 4;
/// Each costs a translation.
const MAX_TRIALS_IN_A_ROUND: usize = 24;
const SEARCH: &str = "web_search";
/// Degradations that mean that a part of the prompt is gone.
const CONTENT: [&str; 6] = ["tools", "image", "document", "audio", "video", "compaction"];

/// Mends a request that a provider has refused for a setting, a limit, a schema keyword, a turn's shape, a path or a
/// model's spelling. It never removes content, a tool, the demand for a format, or a safety or spending setting. The
/// one exception is a provider's web search that the account may not use.
///
/// ```
/// use http::HeaderMap;
/// use tolmach_filters::{Context, Endpoint, Error, Host, Incoming, ModelTable, Protocol, Repairs, Target};
///
/// let (endpoint, headers, context) = (Endpoint::generate(Protocol::Chat), HeaderMap::new(), Context::default());
/// let body = br#"{"model":"new","min_p":0.1,"messages":[{"role":"user","content":"Hi"}]}"#;
/// let incoming = Incoming::parse(&endpoint, &headers, body)?;
/// let target = Target::named(Host::OpenAiChat, "new", &ModelTable::default()).compatible_server();
///
/// let said = br#"{"error":{"message":"Unknown parameter: 'min_p'.","param":"min_p"}}"#;
/// let refusal = Error::from_upstream(&target, 400, &headers, said, 0);
/// let mut repairs = Repairs::new(target);
/// assert!(repairs.mend(&incoming, &context, &refusal));
/// assert_eq!(incoming.translate(repairs.target(), &context)?.degradations.to_string(), "min_p=dropped");
///
/// // Once the provider has answered, keep these for `Target::with_lessons`.
/// assert_eq!(repairs.lessons().len(), 1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Repairs {
    original: Target,
    target: Target,
    made: Vec<Made>,
    rounds: usize,
    /// Digests of the requests that were refused, so that none is sent twice.
    refused: Vec<u64>,
}

#[derive(Debug)]
struct Made {
    proposal: Proposal,
    /// None if it holds for this request alone, or the provider went on to say the same.
    lesson: Option<Lesson>,
    round: usize,
}

impl Error {
    /// Whether [`Repairs::mend`] is worth calling.
    pub fn may_be_repaired(&self) -> bool {
        if self.denies_search() {
            return true;
        }
        let Some(body) = self.upstream_body() else { return false };
        blames_request(self) || {
            let words = (self.kind() == ErrorKind::Upstream).then(|| ErrorReport::of_bytes(body.as_bytes()).words());
            let mut wordings = WORDINGS.repairs.iter().filter(|rule| rule.any_status).flat_map(|rule| &rule.says);
            words.is_some_and(|words| wordings.any(|says| says.is_in(&words)))
        }
    }

    /// Whether the provider has web search, but not for this account.
    pub fn denies_search(&self) -> bool {
        let is_providers = self.kind() == ErrorKind::Credentials || self.upstream_body().is_some();
        is_providers && WORDINGS.phrases.search_denied.is_in(&self.message().to_ascii_lowercase())
    }
}

fn blames_request(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidRequest | ErrorKind::ContextOverflow | ErrorKind::BadSignature | ErrorKind::NotFound
    )
}

impl Repairs {
    /// Starts with none.
    pub fn new(target: Target) -> Self {
        Self { original: target.clone(), target, made: Vec::new(), rounds: 0, refused: Vec::new() }
    }

    /// The target with the repairs so far. Its id may have changed, to another spelling of the same model.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Takes the provider's refusal of the translation for [`target`](Self::target). True if that target has changed,
    /// so that it is worth translating and sending again. It is true four times at most.
    pub fn mend(&mut self, incoming: &Incoming<'_>, context: &Context<'_>, refusal: &Error) -> bool {
        if refusal.denies_search() {
            return self.give_up_search(incoming, context, refusal);
        }
        let Some(said) = refusal.upstream_body().filter(|_| self.rounds < MAX_ROUNDS && refusal.may_be_repaired())
        else {
            return false;
        };
        let Some(refused) = Trial::of(incoming, &self.target, context) else { return false };
        let Ok(body) = Document::from_bytes(&refused.request.body) else { return false };
        let sent = Sent::of(body.root());
        let complaints = complaints(&ErrorReport::of_bytes(said.as_bytes()), &sent);
        self.doubt_last_round(&complaints);
        self.rounds += 1;
        self.refused.push(digest(&refused));

        let original = self.original.clone();
        let case = Case {
            target: &original,
            trial: &refused,
            sent: &sent,
            blames_request: blames_request(refusal),
            needs_wording: refusal.kind() != ErrorKind::InvalidRequest,
        };
        let (mut latest, mut trials, mut answered) = (digest(&refused), 0, Vec::new());
        for complaint in &complaints {
            // A later complaint may only restate an earlier one.
            if !complaint.is_structured
                && answered.iter().any(|earlier: &Proposal| earlier.evidence.is_in(complaint) || complaint.is_whole)
            {
                continue;
            }
            for proposal in case.proposals(complaint).into_iter().take(MAX_TRIALS_IN_A_ROUND.saturating_sub(trials)) {
                trials += 1;
                let Some((target, mended)) = self.attempt(&proposal, incoming, context) else { continue };
                let new = digest(&mended);
                if new != latest && !self.refused.contains(&new) && keeps_all(&refused, &mended, &target) {
                    let lesson =
                        Lesson::new(&proposal, &original, refused.outline.situation).filter(|_| proposal.is_general);
                    self.made.push(Made { proposal: proposal.clone(), lesson, round: self.rounds });
                    self.target = target;
                    latest = new;
                    answered.push(proposal);
                    break;
                }
            }
        }
        !answered.is_empty()
    }

    /// The target is then one that has no search. A request that cannot do without is refused as it would be there.
    fn give_up_search(&mut self, incoming: &Incoming<'_>, context: &Context<'_>, refusal: &Error) -> bool {
        let settings = toml::Table::from_iter([("search".to_owned(), false.into())]);
        // Any other refusal may only be quoting the request.
        let is_general = refusal.kind() == ErrorKind::Credentials;
        let evidence = Evidence::Name(SEARCH.to_owned());
        let proposal = Proposal { field: SEARCH.to_owned(), settings, is_general, evidence };
        let lesson = Lesson::new(&proposal, &self.original, None);
        let target = self.target.clone().with_lessons(&lesson);
        let sent = |target| Trial::of(incoming, target, context).as_ref().map(digest);
        if self.rounds >= MAX_ROUNDS || sent(&target) == sent(&self.target) {
            return false;
        }
        self.rounds += 1;
        self.made.push(Made { proposal, lesson: lesson.filter(|_| is_general), round: self.rounds });
        self.target = target;
        true
    }

    fn attempt(&self, proposal: &Proposal, incoming: &Incoming<'_>, context: &Context<'_>) -> Option<(Target, Trial)> {
        let target = self.target.clone().with_lessons(&Lesson::new(proposal, &self.original, None));
        let mended = Trial::of(incoming, &target, context)?;
        Some((target, mended))
    }

    fn doubt_last_round(&mut self, complaints: &[Complaint<'_>]) {
        for made in self.made.iter_mut().filter(|made| made.round == self.rounds) {
            if complaints.iter().any(|complaint| made.proposal.evidence.is_in(complaint)) {
                made.lesson = None;
            }
        }
    }

    /// What was refused, once for each repair. A request's own key is spelled as its degradation is.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.made.iter().map(|made| made.proposal.field.as_str())
    }

    /// The repairs that hold for other requests too. Use them only once the provider has taken this one.
    pub fn lessons(&self) -> Vec<Lesson> {
        self.made.iter().filter_map(|made| made.lesson.clone()).collect()
    }
}

fn digest(trial: &Trial) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&trial.request.path, &trial.request.headers, &trial.request.body).hash(&mut hasher);
    hasher.finish()
}

/// One rule can reach further than its field: another API lacks other settings, and a beta takes its fields along.
fn keeps_all(before: &Trial, after: &Trial, target: &Target) -> bool {
    let mut new = after.degradations.iter().filter(|change| before.degradations.iter().all(|old| old != *change));
    let is_protected = |field: &str| target.rules().protected.matches(field) && !WORDINGS.fields.labels.matches(field);
    // A block that is dropped is reported under its type. Of those, only earlier reasoning may go.
    let is_block = |field: &str| field != "thinking" && target.rules().refused_types.matches(field);
    let is_lost = |field: &str| CONTENT.contains(&field) || is_block(field) || field == "more" || is_protected(field);
    after.outline.tool_count >= before.outline.tool_count
        && !new.any(|change| change.action == "dropped" && is_lost(&change.field))
}
