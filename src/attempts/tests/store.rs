//! A store in memory, which can fail before or after it has taken a report, and lose its data.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::accounting::store::{Heartbeat, HeartbeatReply, Ledger, Result};
use crate::accounting::{AccountReport, Moment, Presence, Row, Totals, View};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Up,
    Down,
    /// It takes what it is sent, and its answers are lost.
    Mute,
}

#[derive(Default)]
pub struct Store {
    pub condition: Cell<Condition>,
    pub data: RefCell<Data>,
}

#[derive(Default)]
pub struct Data {
    /// By the account, the process and the model.
    pub rows: BTreeMap<(Arc<str>, String, Arc<str>), Totals>,
    /// By the account and the process, each with the cursor at its writing.
    pub presences: BTreeMap<(Arc<str>, String), (i64, Presence)>,
    counts: BTreeMap<String, i64>,
    cursor: i64,
}

impl Data {
    pub fn spent_by(&self, account: &str) -> u64 {
        self.rows.iter().filter(|((name, ..), _)| **name == *account).map(|(_, totals)| totals.nano_usd).sum()
    }
}

impl Store {
    fn call<T>(&self, work: impl FnOnce(&mut Data) -> T) -> Result<T> {
        let answer = (self.condition.get() != Condition::Down).then(|| work(&mut self.data.borrow_mut()));
        Ok(answer.filter(|_| self.condition.get() == Condition::Up).ok_or("an outage")?)
    }
}

impl Ledger for Store {
    async fn reconnect(&self) -> Result<()> {
        self.call(|_| ())
    }

    async fn beat(&self, run: &str, beat: Heartbeat, _: Moment) -> Result<HeartbeatReply> {
        self.call(|data| {
            let (count, others) = (data.counts.remove(run), data.counts.len() as u64);
            data.counts.extend(beat.count.map(|count| (run.to_owned(), count)));
            let changed = data.presences.iter().filter(|((_, other), (at, _))| other != run && *at > beat.cursor);
            HeartbeatReply {
                count,
                others,
                changed: changed.map(|((name, _), _)| name.to_string()).collect(),
                cursor: data.cursor,
            }
        })
    }

    async fn exchange(&self, run: &str, reports: &[AccountReport], now: Moment) -> Result<Vec<Option<View>>> {
        let exchange = |data: &mut Data, report: &AccountReport| {
            let name = |row: &Row| (row.key.clone(), run.to_owned() + &row.run_suffix, row.model.clone());
            data.rows.extend(report.rows.iter().map(|row| (name(row), row.totals)));
            if let Some(presence) = &report.presence {
                data.cursor += 1;
                data.presences.insert((report.key.clone(), run.to_owned()), (data.cursor, presence.clone()));
            }
            let others = data.presences.iter().filter(|((name, other), _)| *name == report.key && other != run);
            report.wants_view.then(|| View {
                spent: [(now.day, data.spent_by(&report.key))].into(),
                others: others.map(|(_, (_, presence))| presence.clone()).collect(),
            })
        };
        self.call(|data| reports.iter().map(|report| exchange(data, report)).collect())
    }
}
