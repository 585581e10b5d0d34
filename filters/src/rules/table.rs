//! Lays the layers over one another.

use std::sync::Arc;

use super::catalogue::{self, CORRECTIONS, FAMILIES, SERVICES};
use super::rule::{Site, When};
use super::values::{ReasoningControl, Vendor};
use super::{Globs, ModelRule, Rules, Situation, ids};
use crate::conversation::{Effort, without_window_suffix};
use crate::{Api, Host};

/// The built-in rules, and any that are laid over them.
#[derive(Clone, Debug, Default)]
pub struct ModelTable {
    rules: Arc<[ModelRule]>,
    without_families: bool,
}

/// What is known of one model.
#[derive(Clone, Debug)]
pub struct Model {
    /// The name that the rules were found by, in lower case: the id, or a rule's `like`.
    pub name: String,
    /// Whose own name this is.
    pub vendor: Vendor,
    /// The Bedrock id for a vendor's own name. A `*` stands for that name.
    pub bedrock_id: Option<String>,
    /// Geographies with a Bedrock inference profile. If there are any, the bare id is not sent.
    pub profiles: Vec<String>,
    /// The path prefix on mantle.
    pub mantle_path: String,
    /// The regions in which mantle serves it; empty if not known.
    pub mantle_regions: Vec<String>,
    /// Shown in model lists. It is never used to refuse a prompt.
    pub context_window: u32,
    /// A larger output cap is lowered to this.
    pub max_output: Option<u32>,
    pub(crate) rules: Rules,
    /// What was looked up, and where.
    pub(super) source: (String, ModelTable),
}

impl Model {
    /// Bedrock's base id for this model, if it has one.
    pub fn bedrock_id(&self) -> Option<String> {
        ids::bedrock_id(&self.name, self.bedrock_id.as_deref(), self.vendor)
    }

    /// Whether the name is in Bedrock's own form: `vendor.model`, a profile or an ARN.
    pub fn is_bedrock_id(&self) -> bool {
        ids::is_bedrock_id(&self.source.0)
    }
}

/// All that the rules depend on, beside the model.
#[derive(Clone, Copy, Default)]
pub(super) struct Query<'a> {
    /// An API given here stands, unless a later rule changes it.
    pub site: Site<'a>,
    pub situation: Option<Situation>,
    /// The last layer: a provider's own settings, and what was learnt.
    pub later: &'a [ModelRule],
}

impl ModelTable {
    /// The built-in table, with these rules applied after it.
    pub fn with_rules(rules: Vec<ModelRule>) -> Self {
        Self { rules: rules.into(), without_families: false }
    }

    /// Leaves out what is known of each family and model, which shows what repair does alone.
    pub fn without_families(self) -> Self {
        Self { without_families: true, ..self }
    }

    /// Applies every rule that matches `id` at any service, in order. It walks the table, so keep the result.
    pub fn lookup(&self, id: &str) -> Model {
        self.resolve(id, Query::default()).0
    }

    /// Also gives the conditions of the rules that hold only for some requests.
    pub(super) fn resolve(&self, id: &str, query: Query<'_>) -> (Model, Vec<When>) {
        let site = query.site;
        let own_name = without_window_suffix(id.trim()).to_lowercase();
        let of_operator = self.rules.iter().filter(|rule| rule.is_for(site));
        let like =
            of_operator.clone().rev().filter(|rule| rule.matches(&own_name)).find_map(|rule| rule.like.as_deref());
        let name = like.map_or_else(|| own_name.clone(), str::to_lowercase);

        let spelled = ids::with_claude_hyphens(&name);
        // An ARN says what kind of resource it is, whichever model is behind it.
        let is_about =
            |rule: &ModelRule| rule.matches(&spelled) || (own_name.starts_with("arn:") && rule.matches(&own_name));
        let applying = |layer: &'static [ModelRule]| {
            Vec::from_iter(layer.iter().filter(|rule| rule.is_for(site) && is_about(rule)))
        };
        let services = applying(&SERVICES);
        let [families, corrections] =
            [&FAMILIES, &CORRECTIONS].map(|layer| applying(if self.without_families { &[] } else { layer }));
        let of_operator = Vec::from_iter(of_operator.filter(|rule| rule.matches(&name) || rule.matches(&own_name)));

        let holds =
            |rule: &&ModelRule| rule.when.as_ref().is_none_or(|when| query.situation.is_some_and(|it| when.holds(it)));
        let built_in = || services.iter().chain(&families).chain(&corrections).copied();
        let chosen = || of_operator.iter().copied().chain(query.later);
        let api = site.host.map(|host| {
            let usual = built_in().filter(holds).filter_map(|rule| rule.api(host)).next_back();
            let chosen = chosen().filter(holds).filter_map(|rule| rule.api(host)).next_back();
            chosen.filter(|api| host.serves(*api)).or(site.api).or(usual).unwrap_or(host.usual_api())
        });

        let mut rules = Rules::default();
        let lay = |rules: &mut Rules, layer: &mut dyn Iterator<Item = &ModelRule>| {
            layer.filter(holds).filter(|rule| rule.is_for_api(api)).for_each(|rule| rule.apply(rules));
        };
        lay(&mut rules, &mut services.iter().copied());
        lay(&mut rules, &mut families.iter().copied());
        let facts = facts(&spelled, site, &rules).filter(|_| !self.without_families);
        lay(&mut rules, &mut facts.iter().chain(corrections.iter().copied()));
        lay(&mut rules, &mut chosen());
        if let Some((host, api)) = site.host.zip(api) {
            settle(&mut rules, host, api);
        }
        let conditions = built_in().chain(chosen()).filter_map(|rule| rule.when.clone()).collect();
        (self.model(id, name, rules), conditions)
    }

    fn model(&self, id: &str, name: String, rules: Rules) -> Model {
        Model {
            name,
            vendor: rules.vendor,
            bedrock_id: rules.bedrock_id.clone(),
            profiles: rules.profiles.clone(),
            mantle_path: rules.mantle_path.clone(),
            mantle_regions: rules.mantle_regions.clone(),
            context_window: rules.context_window,
            max_output: rules.max_output,
            rules,
            source: (id.to_owned(), self.clone()),
        }
    }
}

/// What the generated catalogue says of the model at this service or, failing that, at its vendor's own.
fn facts(name: &str, site: Site<'_>, rules: &Rules) -> Option<ModelRule> {
    // An ARN that names its model does so last.
    let last_part = name.rsplit('/').next().unwrap_or(name);
    let name = ids::split_profile(if name.starts_with("arn:") { last_part } else { name }).1;
    let service = match site.host {
        None => "bedrock",
        Some(Host::OpenAiChat | Host::OpenAiResponses) => site.server,
        Some(host) => host.name(),
    };
    let on_bedrock = || match site.host {
        None => catalogue::facts("bedrock", &ids::bedrock_id(name, rules.bedrock_id.as_deref(), rules.vendor)?),
        _ => None,
    };
    let at_vendor = || {
        let service = match rules.vendor {
            Vendor::Anthropic => "anthropic",
            Vendor::Google => "gemini",
            Vendor::OpenAi => "openai",
            Vendor::Other => return None,
        };
        let own_name = ids::split_profile(last_part).1.trim_start_matches("anthropic.").trim_start_matches("openai.");
        catalogue::facts(service, own_name).or_else(|| catalogue::facts(service, &ids::undated(own_name)))
    };
    catalogue::facts(service, name).or_else(on_bedrock).or_else(at_vendor)
}

/// Folds the settings that name a host into the general ones, which are all that passes read.
fn settle(rules: &mut Rules, host: Host, api: Api) {
    rules.api = api;
    if host == Host::Bedrock {
        rules.json_schema &= rules.bedrock_json_schema;
    }
    if api.is_messages() && matches!(host, Host::Bedrock | Host::Mantle | Host::Vertex) {
        let betas = rules.betas.get_or_insert_default();
        betas.extend(&rules.bedrock_betas);
        if api != Api::Invoke {
            betas.extend(&rules.cloud_betas);
        }
    }
    match api {
        Api::Invoke => {
            rules.known_fields.get_or_insert_default().extend(&rules.bedrock_fields);
            rules.known_nested_fields.get_or_insert_default().extend(&rules.bedrock_nested_fields);
            rules.refused_types.extend(&rules.bedrock_refused);
        }
        Api::Converse if rules.rich_results => {
            rules.result_media = Globs::new(["*"]);
            rules.result_status = true;
        }
        Api::Responses if host == Host::Mantle => rules.refused_types.extend(&rules.mantle_refused),
        _ => {}
    }
    // Resellers turn an effort into a budget for the models that take only that.
    let takes_only_budgets =
        rules.efforts == Some(Vec::new()) && rules.thinking.as_ref().is_some_and(|kinds| !kinds.is_empty());
    if rules.reasoning_control == ReasoningControl::Effort && api != Api::Converse && takes_only_budgets {
        rules.efforts = Some(vec![Effort::Low, Effort::Medium, Effort::High]);
    }
    if !rules.refused_efforts.is_empty() {
        let efforts = rules.efforts.get_or_insert_with(|| Effort::ALL.into());
        efforts.retain(|effort| !rules.refused_efforts.contains(effort));
    }
}
