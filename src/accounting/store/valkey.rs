//! The shared store: Valkey or Redis. `docs/cost.md` lists its keys.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::civil::Date;
use redis::{AsyncCommands, Script};
use serde_json::json;
use url::Url;

use super::cipher::encrypt;
use super::connection::Connection;
use super::database::{
    Encrypted, Entries, Entry, FORMAT, Heartbeat, HeartbeatReply, Ledger, Name, Result, TIMEOUT, check_format,
};
use crate::accounting::holder;
use crate::accounting::presence::{LEASE_SECONDS, first_day_in_view};
use crate::accounting::tally::WINDOW_SECONDS;
use crate::accounting::{AccountReport, Moment, Row, View};

const FORMAT_KEY: &str = "tolmach:format";
/// Earlier releases kept model output in the clear under this, then the owner's length, the owner and the key.
const OLD_ENTRIES: &str = "tolmach:recall:";
const NO_OLD_ENTRIES_KEY: &str = "tolmach:encrypted";
const PAGE: usize = 1000;

pub struct Valkey {
    url: Url,
    connection: RefCell<Connection>,
    beat: Script,
    exchange: Script,
}

impl Valkey {
    pub async fn open(url: &Url) -> Result<Self> {
        let valkey = Self {
            url: url.clone(),
            connection: in_time(connect_to_write(url)).await?.into(),
            beat: Script::new(include_str!("beat.lua")),
            exchange: Script::new(include_str!("exchange.lua")),
        };
        valkey.encrypt_old_entries().await?;
        Ok(valkey)
    }

    fn connection(&self) -> Connection {
        self.connection.borrow().clone()
    }

    async fn exchange_one(&self, run: &str, report: &AccountReport, now: Moment) -> Result<Option<View>> {
        let (mut connection, key) = (self.connection(), &*report.key);
        let prefix = connection.prefix();
        let spent_key = |day: Date| format!("{prefix}:spent:{}:{key}", day.strftime("%Y-%m"));
        let presence = report.presence.as_ref().map(serde_json::to_string).transpose()?;
        let mut call = self.exchange.prepare_invoke();
        call.key(format!("{prefix}:presence-1:{key}")).key(spent_key(now.day));
        call.key(&["days", "changes", "cursor"].map(|name| format!("{prefix}:{name}")));
        call.key(spent_key(first_day_in_view(now.day))).key(format!("{prefix}:people"));
        call.arg(run).arg(key).arg(presence.unwrap_or_default()).arg(now.second).arg(WINDOW_SECONDS);
        call.arg(report.label.as_deref().unwrap_or_default());
        let ledger = if holder::is_team(key) { "team-ledger" } else { "ledger" };
        for Row { day, team, model, totals, run_suffix, .. } in &report.rows {
            let run = format!("{run}{run_suffix}");
            call.key(format!("{prefix}:{ledger}:{day}")).key(spent_key(*day));
            call.arg(day.to_string()).arg(json!([key, team, model, run]).to_string()).arg(json!(totals).to_string());
        }
        let (spent, others): (BTreeMap<String, u64>, Vec<String>) = call.invoke_async(&mut connection).await?;
        if !report.wants_view {
            return Ok(None);
        }
        Ok(Some(View {
            spent: spent.into_iter().map(|(day, amount)| Ok((day.parse()?, amount))).collect::<Result<_>>()?,
            others: others.iter().map(|text| serde_json::from_str(text)).collect::<serde_json::Result<_>>()?,
        }))
    }

    async fn encrypt_old_entries(&self) -> Result<()> {
        let mut connection = self.connection();
        // No earlier release ran on a cluster.
        if matches!(connection, Connection::Cluster(_)) || connection.exists(NO_OLD_ENTRIES_KEY).await? {
            return Ok(());
        }
        let (mut cursor, mut found_any) = (0, false);
        loop {
            let mut scan = redis::cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(format!("{OLD_ENTRIES}*")).arg("COUNT").arg(PAGE);
            let names: Vec<String>;
            (cursor, names) = scan.query_async::<(u64, _)>(&mut connection).await?;
            found_any |= !names.is_empty();
            try_join_all(names.iter().map(|name| self.encrypt_old_entry(name))).await?;
            if cursor == 0 {
                break;
            }
        }
        // During an upgrade, older replicas add more for the next start to find.
        if !found_any {
            let () = connection.set(NO_OLD_ENTRIES_KEY, 1).await?;
        }
        Ok(())
    }

    async fn encrypt_old_entry(&self, name: &str) -> Result<()> {
        let mut connection = self.connection();
        let (value, seconds): (Option<String>, i64) =
            redis::pipe().get(name).ttl(name).query_async(&mut connection).await?;
        let entry = || {
            let (length, rest) = name.strip_prefix(OLD_ENTRIES)?.split_once(':')?;
            let (owner, key) = rest.split_at_checked(length.parse().ok()?)?;
            let lifetime = Duration::from_secs(u64::try_from(seconds).ok()?.max(1));
            Some(Entry { owner: owner.into(), key: key.strip_prefix(':')?.into(), value: value?.into(), lifetime })
        };
        if let Some(entry) = entry() {
            self.put(&[encrypt(&entry)?], Moment::now()).await?;
        }
        Ok(connection.del(name).await?)
    }
}

impl Ledger for Valkey {
    /// The connection manager replaces a connection that breaks, but not one that falls silent.
    async fn reconnect(&self) -> Result<()> {
        let connection = in_time(connect_to_write(&self.url)).await?;
        self.connection.replace(connection);
        Ok(())
    }

    async fn beat(&self, run: &str, beat: Heartbeat, now: Moment) -> Result<HeartbeatReply> {
        let mut connection = self.connection();
        let mut call = self.beat.prepare_invoke();
        call.key(&["runs", "changes", "cursor"].map(|name| format!("{}:{name}", connection.prefix())));
        call.arg(run).arg(beat.count.map(|count| count.to_string()).unwrap_or_default());
        call.arg(beat.cursor).arg(now.second).arg(LEASE_SECONDS);
        let (count, others, changed, cursor) = in_time(call.invoke_async(&mut connection)).await?;
        // The store is new to this process, or has been emptied.
        if Option::is_none(&count) {
            in_time(mark_format(&mut connection)).await?;
        }
        Ok(HeartbeatReply { count, others, changed, cursor })
    }

    async fn exchange(&self, run: &str, reports: &[AccountReport], now: Moment) -> Result<Vec<Option<View>>> {
        in_time(try_join_all(reports.iter().map(|report| self.exchange_one(run, report, now)))).await
    }
}

impl Entries for Valkey {
    async fn put(&self, entries: &[Encrypted], _: Moment) -> Result<()> {
        let put = async |Encrypted { name, value, lifetime }: &Encrypted| -> Result<()> {
            Ok(self.connection().set_ex(entry_key(name), &value[..], lifetime.as_secs()).await?)
        };
        in_time(try_join_all(entries.iter().map(put))).await.map(drop)
    }

    async fn get(&self, names: &[Name], _: Moment) -> Result<Vec<Option<Vec<u8>>>> {
        let keys = Vec::from_iter(names.iter().map(entry_key));
        in_time(redis::cmd("MGET").arg(keys).query_async(&mut self.connection())).await
    }
}

/// Reads the ledger, a page at a time. Anything in it may come twice.
pub struct Reader(Connection);

impl Reader {
    pub async fn open(url: &Url) -> Result<Self> {
        let mut connection = in_time(Connection::open(url)).await?;
        let format: Option<String> = connection.get(FORMAT_KEY).await?;
        check_format(&format.ok_or("no Tolmach proxy has used it")?)?;
        Ok(Self(connection))
    }

    /// Each row comes with the process that made it.
    pub async fn rows(
        &mut self,
        days: &RangeInclusive<Date>,
        mut take: impl FnMut(&[(Arc<str>, Row)]) -> Result<()>,
    ) -> Result<()> {
        for day in self.0.smembers::<_, Vec<String>>(format!("{}:days", self.0.prefix())).await? {
            let day = day.parse()?;
            let row = |(name, totals): &(String, String)| -> Result<_> {
                let [key, team, model, run]: [Arc<str>; 4] = serde_json::from_str(name)?;
                let totals = serde_json::from_str(totals)?;
                Ok((run, Row { day, key, team, model, totals, run_suffix: String::new() }))
            };
            if days.contains(&day) {
                let take_page = |page: &[_]| take(&page.iter().map(row).collect::<Result<Vec<_>>>()?);
                self.scan(&format!("ledger:{day}"), take_page).await?;
            }
        }
        Ok(())
    }

    /// Each comes after its account's name.
    pub async fn labels(&mut self, take: impl FnMut(&[(String, String)]) -> Result<()>) -> Result<()> {
        self.scan("people", take).await
    }

    async fn scan(&mut self, hash: &str, mut take: impl FnMut(&[(String, String)]) -> Result<()>) -> Result<()> {
        let mut cursor = Some(0);
        while let Some(at) = cursor {
            let mut scan = redis::cmd("HSCAN");
            scan.arg(format!("{}:{hash}", self.0.prefix())).arg(at).arg("COUNT").arg(PAGE);
            let (next, page): (u64, Vec<(String, String)>) = scan.query_async(&mut self.0).await?;
            take(&page)?;
            cursor = (next != 0).then_some(next);
        }
        Ok(())
    }
}

async fn connect_to_write(url: &Url) -> Result<Connection> {
    let mut connection = Connection::open(url).await?;
    mark_format(&mut connection).await?;
    Ok(connection)
}

async fn mark_format(connection: &mut Connection) -> Result<()> {
    let () = connection.set_nx(FORMAT_KEY, FORMAT).await?;
    check_format(&connection.get::<_, String>(FORMAT_KEY).await?)
}

/// One limit for a whole step, however many commands and retries it has.
async fn in_time<T, E>(work: impl Future<Output = std::result::Result<T, E>>) -> Result<T>
where
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let result = tokio::time::timeout(TIMEOUT, work).await.map_err(|_| format!("no answer within {TIMEOUT:?}"))?;
    result.map_err(Into::into)
}

fn entry_key(name: &Name) -> String {
    format!("tolmach:entry:{}", hex::encode(name))
}
