//! More people than a replica keeps in memory. `make test-crowd` runs this on the release binary.

use std::ops::Range;

use super::*;

/// By then, every table that is kept by person is full.
const WARM_UP: usize = 15_000;
const CLIENTS: usize = 16;

#[tokio::test]
#[ignore = "takes minutes: make test-crowd"]
async fn memory_stays_bounded_and_no_spend_is_forgotten() {
    let people = std::env::var("PEOPLE").map_or(100_000, |count| count.parse().unwrap());
    let (login, upstream) = (Login::start(), StandIn::plain().forgetful());
    let issuer = login.table("team = 'all'\nrequests_per_minute = 9\nbudget = { usd = 0.02, per = 'month' }");
    let team = "[teams.all]\nbudget = { usd = 1e6, per = 'month' }";
    let config = format!("access_log = 'off'\n{CENT_A_REQUEST}{issuer}{team}");
    let proxy = launch().config(config).upstream(&upstream).start().await;
    let resident_mb_after = async |ids: Range<usize>| {
        let client = async |first: usize| {
            let mut connection = proxy.connect().await;
            for id in ids.clone().skip(first).step_by(CLIENTS) {
                let request = Request::from(one_cent()).bearer(&login.token(&id.to_string(), json!({})));
                assert_eq!(connection.send(request).await.unwrap().status, 200);
            }
        };
        join_all((0..CLIENTS).map(client)).await;
        Resources(proxy.pid()).resident_mb()
    };
    let idle = resident_mb_after(0..CLIENTS).await;
    let (warm, last) = (resident_mb_after(CLIENTS..WARM_UP).await, resident_mb_after(WARM_UP..people).await);
    println!("{idle:.0} MB at first, {warm:.0} MB after {WARM_UP} people, {last:.0} MB after {people}");
    assert!(last - warm < (warm - idle) / 3.0);

    // The first one's account was closed long ago.
    let first = login.token("0", json!({}));
    assert_eq!(me(&proxy, &first).await.json()["budget"]["spent_usd"], 0.01);
    ask_with(&proxy, &first).await.assert_whole();
    ask_with(&proxy, &first).await.assert_error(402);
    let by_team = async || usage(&proxy.path("tolmach.toml"), &["--by", "team", "--format", "csv"]).await;
    until("every request to be stored", async || by_team().await.contains(&format!("\nall,{},", people + 1))).await;
}
