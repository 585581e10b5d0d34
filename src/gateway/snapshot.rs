//! A config, and all that is built from it.

use std::sync::Arc;

use pingora::tls::ServerConfig;
use tolmach_filters::ModelTable;

use super::{Searcher, tls, warnings};
use crate::access::Keyring;
use crate::config::{Config, ConfigError, Environment, Inputs, Problem, Source, Stamps};
use crate::providers::{MediaFetcher, Network, Prices, Providers};
use crate::routing::Router;
use crate::telemetry::TraceSettings;

/// A request keeps the one that it began with, so a reload disturbs none.
pub struct Snapshot {
    pub config: Config,
    pub keys: Keyring,
    pub router: Router,
    pub media: MediaFetcher,
    pub search: Option<Searcher>,
    pub tls: Option<Arc<ServerConfig>>,
    /// From the environment, so a reload leaves them as they are.
    pub traces: Option<Arc<TraceSettings>>,
    /// The files that it was made from, as they were then.
    pub files: Stamps,
}

impl Snapshot {
    /// Touches no network.
    pub fn load(source: &Source) -> Result<Self, ConfigError> {
        Self::load_in(source, Environment::of_process())
    }

    pub fn load_in(source: &Source, environment: Environment) -> Result<Self, ConfigError> {
        source.load(environment, None, Self::build)
    }

    /// Its successor, which keeps the credentials that this one has fetched.
    pub fn reload(&self, source: &Source) -> Result<Self, ConfigError> {
        let next = source.load(Environment::of_process(), Some(&self.config), Self::build)?;
        next.router.providers.inherit(&self.router.providers);
        if let (Some(issuers), Some(earlier)) = (&next.keys.issuers, &self.keys.issuers) {
            issuers.inherit(earlier);
        }
        Ok(next)
    }

    pub fn log_warnings(&self) {
        self.config.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    }

    pub fn build(mut config: Config, mut inputs: Inputs) -> Result<Self, Problem> {
        let tls = config.tls.as_ref().map(|files| tls::server_config(files, &mut inputs)).transpose()?;
        let network = Network::new(&inputs.environment, &config.timeouts)?;
        let mut prices = Prices::default();
        config.prices.iter().for_each(|(glob, price)| prices.insert(glob.trim(), price.clone()));
        let providers = Providers::new(&config.providers, &network, &Arc::new(prices), &mut inputs)?;
        let table = ModelTable::with_rules(config.models.clone());
        let mut router =
            Router::new(providers, table, &config.routes, config.default_model.as_deref(), config.routes_only)?;
        let keys = Keyring::new(&config, &network, &mut inputs)?;
        config.warnings.extend(warnings::of(&config, &keys, &router));
        let search = config.search.clone().map(|it| Searcher::new(it, &mut router, &network)).transpose()?;
        config.warnings.extend(search.as_ref().and_then(Searcher::warning));
        let traces = TraceSettings::read(&inputs.environment, &network, &mut config.warnings);
        let media = MediaFetcher::new(config.media.clone(), network);
        Ok(Self { config, keys, router, media, search, tls, traces, files: inputs.files })
    }
}
