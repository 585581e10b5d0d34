//! Every provider fault, at every moment, on every pair. Each case ends in the whole answer or an error, with no
//! output repeated and exactly one usage record.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::prelude::*;
use crate::reasons::ID;
use crate::sdk;

const NOT_MADE_GOOD: &str = "no second attempt succeeded, though nothing had been output";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Refused,
    Status(u16),
    At(Moment, Fault),
}

#[derive(Clone, Debug)]
struct Case {
    ask: Ask,
    trouble: Trouble,
    /// Every attempt fails, and not only the first.
    is_lasting: bool,
}

#[derive(Clone, Copy)]
enum Reader {
    Own,
    Sdk,
}

fn troubles(form: Form, stream: bool) -> Vec<Trouble> {
    let mut in_body = vec![Fault::Reset, Fault::Close, Fault::EarlyEnd];
    if stream {
        in_body.extend([Fault::BadJson, Fault::Exception(429), Fault::Exception(500), Fault::Exception(529)]);
        in_body.extend(form.is_bedrock().then_some(Fault::BadChecksum));
    }
    let mut troubles = vec![Trouble::Refused, Trouble::Status(429), Trouble::Status(500), Trouble::Status(529)];
    troubles.extend([Fault::Reset, Fault::Close].map(|fault| Trouble::At(Moment::BeforeHeader, fault)));
    for moment in [Moment::BeforeFirstEvent, Moment::MidStream] {
        troubles.extend(in_body.iter().map(|fault| Trouble::At(moment, *fault)));
    }
    troubles
}

fn stalls(_: Form, _: bool) -> Vec<Trouble> {
    [Moment::BeforeHeader, Moment::BeforeFirstEvent, Moment::MidStream]
        .map(|moment| Trouble::At(moment, Fault::Stall))
        .into()
}

/// Each case has a model name of its own, which its usage record shows.
fn cases(protocols: &[Protocol], troubles: fn(Form, bool) -> Vec<Trouble>) -> Vec<Case> {
    let mut cases = Vec::new();
    for (form, ask) in every_pair().filter(|(_, ask)| protocols.contains(&ask.protocol)) {
        for (trouble, is_lasting) in
            troubles(form, ask.stream).into_iter().flat_map(|trouble| [(trouble, false), (trouble, true)])
        {
            let route = match trouble {
                Trouble::Refused if is_lasting => "shut",
                Trouble::Refused => "ajar",
                _ => "open",
            };
            let ask = ask.protocol.ask(&format!("{}-{route}-{}", form.route(), cases.len())).streaming(ask.stream);
            cases.push(Case { ask, trouble, is_lasting });
        }
    }
    cases
}

async fn start_for(cases: &[Case], timeouts: &str) -> (StandIn, StandIn, Proxy) {
    let (upstream, refusing) = (StandIn::plain(), StandIn::start(Transport::Refusing));
    let (cases, attempted) = (cases.to_vec(), Mutex::new(HashSet::new()));
    upstream.respond_with(move |seen| {
        let number = seen.number_after("Case ") as usize;
        let fails = attempted.lock().unwrap().insert(number) || cases[number].is_lasting;
        match cases[number].trouble {
            Trouble::Status(status) if fails => Reply::error(status, "Not now"),
            Trouble::At(moment, fault) if fails => Reply::default().failing(moment, fault),
            _ => Reply::default(),
        }
    });
    let config = [
        format!("access_log = 'json'\n[timeouts]\n{timeouts}\n"),
        format!("{QUICK_RETRIES}\nretries = 1\ncooldown = 0\n"),
        upstream.providers("") + &upstream.providers("-spare") + &refusing.providers("-shut"),
        StandIn::routes("-open-*", &["", "-spare"]),
        StandIn::routes("-ajar-*", &["-shut", ""]),
        StandIn::routes("-shut-*", &["-shut"]),
    ];
    (upstream, refusing, launch().config(config.concat()).start().await)
}

impl Reader {
    async fn ask(self, proxy: &Proxy, cases: &[Case]) -> Vec<Outcome> {
        let question = |(number, case): (usize, &Case)| (case.ask.clone(), format!("Case {number}"));
        let questions = Vec::from_iter(cases.iter().enumerate().map(question));
        if let Self::Sdk = self {
            return sdk::ask(proxy, &questions).await;
        }
        let ask = async |(ask, text): &(Ask, String)| proxy.ask(&ask.clone().saying(text)).await;
        let mut outcomes = Vec::new();
        // Few enough at once for the 256 files that macOS allows a process by default.
        for batch in questions.chunks(24) {
            outcomes.extend(join_all(batch.iter().map(ask)).await);
        }
        outcomes
    }
}

struct Finding {
    verdict: &'static str,
    case: Case,
    evidence: String,
}

/// Returns the cases that went wrong.
async fn run(cases: Vec<Case>, timeouts: &str, reader: Reader) -> Vec<Finding> {
    let (upstream, _refusing, proxy) = start_for(&cases, timeouts).await;
    let (count, outcomes) = (cases.len(), reader.ask(&proxy, &cases).await);
    assert_eq!(outcomes.len(), count);
    let counted = proxy.metrics_after(count).await.sum("tolmach_requests_total", &[]);
    assert_eq!(counted, count as f64);
    upstream.until_open_replies(0).await;

    let records = proxy.records(count).await;
    let finding = |(case, outcome): (Case, Outcome)| {
        let own = Vec::from_iter(records.iter().filter(|one| one["model"] == *case.ask.model));
        let verdict = judge(&case, &outcome, &own).err()?;
        Some(Finding { verdict, case, evidence: format!("{outcome:?}\n{}", json!(own)) })
    };
    cases.into_iter().zip(outcomes).filter_map(finding).collect()
}

fn judge(case: &Case, outcome: &Outcome, records: &[&Value]) -> Result<(), &'static str> {
    let [record] = records else { return Err("not exactly one usage record") };
    let is_whole = outcome.is_answer(&Answer::default());
    let is_one_answer = record["outcome"] == "ok" && record["input"] == 100 && record["output"] == 20;
    match outcome.end {
        _ if is_whole && case.is_lasting => Err("an answer that the provider never finished"),
        _ if is_whole && !is_one_answer => Err("the record is not that of the one answer"),
        _ if is_whole => Ok(()),
        End::Failed(_) if !["", Answer::OPENING].contains(&outcome.text.as_str()) => {
            Err("output was repeated or invented")
        }
        End::Failed(_) if record["outcome"] == "ok" => Err("a failure was recorded as a success"),
        End::Failed(_) if !case.is_lasting && outcome.text.is_empty() => Err(NOT_MADE_GOOD),
        End::Failed(ref text) => judge_reason(case, outcome, text, record),
        _ => Err("neither the answer nor an error"),
    }
}

/// The id that the client got must find the line that says what the provider did.
fn judge_reason(case: &Case, outcome: &Outcome, text: &str, record: &Value) -> Result<(), &'static str> {
    let id = record["id"].as_str().unwrap();
    // An SDK's outcome has no headers, and it may word an error itself.
    if !outcome.headers.is_empty() && (outcome.header(ID) != Some(id) || !text.contains(id)) {
        return Err("the client was not given the id of the log line");
    }
    let reasons = record["reasons"].as_array().map_or(&[][..], Vec::as_slice);
    let is_named = |reason: &Value| {
        let says = |words: &[&str]| words.iter().any(|word| reason["message"].as_str().unwrap_or("").contains(word));
        match case.trouble {
            Trouble::Refused => says(&["refused"]),
            Trouble::Status(status) => reason["status"] == status && reason["message"] == "Not now",
            Trouble::At(_, Fault::Exception(429)) => reason["status"] == 429 && reason["code"].is_string(),
            Trouble::At(_, Fault::Exception(_)) => reason["status"].as_u64() >= Some(500) && says(&["The model host"]),
            Trouble::At(_, Fault::Stall) => says(&["timeouts."]),
            Trouble::At(_, Fault::BadChecksum) => says(&["checksum"]),
            Trouble::At(_, Fault::BadJson) => says(&["malformed JSON"]),
            Trouble::At(_, Fault::EarlyEnd) => says(&["ended", "malformed JSON"]),
            Trouble::At(..) => says(&["reset", "closed"]),
        }
    };
    // Where the first attempt alone is staged to fail, a later one may have met the short time limit.
    let staged = if case.is_lasting { reasons.len() } else { 1 };
    match record["attempts"] == reasons.len() && reasons.iter().take(staged).all(is_named) {
        true => Ok(()),
        false => Err("the log line does not name the cause of each attempt"),
    }
}

/// On a busy machine a short time limit may strike a sound attempt too, so a case that should have
/// been made good gets another run with a long one.
async fn run_stalls(protocols: &[Protocol], reader: Reader) -> Vec<Finding> {
    let limits = |limit| format!("first_byte = '{limit}'\nidle = '{limit}'");
    let mut findings = run(cases(protocols, stalls), &limits("500ms"), reader).await;
    let doubtful = findings.extract_if(.., |finding| finding.verdict == NOT_MADE_GOOD);
    let doubtful = Vec::from_iter(doubtful.map(|finding| finding.case));
    if !doubtful.is_empty() {
        findings.extend(run(doubtful, &limits("5s"), reader).await);
    }
    findings
}

async fn run_matrix(protocols: &[Protocol], reader: Reader) {
    let mut findings = run(cases(protocols, troubles), "", reader).await;
    findings.extend(run_stalls(protocols, reader).await);
    for Finding { verdict, case, evidence } in findings.iter().take(5) {
        println!("{verdict}: {case:?}\n{evidence}\n");
    }
    assert!(findings.is_empty(), "{} cases went wrong", findings.len());
}

#[tokio::test]
async fn chat() {
    run_matrix(&[Chat], Reader::Own).await;
}

#[tokio::test]
async fn messages() {
    run_matrix(&[Messages], Reader::Own).await;
}

#[tokio::test]
async fn responses() {
    run_matrix(&[Responses], Reader::Own).await;
}

#[tokio::test]
async fn gemini() {
    run_matrix(&[Gemini], Reader::Own).await;
}

#[tokio::test]
async fn converse() {
    run_matrix(&[Converse], Reader::Own).await;
}

#[tokio::test]
async fn invoke() {
    run_matrix(&[Invoke], Reader::Own).await;
}

#[tokio::test]
#[ignore = "needs the vendors' SDKs: make test-sdk"]
async fn as_the_sdks_see_it() {
    run_matrix(&Protocol::ALL, Reader::Sdk).await;
}
