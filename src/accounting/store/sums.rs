//! The ledger, summed by groups. SQLite does the sorting, on disk where it must, so memory does not grow with the rows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::Date;
use rusqlite::{Connection, OpenFlags};
use url::Url;

use super::database::Result;
use super::{sqlite, valkey};
use crate::accounting::{Row, Totals};
use crate::config::StoreLocation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Key,
    Team,
    Provider,
    Model,
    Day,
    Month,
}

impl Group {
    pub const ALL: [Self; 6] = [Self::Key, Self::Team, Self::Provider, Self::Model, Self::Day, Self::Month];

    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Team => "team",
            Self::Provider => "provider",
            Self::Model => "model",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    fn expression(self) -> &'static str {
        match self {
            Self::Provider => "substr(model, 1, instr(model || '/', '/') - 1)",
            Self::Month => "substr(day, 1, 7)",
            _ => self.name(),
        }
    }

    /// What stands for the group in a report. People are told apart by their accounts, whatever they are called.
    fn label(self) -> &'static str {
        match self {
            Self::Key => "coalesce((SELECT label FROM people WHERE account = key), key)",
            _ => self.expression(),
        }
    }
}

/// The ledger as it stood at one moment, whether or not a proxy is writing to it.
pub struct Sums {
    connection: Connection,
    days: [String; 2],
    groups: Vec<Group>,
}

impl Sums {
    pub fn open(location: &StoreLocation, days: RangeInclusive<Date>, groups: &[Group]) -> Result<Self> {
        let connection = open_ledger(location, &days, None)?;
        // An earlier release made no such table.
        if !connection.table_exists(None, "people")? {
            connection.execute_batch("CREATE TEMP TABLE people (account TEXT PRIMARY KEY, label TEXT)")?;
        }
        connection.execute_batch("BEGIN")?;
        Ok(Self { connection, days: [days.start(), days.end()].map(Date::to_string), groups: groups.to_vec() })
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// Visits each group's labels and totals, in the order of the labels.
    pub fn for_each(&self, mut visit: impl FnMut(&[&str], Totals) -> std::io::Result<()>) -> Result<()> {
        let list = |part: fn(Group) -> &'static str| Vec::from_iter(self.groups.iter().copied().map(part)).join(", ");
        let (groups, labels) = (list(Group::expression), list(Group::label));
        let mut select = self.connection.prepare(&format!(
            "SELECT sum(requests), sum(unpriced_requests), sum(input), sum(cache_read), sum(cache_write), sum(output), \
             sum(nano_usd), sum(estimated_nano_usd), {labels} \
             FROM spend WHERE day BETWEEN ? AND ? GROUP BY {groups} ORDER BY {labels}"
        ))?;
        let mut rows = select.query([&self.days[0], &self.days[1]])?;
        while let Some(row) = rows.next()? {
            let count = |column: usize| -> Result<u64> { Ok(row.get::<_, i64>(column)?.try_into()?) };
            let totals = Totals {
                requests: count(0)?,
                unpriced_requests: count(1)?,
                input: count(2)?,
                cache_read: count(3)?,
                cache_write: count(4)?,
                output: count(5)?,
                nano_usd: count(6)?,
                estimated_nano_usd: count(7)?,
            };
            let labels = (8..8 + self.groups.len()).map(|column| Ok(row.get_ref(column)?.as_str()?));
            visit(&labels.collect::<Result<Vec<_>>>()?, totals)?;
        }
        Ok(())
    }
}

/// Whether a row, with the process that made it, is needed.
type Filter<'f> = &'f (dyn Fn(&str, &Row) -> bool + Sync);

/// It has at least the rows of those days. With `only`, it has at least the rows that pass, and may lack the labels.
pub(super) fn open_ledger(
    location: &StoreLocation,
    days: &RangeInclusive<Date>,
    only: Option<Filter>,
) -> Result<Connection> {
    let connection = match location {
        StoreLocation::Embedded(file) if matches!(file.try_exists(), Ok(false)) => {
            Err("it does not exist yet; `tolmach serve` creates it when it first runs with this config".into())
        }
        StoreLocation::Embedded(file) => sqlite::connect(file, OpenFlags::SQLITE_OPEN_READ_ONLY),
        StoreLocation::Shared(url) => copy_of(url, days, only),
    };
    let connection = connection.map_err(|error| format!("cannot read the store at {location}: {error}"))?;
    connection.execute_batch("PRAGMA cache_size = -16384; PRAGMA temp_store = FILE")?;
    Ok(connection)
}

/// A temporary file, which SQLite deletes.
fn copy_of(url: &Url, days: &RangeInclusive<Date>, only: Option<Filter>) -> Result<Connection> {
    let connection = Connection::open("")?;
    connection.execute_batch(&format!(
        "PRAGMA cache_size = -16384; BEGIN; {} {}",
        sqlite::SCHEMA,
        sqlite::ADDITIONS
    ))?;
    let copy_rows = |page: &[(Arc<str>, Row)]| {
        let rows = page.iter().map(|(run, row)| (&**run, row));
        sqlite::insert_rows(&connection, rows.filter(|(run, row)| only.is_none_or(|passes| passes(run, row))))
    };
    let copy_labels = |page: &[(String, String)]| {
        sqlite::insert_labels(&connection, page.iter().map(|(account, label)| (&**account, &**label)))
    };
    let copy = async {
        let mut reader = valkey::Reader::open(url).await?;
        reader.rows(days, copy_rows).await?;
        if only.is_none() { reader.labels(copy_labels).await } else { Ok(()) }
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(copy)?;
    connection.execute_batch("COMMIT")?;
    Ok(connection)
}
