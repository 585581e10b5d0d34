//! The fault matrix of a search round: every fault at each step, for every client. Each case ends in the whole answer
//! or an error, and is charged exactly what the providers have counted.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::*;

/// In millionths of a dollar: a round's 950 tokens in and 20 out, and a search's 10 in and its fee.
const ROUND: (u64, u64) = (950, 2000);
const SEARCH: u64 = 10 + 50_000;
const PRICES: &str = "[prices.'aws*/*']\ninput = 1\ncache_read = 1\ncache_write = 1\noutput = 100\n\
                      [prices.'google-search/*']\ninput = 1\noutput = 0\nsearch = 0.05\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    FirstRound,
    Search,
    SecondRound,
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Status(u16),
    At(Moment, Fault),
}

#[derive(Clone, Debug)]
struct Case {
    ask: Ask,
    stage: Stage,
    trouble: Trouble,
    /// Every attempt at that stage fails, and not only the first.
    is_lasting: bool,
}

fn troubles(streams: bool) -> Vec<Trouble> {
    let mut in_body = vec![Fault::Reset, Fault::Close, Fault::EarlyEnd];
    in_body.extend([Fault::BadJson, Fault::BadChecksum, Fault::Exception(500)].into_iter().filter(|_| streams));
    let mut troubles = vec![Trouble::Status(500), Trouble::At(Moment::BeforeHeader, Fault::Reset)];
    for moment in [Moment::BeforeFirstEvent, Moment::MidStream] {
        troubles.extend(in_body.iter().map(|fault| Trouble::At(moment, *fault)));
    }
    troubles
}

fn cases(protocol: Protocol) -> Vec<Case> {
    let mut cases = Vec::new();
    for stage in [Stage::FirstRound, Stage::Search, Stage::SecondRound] {
        for (stream, is_lasting) in [(false, false), (false, true), (true, false), (true, true)] {
            for trouble in troubles(stream && stage != Stage::Search) {
                let (model, text) = (format!("to-invoke-{}", cases.len()), format!("Case {}", cases.len()));
                let ask = with_search(protocol.ask(&model).streaming(stream).saying(&text));
                cases.push(Case { ask, stage, trouble, is_lasting });
            }
        }
    }
    cases
}

/// How many replies of each case were sound and how many were not, at each stage.
#[derive(Default)]
struct Script {
    cases: Vec<Case>,
    struck: Mutex<HashSet<usize>>,
    served: Mutex<Vec<(usize, Stage, bool)>>,
}

impl Script {
    fn reply(&self, seen: &Seen, stage: Stage, sound: Reply) -> Reply {
        let number = seen.number_after("Case ") as usize;
        let case = &self.cases[number];
        let fails = case.stage == stage && (self.struck.lock().unwrap().insert(number) || case.is_lasting);
        self.served.lock().unwrap().push((number, stage, fails));
        match case.trouble {
            Trouble::Status(status) if fails => Reply::error(status, "Not now"),
            Trouble::At(moment, fault) if fails => sound.failing(moment, fault),
            _ => sound,
        }
    }

    fn count(&self, number: usize, stage: Stage, fails: bool) -> u64 {
        self.served.lock().unwrap().iter().filter(|served| **served == (number, stage, fails)).count() as u64
    }
}

async fn run_matrix(protocol: Protocol) {
    let retry = format!("{QUICK_RETRIES}\nretries = 1\ncooldown = 0\nbudget = 1\n");
    let Setup { upstream, engine, proxy } = Setup::model(&(retry + PRICES + &StandIn::routes("-*", &[""]))).await;
    let script = Arc::new(Script { cases: cases(protocol), ..Script::default() });
    let (for_model, for_engine) = (script.clone(), script.clone());
    upstream.respond_with(move |seen| match has_searched(seen) {
        true => for_model.reply(seen, Stage::SecondRound, Reply::default()),
        false => {
            let answer = searching(&format!("Case {}", seen.number_after("Case ")));
            for_model.reply(seen, Stage::FirstRound, Reply::answer(answer))
        }
    });
    engine.respond_with(move |seen| for_engine.reply(seen, Stage::Search, grounded_answer()));

    let mut replies = Vec::new();
    for case in &script.cases {
        replies.push(proxy.send(&case.ask).await);
    }
    let records = proxy.records(replies.len()).await;
    assert_eq!(records.len(), replies.len());
    for (number, (case, reply)) in script.cases.iter().zip(replies).enumerate() {
        let record = records.iter().find(|record| record["model"] == *case.ask.model).unwrap();
        let verdict = judge(case, &reply, record).and_then(|()| audit(&script, number, record));
        assert_eq!(verdict, Ok(()), "{case:?}\n{:?}\n{record}", case.ask.read(&reply));
    }
    upstream.until_open_replies(0).await;
    assert_eq!(proxy.metrics().await.sum("tolmach_bytes_in_flight", &[]), 0.0);
}

fn judge(case: &Case, reply: &Received, record: &Value) -> Result<(), &'static str> {
    let outcome = case.ask.read(reply);
    let is_cut_after_output = case.ask.stream && matches!(case.trouble, Trouble::At(Moment::MidStream, _));
    let must_fail = case.stage != Stage::Search && (case.is_lasting || is_cut_after_output);
    let said = outcome.text.replace('\n', "");
    match outcome.end {
        End::Failed(_) if !must_fail => Err("an error, though the fault could be made good"),
        End::Failed(_) if record["outcome"] == "ok" => Err("a failure was recorded as a success"),
        End::Failed(_) if !format!("{PREAMBLE}{}", Answer::OPENING).starts_with(&said) => Err("output was repeated"),
        End::Failed(_) => Ok(()),
        _ if must_fail || !is_searched_answer(&outcome) => Err("neither the answer nor an error"),
        _ if record["outcome"] != "ok" => Err("an answer was recorded as a failure"),
        _ if case.is_lasting && case.ask.fold(reply).to_string().contains(LINK) => Err("a failed search has sources"),
        _ => Ok(()),
    }
}

/// A stream that is cut after its opening has counted its prompt and one token. What a cut reply may cost beyond the
/// provider's counts is an estimate, which the record lists apart.
fn audit(script: &Script, number: usize, record: &Value) -> Result<(), &'static str> {
    let (case, count) = (&script.cases[number], |stage, fails| script.count(number, stage, fails));
    let rounds = count(Stage::FirstRound, false) + count(Stage::SecondRound, false);
    let has_opened = case.ask.stream && matches!(case.trouble, Trouble::At(Moment::MidStream, _));
    let opened = if has_opened { count(Stage::FirstRound, true) + count(Stage::SecondRound, true) } else { 0 };
    let searches = count(Stage::Search, false);
    let field = |name: &str| record[name].as_u64().unwrap_or(0);
    if field("input") != 100 * (rounds + opened) + 10 * searches
        || field("output") != 20 * rounds + opened + 5 * searches
    {
        return Err("the record's counts are not those of the providers");
    }
    let is_generated = matches!(case.trouble, Trouble::At(moment, _) if moment != Moment::BeforeHeader);
    let estimated = field("estimated_input") + 100 * field("estimated_output");
    if estimated > 0 && !is_generated {
        return Err("a request that was never answered was charged");
    }
    let expected = rounds * (ROUND.0 + ROUND.1) + opened * (ROUND.0 + 100) + searches * SEARCH + estimated;
    let charged = (record["cost_usd"].as_f64().unwrap_or(0.0) * 1e6).round() as u64;
    if charged == expected { Ok(()) } else { Err("the charge is not the price of the counts") }
}

#[tokio::test]
async fn a_cut_at_any_step_ends_in_the_answer_or_an_error_and_is_charged_exactly() {
    join_all(Protocol::ALL.map(run_matrix)).await;
}

#[tokio::test]
async fn a_first_round_that_is_cut_after_any_event_searches_for_nothing() {
    let Setup { upstream, engine, proxy } = Setup::searxng(NO_RETRIES).await;
    let frames = Form::Invoke.frames(&searching(QUERY));
    for ask in Protocol::ALL.map(|protocol| with_search(protocol.ask("to-invoke").streamed())) {
        for sent in 1..frames.len() {
            upstream.next(Reply::stream(frames[..sent].iter().cloned().map(Step::Send)));
            let outcome = proxy.ask(&ask).await;
            assert!(matches!(outcome.end, End::Failed(_)) && engine.requests() == 0, "{sent}: {outcome:?}");
        }
    }
}

#[tokio::test]
async fn a_first_round_whose_connection_fails_after_its_last_event_goes_on() {
    let Setup { upstream, proxy, engine: _engine } = Setup::searxng("[timeouts]\nidle = '1s'").await;
    for text in [vec![], vec![PREAMBLE.to_owned()]] {
        for end in [Step::Close, Step::Wait(Gate::default())] {
            let frames = Form::Invoke.frames(&Answer { text: text.clone(), ..searching(QUERY) });
            upstream.next(Reply::stream([Step::Send(frames.concat().into()), end]));
            let outcome = proxy.ask(&with_search(Responses.ask("to-invoke").streamed())).await;
            assert_eq!((outcome.end, outcome.text), (End::Finished, text.concat() + &Answer::default().text.concat()));
            assert_eq!(upstream.take().len(), 2);
        }
    }
}

#[tokio::test]
async fn a_search_that_fails_or_hangs_reaches_the_model_and_the_client_as_failed() {
    let settings = format!("timeout = '300ms'\n{NO_RETRIES}");
    for Setup { upstream, engine, proxy } in [Setup::searxng(&settings).await, Setup::model(&settings).await] {
        let stalled = |moment| searxng_results().failing(moment, Fault::Stall);
        let (page, huge) = (Reply::whole(200, "<html>"), Reply::whole(200, " ".repeat(3 << 20)));
        for reply in [Reply::error(403, "No"), page, huge, stalled(Moment::BeforeHeader), stalled(Moment::MidStream)] {
            engine.always(reply);
            let ask = with_search(Messages.ask("to-invoke").streamed());
            let message = ask.fold(&proxy.send(&ask).await);
            assert_eq!(message["content"][2]["content"]["error_code"], "unavailable");
            assert_eq!(message["stop_reason"], "end_turn");
            assert_eq!(upstream.take()[1].json()["messages"][2]["content"][0]["is_error"], true);

            let response = proxy.send(with_search(Responses.ask("to-invoke"))).await.json();
            assert_eq!(
                (&response["output"][1]["status"], &response["status"]),
                (&json!("failed"), &json!("completed"))
            );
            upstream.take();
        }
        assert!(!proxy.logged("a search on").await.is_empty() && !proxy.log().contains("tide"), "{}", proxy.log());
    }
}

#[tokio::test]
async fn a_second_round_that_hangs_moves_to_the_next_target_in_the_same_stream() {
    let spare = StandIn::plain();
    let route =
        format!("[[routes]]\nmatch = 'two'\nto = {:?}\n", [Form::Invoke.target(""), Form::Gemini.target("-spare")]);
    let config = format!("[timeouts]\nfirst_byte = '1s'\n[retry]\ncooldown = 0\n{route}{}", spare.providers("-spare"));
    let Setup { upstream, proxy, engine: _engine } = Setup::searxng(&config).await;
    upstream.respond_with(|seen| match has_searched(seen) {
        true => Reply::default().failing(Moment::BeforeHeader, Fault::Stall),
        false => Reply::answer(Answer { reasoning: vec!["Hm".into()], ..searching(QUERY) }),
    });
    let asks = Vec::from_iter(every_ask("two").map(with_search));
    join_all(asks.iter().map(|ask| proxy.ask(ask))).await.iter().for_each(assert_searched_answer);
    assert!(spare.take().iter().all(has_searched));
}

#[tokio::test]
async fn a_client_that_leaves_at_any_step_ends_the_rounds_and_pays_for_what_has_run() {
    let Setup { upstream, engine, proxy } = Setup::model(PRICES).await;
    let ask = with_search(Messages.ask("to-invoke").streamed());
    let stalled = |reply: Reply| reply.failing(Moment::MidStream, Fault::Stall);

    upstream.next(stalled(Reply::answer(searching(QUERY))));
    drop(proxy.open(&ask).await.until(PREAMBLE).await);
    assert_eq!((&proxy.records(1).await[0]["input"], engine.requests()), (&json!(100), 0));

    engine.next(stalled(grounded_answer()));
    let stream = proxy.open(&ask).await;
    engine.until_open_replies(1).await;
    drop(stream);
    let record = &proxy.records(2).await[1];
    assert_eq!((&record["input"], upstream.requests()), (&json!(100), 2));
    assert!(record["cost_usd"].as_f64() > Some(0.052), "the fee is missing from {record}");

    upstream.next(Reply::answer(searching(QUERY))).next(stalled(Reply::default()));
    drop(proxy.open(&ask).await.until(Answer::OPENING).await);
    let records = proxy.records(3).await;
    assert_eq!(records[2]["input"], 210);
    assert!(records.iter().all(|record| record["outcome"] == "cancelled"), "{records:?}");
    tokio::join!(upstream.until_open_replies(0), engine.until_open_replies(0));
}

#[tokio::test]
async fn a_shutdown_during_a_search_ends_the_stream_with_an_error() {
    let drain = "[shutdown]\ndrain = '100ms'";
    for Setup { engine, proxy, upstream: _upstream } in [Setup::searxng(drain).await, Setup::model(drain).await] {
        engine.always(Reply::default().failing(Moment::BeforeHeader, Fault::Stall));
        let ask = with_search(Responses.ask("to-invoke").streamed());
        let stream = proxy.open(&ask).await;
        engine.until_open_replies(1).await;
        proxy.signal("TERM");
        assert_contains(ask.read(&stream.finish().await).assert_error(200), "shutting down");
        assert_eq!(proxy.records(1).await[0]["output"], 20);
    }
}
