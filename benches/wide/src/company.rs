//! What grows with the config and the ledger, and not with a request: lists, reports and scrapes.

use serde_json::json;
use tolmach_testkit::Protocol::Chat;
use tolmach_testkit::*;

use crate::growth::{self, SCALES};
use crate::meter::Bench;
use crate::workloads::prose;

/// Of keys, of routes and of the provider's models.
const USUAL_COUNT: usize = 100;
const KEYS_IN_TEAM: usize = 10;
const MODELS_FOR_KEY: usize = 5;
const ADMIN_KEY: &str = "admin-key-0123456789abcdef";

fn key(number: usize) -> String {
    format!("bench-key-0123456789abcdef-{number}")
}

pub async fn reports(bench: &Bench, verdict: &mut Verdict) {
    let Some(bench) = growth::begin(bench, "a company with 100 keys, routes and models") else { return };
    let upstreams = SCALES.map(|_| StandIn::plain().forgetful());
    let counts = SCALES.map(|scale| scale * USUAL_COUNT);
    let mut proxies =
        join_all(upstreams.iter().zip(counts).map(|(upstream, count)| used(&bench, upstream, count))).await;

    let question = Chat.ask("alias-99").saying(&prose(900)).request();
    for (name, is_admin, request, expected) in [
        ("a 1 KB request", false, question, Answer::OPENING),
        ("/v1/models", false, Request::get("/v1/models"), "served-99\""),
        ("/v1beta/models", false, Request::get("/v1beta/models"), "alias-9\""),
        ("/v1/models/NAME", false, Request::get("/v1/models/alias-99"), "alias-99"),
        ("/tolmach/me", false, Request::get("/tolmach/me"), "team-0"),
        ("/status.json", true, Request::get("/status.json"), "person-"),
        ("/status.json, searching the keys", true, Request::get("/status.json?key=person-99"), "person-99"),
        ("/metrics", true, Request::get("/metrics"), "person-99"),
    ] {
        let request = request.bearer(&if is_admin { ADMIN_KEY.to_owned() } else { key(0) });
        growth::row(verdict, name, async |at| {
            let proxy = &proxies[at];
            let mut connection = Connection::open(if is_admin { proxy.admin } else { proxy.address }).await.unwrap();
            // These replies hold times and counts, so their length changes.
            let ask = async || match connection.send(&request).await {
                Ok(reply) if reply.status == 200 && reply.text().contains(expected) => Ok(()),
                reply => Err(format!("{:.400}", format!("{reply:?}"))),
            };
            bench.repeat(|| Resources(proxy.pid()).cpu(), ask).await
        })
        .await;
    }

    // A proxy that stops writes the last of its spend.
    for proxy in &mut proxies {
        proxy.signal("INT");
        proxy.exited().await;
    }
    let homes = Vec::from_iter(proxies.into_iter().map(Proxy::kill));
    for (command, last) in
        [("check", "alias"), ("usage", "person"), ("usage --format json", "person"), ("usage --by team", "team")]
    {
        let arguments = Vec::from_iter(command.split(' ').chain(["--config", "tolmach.toml"]));
        growth::row(verdict, &format!("tolmach {command}"), async |at| {
            let count = if last == "team" { counts[at] / KEYS_IN_TEAM } else { counts[at] };
            bench.command(&homes[at], &arguments, &[], &format!("{last}-{}", count - 1)).await
        })
        .await;
    }
}

/// A proxy on which each key has used a few of the models.
async fn used(bench: &Bench, upstream: &StandIn, count: usize) -> Proxy {
    const LIMITS: &str = "requests_per_minute = 100_000_000\nbudget = { usd = 100_000_000, per = 'month' }";
    let list = json!({"data": Vec::from_iter((0..count).map(|number| json!({"id": format!("served-{number}")})))});
    let list = Reply::json(200, list);
    upstream.respond_with(move |seen| if seen.body.is_empty() { list.clone() } else { Reply::default() });

    let mut launch = bench.launch().env("TOLMACH_ADMIN_KEY", ADMIN_KEY).config("[store]\npath = 'state'");
    launch = launch.config(format!("[providers.gpu]\nkind = 'openai'\nbase_url = '{}/v1'", upstream.url()));
    for team in 0..count / KEYS_IN_TEAM {
        launch = launch.config(format!("[teams.team-{team}]\n{LIMITS}"));
    }
    for number in 0..count {
        let team = number / KEYS_IN_TEAM;
        launch = launch
            .env(&format!("KEY_{number}"), key(number))
            .config(format!("[keys.person-{number}]\nkey.env = 'KEY_{number}'\nteam = 'team-{team}'\n{LIMITS}"))
            .config(format!("[[routes]]\nmatch = 'alias-{number}'\nto = ['gpu/served-{number}']"))
            .config(format!("[prices.'gpu/served-{number}']\ninput = 1\noutput = 4"));
    }
    let proxy = launch.start().await;
    let mut connection = proxy.connect().await;
    for number in 0..count {
        for model in (number..).take(MODELS_FOR_KEY) {
            let request = Chat.ask(&format!("alias-{}", model % count)).request().bearer(&key(number));
            let reply = connection.send(request).await.unwrap();
            assert_eq!(reply.status, 200, "{reply:?}");
        }
    }
    proxy
}
