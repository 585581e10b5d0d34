//! How long a burst takes at a provider that throttles it, and how long another key's request waits meanwhile.

use std::time::{Duration, Instant};

use tolmach_testkit::Protocol::Chat;
use tolmach_testkit::*;

use crate::meter::Bench;

const REQUESTS: usize = 200;
const AT_ONCE: usize = 20;
const SECOND: Duration = Duration::from_secs(1);
const KEYS: [&str; 2] = ["batch-key-0123456789abcdef", "person-key-0123456789abcdef"];

pub async fn burst(bench: &Bench, verdict: &mut Verdict) {
    if !bench.begins("The queue: 200 requests at once, at a provider that takes 20 at a time for a second each") {
        return;
    }
    for (name, setting, most_attempts) in [("learnt limit", "", 2.5), ("max_concurrent", "max_concurrent = 20", 1.0)] {
        let upstream = StandIn::plain().forgetful();
        upstream.take_at_once(AT_ONCE, SECOND, |_| ());
        let keys = "keys.batch.key.env = 'BATCH'\nkeys.person.key.env = 'PERSON'";
        let config = format!("{keys}\n[providers.p]\nkind = 'openai'\nbase_url = '{}/v1'\n{setting}", upstream.url());
        let proxy = bench.launch().env("BATCH", KEYS[0]).env("PERSON", KEYS[1]).config(config).start().await;
        let ask = async |key: &str, after: Duration| {
            tokio::time::sleep(after).await;
            let (ask, start) = (Chat.ask("p/model"), Instant::now());
            let outcome = ask.read(&proxy.send(ask.request().bearer(key)).await);
            (outcome.is_answer(&Answer::default()), start.elapsed().as_secs_f64())
        };
        let batch = join_all((0..REQUESTS).map(|_| ask(KEYS[0], Duration::ZERO)));
        let (batch, (is_person_answered, person)) = tokio::join!(batch, ask(KEYS[1], 5 * SECOND / 2));

        let answered = batch.iter().filter(|(is_answered, _)| *is_answered).count();
        let longest = batch.iter().map(|(_, seconds)| *seconds).fold(0.0, f64::max);
        let attempts = upstream.requests() as f64 / (REQUESTS + 1) as f64;
        verdict.check(answered == REQUESTS && longest < 15.0, format!("{name}: {answered} answered in {longest:.1} s"));
        verdict.check(attempts <= most_attempts, format!("{name}: {attempts:.2} attempts each"));
        verdict.check(is_person_answered && person < 3.0, format!("{name}: another key is answered in {person:.1} s"));
    }
}
