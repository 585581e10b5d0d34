//! The fields of the model table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::matches_any;
use crate::conversation::{Effort, MediaKind};

/// Declares each field once, for the resolved [`Model`] and for the optional form in a [`ModelRule`].
macro_rules! model_fields {
    ($($(#[doc = $doc:literal])+ $visibility:vis $name:ident: $type:ty = $default:expr,)+) => {
        /// What one model takes.
        #[derive(Clone, Debug)]
        pub struct Model {
            /// The name that the rules were found by, in lower case: the id, or a rule's `like`.
            pub name: String,
            $($(#[doc = $doc])+ $visibility $name: $type,)+
        }

        /// One entry of the model table. It overrides only the fields that it names.
        #[derive(Clone, Debug, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct ModelRule {
            /// The model ids that this applies to: a glob, or a list of them.
            #[serde(rename = "match")]
            patterns: Patterns,
            /// The model behind an ARN or a deployment name, whose rules and prices then apply.
            pub(super) like: Option<String>,
            $($(#[doc = $doc])+ $name: Option<$type>,)+
        }

        impl Model {
            pub(super) fn unknown(name: String) -> Self {
                Self { name, $($name: $default,)+ }
            }

            pub(super) fn apply(&mut self, rule: &ModelRule) {
                $(if let Some(value) = &rule.$name {
                    self.$name.clone_from(value);
                })+
            }
        }
    };
}

model_fields! {
    /// Whose own name this is.
    pub vendor: Vendor = Vendor::Other,
    /// The Bedrock id for a vendor's own name. A `*` stands for that name.
    pub bedrock_id: Option<String> = None,
    /// Geographies with a Bedrock inference profile. If there are any, the bare id is refused.
    pub profiles: Vec<String> = Vec::new(),
    /// The path prefix on mantle.
    pub mantle_path: String = "/v1".into(),
    /// The regions in which mantle serves it; empty if not known.
    pub mantle_regions: Vec<String> = Vec::new(),
    /// The protocol to use on mantle.
    pub(crate) mantle_api: MantleApi = MantleApi::Chat,
    /// Shown in model lists. It is never used to refuse a prompt.
    pub context_window: u32 = 128_000,
    /// A larger output cap is lowered to this.
    pub max_output: Option<u32> = None,
    /// The output cap when the client gives none and the provider needs one.
    pub(crate) default_output: u32 = 32_000,
    /// The kinds of media that it reads.
    pub(crate) inputs: Vec<MediaKind> = vec![MediaKind::Image, MediaKind::Document, MediaKind::Audio, MediaKind::Video],
    /// The thinking settings that it takes, on the Messages and Gemini protocols.
    pub(crate) thinking: Option<Vec<ThinkingKind>> = None,
    /// The least and the largest thinking budget.
    pub(crate) budget_range: [u32; 2] = [1024, u32::MAX],
    /// It reasons unless told not to.
    pub(crate) thinks_by_default: bool = false,
    /// It leaves the text of its reasoning out unless asked for it.
    pub(crate) hides_thinking: bool = false,
    /// Its signed thinking is valid only after an unchanged prefix.
    pub(crate) binds_thinking: bool = false,
    /// The efforts that it takes. If unset, an effort is sent only when the client speaks the provider's protocol.
    pub(crate) efforts: Option<Vec<Effort>> = None,
    /// The beta that an effort needs.
    pub(crate) effort_beta: Option<String> = None,
    /// Converse's additional field for an effort: its name, and JSON in which `EFFORT` is replaced.
    pub(crate) effort_field: Option<[String; 2]> = None,
    /// Converse takes its unsigned reasoning back.
    pub(crate) replay_reasoning: bool = false,
    /// Each tool step must carry a thought signature.
    pub(crate) signed_calls: bool = false,
    /// Which of `temperature`, `top_p` and `top_k` it takes.
    pub(crate) sampling: Sampling = Sampling::All,
    /// How many stop sequences it takes. The proxy enforces the rest.
    pub(crate) max_stops: u32 = u32::MAX,
    /// Top-level fields that it refuses.
    pub(crate) refused: Vec<String> = Vec::new(),
    /// It takes a system prompt.
    pub(crate) system_prompt: bool = true,
    /// It takes system messages after the first turn.
    pub(crate) system_turns: bool = false,
    /// It continues a final assistant turn.
    pub(crate) prefill: bool = true,
    /// It can call tools.
    pub(crate) tools: bool = true,
    /// It takes a tool choice.
    pub(crate) tool_choice: bool = true,
    /// It can be made to call a tool.
    pub(crate) forced_calls: bool = true,
    /// Call ids must be nine letters and digits.
    pub(crate) short_call_ids: bool = false,
    /// Tool results must have a turn to themselves.
    pub(crate) results_alone: bool = false,
    /// Its tool results on Converse may hold media and a status.
    pub(crate) rich_results: bool = false,
    /// It has a JSON schema output format of its own.
    pub(crate) json_schema: bool = true,
    /// That format, and strict tools, work on Bedrock.
    pub(crate) bedrock_json_schema: bool = false,
    /// That format works beside tools.
    pub(crate) json_schema_with_tools: bool = true,
    /// It takes only Gemini's subset of OpenAPI, with no references.
    pub(crate) plain_schemas: bool = false,
    /// It takes cache markers.
    pub(crate) caching: bool = false,
    /// It takes cache markers on tools.
    pub(crate) cache_tools: bool = false,
    /// It takes the one-hour cache lifetime on Bedrock.
    pub(crate) cache_one_hour: bool = false,
    /// The top-level fields that InvokeModel takes.
    pub(crate) bedrock_fields: Vec<String> = Vec::new(),
    /// The fields inside tools, messages and settings that InvokeModel takes, beside the standard ones.
    pub(crate) bedrock_nested_fields: Vec<String> = Vec::new(),
    /// The betas that InvokeModel, mantle and Vertex take.
    pub(crate) bedrock_betas: Vec<String> = Vec::new(),
    /// Further betas that mantle and Vertex take.
    pub(crate) cloud_betas: Vec<String> = Vec::new(),
    /// Betas in those lists that this model refuses.
    pub(crate) refused_betas: Vec<String> = Vec::new(),
    /// Betas that those hosts spell differently.
    pub(crate) beta_renames: BTreeMap<String, String> = BTreeMap::new(),
    /// The beta that each field needs on those hosts.
    pub(crate) beta_fields: BTreeMap<String, String> = BTreeMap::new(),
    /// The types of tool, block and context edit that InvokeModel refuses.
    pub(crate) bedrock_refused: Vec<String> = Vec::new(),
    /// The types of tool and item that mantle's Responses refuses.
    pub(crate) mantle_refused: Vec<String> = Vec::new(),
}

impl Model {
    /// Bedrock's base id for this model, if it has one.
    pub fn bedrock_id(&self) -> Option<String> {
        let pattern = self.bedrock_id.as_deref().or((self.vendor == Vendor::Anthropic).then_some("anthropic.*"))?;
        Some(pattern.replace('*', &self.name))
    }
}

impl ModelRule {
    pub(super) fn matches(&self, name: &str) -> bool {
        match &self.patterns {
            Patterns::One(pattern) => matches_any(std::slice::from_ref(pattern), name),
            Patterns::Many(patterns) => matches_any(patterns, name),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "a glob, or a list of globs")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

/// The company whose own API knows a model by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    /// Claude.
    Anthropic,
    /// Gemini.
    Google,
    /// GPT and its kin, but not the open-weight models.
    OpenAi,
    /// Any other.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum MantleApi {
    Chat,
    Responses,
    Messages,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum ThinkingKind {
    Off,
    Budget,
    Adaptive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sampling {
    All,
    /// `temperature` or `top_p`, but not both.
    One,
    UnlessReasoning,
    None,
}
