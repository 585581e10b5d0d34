//! Stored responses. They hold prompts, so they reach the store only if `[store] responses` says so.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use tolmach_filters::{Error, ErrorKind, History, Link, StoredResponse};

use super::cache::Cache;
use crate::accounting::store::{Entry, Pending, Store};

pub struct Responses(Mutex<Cache>);

/// One caller's part of them.
pub struct ResponseScope<'a> {
    cache: &'a Mutex<Cache>,
    /// With how long it keeps a response.
    store: Option<(&'a Store, Duration)>,
    owner: &'a str,
}

/// The links of a whole chain, from the newest back.
pub struct Chain(Vec<Arc<str>>);

impl Responses {
    pub fn new(capacity_in_bytes: usize) -> Self {
        Self(Mutex::new(Cache::new(capacity_in_bytes)))
    }

    pub fn of<'a>(&'a self, owner: &'a str, store: Option<(&'a Store, Duration)>) -> ResponseScope<'a> {
        ResponseScope { cache: &self.0, store, owner }
    }
}

impl Chain {
    pub fn size(&self) -> usize {
        self.0.iter().map(|link| link.len()).sum()
    }

    pub fn history(&self) -> Option<History> {
        let links: Option<Vec<_>> = self.0.iter().map(|text| Link::parse(text)).collect();
        History::new(&links?)
    }
}

impl ResponseScope<'_> {
    /// The result completes once the store has the response, and so other replicas can read it.
    pub fn keep(&self, response: StoredResponse) -> Option<Pending<()>> {
        let texts = [(rest_key(&response.id), response.rest), (link_key(&response.id), response.link)];
        let mut lasting = Vec::new();
        for (key, text) in texts {
            if let Some((_, lifetime)) = self.store {
                lasting.push(Entry::new(self.owner, key.clone(), &text, lifetime));
            }
            self.cache.lock().insert(self.owner, key, &text, Instant::now());
        }
        self.store?.0.keep(lasting)
    }

    /// The chain that ends with `id`, or `None` if any link is missing. It may have `room` bytes.
    pub async fn chain(&self, id: &str, room: usize) -> Result<Option<Chain>, Error> {
        let (mut links, mut ids, mut size) = (Vec::new(), HashSet::new(), 0);
        let mut next = Some(id.to_owned());
        while let Some(id) = next {
            let Some(text) = self.find(&id, link_key).await? else { return Ok(None) };
            size += text.len();
            if size > room {
                let message = "with its earlier turns, this conversation is over the limit of limits.request_body";
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            // A provider that issues an id twice can close a circle.
            if !ids.insert(id) {
                return Ok(None);
            }
            next = Link::parse(&text).and_then(|link| link.previous).map(str::to_owned);
            links.push(text);
        }
        let is_whole = !self.is_any_deleted(ids.iter().map(String::as_str)).await;
        Ok(is_whole.then_some(Chain(links)))
    }

    /// One turn, without those before it.
    pub async fn link(&self, id: &str) -> Result<Option<Arc<str>>, Error> {
        let Some(link) = self.find(id, link_key).await? else { return Ok(None) };
        Ok((!self.is_any_deleted([id].into_iter()).await).then_some(link))
    }

    /// What a response has beside its link.
    pub async fn rest(&self, id: &str) -> Result<Option<Arc<str>>, Error> {
        self.find(id, rest_key).await
    }

    /// Succeeds only once no replica will use the response again.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        if let Some((store, lifetime)) = self.store {
            if !store.is_up() {
                return Err(store_is_down());
            }
            let mark = Entry::new(self.owner, deleted_key(id), "1", lifetime);
            let [link, rest] = [link_key(id), rest_key(id)].map(|key| Entry::erasing(self.owner, key));
            store.save(vec![mark, link, rest]).wait().await;
            if !self.is_any_deleted([id].into_iter()).await {
                return Err(store_is_down());
            }
        }
        self.forget(id);
        Ok(())
    }

    /// From memory, or else from the store.
    async fn find(&self, id: &str, key_of: fn(&str) -> String) -> Result<Option<Arc<str>>, Error> {
        if !Link::is_possible_id(id) {
            return Ok(None);
        }
        let key = key_of(id);
        let remembered = self.cache.lock().get(self.owner, &key, Instant::now());
        let Some((store, lifetime)) = self.store else { return Ok(remembered) };
        let text = match remembered {
            Some(text) => text,
            None => {
                let found = self.ask(store, vec![key]).await.ok_or_else(store_is_down)?;
                let Some((key, text)) = found.into_iter().next() else { return Ok(None) };
                self.cache.lock().insert(self.owner, key, &text, Instant::now());
                text.into()
            }
        };
        // A copy in memory lasts no longer than the store's, so that all replicas agree.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        if Link::parse(&text).is_none_or(|link| now.as_secs().saturating_sub(link.created) >= lifetime.as_secs()) {
            self.forget(id);
            return Ok(None);
        }
        Ok(Some(text))
    }

    /// Another replica may have deleted what this one remembers. While the store is down, memory is trusted.
    async fn is_any_deleted(&self, ids: impl Iterator<Item = &str>) -> bool {
        let Some((store, _)) = self.store else { return false };
        let marks = self.ask(store, ids.map(deleted_key).collect()).await.unwrap_or_default();
        marks.iter().filter_map(|(key, _)| key.strip_prefix(DELETED)).for_each(|id| self.forget(id));
        !marks.is_empty()
    }

    /// `None` if the store does not answer.
    async fn ask(&self, store: &Store, keys: Vec<String>) -> Option<Vec<(String, String)>> {
        store.recall(self.owner, keys)?.wait().await
    }

    fn forget(&self, id: &str) {
        let mut cache = self.cache.lock();
        cache.remove(self.owner, &link_key(id));
        cache.remove(self.owner, &rest_key(id));
    }
}

const DELETED: &str = "deleted:";

fn link_key(id: &str) -> String {
    ["link:", id].concat()
}

fn rest_key(id: &str) -> String {
    ["response:", id].concat()
}

fn deleted_key(id: &str) -> String {
    [DELETED, id].concat()
}

/// Not a missing response, on which a client may give its conversation up.
fn store_is_down() -> Error {
    let message = "the store that holds responses does not answer; try again shortly";
    Error::new(ErrorKind::Overloaded, message).with_retry_after(Duration::from_secs(1))
}
