//! This month's sums, as `tolmach usage` reads them. They are read only while someone looks, and kept for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::accounting::store::{Group, Sums};
use crate::accounting::{Moment, usd};
use crate::config::StoreLocation;
use crate::telemetry::board::{Amounts, Usage};

const SHORTEST_REST: Duration = Duration::from_secs(2);
/// A reading is followed by a rest so many times as long, so that a large ledger takes a small share of a core.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(5 * 60);
/// After this, the page goes on with the reading before.
const LONGEST_WAIT: Duration = Duration::from_millis(300);
/// A reading is dropped so long after its rest, unless another has replaced it.
const KEPT_FOR: Duration = Duration::from_secs(60);

pub type Month = Arc<Result<Usage, String>>;

#[derive(Default)]
pub struct MonthCache(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    month: Option<Month>,
    /// A reading is under way, or the rest after one.
    is_busy: bool,
}

impl MonthCache {
    /// `None` while the first reading is under way.
    pub async fn month(&self, store: &StoreLocation) -> Option<Month> {
        if !std::mem::replace(&mut self.0.lock().is_busy, true) {
            let (done, is_done) = tokio::sync::oneshot::channel();
            tokio::spawn(renew(self.0.clone(), store.clone(), done));
            let _ = timeout(LONGEST_WAIT, is_done).await;
        }
        self.0.lock().month.clone()
    }
}

async fn renew(state: Arc<Mutex<State>>, store: StoreLocation, done: tokio::sync::oneshot::Sender<()>) {
    let started = Instant::now();
    let read = tokio::task::spawn_blocking(move || read(&store).map_err(|error| error.to_string())).await;
    let month = Arc::new(read.unwrap_or_else(|error| Err(error.to_string())));
    let own = Arc::downgrade(&month);
    state.lock().month = Some(month);
    drop(done);
    sleep((started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST)).await;
    state.lock().is_busy = false;
    sleep(KEPT_FOR).await;
    let mut state = state.lock();
    if !state.is_busy {
        state.month.take_if(|month| Arc::as_ptr(month) == own.as_ptr());
    }
}

fn read(store: &StoreLocation) -> Result<Usage, Box<dyn std::error::Error + Send + Sync>> {
    let (today, mut usage) = (Moment::now().day, Usage::default());
    Sums::open(store, today.first_of_month()..=today, &[Group::Key, Group::Team])?.for_each(|labels, totals| {
        let amounts = Amounts {
            requests: totals.requests,
            input: totals.input,
            cache_read: totals.cache_read,
            cache_write: totals.cache_write,
            output: totals.output,
            cost: usd(totals.nano_usd),
            unpriced: totals.unpriced_requests,
            ..Amounts::default()
        };
        usage.add(labels[0], labels[1], amounts);
        Ok(())
    })?;
    Ok(usage)
}
