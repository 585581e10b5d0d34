//! One account at one service, built from a `[providers.name]` table and the environment.

use std::sync::Arc;

use http::{HeaderName, HeaderValue};
use tolmach_filters::{Body, ModelMap};
use url::Url;

use super::Network;
use super::credentials::{Credential, sensitive};
use super::kinds::{self, ECHO, Parts, Service, Setup};
use super::model_cache::ModelCache;
use crate::config::file::ProviderEntry;
use crate::config::{Inputs, Price, Problem, Secret, TextOrSecret};

/// The operator's prices, by target.
pub type Prices = ModelMap<Price>;

/// Headers that describe the connection or the body, which are ours to set.
const RESERVED_HEADERS: [&str; 13] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-amz-date",
    "x-amz-security-token",
];

pub struct Provider {
    name: String,
    pub service: Box<dyn Service>,
    pub body: Option<Body>,
    /// Its share of a pool.
    pub weight: u32,
    /// Over all of its models.
    pub max_concurrent: Option<usize>,
    base_url: Option<Url>,
    pub(super) credential: Credential,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    /// Those in its headers and in its URL.
    pub(super) other_secrets: Vec<Secret>,
    pub(super) network: Network,
    pub(super) prices: Arc<Prices>,
    pub(super) models: ModelCache,
}

impl Provider {
    pub(super) fn echo(network: &Network, prices: &Arc<Prices>) -> Self {
        Self::of(ECHO, kinds::echo(), network.clone(), prices)
    }

    pub(super) fn build(
        name: &str,
        entry: &ProviderEntry,
        network: &Network,
        prices: &Arc<Prices>,
        inputs: &mut Inputs,
    ) -> Result<Self, Problem> {
        entry.check_keys_apply()?;
        let parts = kinds::build(&mut Setup { name, entry, network, inputs })?;
        let mut provider = Self::of(name, parts, network.for_provider(entry.http2), prices);
        provider.body.clone_from(&entry.body);
        provider.weight = entry.weight.get();
        provider.max_concurrent = entry.max_concurrent.map(|most| most.get() as usize);
        if let Some(path) = entry.ca_file.as_ref().filter(|_| !inputs.offline) {
            let trusted = inputs.read(path).and_then(|pem| provider.network.trust_only(&pem));
            trusted.map_err(|why| Problem::at("ca_file", why))?;
        }
        for (name, value) in &entry.headers {
            provider.add_header(name, value, inputs).map_err(|why| Problem::at(format!("headers.{name}"), why))?;
        }
        Ok(provider)
    }

    fn of(name: &str, Parts { service, base_url, credential }: Parts, network: Network, prices: &Arc<Prices>) -> Self {
        Self {
            name: name.to_owned(),
            service,
            body: None,
            weight: 1,
            max_concurrent: None,
            other_secrets: base_url.iter().flat_map(kinds::secrets_in).collect(),
            base_url,
            credential,
            headers: Vec::new(),
            network,
            prices: prices.clone(),
            models: ModelCache::default(),
        }
    }

    /// Refuses a provider that no request could use.
    pub(super) fn check_complete(&self) -> Result<(), Problem> {
        if let Some((key, why)) = self.service.obstacle() {
            return Err(Problem::at(key, why));
        }
        if let Some(variable) = self.missing_variable() {
            let fix = format!(r#"no key: set {variable}, or add api_key = {{ env = "VARIABLE" }}"#);
            return Err(Problem::at("api_key", fix));
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// False for a provider that was made from the environment and found no key there.
    pub fn has_credential(&self) -> bool {
        self.missing_variable().is_none()
    }

    /// The variable that would give it a key, if it has none.
    pub fn missing_variable(&self) -> Option<&str> {
        if let Credential::Missing { variable } = self.credential { Some(variable) } else { None }
    }

    pub(super) fn has_key(&self) -> bool {
        matches!(self.credential, Credential::Key { .. })
    }

    /// A local server that nobody gave an address, at a port that other programs use too, such as 8000.
    pub(super) fn is_at_common_port(&self) -> bool {
        let is_unknown = |url: Url| kinds::server_at(&url).is_none();
        let is_local = self.service.server().is_some_and(|server| server.key_variables.is_empty());
        is_local && self.base_url.is_none() && self.url(None).is_some_and(is_unknown)
    }

    /// Visits each secret that it may quote back to us.
    pub fn each_secret(&self, mut visit: impl FnMut(&str)) {
        self.credential.each_secret(&mut visit);
        self.other_secrets.iter().for_each(|secret| visit(secret.expose()));
    }

    /// Where the credential comes from, in words.
    pub fn credential_source(&self) -> String {
        self.credential.to_string()
    }

    /// The base URL without its query, which may hold a secret. None for AWS while it has no region.
    pub fn address(&self) -> Option<String> {
        let url = self.url(self.service.region())?;
        Some(url[..url::Position::AfterPath].trim_end_matches('/').to_owned())
    }

    /// The URL that a translated request's path is appended to.
    pub(super) fn url(&self, region: Option<&str>) -> Option<Url> {
        let mut url = self.base_url.clone().or_else(|| self.service.usual_url(region)?.parse().ok())?;
        if let Some(root) = self.service.root_path() {
            kinds::extend_path(&mut url, &root);
        }
        Some(url)
    }

    fn add_header(&mut self, name: &str, value: &TextOrSecret, inputs: &mut Inputs) -> Result<(), String> {
        let name = HeaderName::try_from(name.trim()).map_err(|_| "not a valid header name")?;
        if RESERVED_HEADERS.contains(&name.as_str()) || self.credential.travels_in(&name) {
            return Err("the proxy sets this header itself; remove it".to_owned());
        }
        let value = match value {
            TextOrSecret::Text(text) => HeaderValue::try_from(text),
            TextOrSecret::Secret(source) => {
                let secret = inputs.secret(source)?;
                // A provider may quote the token without a scheme such as `Bearer`.
                let token = secret.expose().split_once(' ').map(|(_, token)| Secret::new(token.trim()));
                self.other_secrets.extend([secret.clone()].into_iter().chain(token));
                sensitive(secret.expose())
            }
        };
        self.headers.push((name, value.map_err(|_| "a header's value must be one line of text")?));
        Ok(())
    }
}
