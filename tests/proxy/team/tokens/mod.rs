//! Sign-in by token.

mod crowd;
mod oidc;

use std::sync::{Arc, Mutex};

use super::*;

/// An issuer that serves its discovery document and its keys.
struct Login {
    server: StandIn,
    /// `None` while it is down.
    published: Arc<Mutex<Option<Value>>>,
    signer: Signer,
}

impl Login {
    fn start() -> Self {
        let (server, signer) = (StandIn::start(Transport::Tls), Signer::new("first"));
        let published = Arc::new(Mutex::new(Some(Signer::jwks(&[&signer]))));
        let (url, keys) = (server.url(), published.clone());
        server.respond_with(move |seen| match (keys.lock().unwrap().clone(), seen.path.as_str()) {
            (Some(keys), "/keys") => Reply::json(200, keys),
            (Some(_), "/.well-known/openid-configuration") => {
                Reply::json(200, json!({"issuer": url, "jwks_uri": format!("{url}/keys")}))
            }
            _ => Reply::whole(503, "down"),
        });
        Self { server, published, signer }
    }

    fn publish(&self, signers: Option<&[&Signer]>) {
        *self.published.lock().unwrap() = signers.map(Signer::jwks);
    }

    fn table(&self, settings: &str) -> String {
        format!("[issuers.company]\nurl = '{}/'\naudience = 'tolmach'\n{settings}\n", self.server.url())
    }

    /// With `changes` to the usual claims. A null takes the claim away.
    fn claims(&self, subject: &str, changes: Value) -> Value {
        let mut claims = Signer::claims(&self.server.url(), subject);
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, subject: &str, changes: Value) -> String {
        self.signer.sign(&self.claims(subject, changes))
    }
}

pub async fn ask_with(proxy: &Proxy, token: &str) -> Outcome {
    one_cent().read(&proxy.send(Request::from(one_cent()).bearer(token)).await)
}

pub async fn me(proxy: &Proxy, token: &str) -> Received {
    proxy.send(Request::get("/tolmach/me").bearer(token)).await
}

/// A good token's claims without a signature, under a MAC whose secret is public, and under another's signature.
pub async fn assert_forgeries_are_refused(proxy: &Proxy, token: &str, public_key: &[u8]) {
    let [header, claims] = Signer::read(token);
    let under = |algorithm: &str| {
        let mut header = header.clone();
        header["alg"] = algorithm.into();
        header
    };
    let mac = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, public_key);
    let swapped = Signer::assemble(&under("HS256"), &claims, |text| ring::hmac::sign(&mac, text).as_ref().to_vec());
    assert_contains(ask_with(proxy, &swapped).await.assert_error(401), "algorithm `HS256`");
    let unsigned = Signer::assemble(&under("none"), &claims, |_| Vec::new());
    assert_contains(ask_with(proxy, &unsigned).await.assert_error(401), "algorithm `none`");
    let stripped = Signer::assemble(&header, &claims, |_| Vec::new());
    assert_contains(ask_with(proxy, &stripped).await.assert_error(401), "signature");
    ask_with(proxy, &Signer::new("other").sign_under(&under("ES256"), &claims)).await.assert_error(401);
}

#[tokio::test]
async fn a_token_works_wherever_a_key_does_and_goes_no_further() {
    let login = Login::start();
    let (upstream, proxy) = start(&login.table("")).await;
    let (token, request) = (login.token("ann", json!({"aud": ["other", "tolmach"]})), Request::from(one_cent()));
    let signed = format!("AWS4-HMAC-SHA256 Credential={token}/20270102/r/bedrock/aws4_request, Signature=1");
    let mut requests =
        Vec::from(["x-api-key", "x-goog-api-key", "api-key"].map(|name| request.clone().header(name, &token)));
    requests.push(request.clone().header("x-api-key", &login.token("bob", json!({}))).bearer("placeholder"));
    requests.push(request.clone().header("authorization", &signed));
    requests.push(Request { path: format!("/key/{}{}", login.token("cat", json!({})), request.path), ..request });
    for request in requests {
        assert_eq!(proxy.send(request).await.status, 200);
        assert!(!format!("{:?}", upstream.take_one().headers).contains("eyJ"));
    }
    assert_eq!(proxy.send(one_cent()).await.status, 401);
    proxy.metrics_after(7).await;
    assert!(!proxy.log().contains("eyJ"));
    assert_eq!(login.server.requests(), 2);
}

#[tokio::test]
async fn a_bad_token_is_told_which_check_failed() {
    let (login, now) = (Login::start(), Signer::now());
    let (upstream, proxy) = start(&login.table("")).await;
    for (changes, why) in [
        (json!({"exp": now - 1}), "expired"),
        (json!({"exp": null}), "expiry"),
        (json!({"exp": "never"}), "expiry"),
        (json!({"nbf": now + 600}), "not valid yet"),
        (json!({"nbf": "tomorrow"}), "`nbf`"),
        (json!({"aud": "other"}), "audience"),
        (json!({"aud": []}), "audience"),
        (json!({"aud": null}), "audience"),
        (json!({"iss": "https://login.invalid"}), "issuer"),
        (json!({"iss": null}), "issuer"),
        (json!({"sub": null}), "subject"),
        (json!({"sub": ""}), "subject"),
        (json!({"sub": "a\nb"}), "subject"),
        (json!({"sub": "a".repeat(256)}), "subject"),
    ] {
        assert_contains(ask_with(&proxy, &login.token("ann", changes)).await.assert_error(401), why);
    }
    let (claims, good) = (login.claims("ann", json!({})), login.token("ann", json!({})));
    for (token, why) in [
        (Signer::new("first").sign(&claims), "signature"),
        (Signer::new("second").sign(&claims), "no key id `second`"),
        (login.signer.sign_under(&json!({"alg": "RS256", "kid": "first"}), &claims), "algorithm"),
        (login.signer.sign_under(&json!({"alg": "ES256", "crit": ["x"], "x": "y"}), &claims), "header"),
        (format!("{good}.more"), "malformed"),
        (good[..good.len() / 2].to_owned(), "malformed"),
        ("sk-something".into(), "not a JSON Web Token"),
    ] {
        assert_contains(ask_with(&proxy, &token).await.assert_error(401), why);
    }
    assert_forgeries_are_refused(&proxy, &good, Signer::jwks(&[&login.signer]).to_string().as_bytes()).await;
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn every_documented_algorithm_is_verified_and_a_short_key_is_not_trusted() {
    let file = include_str!("../../../fixtures/tokens.json");
    let config = "[issuers.x]\nurl = 'fixture'\naudience = 'tolmach'\njwks_file = 'jwks.json'";
    let proxy = launch().config(config).file("jwks.json", file).start().await;
    let fixture: Value = serde_json::from_str(file).unwrap();
    for algorithm in ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"] {
        let token = fixture["tokens"][algorithm].as_str().unwrap();
        assert_eq!(me(&proxy, token).await.json()["subject"], algorithm);
        let ([header, mut claims], signature) = (Signer::read(token), token.rsplit('.').next().unwrap());
        claims["sub"] = "another".into();
        let changed = Signer::assemble(&header, &claims, |_| Vec::new()) + signature;
        assert_contains(ask_with(&proxy, &changed).await.assert_error(401), "signature is not that of");
    }
    ask_with(&proxy, fixture["under_a_short_key"].as_str().unwrap()).await.assert_error(401);
}

#[tokio::test]
async fn a_remembered_token_stops_when_it_expires() {
    let login = Login::start();
    let (_upstream, proxy) = start(&login.table("")).await;
    let accepted = async || {
        let token = login.token("ann", json!({"exp": Signer::now() + 2}));
        (me(&proxy, &token).await.status == 200).then_some(token)
    };
    let token = eventually("a token to be used in time", accepted).await;
    until("the token to expire", async || me(&proxy, &token).await.text().contains("expired")).await;
}

#[tokio::test]
async fn a_new_signing_key_works_at_once_and_a_withdrawn_one_stops() {
    let (login, second) = (Login::start(), Signer::new("second"));
    let (_upstream, mut proxy) = start(&login.table("")).await;
    let old = login.token("ann", json!({}));
    ask_with(&proxy, &old).await.assert_whole();
    until("the first fetch", async || login.server.open_replies() == 0).await;
    login.publish(Some(&[&login.signer, &second]));
    let new = second.sign(&login.claims("ann", json!({})));
    until("the new key to work", async || me(&proxy, &new).await.status == 200).await;

    proxy.reconfigure(login.table("refresh = '1s'"));
    proxy.logged("reloaded the configuration").await;
    ask_with(&proxy, &old).await.assert_whole();
    login.publish(Some(&[&second]));
    until("the old key to stop", async || me(&proxy, &old).await.status == 401).await;
    ask_with(&proxy, &new).await.assert_whole();
}

#[tokio::test]
async fn an_issuer_that_is_down_stops_no_known_key_even_after_a_reload() {
    let login = Login::start();
    login.publish(None);
    let (_upstream, mut proxy) = start(&login.table("refresh = '1s'")).await;
    assert_eq!(me(&proxy, &login.token("ann", json!({}))).await.status, 503);
    login.publish(Some(&[&login.signer]));
    proxy.logged("can be fetched again").await;

    login.publish(None);
    proxy.reconfigure(login.table("refresh = '1s'\nrequests_per_minute = 9"));
    proxy.logged("reloaded the configuration").await;
    let failed = login.server.requests() + 2;
    until("fetches to fail", async || login.server.requests() >= failed).await;
    assert_eq!(me(&proxy, &login.token("bob", json!({}))).await.json()["requests_per_minute"], 9);
}

#[tokio::test]
async fn unknown_key_ids_cause_one_fetch_in_five_seconds() {
    let login = Login::start();
    let (_upstream, proxy) = start(&login.table("")).await;
    let (started, claims) = (std::time::Instant::now(), login.claims("ann", json!({})));
    let unknown = async |id: u32| me(&proxy, &Signer::new(&id.to_string()).sign(&claims)).await.status;
    assert_eq!(join_all((0..200).map(unknown)).await, [401; 200]);
    let fetches = login.server.requests() as u64 / 2;
    assert!(fetches <= 2 + started.elapsed().as_secs() / 5, "{fetches}");
}

#[tokio::test]
async fn a_removed_issuer_stops_even_if_the_rest_of_the_config_is_refused() {
    let login = Login::start();
    let (_upstream, mut proxy) = start(&login.table("")).await;
    let token = login.token("ann", json!({}));
    ask_with(&proxy, &token).await.assert_whole();
    proxy.reconfigure("lossy = 'perhaps'");
    proxy.logged("keeping the old configuration").await;
    ask_with(&proxy, &token).await.assert_error(401);
    proxy.reconfigure("lossy = 'report'");
    proxy.logged("reloaded the configuration").await;
    ask_with(&proxy, &token).await.assert_error(401);
}

#[tokio::test]
async fn claims_decide_who_is_let_in_and_into_which_team() {
    let login = Login::start();
    let issuer = login.table("team_claim = 'groups'\nclaims = { realm.roles = ['llm', 'admin'], verified = true }");
    let (_upstream, proxy) = start(&(issuer + "[teams.red]\nrequests_per_minute = 1\n[teams.blue]")).await;
    let token = |subject, groups: Value, role: &str| {
        login.token(subject, json!({"groups": groups, "realm": {"roles": ["user", role]}, "verified": true}))
    };
    assert_eq!(me(&proxy, &token("ann", json!(["all", "red", "blue"]), "llm")).await.json()["team"], "red");
    assert_eq!(me(&proxy, &token("ann", json!("blue"), "admin")).await.json()["team"], "blue");
    for groups in [json!(["all"]), json!([]), Value::Null] {
        assert_contains(ask_with(&proxy, &token("ann", groups, "llm")).await.assert_error(403), "names no team");
    }
    assert_contains(ask_with(&proxy, &token("ann", json!("red"), "guest")).await.assert_error(403), "`realm.roles`");
    assert_contains(ask_with(&proxy, &token("ann", Value::Null, "llm")).await.assert_error(403), "no claim `groups`");
    let roleless = login.token("ann", json!({"groups": "red", "verified": true}));
    assert_contains(ask_with(&proxy, &roleless).await.assert_error(403), "no claim `realm.roles`");
    ask_with(&proxy, &token("ann", json!("red"), "llm")).await.assert_whole();
    assert_contains(ask_with(&proxy, &token("bob", json!("red"), "llm")).await.assert_error(429), "the team `red`");
}

#[tokio::test]
async fn no_name_gives_a_person_the_spend_or_state_of_another() {
    let (login, other) = (Login::start(), Login::start());
    let settings = "name_claim = 'email'\nbudget = { usd = 0.01, per = 'day' }";
    let second_issuer = other.table(settings).replace("company", "partner");
    let prices = format!("{CENT_A_REQUEST}[prices.'*']\ninput = 0\noutput = 0\n");
    let config = prices + &login.table(settings) + &second_issuer + &key("search", "");
    let (_upstream, proxy) = start(&config).await;
    let id = stored_response(&proxy, "search").await;
    let named = json!({"email": "search"});
    let people = [login.token("search", named.clone()), login.token("2", named.clone()), other.token("2", named)];
    for token in &people {
        // The stand-in gives every response the same id, so it is each one's own only once they have stored one.
        let follows = async || proxy.send(Request::from(following_up(&id)).bearer(token)).await.status == 200;
        assert!(!follows().await);
        proxy.send(Request::from(Responses.ask("to-responses").with("store", true)).bearer(token)).await;
        assert!(follows().await);
        ask_with(&proxy, token).await.assert_whole();
        assert_contains(ask_with(&proxy, token).await.assert_error(402), "the user `search`");
    }
    // Nor does a new name give a new budget.
    ask_with(&proxy, &login.token("2", json!({"email": "new"}))).await.assert_error(402);

    let expected = ["search", "search (company:2)", "search (company:search)", "search (partner:2)"];
    let is_reported = async || {
        let report = usage(&proxy.path("tolmach.toml"), &["--by", "key", "--format", "csv"]).await;
        report.lines().skip(1).map(|line| line.split(',').next().unwrap()).eq(expected)
    };
    until("a line for each", is_reported).await;
}

#[tokio::test]
async fn a_name_is_fitted_for_bedrock_and_never_becomes_a_metric_label() {
    let login = Login::start();
    let (upstream, proxy) = start(&(JSON_LOG.to_owned() + &login.table("name_claim = 'name'"))).await;
    let token = login.token("subject-7", json!({"name": format!("Zoë \"O'Neil\"\n\\{}", "x".repeat(999))}));
    assert_eq!(proxy.send(Request::from(Chat.ask("to-converse")).bearer(&token)).await.status, 200);
    let metadata = upstream.take_one().json()["requestMetadata"].clone();
    let name = metadata.as_object().unwrap().values().next().unwrap().as_str().unwrap();
    assert_eq!(name, format!("Zo_ _O_Neil___{}", "x".repeat(114)));

    let record = &proxy.records(1).await[0];
    assert!(record["key"].as_str().unwrap().starts_with("Zoë"));
    assert_eq!((&record["issuer"], &record["subject"]), (&json!("company"), &json!("subject-7")));
    assert!(proxy.metrics_after(1).await.sum("tolmach_tokens_total", &[("key", "issuer:company")]) > 0.0);
    let metrics = proxy.admin_get("/metrics").await.text();
    assert!(!metrics.contains("Neil") && !metrics.contains("subject-7"));
}

#[tokio::test]
async fn keys_in_a_file_rotate_without_a_restart() {
    let (first, second) = (Signer::new("first"), Signer::new("second"));
    let config = "[issuers.cluster]\nurl = 'cluster'\naudience = 'tolmach'\njwks_file = 'jwks.json'";
    let mut jwks = Signer::jwks(&[&first]);
    jwks["keys"].as_array_mut().unwrap().extend([json!({"kty": "new"}), json!({"kty": "oct", "k": "c2VjcmV0"})]);
    let proxy = launch().config(config).file("jwks.json", jwks.to_string()).start().await;
    let [old, new] = [&first, &second].map(|signer| signer.sign(&Signer::claims("cluster", "ann")));
    assert_eq!((me(&proxy, &old).await.status, me(&proxy, &new).await.status), (200, 401));
    proxy.write("jwks.json", Signer::jwks(&[&second]).to_string());
    proxy.logged("reloaded the configuration").await;
    assert_eq!((me(&proxy, &old).await.status, me(&proxy, &new).await.status), (401, 200));
}

#[tokio::test]
async fn an_unsafe_issuer_stops_start_up() {
    for (table, why) in [
        ("url = 'https://login.invalid'", "`audience` is missing"),
        ("url = 'https://login.invalid'\naudience = []", "issuers.x.audience"),
        ("url = 'http://login.invalid'\naudience = 'a'", "https"),
        ("url = 'https://login.invalid'\naudience = 'a'\nteam_claim = 'groups'", "[teams.NAME]"),
    ] {
        let output =
            launch().config(format!("[issuers.x]\n{table}")).run(&["check", "--config", "tolmach.toml"], "").await;
        assert_contains(&String::from_utf8(output.stderr).unwrap(), why);
    }
}
