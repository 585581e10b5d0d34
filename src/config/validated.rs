//! A config that has passed every check which needs no running object.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use tolmach_filters::{ModelRule, Policy};

use super::file::{ProviderEntry, RouteEntry};
use super::{
    AccessLog, ClientKey, Limits, LogErrors, Media, Price, Retry, Search, Secret, Shutdown, StoreLocation, Timeouts,
    Tls,
};
use super::{IssuerEntry, Quota};

pub struct Config {
    pub listen: SocketAddr,
    pub admin: Option<SocketAddr>,
    pub threads: usize,
    pub keys: Vec<ClientKey>,
    pub teams: BTreeMap<String, Quota>,
    pub issuers: BTreeMap<String, IssuerEntry>,
    /// True even with no key left, once a running proxy has had one.
    pub needs_key: bool,
    pub admin_key: Option<Secret>,
    pub metrics_key: Option<Secret>,
    pub tls: Option<Tls>,
    /// In lower case, with no trailing slash.
    pub allowed_origins: Vec<String>,
    /// In lower case.
    pub allowed_hosts: Vec<String>,
    pub providers: Vec<(String, ProviderEntry)>,
    pub routes: Vec<RouteEntry>,
    /// Answers for every name that has no route.
    pub default_model: Option<String>,
    pub routes_only: bool,
    pub models: Vec<ModelRule>,
    pub prices: Vec<(String, Price)>,
    pub store: Option<StoreLocation>,
    /// How long the store keeps responses. `None` if it keeps none.
    pub stored_responses: Option<Duration>,
    pub search: Option<Search>,
    pub policy: Policy,
    pub access_log: AccessLog,
    pub log_errors: LogErrors,
    pub capture: Option<super::Capture>,
    pub timeouts: Timeouts,
    pub limits: Limits,
    pub retry: Retry,
    pub shutdown: Shutdown,
    pub media: Media,
    /// What is valid, but probably not meant, or not yet in effect.
    pub warnings: Vec<String>,
}

impl Config {
    /// Of the client port.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}
