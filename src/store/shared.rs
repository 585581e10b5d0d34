//! The shared store: Valkey or Redis. `docs/cost.md` lists its keys.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use redis::{Client, Commands, Connection, Script};
use serde_json::json;
use url::Url;

use super::{Access, Database, FORMAT, Keepsake, Motion, Result, Verdict, check_format};
use crate::quota::{Demand, LEASE_SECONDS, Load, Moment, Row, Tally, View, WINDOW_SECONDS};

const TIMEOUT: Duration = Duration::from_secs(2);
const FORMAT_KEY: &str = "tolmach:format";
const DAYS_KEY: &str = "tolmach:days";

/// What `admit.lua` returns.
type Answer = (Vec<i64>, Vec<Vec<i64>>, Vec<Vec<String>>, u64, u64);

pub struct Valkey {
    connection: Connection,
    save_row: Script,
    admit: Script,
}

impl Valkey {
    pub fn open(url: &Url, access: Access) -> Result<Self> {
        let mut connection = Client::open(url.as_str())?.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        let (save_row, admit) = (Script::new(include_str!("save_row.lua")), Script::new(include_str!("admit.lua")));
        if access != Access::Read {
            let () = connection.set_nx(FORMAT_KEY, FORMAT)?;
            save_row.load(&mut connection)?;
            admit.load(&mut connection)?;
        }
        let format: Option<String> = connection.get(FORMAT_KEY)?;
        check_format(&format.ok_or("no Tolmach proxy has used it")?)?;
        Ok(Self { connection, save_row, admit })
    }
}

impl Database for Valkey {
    fn exchange(&mut self, run: &str, motions: &[Motion], now: Moment) -> Result<Vec<Verdict>> {
        let mut pipeline = redis::pipe();
        // So that an idle proxy, too, notices a failure.
        pipeline.cmd("PING").ignore();
        for motion in motions {
            let key = &motion.report.key;
            // Spend is added before its hold goes.
            for Row { day, team, model, totals, .. } in &motion.report.rows {
                let mut call = self.save_row.prepare_invoke();
                call.key(ledger_key(*day)).key(spent_key(*day, key)).key(DAYS_KEY).arg(day.to_string());
                call.arg(json!([key, team, model, run]).to_string()).arg(json!(totals).to_string());
                pipeline.invoke_script(&call).ignore();
            }
            let mut call = self.admit.prepare_invoke();
            call.key(format!("tolmach:window:{key}")).key(format!("tolmach:holds:{key}"));
            call.key(spent_key(now.day, key)).arg(argument(run, motion, now));
            pipeline.invoke_script(&call);
        }
        pipeline.query::<Vec<Answer>>(&mut self.connection)?.into_iter().map(verdict).collect()
    }

    fn rows(&mut self, days: RangeInclusive<Date>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for day in self.connection.smembers::<_, Vec<String>>(DAYS_KEY)? {
            let day = day.parse()?;
            if !days.contains(&day) {
                continue;
            }
            for (row, totals) in self.connection.hgetall::<_, BTreeMap<String, String>>(ledger_key(day))? {
                let [key, team, model, _run]: [Arc<str>; 4] = serde_json::from_str(&row)?;
                rows.push(Row { day, key, team, model, totals: serde_json::from_str(&totals)? });
            }
        }
        Ok(rows)
    }

    fn keep(&mut self, keepsakes: &[Keepsake], _: Moment) -> Result<()> {
        let mut pipeline = redis::pipe();
        for Keepsake { owner, key, value, lifetime } in keepsakes {
            pipeline.set_ex(keepsake_key(owner, key), &**value, lifetime.as_secs());
        }
        Ok(pipeline.exec(&mut self.connection)?)
    }

    fn recall(&mut self, owner: &str, keys: &[String], _: Moment) -> Result<Vec<(String, String)>> {
        let names = Vec::from_iter(keys.iter().map(|key| keepsake_key(owner, key)));
        let values: Vec<Option<String>> = redis::cmd("MGET").arg(names).query(&mut self.connection)?;
        Ok(keys.iter().zip(values).filter_map(|(key, value)| Some((key.clone(), value?))).collect())
    }
}

fn argument(run: &str, Motion { report, requests }: &Motion, now: Moment) -> String {
    let used = report.used.window.iter().map(|(second, load)| (second, load.requests, load.tokens));
    let requests = requests.iter().map(|(allowance, demand)| {
        let since = allowance.budget.map_or(now.day, |budget| budget.period.first_day(now.day));
        json!({
            "requests_per_minute": allowance.requests_per_minute,
            "tokens_per_minute": allowance.tokens_per_minute,
            "budget": allowance.budget.map(|budget| budget.amount),
            "budget_since": since.to_string(),
            "tokens": demand.tokens,
            "amount": demand.amount,
        })
    });
    let motion = json!({
        "run": run,
        "second": now.second,
        "window_seconds": WINDOW_SECONDS,
        "lease_seconds": LEASE_SECONDS,
        "used": Vec::from_iter(used),
        "held_tokens": report.held.tokens,
        "held_amount": report.held.amount,
        "requests": Vec::from_iter(requests),
    });
    motion.to_string()
}

fn verdict((admitted, loads, days, tokens, amount): Answer) -> Result<Verdict> {
    let mut used = Tally::default();
    for load in loads {
        if let [second, requests, tokens] = load[..] {
            used.window.insert(second, Load { requests: requests.try_into()?, tokens: tokens.try_into()? });
        }
    }
    for day in days {
        if let [day, amount] = &day[..] {
            used.spent.insert(day.parse()?, amount.parse()?);
        }
    }
    Ok(Verdict {
        admitted: admitted.into_iter().map(|flag| flag == 1).collect(),
        view: View { used, held_elsewhere: Demand { tokens, amount } },
    })
}

fn ledger_key(day: Date) -> String {
    format!("tolmach:ledger:{day}")
}

fn spent_key(day: Date, key: &str) -> String {
    format!("tolmach:spent:{}:{key}", day.strftime("%Y-%m"))
}

/// The length keeps one owner's name from running into another's keys.
fn keepsake_key(owner: &str, key: &str) -> String {
    format!("tolmach:recall:{}:{owner}:{key}", owner.len())
}
