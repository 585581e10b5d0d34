//! Keeps the resolved names of each provider's models, since resolving hundreds is too slow for each request.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::target::Route;
use crate::providers::ModelIds;

/// One of a provider's models, and the names that may lead to it, the plainest first.
pub struct Offer {
    pub label: String,
    pub names: Vec<(String, Route)>,
}

/// By provider.
#[derive(Default)]
pub struct Offers(Mutex<HashMap<String, CachedOffers>>);

struct CachedOffers {
    from: ModelIds,
    offers: Arc<[Offer]>,
}

impl Offers {
    /// They are made again when the provider's `ids` have changed.
    pub fn of(&self, provider: &str, ids: &ModelIds, make: impl FnOnce() -> Arc<[Offer]>) -> Arc<[Offer]> {
        let mut known = self.0.lock();
        if let Some(made) = known.get(provider).filter(|made| made.from == *ids) {
            return made.offers.clone();
        }
        let offers = make();
        known.insert(provider.to_owned(), CachedOffers { from: ids.clone(), offers: offers.clone() });
        offers
    }
}
