//! One `[[models]]` entry: where it applies, and what it sets.

use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::fields::{Key, Setting};
use super::{Globs, Rules, Server};
use crate::conversation::{Effort, Mode, Request};
use crate::{Api, Host};

const APIS: [Api; 6] = [Api::Chat, Api::Responses, Api::Messages, Api::Invoke, Api::Converse, Api::Gemini];
/// One for each name.
const HOSTS: [Host; 7] =
    [Host::Bedrock, Host::Mantle, Host::Gemini, Host::Vertex, Host::Anthropic, Host::OpenAiChat, Host::Echo];

/// One entry of the model table. It overrides only the settings that it names.
#[derive(Clone, Debug, Default)]
pub struct ModelRule {
    /// None for a rule of the catalogue that is about a service, and not about a model.
    patterns: Option<Globs>,
    except: Globs,
    on: On,
    pub(super) when: Option<When>,
    pub(super) like: Option<String>,
    set: Vec<Setting>,
    add: Vec<Setting>,
}

/// A rule with `on` applies only where every key that is given matches.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct On {
    /// The request goes through this API: `chat`, `responses`, `messages`, `invoke`, `converse` or `gemini`.
    api: Option<Globs>,
    /// The provider is this service: `bedrock`, `mantle`, `gemini`, `vertex`, `anthropic` or `openai`.
    host: Option<Globs>,
    /// The provider is an OpenAI-style server with this dialect, such as `vllm`.
    server: Option<Globs>,
    /// The provider has this name in the config.
    provider: Option<Globs>,
    /// The provider is in this AWS region.
    region: Option<Globs>,
}

/// A rule with `when` applies only to requests for which every key that is given matches.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct When {
    /// The request's tools are `none`, `offered` or `forced`.
    tools: Option<Globs>,
    /// The request's thinking is `unset`, `off`, `adaptive` or `budget`. An effort in OpenAI's protocols counts as
    /// `adaptive`, and the effort `none` as `off`.
    thinking: Option<Globs>,
    /// The client asked for this effort. `unset` matches a request that has none.
    effort: Option<Globs>,
    /// The client wants a stream.
    stream: Option<bool>,
    /// The client offers a web search tool.
    search: Option<bool>,
}

/// Where a request goes. A part that is empty or none is not known yet, and no rule about it applies.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site<'a> {
    pub api: Option<Api>,
    pub host: Option<Host>,
    pub server: &'a str,
    pub provider: &'a str,
    pub region: &'a str,
}

/// The settings of a request on which a provider's rules depend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Situation {
    pub tools: &'static str,
    pub thinking: &'static str,
    pub effort: &'static str,
    pub stream: bool,
    pub search: bool,
    /// Of Bedrock's two APIs, only Converse can carry the request.
    pub needs_converse: bool,
}

impl Situation {
    pub fn of(request: &Request<'_>) -> Self {
        let tools = match request.tools.is_empty() && request.history_tools.is_empty() {
            true => "none",
            false if request.forces_a_call() => "forced",
            false => "offered",
        };
        let thinking = match request.thinking.mode {
            None => "unset",
            Some(Mode::Off) => "off",
            Some(Mode::Adaptive) => "adaptive",
            Some(Mode::Budget(_)) => "budget",
        };
        let effort = request.thinking.effort.map_or("unset", |effort| effort.name());
        let search = request.search_tool().is_some();
        Self { tools, thinking, effort, stream: request.stream, search, needs_converse: request.bedrock.needs_converse }
    }
}

fn admits(condition: &Option<Globs>, word: &str) -> bool {
    condition.as_ref().is_none_or(|words| !word.is_empty() && words.matches(word))
}

impl When {
    pub fn holds(&self, situation: Situation) -> bool {
        admits(&self.tools, situation.tools)
            && admits(&self.thinking, situation.thinking)
            && admits(&self.effort, situation.effort)
            && self.stream.is_none_or(|stream| stream == situation.stream)
            && self.search.is_none_or(|search| search == situation.search)
    }
}

/// A table of conditions, some of which take fixed words.
trait Scope {
    /// An error if one of them could never hold.
    fn check(&self) -> Result<(), String>;
}

impl Scope for On {
    fn check(&self) -> Result<(), String> {
        let servers = Vec::from_iter(Server::all().iter().map(|server| server.name.as_str()));
        check_words("on.api", &self.api, &APIS.map(Api::name))?;
        check_words("on.host", &self.host, &HOSTS.map(Host::name))?;
        check_words("on.server", &self.server, &servers)
    }
}

impl Scope for When {
    fn check(&self) -> Result<(), String> {
        let efforts = Vec::from_iter(["unset"].into_iter().chain(Effort::ALL.map(Effort::name)));
        check_words("when.tools", &self.tools, &["none", "offered", "forced"])?;
        check_words("when.thinking", &self.thinking, &["unset", "off", "adaptive", "budget"])?;
        check_words("when.effort", &self.effort, &efforts)
    }
}

fn check_words(key: &str, condition: &Option<Globs>, valid: &[&str]) -> Result<(), String> {
    let Some(globs) = condition else { return Ok(()) };
    let fits_none = |glob: &&str| {
        let glob = Globs::new([glob]);
        !valid.iter().any(|word| glob.matches(word))
    };
    let fault = match globs.written().find(fits_none) {
        Some(glob) => format!("`{glob}`"),
        None if globs.is_empty() => "an empty list".to_owned(),
        None => return Ok(()),
    };
    Err(format!("`{key}` never matches {fault}; expected one of `{}`", valid.join("`, `")))
}

/// Checks a scope as it is read, so that an error points to its line.
struct Checked<T>(T);

impl<'de, T: Scope + Deserialize<'de>> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let scope = T::deserialize(deserializer)?;
        scope.check().map_err(D::Error::custom)?;
        Ok(Self(scope))
    }
}

impl ModelRule {
    /// The names and globs of `match`, as they were written. There are none if the rule is for every model.
    pub fn match_globs(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().flat_map(Globs::written)
    }

    /// The names and globs of `on.provider`, as they were written. There are none if the rule is for every provider.
    pub fn provider_globs(&self) -> impl Iterator<Item = &str> {
        self.on.provider.iter().flat_map(Globs::written)
    }

    /// A rule for every model.
    pub(super) fn setting(settings: Vec<Setting>) -> Self {
        Self { set: settings, ..Self::default() }
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.patterns.as_ref().is_none_or(|patterns| patterns.matches(name)) && !self.except.matches(name)
    }

    /// Whatever the API, which other rules have yet to settle.
    pub(super) fn is_for(&self, site: Site<'_>) -> bool {
        admits(&self.on.host, site.host.map_or("", Host::name))
            && admits(&self.on.server, site.server)
            && admits(&self.on.provider, site.provider)
            && admits(&self.on.region, site.region)
    }

    pub(super) fn is_for_api(&self, api: Option<Api>) -> bool {
        admits(&self.on.api, api.map_or("", Api::name))
    }

    /// The API that it chooses at `host`, if any.
    pub(super) fn api(&self, host: Host) -> Option<Api> {
        self.set.iter().rev().find_map(|setting| match setting {
            Setting::api(api) => Some(*api),
            Setting::mantle_api(api) if host == Host::Mantle => Some(*api),
            _ => None,
        })
    }

    pub(super) fn apply(&self, rules: &mut Rules) {
        self.set.iter().for_each(|setting| setting.apply(rules, false));
        self.add.iter().for_each(|setting| setting.apply(rules, true));
    }
}

impl<'de> Deserialize<'de> for ModelRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RuleVisitor { needs_scope: true })
    }
}

/// Settings with no `match` or `on`: the table under `add`, or a line of the generated catalogue.
pub(super) struct Unscoped(pub ModelRule);

impl<'de> Deserialize<'de> for Unscoped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RuleVisitor { needs_scope: false }).map(Self)
    }
}

/// By hand, since a derived struct would hold room for every setting in every rule.
struct RuleVisitor {
    needs_scope: bool,
}

impl<'de> Visitor<'de> for RuleVisitor {
    type Value = ModelRule;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table of rules")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ModelRule, A::Error> {
        let mut rule = ModelRule::default();
        let mut has_scope = false;
        while let Some(key) = map.next_key()? {
            has_scope |= matches!(key, Key::r#match | Key::on);
            match key {
                _ if !self.needs_scope => rule.set.push(map.next_value_seed(key)?),
                Key::r#match => rule.patterns = Some(map.next_value()?),
                Key::except => rule.except = map.next_value()?,
                Key::on => rule.on = map.next_value::<Checked<On>>()?.0,
                Key::when => rule.when = Some(map.next_value::<Checked<When>>()?.0),
                Key::like => rule.like = Some(map.next_value()?),
                Key::add => rule.add = map.next_value::<Unscoped>()?.0.set,
                _ => rule.set.push(map.next_value_seed(key)?),
            }
        }
        if self.needs_scope && !has_scope {
            return Err(A::Error::missing_field("match"));
        }
        // Keys and prices are checked against the id before the request is read.
        let sets_id = rule.set.iter().chain(&rule.add).any(|setting| matches!(setting, Setting::id(_)));
        if rule.when.is_some() && (sets_id || rule.like.is_some()) {
            return Err(A::Error::custom("`id` and `like` hold for every request; give them a rule without `when`"));
        }
        Ok(rule)
    }
}

#[cfg(feature = "schemars")]
mod schema {
    use super::*;
    use crate::rules::fields::SettingsSchema;

    /// A rule says what a model takes, and overrides only the settings that it names. It needs `match` or `on`. The
    /// defaults here hold only where no built-in rule sets a value, and most models have built-in rules.
    #[derive(schemars::JsonSchema)]
    #[schemars(deny_unknown_fields)]
    #[allow(dead_code)]
    struct Written {
        /// The rule applies to the models whose ids match. An id does not include the provider's name.
        r#match: Option<Globs>,
        /// The rule does not apply to these ids, although they match.
        except: Option<Globs>,
        /// The rule applies only at these providers.
        on: Option<On>,
        /// The rule applies only to these requests.
        when: Option<When>,
        /// This names the model behind an ARN or a deployment name. That model's rules and prices then apply.
        like: Option<String>,
        /// A list in this table lengthens the built-in list, whereas the same key in the rule itself replaces it.
        add: Option<SettingsSchema>,
        #[schemars(flatten)]
        settings: SettingsSchema,
    }

    impl schemars::JsonSchema for ModelRule {
        fn schema_name() -> std::borrow::Cow<'static, str> {
            "ModelRule".into()
        }

        fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
            Written::json_schema(generator)
        }
    }
}
