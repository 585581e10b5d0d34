//! The services that answer: where each one is, and how we prove who we are to it.

mod causes;
mod credentials;
mod destination;
mod kinds;
mod load;
mod media;
mod model_cache;
mod models;
mod network;
mod provider;
mod registry;
mod searxng;

pub use self::credentials::BodyHasher;
pub use self::destination::{Destination, Member, Prepared};
pub use self::kinds::ECHO;
pub use self::load::Load;
pub use self::media::MediaFetcher;
pub use self::model_cache::ModelIds;
pub use self::network::{Broken, Network, Origin, ReadLimit, Reply, cork_for_this_turn, describe, is_own_request};
pub use self::provider::{Prices, Provider};
pub use self::registry::Providers;
pub use self::searxng::Searxng;
