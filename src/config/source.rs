//! Where a config comes from, and the checks that it must pass.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tolmach_filters::Policy;

use super::capture::{Capture, CaptureWhen};
use super::document::Document;
use super::file::{File, Lossy, UnknownModels};
use super::keys::{KeyReader, KeysAlone, check_unguessable};
use super::quota::check_target_glob;
use super::{
    Admin, ClientKey, Config, ConfigError, Digest, Environment, Inputs, IssuerEntry, KeyEntry, Problem, Search, Secret,
    SecretSource, StoreLocation,
};
use super::{issuers, keys_file, origins, store};

/// Each worker has a connection pool of its own, and a few of them outrun any provider's quota.
const MOST_DEFAULT_THREADS: usize = 8;

/// What is set here beats the environment, which beats the file.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub admin: Option<Admin>,
    /// Answers for every name that has no route.
    pub model: Option<String>,
    /// Searches the web for models that cannot.
    pub search: Option<String>,
    pub client_key: Option<Secret>,
    /// Where captures go, and of which requests.
    pub capture: Option<PathBuf>,
    pub capture_when: Option<CaptureWhen>,
    /// Nothing will be sent or served, so a missing secret is no error.
    pub offline: bool,
}

impl Source {
    /// Reads and validates the config, without touching the network, and hands it to `build`, whose problems get
    /// their lines too. On a reload, what only a restart can change stays as it is in `running`.
    pub fn load<T>(
        &self,
        environment: Environment,
        running: Option<&Config>,
        build: impl FnOnce(Config, Inputs) -> Result<T, Problem>,
    ) -> Result<T, ConfigError> {
        self.read(environment, |file, mut inputs| build(self.validate(file, running, &mut inputs)?, inputs))
    }

    /// Only where spend is kept, which needs none of the other secrets.
    pub fn store(&self) -> Result<Option<StoreLocation>, ConfigError> {
        self.read(Environment::of_process(), |mut file: File, mut inputs| {
            keys_file::merge(file.keys_file.as_deref(), &mut file.keys, &mut inputs, Some(&mut Vec::new()))?;
            store_of(&file, &mut inputs)
        })
    }

    /// Only the client keys and the issuers' names, for a reload that is refused for some other reason.
    pub fn keys(&self) -> Result<(Vec<ClientKey>, Vec<String>), ConfigError> {
        self.read(Environment::of_process(), |mut file: KeysAlone, mut inputs| {
            keys_file::merge(file.keys_file.as_deref(), &mut file.keys, &mut inputs, Some(&mut Vec::new()))?;
            let reader = KeyReader { inputs: &mut inputs, is_public: false, warnings: Some(&mut Vec::new()) };
            let keys = reader.read(self.client_key.as_ref(), file.client_key.as_ref(), file.keys)?;
            Ok((keys, file.issuers.into_keys().collect()))
        })
    }

    fn read<F: DeserializeOwned, T>(
        &self,
        environment: Environment,
        build: impl FnOnce(F, Inputs) -> Result<T, Problem>,
    ) -> Result<T, ConfigError> {
        let directory = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let mut inputs = Inputs::new(environment, directory, self.offline);
        self.file.iter().for_each(|path| inputs.files.add(path));
        let document = self.file.as_deref().map(Document::read).transpose()?.unwrap_or_default();
        build(document.parse()?, inputs).map_err(|problem| document.locate(problem))
    }

    fn validate(&self, mut file: File, running: Option<&Config>, inputs: &mut Inputs) -> Result<Config, Problem> {
        let (mut listen, mut admin) = self.addresses(&file, &inputs.environment)?;
        let mut threads = file.threads.map_or_else(default_threads, |threads| threads.get().into());
        let (mut limits, mut warnings) = (file.limits.clone(), Vec::new());
        keys_file::merge(file.keys_file.as_deref(), &mut file.keys, inputs, running.map(|_| &mut warnings))?;
        issuers::check(&file.issuers, &file.teams)?;
        for (name, key) in &file.keys {
            let checked = issuers::check_team(key.team.as_deref(), &file.teams);
            checked.map_err(|problem| problem.within(&format!("keys.{name}")))?;
        }
        let mut store = match (store_of(&file, inputs), running) {
            // Its secret may be in a variable that only the next start will have.
            (Err(problem), Some(running)) => {
                warnings.push(format!("the store stays as it is, and the rest of the config is in use: {problem}"));
                running.store.clone()
            }
            (store, _) => store?,
        };
        if let Some(running) = running {
            warnings.extend(hold_back("listen", &mut listen, &running.listen));
            warnings.extend(hold_back("admin", &mut admin, &running.admin));
            warnings.extend(hold_back("threads", &mut threads, &running.threads));
            warnings.extend(hold_back("limits.recall", &mut limits.recall, &running.limits.recall));
            warnings.extend(hold_back("limits.responses", &mut limits.responses, &running.limits.responses));
            if running.store.is_some() {
                let warning = hold_back("store", &mut store, &running.store);
                // The store that a budget has implied outlasts that budget in silence.
                warnings.extend(warning.filter(|_| file.store.is_some()));
            }
        }

        let is_reachable = |address: SocketAddr| !address.ip().to_canonical().is_loopback() && !self.offline;
        let is_public = is_reachable(listen);
        let names_a_key = file.client_key.is_some() || file.keys_file.is_some() || !file.issuers.is_empty();
        let reader = KeyReader { inputs, is_public, warnings: running.map(|_| &mut warnings) };
        let keys = reader.read(self.client_key.as_ref(), file.client_key.as_ref(), file.keys)?;
        let needs_key = names_a_key || !keys.is_empty() || running.is_some_and(|running| running.needs_key);
        if is_public && !needs_key {
            let fix = "set TOLMACH_API_KEY, add [keys] or [issuers], or listen on 127.0.0.1";
            let why = format!("other machines can reach {listen}, so clients must present a key: {fix}");
            return Err(Problem::at("listen", why));
        }
        if keys.is_empty() && file.issuers.is_empty() && running.is_some() && needs_key {
            warnings.push(
                "no client key is left, so every request is refused until one is added or the proxy restarts".into(),
            );
        }

        let mut port_key = |name: &str, in_file| {
            let Some(key) = admin_port_key(name, in_file, inputs)? else { return Ok(None) };
            if admin.is_some_and(is_reachable) {
                // It guards only names and numbers, which is no reason to stop a proxy that has worked.
                warnings.extend(check_unguessable(&key).err().map(|why| format!("{name}: {why}")));
            }
            let digest = Digest::of(key.expose().as_bytes());
            if keys.iter().any(|key| key.digests.contains(&digest)) {
                return Err(Problem::at(name, "this is also a client's key; give the admin port one of its own"));
            }
            Ok(Some(key))
        };
        let admin_key = port_key("admin_key", file.admin_key.as_ref())?;
        let metrics_key = port_key("metrics_key", file.metrics_key.as_ref())?;
        for (glob, _) in &file.prices.0 {
            check_target_glob(glob).map_err(|why| Problem::at(format!("prices.{glob}"), why))?;
        }

        let capture = self.capture(file.capture, inputs);
        warnings.extend(capture.as_ref().and_then(Capture::warning));

        Ok(Config {
            listen,
            admin,
            threads,
            keys,
            teams: file.teams,
            issuers: file.issuers,
            needs_key,
            admin_key,
            metrics_key,
            tls: file.tls.filter(|_| !self.offline),
            allowed_origins: origins::parse(&file.allowed_origins, needs_key || self.offline)?,
            allowed_hosts: file.allowed_hosts.iter().map(|host| host.to_lowercase()).collect(),
            providers: file.providers.0,
            routes: file.routes,
            default_model: self.model.clone(),
            routes_only: file.unknown_models == UnknownModels::Reject,
            models: file.models,
            prices: file.prices.0,
            store,
            stored_responses: file.store.and_then(|store| store.responses),
            search: Search::chosen(file.search, self.search.as_deref()),
            policy: Policy {
                reject_lossy: file.lossy == Lossy::Reject,
                lossy_allow: file.lossy_allow,
                auto_cache: file.auto_cache.unwrap_or(Policy::default().auto_cache),
            },
            access_log: file.access_log,
            log_errors: file.log_errors,
            capture,
            timeouts: file.timeouts,
            limits,
            retry: file.retry,
            shutdown: file.shutdown,
            media: file.media,
            warnings,
        })
    }

    fn capture(&self, in_file: Option<Capture>, inputs: &Inputs) -> Option<Capture> {
        let in_file = in_file.or_else(|| self.capture.as_ref().map(|_| Capture::default()))?;
        let path = self.capture.clone().unwrap_or_else(|| inputs.path(&in_file.path));
        Some(Capture { path, when: self.capture_when.unwrap_or(in_file.when), ..in_file })
    }

    fn addresses(&self, file: &File, environment: &Environment) -> Result<(SocketAddr, Option<SocketAddr>), Problem> {
        let listen = match self.listen {
            Some(address) => address,
            None => environment.parse("TOLMACH_LISTEN")?.unwrap_or(file.listen).0,
        };
        let admin = match self.admin {
            Some(admin) => admin.0,
            None => environment.parse("TOLMACH_ADMIN")?.unwrap_or(file.admin).0,
        };
        if admin == Some(listen) && listen.port() != 0 {
            return Err(Problem::at("admin", format!("{listen} is also the `listen` address; give it its own port")));
        }
        Ok((listen, admin))
    }
}

/// Puts the running value back, and returns a warning if the new one differed.
fn hold_back<T: Clone + PartialEq>(name: &str, new: &mut T, running: &T) -> Option<String> {
    let differed = std::mem::replace(new, running.clone()) != *running;
    differed.then(|| format!("the change of `{name}` needs a restart; the rest of the config is in use"))
}

fn store_of(file: &File, inputs: &mut Inputs) -> Result<Option<StoreLocation>, Problem> {
    let of_callers = file.keys.values().map(KeyEntry::quota).chain(file.issuers.values().map(IssuerEntry::quota));
    let has_budget = of_callers.chain(file.teams.values().cloned()).any(|quota| quota.budget.is_some());
    store::location(file.store.as_ref(), has_budget, inputs)
}

/// The variable of the same name beats the file.
fn admin_port_key(name: &str, in_file: Option<&SecretSource>, inputs: &mut Inputs) -> Result<Option<Secret>, Problem> {
    match (inputs.environment.get(&format!("TOLMACH_{}", name.to_uppercase())).map(Secret::new), in_file) {
        (None, Some(source)) => inputs.secret(source).map(Some).map_err(|why| Problem::at(name, why)),
        (key, _) => Ok(key),
    }
}

/// The standard library's count follows a container's CPU limit.
fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, |count| count.get().min(MOST_DEFAULT_THREADS))
}
