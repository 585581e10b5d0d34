//! From the command line, the environment and a TOML file to a validated [`Config`].

mod document;
mod environment;
mod error;
pub mod file;
mod keys;
mod origins;
mod secret;
mod settings;
mod store;
#[cfg(test)]
pub(crate) mod tests;
mod tls;
mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pingora::tls::ServerConfig;
use tolmach_filters::{ModelTable, Policy};

use self::document::Document;
pub use self::environment::Environment;
pub use self::error::{ConfigError, Problem, nearest};
use self::file::{File, Lossy, UnknownModels};
pub use self::keys::check_name;
pub use self::origins::ANY_ORIGIN;
pub use self::secret::{Secret, SecretSource, Surroundings, TextOrSecret, read_text};
pub use self::settings::*;
pub use self::values::{AddressRange, Admin, Listen};
use crate::providers::{MediaFetcher, Network, Providers};
use crate::routing::Router;
use crate::{access::Keyring, cost::Price, cost::Prices, store::Location};

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
const DEFAULT_ADMIN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9090);
/// Each worker has a connection pool of its own, and a few of them outrun any provider's quota.
const MOST_DEFAULT_THREADS: usize = 8;

/// Everything that the proxy runs on. A reload replaces it as a whole.
pub struct Config {
    pub listen: SocketAddr,
    pub admin: Option<SocketAddr>,
    pub threads: usize,
    /// With none, anyone on this machine may call.
    pub keys: Keyring,
    pub prices: Prices,
    pub store: Option<Location>,
    pub admin_key: Option<Secret>,
    pub tls: Option<Arc<ServerConfig>>,
    /// In lower case, with no trailing slash.
    pub allowed_origins: Vec<String>,
    /// In lower case.
    pub allowed_hosts: Vec<String>,
    pub policy: Policy,
    pub access_log: AccessLog,
    pub timeouts: Timeouts,
    pub limits: Limits,
    pub retry: Retry,
    pub shutdown: Shutdown,
    pub router: Router,
    pub media: MediaFetcher,
    /// The files that it was made from.
    pub watched: Vec<PathBuf>,
    /// What is valid, but probably not meant.
    pub warnings: Vec<String>,
}

impl Config {
    pub fn log_warnings(&self) {
        self.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    }

    /// Of the client port.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

/// Where a config comes from. What is set here beats the environment, which beats the file.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub admin: Option<Admin>,
    /// Answers for every name that has no route.
    pub model: Option<String>,
    pub client_key: Option<Secret>,
    /// Nothing will be sent or served, so a missing secret is no error.
    pub offline: bool,
}

impl Source {
    /// Reads and validates the config, without touching the network.
    pub fn load(&self) -> Result<Config, ConfigError> {
        self.load_in(Environment::of_process())
    }

    pub fn load_in(&self, environment: Environment) -> Result<Config, ConfigError> {
        self.read(environment, |file, surroundings| self.build(file, surroundings))
    }

    /// Only where spend is kept, which needs none of the other secrets.
    pub fn store(&self) -> Result<Option<Location>, ConfigError> {
        self.read(Environment::of_process(), |file, mut around| store::location(&file, &mut around))
    }

    fn read<T>(
        &self,
        environment: Environment,
        build: impl FnOnce(File, Surroundings) -> Result<T, Problem>,
    ) -> Result<T, ConfigError> {
        let document = self.file.as_deref().map(Document::read).transpose()?.unwrap_or_default();
        let directory = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let surroundings = Surroundings::new(environment, directory, self.offline);
        build(document.parse()?, surroundings).map_err(|problem| document.locate(problem))
    }

    fn build(&self, file: File, mut surroundings: Surroundings) -> Result<Config, Problem> {
        let environment = &surroundings.environment;
        let listen = match self.listen {
            Some(address) => address,
            None => environment.parse("TOLMACH_LISTEN")?.or(file.listen).map_or(DEFAULT_LISTEN, |listen| listen.0),
        };
        let admin = match self.admin {
            Some(admin) => admin.0,
            None => environment.parse("TOLMACH_ADMIN")?.or(file.admin).map_or(Some(DEFAULT_ADMIN), |admin| admin.0),
        };
        if admin == Some(listen) && listen.port() != 0 {
            return Err(Problem::at("admin", format!("{listen} is also the `listen` address; give it its own port")));
        }

        let client_key = self.client_key(file.client_key.as_ref(), &mut surroundings)?;
        let store = store::location(&file, &mut surroundings)?;
        let priced = file.prices.0.iter().map(|(glob, _)| ("prices".to_owned(), glob.clone()));
        let target_globs = Vec::from_iter(priced.chain(keys::model_globs(&file.keys)));
        let keys = keys::keyring(file.keys, client_key.as_ref(), &mut surroundings)?;
        if keys.is_empty() && !listen.ip().to_canonical().is_loopback() && !self.offline {
            return Err(Problem::at(
                "listen",
                format!(
                    "other machines can reach {listen}, so clients must present a key: \
                     set TOLMACH_API_KEY, add [keys], or listen on 127.0.0.1"
                ),
            ));
        }

        let admin_key = admin_key(file.admin_key.as_ref(), &mut surroundings)?;
        if admin_key.as_ref().is_some_and(|key| keys.find(key.expose().as_bytes()).is_some()) {
            let why = "this is also a client's key; give the status page one of its own";
            return Err(Problem::at("admin_key", why));
        }
        let allowed_origins = origins::parse(&file.allowed_origins, !keys.is_empty() || self.offline)?;
        let tls = file.tls.filter(|_| !self.offline).map(|tls| tls.load(&mut surroundings));

        let network = Network::new(&surroundings.environment, &file.timeouts)?;
        let providers = Providers::new(file.providers.0, &network, &mut surroundings)?;
        let routes_only = file.unknown_models == UnknownModels::Reject;
        let table = ModelTable::with_rules(file.models);
        let router = Router::new(providers, table, &file.routes, self.model.as_deref(), routes_only)?;

        let warnings = target_globs.iter().filter_map(|(key, glob)| {
            Some(format!("{key}: `{glob}` matches nothing: {}", router.doubt_provider_of(glob.trim())?))
        });

        Ok(Config {
            warnings: warnings.collect(),
            listen,
            admin,
            threads: file.threads.map_or_else(default_threads, |threads| threads.get().into()),
            keys,
            prices: prices(file.prices.0)?,
            store,
            admin_key,
            tls: tls.transpose()?,
            allowed_origins,
            allowed_hosts: file.allowed_hosts.iter().map(|host| host.to_lowercase()).collect(),
            policy: Policy {
                reject_lossy: file.lossy == Lossy::Reject,
                lossy_allow: file.lossy_allow,
                auto_cache: file.auto_cache.unwrap_or(true),
            },
            access_log: file.access_log,
            timeouts: file.timeouts,
            limits: file.limits,
            retry: file.retry,
            shutdown: file.shutdown,
            router,
            media: MediaFetcher::new(file.media, network),
            watched: self.file.iter().cloned().chain(surroundings.into_files_read()).collect(),
        })
    }

    fn client_key(&self, in_file: Option<&SecretSource>, around: &mut Surroundings) -> Result<Option<Secret>, Problem> {
        match (self.client_key.clone().or_else(|| around.environment.get("TOLMACH_API_KEY").map(Secret::new)), in_file)
        {
            (None, Some(source)) => around.secret(source).map(Some).map_err(|why| Problem::at("client_key", why)),
            (key, _) => Ok(key),
        }
    }
}

fn prices(written: Vec<(String, Price)>) -> Result<Prices, Problem> {
    let mut prices = Prices::default();
    for (glob, price) in written {
        keys::check_target_glob(&glob).map_err(|why| Problem::at(format!("prices.{glob}"), why))?;
        prices.insert(glob.trim(), price);
    }
    Ok(prices)
}

fn admin_key(in_file: Option<&SecretSource>, around: &mut Surroundings) -> Result<Option<Secret>, Problem> {
    match (around.environment.get("TOLMACH_ADMIN_KEY").map(Secret::new), in_file) {
        (None, Some(source)) => around.secret(source).map(Some).map_err(|why| Problem::at("admin_key", why)),
        (key, _) => Ok(key),
    }
}

/// The JSON Schema of the config file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(File).to_value()
}

/// The standard library's count follows a container's CPU limit.
fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, |count| count.get().min(MOST_DEFAULT_THREADS))
}
