//! The worked example in the manual: a team on two accounts and three regions.

use std::collections::BTreeSet;

use super::*;

const MANUAL: &str = include_str!("../../../docs/team.md");

#[tokio::test]
async fn the_manuals_team_uses_both_accounts_and_all_regions_and_shares_one_budget() {
    let (bedrock, sts, login, signer) = (StandIn::plain(), StandIn::plain(), StandIn::plain(), Signer::new("key"));
    sts.respond_with(|seen| crate::aws_credentials::issue(seen, "SECOND", 3600));
    let (url, keys) = (login.url(), Signer::jwks(&[&signer]));
    login.respond_with(move |seen| match seen.path.as_str() {
        "/keys" => Reply::json(200, keys.clone()),
        _ => Reply::json(200, json!({"issuer": url, "jwks_uri": format!("{url}/keys")})),
    });
    let config = MANUAL.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let config = config.replace("listen = ", "# ").replace("https://login.example.com", &login.url());
    let launch = launch().env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", bedrock.url()).env("AWS_ENDPOINT_URL_STS", sts.url());
    let proxy = launch.config(config).start().await;
    let token = |person: usize, group: &str| {
        let mut claims = Signer::claims(&login.url(), &person.to_string());
        (claims["email"], claims["groups"]) = (format!("person{person}@example.com").into(), json!(["staff", group]));
        signer.sign(&claims)
    };
    let turn = |turns: usize| Messages.ask("claude-sonnet-5-5").turns(vec!["Hello"; 2 * turns - 1]).request();
    let members = async |turns| {
        let tokens = Vec::from_iter((0..80).map(|person| token(person, "discovery")));
        let replies = join_all(tokens.iter().map(|token| proxy.send(turn(turns).bearer(token)))).await;
        assert!(replies.iter().all(|reply| reply.status == 200), "{replies:?}");
        Vec::from_iter(replies.iter().map(|reply| reply.header("x-tolmach-provider").unwrap().to_owned()))
    };

    let homes = members(1).await;
    assert_eq!(members(2).await, homes);
    let signers = bedrock.take().into_iter().map(|seen| seen.signed.unwrap());
    let signers = BTreeSet::from_iter(signers.map(|signed| format!("{} {}", signed.key_id, signed.region)));
    let expected = ["AKIDEXAMPLE us-east-1", "AKIDEXAMPLE us-west-2", "SECOND us-east-1", "SECOND us-east-2"];
    assert_eq!(Vec::from_iter(signers), expected);

    bedrock.respond_with(|seen| match seen.signed.as_ref().unwrap().region.as_str() {
        "us-west-2" => Reply::error(503, "Down"),
        _ => Reply::default(),
    });
    let after = members(3).await;
    assert!(homes.iter().zip(&after).all(|(home, now)| (home != now) == (home == "main-west")));

    assert_eq!(proxy.send(turn(1).bearer(&token(80, "sales"))).await.status, 403);
    proxy.metrics_after(241).await;
    let me = super::tokens::me(&proxy, &token(0, "discovery")).await.json();
    let [own, team] = [&me, &me["team_limits"]].map(|limits| limits["budget"]["spent_usd"].as_f64().unwrap());
    assert!(own > 0.0 && (team / own - 80.0).abs() < 0.5, "{me}");
    until("every member to be in the report", async || {
        let report = usage(&proxy.path("tolmach.toml"), &["--by", "provider"]).await;
        homes.iter().all(|member| report.contains(member))
    })
    .await;
}
