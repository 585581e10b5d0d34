//! The config file as it is written. The doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use tolmach_filters::{Body, Guardrail, ModelRule};

use super::capture::Capture;
use super::issuers::IssuerEntry;
use super::keys::KeyEntry;
use super::price::Price;
use super::quota::Quota;
use super::search::Search;
use super::secret::{SecretSource, TextOrSecret};
use super::settings::{AccessLog, Limits, LogErrors, Media, Retry, Shutdown, Timeouts};
use super::store::StoreEntry;
use super::tls::Tls;
use super::values::{self, Admin, InOrder, Listen, OneOrMany};

/// The configuration of Tolmach. Every key is optional.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Tolmach configuration")]
pub struct File {
    /// Where clients connect. Default `127.0.0.1:8080`. Any address off loopback needs a client key.
    pub listen: Option<Listen>,
    /// Where the status page, `/metrics`, `/healthz` and `/readyz` are served, or `"off"`. Default `127.0.0.1:9090`.
    pub admin: Option<Admin>,
    /// Worker threads. Default: one for each CPU that the process may use, up to 8.
    pub threads: Option<NonZeroU16>,
    /// The key that clients must present. `TOLMACH_API_KEY` beats it.
    pub client_key: Option<SecretSource>,
    /// The key of the status page, which needs one when `admin` is off loopback. `TOLMACH_ADMIN_KEY` beats it.
    pub admin_key: Option<SecretSource>,
    /// The key that `/metrics` then needs. `TOLMACH_METRICS_KEY` beats it.
    pub metrics_key: Option<SecretSource>,
    pub tls: Option<Tls>,
    /// The web origins whose pages may call the proxy, such as `https://chat.example.com`. With a client key, also `*`.
    pub allowed_origins: Vec<String>,
    /// Host names, besides loopback ones, by which a proxy without a client key may be called.
    pub allowed_hosts: Vec<String>,
    /// What happens when a request cannot reach its target unchanged in meaning.
    #[serde(deserialize_with = "values::word")]
    pub lossy: Lossy,
    /// Fields that may still be dropped or changed under `lossy = "reject"`.
    pub lossy_allow: Vec<String>,
    /// What happens to a model name that no route matches.
    #[serde(deserialize_with = "values::word")]
    pub unknown_models: UnknownModels,
    /// Add prompt cache markers when the client set none. Default true.
    pub auto_cache: Option<bool>,
    /// The form of the line that is logged for each request.
    #[serde(deserialize_with = "values::word")]
    pub access_log: AccessLog,
    /// How much of an error is logged.
    #[serde(deserialize_with = "values::word")]
    pub log_errors: LogErrors,
    /// The services that answer, by name. With none, `aws`, `mantle`, `google`, `openai` and `anthropic` come from
    /// the environment.
    #[schemars(with = "BTreeMap<String, ProviderEntry>")]
    pub providers: InOrder<ProviderEntry>,
    /// Model names and where they go: exact names first, then globs in order.
    pub routes: Vec<RouteEntry>,
    /// Additions and corrections to the built-in model table.
    pub models: Vec<ModelRule>,
    /// Client keys, by name.
    pub keys: BTreeMap<String, KeyEntry>,
    /// A file with more `[keys]` tables, relative to the config. A change to it takes effect without a restart.
    pub keys_file: Option<PathBuf>,
    /// Models, limits and budgets for all of a team's members together, by the team's name.
    pub teams: BTreeMap<String, Quota>,
    /// The services whose tokens are accepted in place of a key, by name.
    pub issuers: BTreeMap<String, IssuerEntry>,
    /// Prices that beat the built-in ones, by `provider/model`: exact names first, then globs in order.
    #[schemars(with = "BTreeMap<String, Price>")]
    pub prices: InOrder<Price>,
    pub store: Option<StoreEntry>,
    pub capture: Option<Capture>,
    pub search: Option<Search>,
    pub timeouts: Timeouts,
    pub limits: Limits,
    pub retry: Retry,
    pub shutdown: Shutdown,
    pub media: Media,
}

/// The JSON Schema of the config file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(File).to_value()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lossy {
    /// Go on, and name the change in `x-tolmach-degradation`.
    #[default]
    Report,
    /// Answer 400.
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UnknownModels {
    /// Take `provider/model` names and apply the built-in rules.
    #[default]
    Allow,
    /// Answer 404.
    Reject,
}

/// One account at one service.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderEntry {
    #[serde(deserialize_with = "values::word")]
    pub kind: Kind,
    /// Replaces the service's usual address.
    pub base_url: Option<String>,
    /// Default: the service's usual variable, or the cloud's credential chain.
    pub api_key: Option<SecretSource>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, TextOrSecret>,
    /// A PEM file of the certificate authorities to trust for this provider, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Offer HTTP/2 over TLS. Default true.
    pub http2: Option<bool>,
    /// bedrock, mantle: default `AWS_REGION`, `AWS_DEFAULT_REGION`, then the profile's.
    pub region: Option<String>,
    /// bedrock, mantle: the profile of the shared AWS files to use, in place of the credential chain.
    pub profile: Option<String>,
    /// bedrock, mantle: a role to assume with those credentials.
    pub role_arn: Option<String>,
    /// bedrock, mantle: the external id that the role's trust policy asks for.
    pub external_id: Option<String>,
    /// bedrock: applied to every request; no client can change it.
    pub guardrail: Option<Guardrail>,
    /// vertex: default `GOOGLE_CLOUD_PROJECT`, then the project in the credentials file.
    pub project: Option<String>,
    /// vertex: default `GOOGLE_CLOUD_LOCATION`, then `global`.
    pub location: Option<String>,
    /// vertex: a Google credentials file, in place of the default credentials.
    pub credentials_file: Option<PathBuf>,
    /// azure: whom Entra ID's tokens are for. Default `https://cognitiveservices.azure.com/.default`.
    pub scope: Option<String>,
    /// openai, azure: default `chat` for a compatible server. OpenAI itself gets Chat from Chat clients and Responses from
    /// the others.
    #[serde(default, deserialize_with = "values::optional_word")]
    pub api: Option<OpenAiApi>,
    /// openai: the server imitates OpenAI and takes only the older fields. Default false for the hosts of OpenAI and
    /// Azure and for a provider named `openai`; otherwise true.
    pub compatible: Option<bool>,
    /// openai: the server's dialect, such as `vllm` or `deepseek`. Default: that of its address, if it is a known one.
    /// With no `base_url`, that server's usual address and key variable are used.
    pub server: Option<String>,
    /// Fields to add to each request's body. They replace the client's.
    pub body: Option<Body>,
    /// Its share of any pool that it is in. Default 1.
    pub weight: Option<NonZeroU32>,
    /// The most requests that this process has under way there, over all models. Others wait for room. Default: each
    /// model's limit is learnt from throttling.
    pub max_concurrent: Option<NonZeroU32>,
}

impl ProviderEntry {
    /// An entry with nothing but its kind.
    pub fn of(kind: Kind) -> Self {
        Self {
            kind,
            base_url: None,
            api_key: None,
            headers: BTreeMap::new(),
            ca_file: None,
            http2: None,
            region: None,
            profile: None,
            role_arn: None,
            external_id: None,
            guardrail: None,
            project: None,
            location: None,
            credentials_file: None,
            scope: None,
            api: None,
            compatible: None,
            server: None,
            body: None,
            weight: None,
            max_concurrent: None,
        }
    }

    /// Refuses a key that this kind would ignore, since an ignored guardrail or role is worse than none.
    pub fn check_keys_apply(&self) -> Result<(), super::Problem> {
        const AWS: &[Kind] = &[Kind::Bedrock, Kind::Mantle];
        let keys: [(&str, bool, &[Kind]); 12] = [
            ("region", self.region.is_some(), AWS),
            ("profile", self.profile.is_some(), AWS),
            ("role_arn", self.role_arn.is_some(), AWS),
            ("external_id", self.external_id.is_some(), AWS),
            ("guardrail", self.guardrail.is_some(), &[Kind::Bedrock]),
            ("project", self.project.is_some(), &[Kind::Vertex]),
            ("location", self.location.is_some(), &[Kind::Vertex]),
            ("credentials_file", self.credentials_file.is_some(), &[Kind::Vertex]),
            ("scope", self.scope.is_some(), &[Kind::Azure]),
            ("api", self.api.is_some(), &[Kind::OpenAi, Kind::Azure]),
            ("server", self.server.is_some(), &[Kind::OpenAi]),
            ("compatible", self.compatible.is_some(), &[Kind::OpenAi]),
        ];
        let Some((key, _, kinds)) = keys.into_iter().find(|(_, set, kinds)| *set && !kinds.contains(&self.kind)) else {
            return Ok(());
        };
        let kinds = kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" and ");
        let fix = if (key, self.kind) == ("region", Kind::Vertex) { "write `location`" } else { "remove it" };
        Err(super::Problem::at(key, format!("applies to {kinds} only, not to {}; {fix}", self.kind.name())))
    }
}

/// The service behind a provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bedrock,
    Mantle,
    Gemini,
    Vertex,
    Anthropic,
    OpenAi,
    Azure,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bedrock => "bedrock",
            Self::Mantle => "mantle",
            Self::Gemini => "gemini",
            Self::Vertex => "vertex",
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::Azure => "azure",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OpenAiApi {
    Chat,
    Responses,
}

/// Where a model name goes.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteEntry {
    /// A name, a glob with `*` and `?`, or a list of them. Letter case is ignored.
    #[serde(rename = "match")]
    pub names: OneOrMany,
    /// `provider/model` targets; later ones are fall-backs. An inner list is a pool, which spreads conversations by
    /// weight. `provider/*` keeps the client's name.
    pub to: RouteTargets,
    /// Try the next target when a provider says that the prompt is too long. Default false.
    #[serde(default)]
    pub next_if_too_long: bool,
}

/// One target, or a list of targets and pools.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = r#"expected a target or a list of them, in which a pool is a list: [["a/x", "b/x"], "c/y"]"#
)]
#[schemars(inline)]
pub enum RouteTargets {
    One(String),
    Many(Vec<OneOrMany>),
}

impl RouteTargets {
    /// Each is one target, or the members of a pool.
    pub fn entries(&self) -> Vec<&[String]> {
        match self {
            Self::One(one) => vec![std::slice::from_ref(one)],
            Self::Many(many) => many.iter().map(OneOrMany::as_slice).collect(),
        }
    }
}
