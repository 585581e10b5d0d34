//! The embedded store: one SQLite file, whose write-ahead log lets `tolmach usage` read beside the proxy.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind::NotFound;
use std::ops::RangeInclusive;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use jiff::civil::Date;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::{Access, Database, FORMAT, Keepsake, Motion, Result, Verdict, check_format};
use crate::quota::{Moment, Row, Totals};

pub const FILE: &str = "tolmach.sqlite3";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Tolm");

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn open(directory: &Path, access: Access) -> Result<Self> {
        let path = directory.join(FILE);
        let is_missing = path.symlink_metadata().is_err_and(|error| error.kind() == NotFound);
        if access == Access::Create && is_missing {
            create(directory)?;
        }
        // SQLite would take an emptied file for a new database, and delete its log.
        if path.metadata()?.len() == 0 {
            return Err("the file is empty".into());
        }
        let flags = match access {
            Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
            _ => OpenFlags::SQLITE_OPEN_READ_WRITE,
        };
        let connection = Connection::open_with_flags(path, flags)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        if number("application_id")? != APPLICATION_ID {
            return Err("the file is not a Tolmach store".into());
        }
        check_format(&number("user_version")?.to_string())?;
        // In this mode a commit outlives the process without waiting for the disk.
        connection.execute_batch("PRAGMA cache_size = -256; PRAGMA synchronous = NORMAL")?;

        let mut store = Self(connection);
        if access == Access::Create {
            let finding: String = store.0.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if finding != "ok" {
                return Err(format!("the file is damaged: {finding}").into());
            }
            // Shows now, and not at the first request, that it can be written.
            store.keep(&[], Moment::now())?;
        }
        Ok(store)
    }
}

/// Under another name at first, so that a crash leaves a whole store or none.
fn create(directory: &Path) -> Result<()> {
    if directory.join(format!("{FILE}-wal")).exists() {
        return Err("the file is missing, though its write-ahead log is there".into());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let draft = directory.join(format!("{FILE}.{:x}", fastrand::u64(..)));
    let connection = Connection::open(&draft)?;
    connection.execute_batch(&format!(
        "BEGIN; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;",
        include_str!("schema.sql")
    ))?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.close().map_err(|(_, error)| error)?;
    Ok(fs::rename(draft, directory.join(FILE))?)
}

impl Database for Sqlite {
    fn exchange(&mut self, run: &str, motions: &[Motion], _: Moment) -> Result<Vec<Verdict>> {
        let mut rows = motions.iter().flat_map(|motion| &motion.report.rows).peekable();
        if rows.peek().is_some() {
            let transaction = self.0.transaction()?;
            let mut insert = transaction.prepare("REPLACE INTO spend VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)")?;
            for Row { day, key, team, model, totals } in rows {
                insert.execute(params![
                    day.to_string(),
                    key,
                    team,
                    model,
                    run,
                    totals.requests.cast_signed(),
                    totals.unpriced_requests.cast_signed(),
                    totals.input.cast_signed(),
                    totals.cache_read.cast_signed(),
                    totals.cache_write.cast_signed(),
                    totals.output.cast_signed(),
                    totals.nano_usd.cast_signed(),
                    totals.estimated_nano_usd.cast_signed(),
                ])?;
            }
            drop(insert);
            transaction.commit()?;
        }
        Ok(Vec::new())
    }

    fn rows(&mut self, days: RangeInclusive<Date>) -> Result<Vec<Row>> {
        let mut select = self.0.prepare("SELECT * FROM spend WHERE day BETWEEN ? AND ?")?;
        let rows = select.query_and_then([days.start().to_string(), days.end().to_string()], |row| {
            let count = |column| -> Result<u64> { Ok(row.get::<_, i64>(column)?.try_into()?) };
            Ok(Row {
                day: row.get::<_, String>("day")?.parse()?,
                key: row.get("key")?,
                team: row.get("team")?,
                model: row.get("model")?,
                totals: Totals {
                    requests: count("requests")?,
                    unpriced_requests: count("unpriced_requests")?,
                    input: count("input")?,
                    cache_read: count("cache_read")?,
                    cache_write: count("cache_write")?,
                    output: count("output")?,
                    nano_usd: count("nano_usd")?,
                    estimated_nano_usd: count("estimated_nano_usd")?,
                },
            })
        })?;
        rows.collect()
    }

    fn keep(&mut self, keepsakes: &[Keepsake], now: Moment) -> Result<()> {
        let transaction = self.0.transaction()?;
        transaction.execute("DELETE FROM keepsakes WHERE expires <= ?", [now.second])?;
        let mut insert = transaction.prepare("REPLACE INTO keepsakes VALUES (?,?,?,?)")?;
        for Keepsake { owner, key, value, lifetime } in keepsakes {
            insert.execute(params![owner, key, value, now.second + lifetime.as_secs().cast_signed()])?;
        }
        drop(insert);
        Ok(transaction.commit()?)
    }

    fn recall(&mut self, owner: &str, keys: &[String], now: Moment) -> Result<Vec<(String, String)>> {
        let mut select = self.0.prepare("SELECT value FROM keepsakes WHERE owner = ? AND key = ? AND expires > ?")?;
        let mut found = Vec::new();
        for key in keys {
            let value = select.query_row(params![owner, key, now.second], |row| row.get(0)).optional()?;
            found.extend(value.map(|value| (key.clone(), value)));
        }
        Ok(found)
    }
}
