//! What a team's members spent while it had no account: before it was in `[teams]`, or under an earlier release.

use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;

use super::database::Result;
use super::sums::open_ledger;
use crate::accounting::ledger::IN_TEAM_ACCOUNT;
use crate::accounting::presence::first_day_in_view;
use crate::accounting::{NanoUsd, Row};
use crate::config::StoreLocation;

/// By team and by day, as far back as a budget looks. It blocks.
pub fn earlier_spend(location: &StoreLocation, today: Date) -> Result<HashMap<String, BTreeMap<Date, NanoUsd>>> {
    let days = first_day_in_view(today)..=today;
    let is_wanted = |run: &str, row: &Row| !row.team.is_empty() && !run.ends_with(IN_TEAM_ACCOUNT);
    // On a thread of its own, since the caller's may have a runtime already.
    let opened = std::thread::scope(|scope| scope.spawn(|| open_ledger(location, &days, Some(&is_wanted))).join());
    let ledger = opened.map_err(|_| "the ledger's reader has failed")??;
    let mut select = ledger.prepare(&format!(
        "SELECT team, day, sum(nano_usd) FROM spend \
         WHERE day >= ? AND team != '' AND run NOT GLOB '*{IN_TEAM_ACCOUNT}' GROUP BY team, day"
    ))?;
    let (mut rows, mut spent) = (select.query([days.start().to_string()])?, HashMap::<_, BTreeMap<_, _>>::new());
    while let Some(row) = rows.next()? {
        let (team, day, amount): (String, String, i64) = row.try_into()?;
        spent.entry(team).or_default().insert(day.parse()?, amount.unsigned_abs());
    }
    Ok(spent)
}
