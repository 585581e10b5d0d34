//! Model output that the caller keeps between requests, and the keys that it is kept under.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::digest;
use crate::json::{Document, Json, Text};

/// What every id that we mint has after its prefix.
pub(crate) const ID_MARK: &str = "tm0";
const MAX_HELD_ID: usize = 160;
/// Bounds what a short request can make us read from the store.
const MAX_RESOLVED_BYTES: usize = 64 << 20;

/// A store of what [`ReplyTranslator::take_keepsakes`](crate::ReplyTranslator::take_keepsakes)
/// gave. It holds model output only. Keep one client's entries out of another's reach.
pub trait Recall {
    /// The value that was stored under `key`, if it is still there.
    fn get(&self, key: &str) -> Option<Arc<str>>;
}

pub(crate) fn is_minted(id: &str) -> bool {
    id.split_once('_').is_some_and(|(_, rest)| rest.starts_with(ID_MARK))
}

/// An id of ours for a call. Some models read their own ids, such as `functions.read:0`, so it holds such a one.
pub(crate) fn call_id(random: &str, issuers: &str) -> String {
    match issuers.contains(':') && issuers.len() <= MAX_HELD_ID {
        true => format!("call_{ID_MARK}{random}_{}", URL_SAFE_NO_PAD.encode(issuers)),
        false => format!("call_{ID_MARK}{random}"),
    }
}

/// The id that one of [`call_id`]'s holds.
pub(crate) fn issuers_id(id: &Text<'_>) -> Option<Text<'static>> {
    let (_, held) = id.as_str().strip_prefix("call_")?.strip_prefix(ID_MARK)?.split_once('_')?;
    Some(Text::plain(&String::from_utf8(URL_SAFE_NO_PAD.decode(held).ok()?).ok()?))
}

/// For the carrier of a reply with this call. Only our own ids are random enough to key it.
pub(crate) fn reasoning_key(call_id: &Text<'_>) -> Option<String> {
    is_minted(call_id.as_str()).then(|| format!("reasoning:{}", call_id.as_str()))
}

/// For a Responses item, as JSON.
pub(crate) fn item_key(id: &str) -> String {
    format!("item:{id}")
}

/// For the provider's own id of something that it stores, by the id that the client saw.
pub(crate) fn stored_key(id: &str) -> String {
    format!("stored:{id}")
}

/// For the issuer of encrypted reasoning that went to the client untagged.
pub(crate) fn origin_key(opaque: &Text<'_>) -> String {
    format!("origin:{}", digest::token(&[&*opaque.decode()], 26))
}

/// The items that a Responses request refers to and that we hold.
#[derive(Debug, Default)]
pub(crate) struct StoredItems(HashMap<String, Document<'static>>);

impl StoredItems {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn recall(input: Json<'_>, recall: &dyn Recall) -> Self {
        let (mut items, mut bytes) = (HashMap::new(), 0);
        for id in input.items().filter_map(minted_reference) {
            let Some(item) = recall.get(&item_key(id)) else { continue };
            bytes += item.len();
            if bytes > MAX_RESOLVED_BYTES {
                return Self::default();
            }
            items.extend(Document::parse(item.to_string()).map(|document| (id.to_owned(), document)));
        }
        Self(items)
    }

    /// The stored item in place of a reference to it; anything else as it is.
    pub fn resolve<'a>(&'a self, item: Json<'a>) -> Json<'a> {
        if self.0.is_empty() {
            return item;
        }
        minted_reference(item).and_then(|id| self.0.get(id)).map_or(item, Document::root)
    }
}

fn minted_reference(item: Json<'_>) -> Option<&str> {
    let is_reference = item.get("type").word() == "item_reference" || !(item.has("type") || item.has("role"));
    is_reference.then(|| item.get("id").word()).filter(|id| is_minted(id))
}
