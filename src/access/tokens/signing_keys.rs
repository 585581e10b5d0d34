//! Keeps an issuer's signing keys current. The last ones stay in use for as long as the issuer is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use url::{Host, Url};

use super::key_set::KeySet;
use crate::config::{Inputs, IssuerEntry, Problem, Secret};
use crate::providers::Network;

/// Tokens, whatever they say, cause no more than one fetch in this time.
pub const PAUSE: Duration = Duration::from_secs(5);
const LONGEST_FETCH: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct SigningKeys {
    current: ArcSwapOption<KeySet>,
    /// `None` for keys from a file, whose change reloads the config.
    remote: Option<Remote>,
    is_watched: AtomicBool,
}

struct Remote {
    /// For the log.
    table: String,
    address: Address,
    network: Network,
    token: Option<Secret>,
    refresh: Duration,
    /// Held while a fetch runs.
    fetches: Mutex<Fetches>,
}

#[derive(PartialEq)]
enum Address {
    Discovery { document: Url, issuer: String },
    Keys(Url),
}

#[derive(Default)]
struct Fetches {
    /// When the last one ended that a token had caused, or that failed.
    pause_from: Option<Instant>,
    is_failing: bool,
}

impl SigningKeys {
    pub fn new(table: &str, entry: &IssuerEntry, network: &Network, inputs: &mut Inputs) -> Result<Self, Problem> {
        let (current, remote) = match &entry.jwks_file {
            _ if inputs.offline => (None, None),
            Some(path) => {
                let keys = inputs.read(path).and_then(|json| KeySet::parse(json.as_bytes()));
                (Some(keys.map_err(|why| Problem::at("jwks_file", why))?), None)
            }
            None => (None, Some(Remote::new(table, entry, network, inputs)?)),
        };
        Ok(Self { current: ArcSwapOption::from_pointee(current), remote, is_watched: false.into() })
    }

    /// `None` until they have been fetched once.
    pub fn current(&self) -> Option<Arc<KeySet>> {
        self.current.load_full()
    }

    pub fn is_current(&self, keys: &Arc<KeySet>) -> bool {
        self.current.load().as_ref().is_some_and(|current| Arc::ptr_eq(current, keys))
    }

    /// So that a reload while the issuer is down locks nobody out.
    pub fn inherit(&self, earlier: &Self) {
        if self.remote.as_ref().zip(earlier.remote.as_ref()).is_some_and(|(new, old)| new.address == old.address) {
            self.current.store(earlier.current());
        }
    }

    /// Fetches them now and then from now on, so that a withdrawn key stops working. It ends with its config.
    pub fn watch(self: &Arc<Self>) {
        if self.remote.is_none() || self.is_watched.swap(true, Relaxed) {
            return;
        }
        let keys = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(keys) = keys.upgrade()
                && let Some(remote) = &keys.remote
            {
                let is_fetched = keys.fetch(remote, &mut *remote.fetches.lock().await).await;
                let pause = if is_fetched { remote.refresh } else { remote.refresh.min(PAUSE_AFTER_FAILURE) };
                drop(keys);
                sleep(pause).await;
            }
        });
    }

    /// For a token that the `tried` keys did not sign. Returns other keys, if the issuer has others by now.
    pub async fn renew(&self, tried: Option<&Arc<KeySet>>) -> Option<Arc<KeySet>> {
        let remote = self.remote.as_ref()?;
        let newer = || self.current().filter(|current| tried.is_none_or(|tried| !Arc::ptr_eq(current, tried)));
        let mut fetches = remote.fetches.lock().await;
        if newer().is_none() && fetches.pause_from.is_none_or(|from| from.elapsed() >= PAUSE) {
            self.fetch(remote, &mut fetches).await;
            fetches.pause_from = Some(Instant::now());
        }
        newer()
    }

    async fn fetch(&self, remote: &Remote, fetches: &mut Fetches) -> bool {
        let fetched = timeout(LONGEST_FETCH, remote.fetch()).await;
        let (table, was_failing) = (&remote.table, fetches.is_failing);
        match fetched.unwrap_or_else(|_| Err(format!("no answer within {LONGEST_FETCH:?}"))) {
            Ok(keys) => {
                fetches.is_failing = false;
                if was_failing {
                    log::info!("{table}: its signing keys can be fetched again");
                }
                // While they stay the same, so do the tokens that have been verified with them.
                if self.current().is_none_or(|current| *current != keys) {
                    if keys.is_empty() {
                        log::warn!("{table}: it publishes no usable signing key, so its tokens are refused");
                    }
                    self.current.store(Some(keys.into()));
                }
            }
            Err(why) => {
                *fetches = Fetches { pause_from: Some(Instant::now()), is_failing: true };
                if !was_failing {
                    log::warn!("{table}: cannot fetch its signing keys; any that are known stay in use: {why}");
                }
            }
        }
        !fetches.is_failing
    }
}

impl Remote {
    fn new(table: &str, entry: &IssuerEntry, network: &Network, inputs: &mut Inputs) -> Result<Self, Problem> {
        let address = match &entry.jwks_url {
            Some(url) => Address::Keys(safe_url(url).map_err(|why| Problem::at("jwks_url", why))?),
            None => {
                let issuer = entry.identity().to_owned();
                let document = safe_url(&format!("{issuer}/.well-known/openid-configuration"));
                let document = document.map_err(|why| Problem::at("url", format!("{why}, or set `jwks_file`")))?;
                Address::Discovery { document, issuer }
            }
        };
        let mut network = network.for_provider(false);
        if let Some(path) = &entry.ca_file {
            inputs.read(path).and_then(|pem| network.trust_only(&pem)).map_err(|why| Problem::at("ca_file", why))?;
        }
        let token = entry.jwks_token.as_ref().map(|source| inputs.secret(source));
        let token = token.transpose().map_err(|why| Problem::at("jwks_token", why))?;
        let refresh = entry.refresh.max(Duration::from_secs(1));
        Ok(Self { table: table.to_owned(), address, network, token, refresh, fetches: Mutex::default() })
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let url = match &self.address {
            Address::Keys(url) => url.clone(),
            Address::Discovery { document, issuer } => self.discover(document, issuer).await?,
        };
        KeySet::parse(&self.network.get(&url, self.token.as_ref()).await?).map_err(|why| format!("{url}: {why}"))
    }

    async fn discover(&self, document: &Url, issuer: &str) -> Result<Url, String> {
        let found = self.network.get(document, self.token.as_ref()).await?;
        let found: Value = serde_json::from_slice(&found).unwrap_or_default();
        let (Some(named), Some(keys)) = (found["issuer"].as_str(), found["jwks_uri"].as_str()) else {
            return Err(format!("{document} is not an OpenID configuration"));
        };
        if named.trim_end_matches('/') != issuer {
            return Err(format!("{document} is that of another issuer, {named:?}; `url` must be the tokens' `iss`"));
        }
        let keys = safe_url(keys).ok().filter(|keys| keys.scheme() == "https" || document.scheme() == "http");
        keys.ok_or_else(|| format!("the `jwks_uri` of {document} is not an https URL"))
    }
}

/// Whoever could change the keys on their way could sign in as anyone.
fn safe_url(text: &str) -> Result<Url, &'static str> {
    let is_safe = |url: &Url| match (url.scheme(), url.host()) {
        ("https", Some(_)) => true,
        ("http", Some(Host::Domain(name))) => name == "localhost",
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    Url::parse(text).ok().filter(is_safe).ok_or("signing keys need an https URL unless they come from this machine")
}
