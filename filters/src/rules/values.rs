//! The values that rules take, beside numbers, switches and lists.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::digest;
use crate::json::Json;

/// The members of a request that hold the conversation and its tools, in any protocol.
pub(crate) const PROMPT_KEYS: [&str; 8] =
    ["messages", "input", "contents", "system", "instructions", "systemInstruction", "tools", "toolConfig"];

/// Declares enums that a rule writes as one word.
macro_rules! words {
    ($($(#[$about:meta])* $visibility:vis enum $name:ident $variants:tt)+) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema, serde::Serialize))]
        #[serde(rename_all = "snake_case")]
        $visibility enum $name $variants
    )+};
}

words! {
    /// The company whose own API knows a model by its name.
    #[non_exhaustive]
    pub enum Vendor {
        /// Anthropic makes Claude.
        Anthropic,
        /// Google makes Gemini.
        Google,
        /// OpenAI makes GPT and its kin. Its open-weight models do not count.
        #[serde(rename = "openai")]
        OpenAi,
        /// Any other company makes the model.
        Other,
    }

    pub(crate) enum ThinkingKind {
        Off,
        Budget,
        Adaptive,
    }

    pub(crate) enum ReasoningControl {
        /// It takes a mode or a budget, with an effort beside it.
        Thinking,
        /// It takes a level or a budget, but not both.
        Level,
        /// It takes an effort.
        Effort,
    }

    pub(crate) enum ReasoningField {
        /// It goes under the name that it came with.
        AsGiven,
        ReasoningContent,
        Reasoning,
        /// It goes between `<think>` and `</think>`, ahead of the text.
        Tags,
        None,
    }

    pub(crate) enum Sampling {
        All,
        /// It takes `temperature` or `top_p`, but not both.
        One,
        /// It takes them only while it does not reason.
        UnlessReasoning,
        None,
    }

    pub(crate) enum DefaultCap {
        Always,
        /// It is sent only if `max_output` is known.
        IfKnown,
        Never,
    }

    pub(crate) enum TextFiles {
        /// It goes as part of the message's text.
        Inline,
        /// It goes as a document that holds text.
        Text,
        /// It goes as a file in base64.
        File,
    }

    pub(crate) enum DocumentNames {
        None,
        Optional,
        Required,
        /// Each document needs a name of its own, made of letters and digits.
        Unique,
    }

    pub(crate) enum Strictness {
        None,
        /// Each object is closed, and each property required.
        AllRequired,
        /// Each object is closed, and there are no bounds or recursion.
        Grammar,
        /// One switch makes all of a request's tools strict.
        Mode,
    }

    pub(crate) enum SchemaFix {
        /// The root becomes a plain object.
        ObjectRoot,
        /// Every object gets `properties`.
        Properties,
        /// Every array gets one schema as its `items`.
        Items,
        /// Every schema gets a `type`.
        Types,
        /// A list of types becomes `anyOf`.
        TypeLists,
        /// A `type` beside `$ref` or `anyOf` is left out.
        LoneTypes,
        /// Everything beside `$ref` is left out.
        LoneRefs,
        /// Each `$ref` is replaced with the schema that it names.
        InlineRefs,
        /// Only properties that exist stay in `required`.
        Required,
        /// Every object gets `required`.
        RequiredLists,
        /// Each `oneOf` becomes `anyOf`.
        AnyOf,
        /// An enum moves into the description unless all of its values are non-empty strings.
        StringEnums,
        /// The forms of older drafts are rewritten, and keywords that are null or of the wrong type are left out.
        Draft2020,
    }

    pub(crate) enum EmbeddingsApi {
        #[serde(rename = "openai")]
        OpenAi,
        Titan,
        Cohere,
        Nova,
        /// This is Google's `batchEmbedContents`.
        Batch,
        /// This is Vertex AI's `predict`.
        Predict,
        /// This is Vertex AI's `embedContent`.
        Content,
    }

    pub(crate) enum ImagesApi {
        /// This is Google's `generateContent`.
        Gemini,
        /// This is the format of Titan Image Generator and Nova Canvas.
        Amazon,
        Stability,
    }

    pub(crate) enum RerankApi {
        Amazon,
        Cohere,
    }

    pub(crate) enum BedrockOptions {
        None,
        Headers,
        Body,
    }
}

/// Fields to add to a request's body. It is read from a table, by serde.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "Map<String, Value>")]
pub struct Body(
    /// An object's JSON text for each layer that added some.
    pub(crate) Vec<Arc<str>>,
);

impl TryFrom<Map<String, Value>> for Body {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        let is_reserved =
            |key: &&String| PROMPT_KEYS.contains(&key.as_str()) || ["model", "stream"].contains(&key.as_str());
        match fields.keys().find(is_reserved) {
            Some(key) => Err(format!("`{key}` comes from the client's request, and cannot be set here")),
            None if fields.is_empty() => Ok(Self::default()),
            None => Ok(Self(vec![Value::Object(fields).to_string().into()])),
        }
    }
}

/// An edit changes one field of the body that goes to the provider. With no `to`, `rename`, `least` or `most`, it
/// leaves the field out.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    /// This is the field's path, such as `seed` or `messages.*.name`, where `*` is any position in a list.
    pub field: String,
    /// The edit applies only when the field has this value.
    pub value: Option<String>,
    /// Tolmach sends this value in place of the client's.
    pub to: Option<Value>,
    /// Tolmach sends the field under this name.
    pub rename: Option<String>,
    /// Tolmach raises a smaller number to this.
    pub least: Option<f64>,
    /// Tolmach lowers a larger number to this.
    pub most: Option<f64>,
}

/// How a rule names a value: a short word or number as it is, and anything else by a digest, as rules get logged.
pub(crate) fn value_name(value: Json<'_>) -> String {
    let bare = value.raw().trim_matches('"');
    let is_word = bare.len() <= 24 && bare.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_word { bare.to_owned() } else { format!("#{}", digest::token(&[value.raw()], 16)) }
}
