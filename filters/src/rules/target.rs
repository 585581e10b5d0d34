//! One model at one service.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::fields::Setting;
use super::rule::{Site, When};
use super::table::Query;
use super::{Body, Model, ModelRule, ModelTable, Rules, Server, Situation, Vendor, ids};
use crate::{Api, Error, Host, digest};

/// Claude's signatures hold across its models and hosts.
pub(crate) const CLAUDE_ISSUER: &str = "claude";
/// A client uses a few kinds of request, and any further ones are resolved anew.
const MAX_VARIANTS: usize = 16;

/// A guardrail is a content policy that Amazon Bedrock applies to a request.
#[derive(Clone, Debug, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    /// This is the guardrail's id or ARN.
    pub id: String,
    /// This is the guardrail's version: a number in quotes, or `"DRAFT"`.
    pub version: String,
}

/// One model at one service: all that translation needs to know about where a request goes.
///
/// Its rules are resolved when first used, so keep it for the next request.
#[derive(Clone, Debug)]
pub struct Target {
    given: Given,
    resolved: OnceLock<Arc<Resolved>>,
}

#[derive(Clone, Debug)]
struct Given {
    host: Host,
    id: String,
    /// The name to find rules by.
    name: String,
    table: ModelTable,
    api: Option<Api>,
    account: String,
    server: &'static str,
    region: String,
    guardrail: Option<Guardrail>,
    later: Vec<ModelRule>,
    situation: Option<Situation>,
}

#[derive(Debug)]
struct Resolved {
    model: Model,
    issuer: String,
    conditions: Vec<When>,
    variants: Mutex<Vec<Arc<Target>>>,
    on_invoke: OnceLock<Arc<Target>>,
}

impl Target {
    /// `id` is what goes upstream, and `model` is its entry in a [`ModelTable`].
    pub fn new(host: Host, id: &str, model: Model) -> Self {
        let later = changes(&model);
        let (name, table) = model.source;
        let mut target = Self::named(host, &name, &table);
        target.given.id = id.to_owned();
        target.given.later = later;
        target
    }

    /// For a model by any of its names. Describe the service, and then call [`spelled`](Self::spelled).
    pub fn named(host: Host, name: &str, table: &ModelTable) -> Self {
        let given = Given {
            host,
            id: name.to_owned(),
            name: name.to_owned(),
            table: table.clone(),
            api: None,
            account: format!("{host:?}").to_lowercase(),
            server: if matches!(host, Host::OpenAiChat | Host::OpenAiResponses) { Server::OPENAI } else { "" },
            region: String::new(),
            guardrail: None,
            later: Vec::new(),
            situation: None,
        };
        Self { given, resolved: OnceLock::new() }
    }

    /// Takes the id under which the service knows the model. On Bedrock that may be an inference profile, and it is an
    /// error if the region's geography has none.
    pub fn spelled(self) -> Result<Self, Error> {
        let id = ids::spelled_for(self.host(), &self.given.id, &self.model().name, self.rules());
        let target = self.with_id(id);
        if target.host() != Host::Bedrock || target.given.region.is_empty() || target.rules().id.is_some() {
            return Ok(target);
        }
        let id =
            ids::profile_id(target.id(), &target.rules().profiles, &target.given.region).map_err(Error::invalid)?;
        Ok(target.with_id(id))
    }

    /// The region to call on mantle: the target's own if the model is there, or else another of its geography.
    pub fn mantle_region(&self) -> Result<&str, Error> {
        ids::mantle_region(self.id(), &self.rules().mantle_regions, &self.given.region).map_err(Error::invalid)
    }

    /// Names the account. Encrypted reasoning goes back only to the account and model that made it.
    pub fn with_account(self, name: &str) -> Self {
        self.changed(|given| given.account = name.to_owned())
    }

    /// Sets a guardrail that no client can change or remove.
    pub fn with_guardrail(self, guardrail: Guardrail) -> Self {
        self.changed(|given| given.guardrail = Some(guardrail))
    }

    /// Marks an OpenAI-style server that is not OpenAI's own, and so gets only the common fields.
    pub fn compatible_server(self) -> Self {
        self.changed(|given| given.server = if given.server.is_empty() { "" } else { Server::COMPATIBLE })
    }

    /// Names the dialect of an OpenAI-style server.
    pub fn with_server(self, server: &'static Server) -> Self {
        self.changed(|given| given.server = &server.name)
    }

    /// Names the AWS region.
    pub fn with_region(self, region: &str) -> Self {
        self.changed(|given| given.region = region.to_owned())
    }

    /// Keeps to one API, where the built-in rules would choose by the model and the request.
    pub fn with_api(self, api: Api) -> Self {
        self.changed(|given| given.api = Some(api).filter(|api| given.host.serves(*api)))
    }

    /// Adds fields to each request.
    pub fn with_body(self, body: Body) -> Self {
        self.with_rules([ModelRule::setting(vec![Setting::body(body)])])
    }

    /// Lays rules over all the others, whatever they match.
    pub(crate) fn with_rules(self, rules: impl IntoIterator<Item = ModelRule>) -> Self {
        self.changed(|given| given.later.extend(rules))
    }

    fn with_id(self, id: String) -> Self {
        if id == self.given.id { self } else { self.changed(|given| (given.name, given.id) = (id.clone(), id)) }
    }

    fn changed(mut self, change: impl FnOnce(&mut Given)) -> Self {
        change(&mut self.given);
        Self { given: self.given, resolved: OnceLock::new() }
    }

    /// The kind of service.
    pub fn host(&self) -> Host {
        self.given.host
    }

    /// The form that requests take, unless a rule chooses another for some of them.
    pub fn api(&self) -> Api {
        self.rules().api
    }

    /// The model's id at the service.
    pub fn id(&self) -> &str {
        self.rules().id.as_deref().unwrap_or(&self.given.id)
    }

    /// What is known of the model at this service.
    pub fn model(&self) -> &Model {
        &self.resolved().model
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.resolved().model.rules
    }

    /// The name that a rule must match to be about this target.
    pub(crate) fn name(&self) -> &str {
        &self.given.name
    }

    pub(crate) fn account(&self) -> &str {
        &self.given.account
    }

    pub(crate) fn region(&self) -> &str {
        &self.given.region
    }

    pub(crate) fn issuer(&self) -> &str {
        &self.resolved().issuer
    }

    /// Stands for the account under which the provider stores responses. Empty if it stores none.
    pub(crate) fn holder(&self) -> String {
        if self.rules().stores_items { digest::token(&[&self.given.account], 10) } else { String::new() }
    }

    /// The operator's guardrail.
    pub fn guardrail(&self) -> Option<&Guardrail> {
        self.given.guardrail.as_ref()
    }

    /// This target with the rules that hold only in `situation`. None if there are none.
    pub(crate) fn variant(&self, situation: Situation) -> Option<Arc<Self>> {
        let Resolved { conditions, variants, .. } = self.resolved();
        let changes_api = situation.needs_converse && self.api() == Api::Invoke;
        if !changes_api && !conditions.iter().any(|when| when.holds(situation)) {
            return None;
        }
        let mut variants = variants.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = variants.iter().find(|variant| variant.given.situation == Some(situation)) {
            return Some(known.clone());
        }
        let variant = Arc::new(self.clone().changed(|given| given.situation = Some(situation)));
        variants.truncate(MAX_VARIANTS - 1);
        variants.push(variant.clone());
        Some(variant)
    }

    /// This target behind InvokeModel, whichever API its rules choose.
    pub(crate) fn on_invoke(&self) -> &Self {
        self.resolved().on_invoke.get_or_init(|| {
            let rule = ModelRule::setting(vec![Setting::api(Api::Invoke)]);
            Arc::new(self.clone().with_api(Api::Invoke).with_rules([rule]))
        })
    }

    fn resolved(&self) -> &Resolved {
        self.resolved.get_or_init(|| Arc::new(self.given.resolve()))
    }
}

impl Given {
    fn resolve(&self) -> Resolved {
        let needs_converse = self.host == Host::Bedrock && self.situation.is_some_and(|it| it.needs_converse);
        let site = Site {
            api: if needs_converse { Some(Api::Converse) } else { self.api },
            host: Some(self.host),
            server: self.server,
            provider: &self.account,
            region: &self.region,
        };
        let query = Query { site, situation: self.situation, later: &self.later };
        let (model, conditions) = self.table.resolve(&self.name, query);
        let issuer = match model.rules.api {
            api if api.is_messages() && model.vendor == Vendor::Anthropic => CLAUDE_ISSUER.to_owned(),
            Api::Gemini => format!("gemini:{}", digest::token(&[&model.name], 10)),
            api => format!("{}:{}", api.name(), digest::token(&[&self.account, &self.id], 10)),
        };
        Resolved { model, issuer, conditions, variants: Mutex::default(), on_invoke: OnceLock::new() }
    }
}

/// What the caller has changed in a model's public fields since it was looked up.
fn changes(model: &Model) -> Vec<ModelRule> {
    let rules = &model.rules;
    let changes = [
        (model.vendor != rules.vendor, Setting::vendor(model.vendor)),
        (model.mantle_path != rules.mantle_path, Setting::mantle_path(model.mantle_path.clone())),
        (model.context_window != rules.context_window, Setting::context_window(model.context_window)),
        (model.max_output != rules.max_output, Setting::max_output(model.max_output)),
    ];
    let changed = changes.into_iter().filter(|(is_changed, _)| *is_changed);
    changed.map(|(_, setting)| ModelRule::setting(vec![setting])).collect()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.account(), self.id())
    }
}
