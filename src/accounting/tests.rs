use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, civil::date};

use super::presence::LEASE_SECONDS;
use super::*;
use crate::config::Period;

const NOTHING: Demand = Demand { tokens: 0, amount: 0 };

/// Seconds from two minutes before the end of February in a leap year.
fn at(seconds: i64) -> Moment {
    Moment::at("2028-02-29T23:58:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds))
}

fn account() -> Arc<Account> {
    Accounts::default().get("search")
}

fn admit(account: &Arc<Account>, allowance: Allowance, demand: Demand, now: Moment) -> Result<Hold, Refusal> {
    Claim { account: account.clone(), allowance, demand, team: None }
        .decide(Peers::Heard, now)
        .map_err(|refused| refused.why)
}

fn budget(amount: u64, period: Period) -> Allowance {
    Allowance { budget: Some(Budget { amount, period }), ..Allowance::default() }
}

fn spend(account: &Account, nano_usd: u64, now: Moment) {
    let totals = Totals { requests: 1, nano_usd, ..Totals::default() };
    account.charge(&Charge { model: "aws/model", totals, ..Charge::default() }, now);
}

#[test]
fn no_minute_holds_more_than_the_limit_and_a_long_run_gets_within_two_percent() {
    let (account, allowance) = (account(), Allowance { requests_per_minute: Some(100), ..Allowance::default() });
    let mut random = fastrand::Rng::with_seed(1);
    let admitted = Vec::from_iter((0..3600).map(|second| {
        (0..random.u8(5..30)).filter(|_| admit(&account, allowance, NOTHING, at(second)).is_ok()).count()
    }));
    assert!(admitted.windows(61).all(|minute| minute.iter().sum::<usize>() <= 100));
    assert!(admitted.iter().sum::<usize>() >= 6000 * 98 / 100);
}

#[test]
fn the_wait_that_is_named_is_just_enough() {
    let (account, allowance) = (account(), Allowance { tokens_per_minute: Some(100), ..Allowance::default() });
    [(0, 10), (5, 60), (20, 50)].into_iter().for_each(|(second, tokens)| account.count_tokens(tokens, at(second)));
    let refusal = admit(&account, allowance, NOTHING, at(30)).err();
    assert_eq!(refusal, Some(Refusal::RateReached { limit: 100, unit: "tokens", seconds: 36 }));
    assert!(admit(&account, allowance, NOTHING, at(65)).is_err());
    assert!(admit(&account, allowance, NOTHING, at(66)).is_ok());
}

#[test]
fn requests_in_flight_hold_the_budget_until_they_end() {
    let (account, allowance) = (account(), budget(100, Period::Day));
    let admit = || self::admit(&account, allowance, Demand { tokens: 0, amount: 60 }, at(0));
    let (first, _second) = (admit().unwrap(), admit().unwrap());
    assert_eq!(admit().err(), Some(Refusal::Held));
    drop(first);
    assert!(admit().is_ok());
}

#[test]
fn a_budget_resets_at_midnight_utc() {
    let account = account();
    spend(&account, 100, at(-86_400));
    assert!(account.check_used(&budget(100, Period::Day), at(0)).is_ok());
    let monthly = budget(100, Period::Month);
    let refusal = Refusal::BudgetSpent { budget: monthly.budget.unwrap(), resets: date(2028, 3, 1) };
    assert_eq!(account.check_used(&monthly, at(119)).map_err(|refused| refused.why), Err(refusal));
    assert!(account.check_used(&monthly, at(120)).is_ok());
}

#[test]
fn rows_are_running_totals_and_are_reported_when_they_change() {
    let account = account();
    let report = || Vec::from_iter(account.report(&[], false, at(0)).rows.iter().map(|row| row.totals.nano_usd));
    spend(&account, 5, at(0));
    assert_eq!(report(), [5]);
    assert!(report().is_empty());
    spend(&account, 7, at(0));
    assert_eq!(report(), [12]);
    account.forget_reports();
    assert_eq!(report(), [12]);
}

#[test]
fn a_view_adds_to_what_is_unreported_and_never_lowers_spend() {
    let (account, today) = (account(), at(0).day);
    let view = |amount| Some(View { spent: [(today, amount)].into(), others: Vec::new() });
    spend(&account, 5, at(0));
    let report = account.report(&[], true, at(0));
    spend(&account, 7, at(0));
    account.learn(report, view(105), at(0));
    assert_eq!(account.spent_since(today), 112);
    account.learn(account.report(&[], true, at(0)), view(12), at(0));
    assert_eq!(account.spent_since(today), 112);
}

#[test]
fn the_holds_of_a_silent_replica_lapse() {
    let (account, allowance) = (account(), budget(100, Period::Day));
    let other = Presence { second: at(0).second, held: Demand { tokens: 0, amount: 100 }, ..Presence::default() };
    let refusal_at = |now| {
        let view = View { others: vec![other.clone()], ..View::default() };
        account.learn(account.report(&[], true, now), Some(view), now);
        admit(&account, allowance, NOTHING, now).err()
    };
    assert_eq!([at(1), at(LEASE_SECONDS)].map(refusal_at), [Some(Refusal::Held), None]);
}

#[test]
fn without_the_store_each_replica_keeps_to_its_share() {
    let rate = Allowance { requests_per_minute: Some(90), ..Allowance::default() };
    for allowance in [budget(90, Period::Day), rate] {
        let claim = Claim { account: account(), allowance, demand: NOTHING, team: None };
        let request = |_: &u32| claim.decide(Peers::Silent(3), at(0)).map(|_| spend(&claim.account, 1, at(0))).is_ok();
        assert_eq!((0..100).filter(request).count(), 30);
    }
}

#[test]
fn a_week_runs_from_monday_across_the_end_of_a_month() {
    let (account, weekly, day) = (account(), budget(100, Period::Week), 86_400);
    // The last day of that February is a Tuesday.
    spend(&account, 100, at(-2 * day));
    assert!(account.check_used(&weekly, at(0)).is_ok());
    spend(&account, 100, at(-day));
    let refusal = Refusal::BudgetSpent { budget: weekly.budget.unwrap(), resets: date(2028, 3, 6) };
    assert_eq!(account.check_used(&weekly, at(5 * day + 119)).map_err(|refused| refused.why), Err(refusal));
    assert!(account.check_used(&weekly, at(5 * day + 120)).is_ok());
}

#[test]
fn a_claim_that_its_team_refuses_takes_nothing() {
    let (accounts, rate) = (Accounts::default(), Allowance { requests_per_minute: Some(1), ..Allowance::default() });
    let claim = |name: &str, team| Claim { account: accounts.get(name), allowance: rate, demand: NOTHING, team };
    let member = |name| claim(name, Some(Box::new(claim(&team_account("red"), None)))).decide(Peers::None, at(0));
    assert!(member("ann").is_ok());
    assert_eq!(["ann", "bob"].map(|name| member(name).err().map(|refused| refused.by_team)), [Some(false), Some(true)]);
    assert!(claim("bob", None).decide(Peers::None, at(0)).is_ok());
}

#[test]
fn the_accounts_of_a_hundred_thousand_people_are_closed_unless_they_are_in_use() {
    let (accounts, person) = (Accounts::default(), |id: u32| person_account("issuer", &id.to_string()));
    let in_use = accounts.get(&person(0));
    (1..100_000).for_each(|id| spend(&accounts.get(&person(id)), 1, at(0)));
    assert_eq!(accounts.all().len(), accounts::PEOPLE_KEPT);
    assert!(Arc::ptr_eq(&in_use, &accounts.get(&person(0))));
}

#[test]
fn an_account_is_closed_only_once_it_is_saved_and_its_successor_has_rows_of_its_own() {
    let (accounts, person) = (Accounts::default(), |id: usize| person_account("issuer", &id.to_string()));
    accounts.begin_storing();
    (0..accounts::MOST_PEOPLE).for_each(|id| spend(&accounts.get(&person(id)), 1, at(0)));
    accounts.close_saved();
    assert!(accounts.has_room_for(&person(0)) && !accounts.has_room_for(&person(usize::MAX)));

    let first = accounts.all().iter().map(|account| account.report(&[], false, at(0))).collect::<Vec<_>>().remove(0);
    accounts.close_saved();
    assert_eq!(accounts.all().len(), accounts::PEOPLE_KEPT);
    let successor = accounts.get(&first.key);
    spend(&successor, 1, at(0));
    assert_ne!(successor.report(&[], false, at(0)).rows[0].run_suffix, first.rows[0].run_suffix);
}
