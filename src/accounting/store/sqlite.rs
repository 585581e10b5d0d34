//! The embedded store: one SQLite file, whose write-ahead log lets several processes use it at once.

use std::cell::{Cell, RefCell};
use std::fs::{self, DirBuilder};
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior::Immediate, params};

use super::cipher::encrypt;
use super::database::{
    Encrypted, Entries, Entry, FORMAT, Heartbeat, HeartbeatReply, Ledger, Name, Result, TIMEOUT, check_format,
};
use crate::accounting::holder;
use crate::accounting::presence::{LEASE_SECONDS, first_day_in_view};
use crate::accounting::tally::WINDOW_SECONDS;
use crate::accounting::{AccountReport, Moment, Row, View};

pub const SCHEMA: &str = include_str!("schema.sql");
pub const ADDITIONS: &str = include_str!("additions.sql");
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Tolm");
/// Past this, the entries that would expire first go at once.
const MOST_ENTRY_BYTES: i64 = 1 << 30;

pub struct Sqlite {
    path: PathBuf,
    connection: RefCell<Connection>,
    /// The device and inode of the open file.
    identity: Cell<(u64, u64)>,
    entry_bytes: Cell<i64>,
}

impl Sqlite {
    /// Makes the store if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let (connection, identity) = connect_to_write(path, true)?;
        let entry_bytes =
            connection.query_row("SELECT coalesce(sum(length(value)), 0) FROM entries", [], |row| row.get(0))?;
        Ok(Self {
            path: path.to_owned(),
            connection: connection.into(),
            identity: identity.into(),
            entry_bytes: Cell::new(entry_bytes),
        })
    }

    fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.borrow_mut();
        let transaction = connection.transaction_with_behavior(Immediate)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    fn delete_entries(&self, connection: &Connection, condition: &str, bound: i64) -> Result<()> {
        let mut delete =
            connection.prepare(&format!("DELETE FROM entries WHERE {condition} RETURNING length(value)"))?;
        let bytes: rusqlite::Result<i64> = delete.query_map([bound], |row| row.get::<_, i64>(0))?.sum();
        self.entry_bytes.set((self.entry_bytes.get() - bytes?).max(0));
        Ok(())
    }
}

impl Ledger for Sqlite {
    async fn reconnect(&self) -> Result<()> {
        let (connection, identity) = connect_to_write(&self.path, false)?;
        self.connection.replace(connection);
        self.identity.set(identity);
        Ok(())
    }

    async fn beat(&self, run: &str, beat: Heartbeat, now: Moment) -> Result<HeartbeatReply> {
        // Writes to an unlinked file succeed, and are lost.
        if identity_of(&self.path).ok() != Some(self.identity.get()) {
            return Err("its file has been removed or replaced".into());
        }
        let select = "SELECT count FROM runs WHERE run = ?";
        let count = self.connection.borrow().query_row(select, [run], |row| row.get(0)).optional()?;
        if count != beat.count {
            self.write(|connection| {
                connection.execute("DELETE FROM runs WHERE run = ? OR expires <= ?", params![run, now.second])?;
                connection.execute("DELETE FROM presence_1 WHERE expires <= ?", [now.second])?;
                if let Some(count) = beat.count {
                    connection
                        .execute("INSERT INTO runs VALUES (?,?,?)", params![run, count, now.second + LEASE_SECONDS])?;
                }
                self.delete_entries(connection, "expires <= ?", now.second)
            })?;
        }

        let connection = self.connection.borrow();
        let (others, cursor): (u32, i64) = connection.query_row(
            "SELECT (SELECT count(*) FROM runs WHERE run != ? AND expires > ?), \
                    (SELECT coalesce(max(id), 0) FROM presence_1)",
            params![run, now.second],
            |row| row.try_into(),
        )?;
        let mut select = connection.prepare("SELECT key FROM presence_1 WHERE id > ? AND run != ?")?;
        let changed =
            select.query_map(params![beat.cursor, run], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
        Ok(HeartbeatReply { count, others: others.into(), changed, cursor })
    }

    async fn exchange(&self, run: &str, reports: &[AccountReport], now: Moment) -> Result<Vec<Option<View>>> {
        self.write(|connection| {
            let rows = || reports.iter().flat_map(|report| &report.rows);
            insert_rows(connection, rows().filter(|row| !holder::is_team(&row.key)).map(|row| (run, row)))?;
            for Row { day, key, totals, .. } in rows().filter(|row| holder::is_team(&row.key)) {
                let values = params![day.to_string(), key, run, totals.nano_usd.cast_signed()];
                connection.execute("REPLACE INTO team_spend VALUES (?,?,?,?)", values)?;
            }
            insert_labels(connection, reports.iter().filter_map(|it| Some((&*it.key, it.label.as_deref()?))))?;
            let mut replace =
                connection.prepare("REPLACE INTO presence_1 (key, run, value, expires) VALUES (?,?,?,?)")?;
            for report in reports {
                if let Some(presence) = &report.presence {
                    let value = serde_json::to_string(presence)?;
                    replace.execute(params![report.key, run, value, now.second + WINDOW_SECONDS])?;
                }
            }
            read_views(connection, run, reports, now)
        })
    }
}

impl Entries for Sqlite {
    async fn put(&self, entries: &[Encrypted], now: Moment) -> Result<()> {
        self.write(|connection| {
            if self.entry_bytes.get() > MOST_ENTRY_BYTES {
                let first_to_expire = "rowid IN (SELECT rowid FROM entries ORDER BY expires LIMIT ?)";
                self.delete_entries(connection, first_to_expire, 16 * entries.len() as i64)?;
            }
            self.entry_bytes.update(|bytes| bytes + entries.iter().map(|entry| entry.value.len() as i64).sum::<i64>());
            insert_entries(connection, entries, now)
        })
    }

    async fn get(&self, names: &[Name], now: Moment) -> Result<Vec<Option<Vec<u8>>>> {
        let connection = self.connection.borrow();
        let mut select = connection.prepare("SELECT value FROM entries WHERE name = ? AND expires > ?")?;
        let value = |name| Ok(select.query_row(params![name, now.second], |row| row.get(0)).optional()?);
        names.iter().map(value).collect()
    }
}

pub fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    // SQLite would take an emptied file for a new database, and delete its log.
    if path.metadata()?.len() == 0 {
        return Err("the file is empty".into());
    }
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(TIMEOUT)?;
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    if number("application_id")? != APPLICATION_ID {
        return Err("the file is not a Tolmach store".into());
    }
    check_format(&number("user_version")?.to_string())?;
    Ok(connection)
}

fn connect_to_write(path: &Path, checks_file: bool) -> Result<(Connection, (u64, u64))> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == NotFound) {
        create(path)?;
    }
    let identity = identity_of(path)?;
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // In this mode a commit outlives the process without waiting for the disk.
    connection.execute_batch("PRAGMA cache_size = -256; PRAGMA synchronous = NORMAL")?;
    if checks_file {
        let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if finding != "ok" {
            return Err(format!("the file is damaged: {finding}").into());
        }
    }
    let transaction = connection.transaction_with_behavior(Immediate)?;
    transaction.execute_batch(ADDITIONS)?;
    encrypt_old_entries(&transaction, Moment::now())?;
    transaction.commit()?;
    Ok((connection, identity))
}

/// Under another name at first, so that a crash leaves a whole store or none.
fn create(path: &Path) -> Result<()> {
    if path.with_extension("sqlite3-wal").exists() {
        return Err("the file is missing, though its write-ahead log is there".into());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
    let connection = Connection::open(&draft)?;
    connection.execute_batch(&format!(
        "BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;"
    ))?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.close().map_err(|(_, error)| error)?;
    // Unlike a rename, a link leaves alone a store that another process has just made. Not every disk has links.
    if fs::hard_link(&draft, path).is_err() && !path.exists() {
        return Ok(fs::rename(draft, path)?);
    }
    Ok(fs::remove_file(draft)?)
}

fn identity_of(path: &Path) -> std::io::Result<(u64, u64)> {
    path.metadata().map(|file| (file.dev(), file.ino()))
}

fn encrypt_old_entries(connection: &Connection, now: Moment) -> Result<()> {
    let mut select = connection.prepare("SELECT owner, key, value, expires FROM keepsakes WHERE expires > ?")?;
    let mut rows = select.query([now.second])?;
    while let Some(row) = rows.next()? {
        let (owner, key, value, expires): (_, _, _, i64) = row.try_into()?;
        let lifetime = Duration::from_secs(expires.abs_diff(now.second));
        insert_entries(connection, &[encrypt(&Entry { owner, key, value, lifetime })?], now)?;
    }
    Ok(connection.execute_batch("PRAGMA secure_delete = ON; DELETE FROM keepsakes; PRAGMA secure_delete = OFF")?)
}

fn insert_entries(connection: &Connection, entries: &[Encrypted], now: Moment) -> Result<()> {
    let mut insert = connection.prepare("REPLACE INTO entries VALUES (?,?,?)")?;
    for Encrypted { name, value, lifetime } in entries {
        insert.execute(params![name, now.second + lifetime.as_secs().cast_signed(), value])?;
    }
    Ok(())
}

/// Each row comes with the process that made it.
pub fn insert_rows<'r>(connection: &Connection, rows: impl Iterator<Item = (&'r str, &'r Row)>) -> Result<()> {
    let mut insert = connection.prepare("REPLACE INTO spend VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)")?;
    for (run, Row { day, key, team, model, totals, run_suffix }) in rows {
        insert.execute(params![
            day.to_string(),
            key,
            team,
            model,
            format!("{run}{run_suffix}"),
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
    Ok(())
}

/// Each comes after its account's name.
pub fn insert_labels<'l>(connection: &Connection, mut labels: impl Iterator<Item = (&'l str, &'l str)>) -> Result<()> {
    let Some(first) = labels.next() else { return Ok(()) };
    let mut insert = connection
        .prepare("INSERT INTO people VALUES (?1,?2) ON CONFLICT DO UPDATE SET label = ?2 WHERE label != ?2")?;
    Ok([first].into_iter().chain(labels).try_for_each(|label| insert.execute(label).map(drop))?)
}

fn read_views(connection: &Connection, run: &str, reports: &[AccountReport], now: Moment) -> Result<Vec<Option<View>>> {
    let sum_of = |table| connection.prepare(&format!("SELECT sum(nano_usd) FROM {table} WHERE day = ? AND key = ?"));
    let (mut select_own, mut select_shared) = (sum_of("spend")?, sum_of("team_spend")?);
    let mut select_others = connection.prepare("SELECT value FROM presence_1 WHERE key = ? AND run != ?")?;
    let mut view_of = |key: &str| -> Result<View> {
        let mut view = View::default();
        let select_spent = if holder::is_team(key) { &mut select_shared } else { &mut select_own };
        // Day by day, which the table's index can serve.
        let days = first_day_in_view(now.day).series(jiff::Span::new().days(1));
        for day in days.take_while(|day| *day <= now.day.last_of_month()) {
            let spent: Option<i64> = select_spent.query_row(params![day.to_string(), key], |row| row.get(0))?;
            view.spent.extend(spent.map(|amount| (day, amount.unsigned_abs())));
        }
        for value in select_others.query_map([key, run], |row| row.get::<_, String>(0))? {
            view.others.push(serde_json::from_str(&value?)?);
        }
        Ok(view)
    };
    reports.iter().map(|report| report.wants_view.then(|| view_of(&report.key)).transpose()).collect()
}
