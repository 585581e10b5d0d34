//! The config file as it is written. The doc comments become the JSON Schema's descriptions, and from there
//! `docs/settings.md`. Run `make schema` after a change.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tolmach_filters::{Body, Guardrail, ModelRule, Policy};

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

/// These keys go at the top of the file, above the first table.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Tolmach configuration")]
pub struct File {
    /// Clients connect to this address. An address off loopback needs a client key that cannot be guessed. `--listen`
    /// and `TOLMACH_LISTEN` override it.
    pub listen: Listen,
    /// The status page, `/metrics`, `/healthz` and `/readyz` are served at this address. `--admin` and `TOLMACH_ADMIN`
    /// override it.
    pub admin: Admin,
    /// Tolmach runs this many worker threads. If it is not set, there is one for each CPU that the process or its
    /// container may use, up to 8. A thread takes 16 connections before the next gets any.
    pub threads: Option<NonZeroU16>,
    /// Clients must present this key. `TOLMACH_API_KEY` overrides it.
    pub client_key: Option<SecretSource>,
    /// This key opens the status page, which needs one when `admin` is off loopback. `TOLMACH_ADMIN_KEY` overrides it.
    pub admin_key: Option<SecretSource>,
    /// If this is set, `/metrics` needs it as a bearer token. `TOLMACH_METRICS_KEY` overrides it.
    pub metrics_key: Option<SecretSource>,
    pub tls: Option<Tls>,
    /// Web pages from these origins, such as `https://chat.example.com`, may call the proxy. `*` allows every origin,
    /// and is accepted only when clients need a key.
    pub allowed_origins: Vec<String>,
    /// A proxy that has no client key may be called by these host names, as well as by loopback ones.
    pub allowed_hosts: Vec<String>,
    /// This decides what happens when Tolmach must drop or change part of a request for the model.
    #[serde(deserialize_with = "values::word")]
    pub lossy: Lossy,
    /// These fields, such as `top_k`, may still be dropped or changed under `lossy = "reject"`. Each entry is a glob
    /// for a field, or for a field and an action such as `temperature=clamped`.
    pub lossy_allow: Vec<String>,
    /// This decides what happens to a model name that no route matches.
    #[serde(deserialize_with = "values::word")]
    pub unknown_models: UnknownModels,
    /// Tolmach adds prompt cache markers to a request in which the client set none.
    #[schemars(extend("default" = Policy::default().auto_cache))]
    pub auto_cache: Option<bool>,
    /// Tolmach logs a line for each request in this format.
    #[serde(deserialize_with = "values::word")]
    pub access_log: AccessLog,
    /// This decides how much of an error goes into the log, the traces and the status page.
    #[serde(deserialize_with = "values::word")]
    pub log_errors: LogErrors,
    /// Each table names one account at one service. If the file has none, Tolmach takes its providers from the
    /// environment.
    #[schemars(with = "BTreeMap<String, ProviderEntry>")]
    pub providers: InOrder<ProviderEntry>,
    /// Each route sends some model names to a list of targets. Tolmach tries exact names first, and then globs in
    /// order.
    pub routes: Vec<RouteEntry>,
    /// Each rule adds to or corrects what Tolmach knows of a model.
    pub models: Vec<ModelRule>,
    /// Each table names one client key.
    pub keys: BTreeMap<String, KeyEntry>,
    /// This file holds more `[keys.NAME]` tables.
    pub keys_file: Option<PathBuf>,
    /// Each table names one team.
    pub teams: BTreeMap<String, Quota>,
    /// Each table names a service whose tokens Tolmach accepts in place of a key.
    pub issuers: BTreeMap<String, IssuerEntry>,
    /// Each table replaces a built-in price. Its name is a `provider/model` target or a glob, in quotes. Tolmach tries
    /// exact names first, and then globs in order.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lossy {
    /// The request goes on, and the header `x-tolmach-degradation` names the change.
    #[default]
    Report,
    /// The client gets a 400.
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UnknownModels {
    /// Tolmach accepts `provider/model` names and applies its built-in routing rules.
    #[default]
    Allow,
    /// The client gets a 404.
    Reject,
}

/// A key that is only for some kinds of provider is an error on the others.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderEntry {
    /// The provider is this service. Use `openai` for any server with an OpenAI-style API.
    #[serde(deserialize_with = "values::word")]
    pub kind: Kind,
    /// This replaces the service's usual address. A query in it is added to every request, and query values of eight
    /// characters or more are redacted from errors.
    pub base_url: Option<String>,
    /// Tolmach sends this key to the provider. If it is not set, Tolmach uses the service's usual variable, such as
    /// `OPENAI_API_KEY`, or the cloud's own credentials. With `base_url`, it uses the vendor's variable only if you
    /// name it here; AWS, Google Cloud and Entra ID credentials still apply.
    pub api_key: Option<SecretSource>,
    /// Tolmach sends these headers with every request, as in `{ "X-Title" = "app", "X-Token" = { env = "TOKEN" } }`.
    #[serde(default)]
    pub headers: BTreeMap<String, TextOrSecret>,
    /// Tolmach trusts the certificate authorities in this PEM file for this provider, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Tolmach offers HTTP/2 over TLS. With `false`, it keeps to HTTP/1.1.
    #[serde(default = "default_http2")]
    pub http2: bool,
    /// For `bedrock` and `mantle`, this is the AWS region. If it is not set, Tolmach tries `AWS_REGION`,
    /// `AWS_DEFAULT_REGION` and then the AWS profile.
    pub region: Option<String>,
    /// For `bedrock` and `mantle`, Tolmach uses this profile of the shared AWS files in place of the credential chain.
    pub profile: Option<String>,
    /// For `bedrock` and `mantle`, Tolmach assumes this role with the credentials that it finds.
    pub role_arn: Option<String>,
    /// For `bedrock` and `mantle`, this is the external id that the role's trust policy asks for.
    pub external_id: Option<String>,
    /// For `bedrock`, Tolmach applies this guardrail to every request, and no client can change it.
    pub guardrail: Option<Guardrail>,
    /// For `vertex`, this is the Google Cloud project's id. If it is not set, Tolmach tries `GOOGLE_CLOUD_PROJECT` and
    /// then the credentials file.
    pub project: Option<String>,
    /// For `vertex`, this is the Google Cloud location. If it is not set, Tolmach uses `GOOGLE_CLOUD_LOCATION`, or else
    /// `global`.
    pub location: Option<String>,
    /// For `vertex`, Tolmach uses this Google credentials file in place of the default credentials.
    pub credentials_file: Option<PathBuf>,
    /// For `azure`, Tolmach asks Entra ID for tokens with this scope. If it is not set, Tolmach derives it from the
    /// resource's address.
    pub scope: Option<String>,
    /// For `openai` and `azure`, requests go through this API. If it is not set, a compatible server gets Chat, and
    /// OpenAI itself gets Chat from Chat clients and Responses from the others.
    #[serde(default, deserialize_with = "values::optional_word")]
    pub api: Option<OpenAiApi>,
    /// For `openai`, this says that the server only imitates OpenAI, and so gets only the older fields. If it is not
    /// set, Tolmach assumes so unless the host is OpenAI's or Azure's, or the provider is named `openai`.
    pub compatible: Option<bool>,
    /// For `openai`, this names the server's dialect, such as `vllm` or `deepseek`. If it is not set, Tolmach goes by
    /// the address. Without `base_url`, it also selects that server's usual address and key variable.
    pub server: Option<String>,
    /// Tolmach adds these fields to each request. Objects are merged with the client's, and other values replace the
    /// client's.
    pub body: Option<Body>,
    /// A pool spreads conversations over its providers in proportion to this number.
    #[serde(default = "default_weight")]
    pub weight: NonZeroU32,
    /// One Tolmach process has at most this many requests under way at the provider, over all models, and others wait.
    /// If it is not set, Tolmach learns each model's limit from throttling.
    pub max_concurrent: Option<NonZeroU32>,
}

fn default_http2() -> bool {
    true
}

fn default_weight() -> NonZeroU32 {
    NonZeroU32::MIN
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
            http2: default_http2(),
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
            weight: default_weight(),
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

/// A target is one model at one provider, written as `provider/model`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteEntry {
    /// The route takes these model names. Letter case is ignored.
    #[serde(rename = "match")]
    pub names: OneOrMany,
    /// Requests go to the first of these targets, and later ones are fall-backs. An inner list is a pool, which spreads
    /// conversations by weight. `provider/*` keeps the name that the client sent.
    pub to: RouteTargets,
    /// Tolmach tries the next target when a provider says that the prompt is too long.
    #[serde(default)]
    pub next_if_too_long: bool,
}

/// One target, or a list of targets and pools.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = r#"expected a target or a list of them, in which a pool is a list: [["a/x", "b/x"], "c/y"]"#
)]
#[schemars(inline, title = "target or list of targets")]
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
