//! Every rule, with the value that it has when no layer sets it.

use std::collections::BTreeMap;

use super::Globs;
use super::read::Read;
use super::settings::{Layer, rules};
use super::values::*;
use crate::Api;
use crate::conversation::{Effort, MediaKind};

const ALL_MEDIA: [MediaKind; 4] = [MediaKind::Image, MediaKind::Document, MediaKind::Audio, MediaKind::Video];

rules! {
    // Where it is served.

    /// This is the company whose own API knows the model by this name.
    vendor: Vendor = Vendor::Other,
    /// Requests go to the model through this API.
    api: Api = Api::Chat,
    /// Tolmach sends this id in place of the model's name.
    id: Option<String> = None,
    /// Tolmach sends this id to Bedrock in place of the vendor's own name. A `*` in it stands for that name.
    bedrock_id: Option<String> = None,
    /// These geographies have a Bedrock inference profile for the model. If any is listed, Tolmach never sends the bare
    /// id.
    profiles: Vec<String> = Vec::new(),
    /// Mantle serves the model under this path.
    mantle_path: String = "/v1".into(),
    /// Mantle serves the model in these regions. An empty list means that they are not known.
    mantle_regions: Vec<String> = Vec::new(),
    /// Requests go to the model through this API on mantle.
    mantle_api: Api = Api::Chat,
    /// The model can stream. If it cannot, Tolmach waits for the whole answer and then streams that to the client.
    streams: bool = true,
    /// The model takes embeddings calls in this format.
    embeddings: Option<EmbeddingsApi> = None,
    /// One embeddings call takes at most this many texts.
    embedding_batch: u32 = 1,
    /// The model can give embeddings in base64.
    base64_embeddings: bool = false,
    /// Tolmach passes requests for completions, images, audio, moderation and reranking to the model untranslated.
    relays_tasks: bool = false,
    /// The model takes calls that draw an image in this format, and not in OpenAI's.
    images: Option<ImagesApi> = None,
    /// On Bedrock, the model takes calls that rank documents in this format.
    rerank: Option<RerankApi> = None,

    // Limits.

    /// Model lists show this number of tokens as the context window. Tolmach never refuses a prompt because of it.
    context_window: u32 = 128_000,
    /// Tolmach lowers a larger cap on output tokens to this.
    max_output: Option<u32> = None,
    /// Tolmach raises a smaller cap on output tokens to this.
    min_output: u32 = 0,
    /// Tolmach sends this cap on output tokens when the client gives none and `default_cap` asks for one.
    default_output: u32 = 32_000,
    /// This decides when Tolmach sends `default_output`.
    default_cap: DefaultCap = DefaultCap::Never,
    /// On Chat, the model takes the output cap under these names. Put the preferred one first.
    cap_fields: Vec<String> = Vec::new(),

    // Fields.

    /// The model refuses these fields, so Tolmach leaves them out and tells the client.
    refused: Globs = Globs::default(),
    /// The model's protocol has no field for these settings.
    absent: Globs = Globs::default(),
    /// The model may not know these settings, so Tolmach sends them only when the client speaks the model's protocol.
    unproven: Globs = Globs::default(),
    /// These fields of OpenAI's other protocol (Chat or Responses) exist in the model's protocol too.
    shared_fields: Globs = Globs::default(),
    /// If this is set, the model takes only these top-level fields beside the standard ones.
    known_fields: Option<Globs> = None,
    /// If this is set, the model takes only these fields inside tools, messages and settings, beside the standard ones.
    known_nested_fields: Option<Globs> = None,
    /// Tolmach makes these changes to fields of each request's body.
    edits: Vec<Edit> = Vec::new(),
    /// Tolmach adds these fields to each request. Objects are merged with the client's, and other values replace the
    /// client's.
    body: Body = Body::default(),
    /// A repair never drops or changes these fields.
    protected: Globs = Globs::default(),
    /// Tolmach forwards these headers from the client to the provider.
    forwarded_headers: Globs = Globs::default(),
    /// This says which of `temperature`, `top_p` and `top_k` the model takes.
    sampling: Sampling = Sampling::All,
    /// Tolmach lowers a higher temperature to this.
    max_temperature: f64 = 2.0,
    /// The model takes at most this many stop sequences. Tolmach enforces the rest itself.
    max_stops: u32 = u32::MAX,
    /// The model takes a stop sequence of white space.
    blank_stops: bool = true,
    /// Tolmach sends a hash in place of a user id or cache key that is longer than this. If it is not set, a client
    /// that speaks the model's protocol may send any length.
    max_label: Option<u32> = None,
    /// A client of any protocol can ask for these service tiers.
    service_tiers: Globs = Globs::default(),
    /// A client that speaks the model's protocol can ask for these service tiers as well.
    own_service_tiers: Globs = Globs::default(),
    /// Tolmach sends the service tier in this header, and not in the body.
    service_tier_header: Option<String> = None,
    /// This says where in a request the model takes the `bedrock_*` options.
    bedrock_options: BedrockOptions = BedrockOptions::None,

    // Reasoning.

    /// This kind of setting controls the model's reasoning.
    reasoning_control: ReasoningControl = ReasoningControl::Effort,
    /// On the Messages and Gemini protocols, the model takes these thinking modes.
    thinking: Option<Vec<ThinkingKind>> = None,
    /// These are the smallest and the largest thinking budget, in tokens.
    budget_range: [u32; 2] = [1024, u32::MAX],
    /// The model reasons unless told not to.
    thinks_by_default: bool = false,
    /// The model leaves the text of its reasoning out unless asked for it.
    hides_thinking: bool = false,
    /// The model's signed thinking is valid only if everything before it in the prompt is unchanged.
    binds_thinking: bool = false,
    /// The model takes these reasoning efforts. If this is not set, Tolmach sends an effort only when the client speaks
    /// the model's protocol.
    efforts: Option<Vec<Effort>> = None,
    /// The model refuses these efforts, whatever `efforts` says.
    refused_efforts: Vec<Effort> = Vec::new(),
    /// Tolmach adds this beta flag to a request that has an effort.
    effort_beta: Option<String> = None,
    /// On Converse, the effort goes in this additional field. Give the field's name, and then JSON in which the effort
    /// replaces the word `EFFORT`.
    effort_field: Option<[String; 2]> = None,
    /// These fields switch the model's reasoning on, where an effort does not.
    thinking_on: Body = Body::default(),
    /// These fields switch the model's reasoning off, where an effort does not.
    thinking_off: Body = Body::default(),
    /// The model takes its earlier reasoning back even when that has no signature.
    replay_reasoning: bool = false,
    /// This says where an earlier turn's reasoning goes on Chat.
    reasoning_field: ReasoningField = ReasoningField::AsGiven,
    /// While the model reasons, each earlier turn with tool calls needs the field that `reasoning_field` names, even if
    /// it is empty.
    calls_need_reasoning: bool = false,
    /// An earlier turn may hold only one `thinking` part, on Chat.
    one_thinking_part: bool = false,
    /// The model's answer may open with reasoning between `<think>` and `</think>`.
    think_tags: bool = false,
    /// Each earlier step with tool calls must carry a thought signature, as Gemini asks.
    signed_calls: bool = false,
    /// The provider keeps items by id, and takes encrypted reasoning back only for the account that made it.
    stores_items: bool = false,
    /// Each earlier answer in the history says whether it was commentary or final.
    phases: bool = false,

    // Turns.

    /// The model takes a system prompt.
    system_prompt: bool = true,
    /// The model takes system messages after the first. If this is not set, they stay system messages only when the
    /// client speaks the model's protocol.
    system_turns: Option<bool> = None,
    /// The model takes a later system message only between a user's turn and its own.
    system_before_reply: bool = false,
    /// The model takes `instructions` beside `previous_response_id`. If it does not, they go as a system message.
    instructions_in_chains: bool = true,
    /// The model takes the role `developer`.
    developer_role: bool = true,
    /// The model keeps Claude Code's billing line out of the cached prefix.
    billing_line: bool = false,
    /// Roles must alternate, and no turn or text may be blank.
    strict_turns: bool = false,
    /// The first turn must be the user's.
    user_first: bool = false,
    /// A message's content must be a string wherever it can be one, and never null.
    string_content: bool = false,
    /// The model continues an assistant turn that ends the request (a prefill).
    prefill: bool = true,
    /// With one of these fields, a client makes the model continue a prefill even when `prefill` is false.
    prefill_fields: Globs = Globs::default(),
    /// A final assistant turn may not end in white space.
    trimmed_prefill: bool = false,
    /// The model refuses these types of tool, block, item and context edit, although its protocol has them.
    refused_types: Globs = Globs::default(),
    /// The model knows the ids of its vendor's uploaded files.
    file_ids: bool = true,

    // Tools.

    /// The model can call tools.
    tools: bool = true,
    /// The model takes a tool choice.
    tool_choice: bool = true,
    /// The model can be made to call a tool.
    forced_calls: bool = true,
    /// The model can be made to call a tool while it reasons.
    forced_while_reasoning: bool = true,
    /// The model can be told which tool to call. If it cannot, Tolmach offers it that tool alone.
    named_choice: bool = true,
    /// The model can be offered tools and told to call none.
    none_choice: bool = true,
    /// The model refuses a tool choice in a request that has no tools.
    choice_needs_tools: bool = true,
    /// The model refuses earlier calls and results in a request that has no tools.
    history_needs_tools: bool = false,
    /// The model refuses two tools of one name.
    unique_tools: bool = false,
    /// Each tool needs a description and a schema.
    full_tools: bool = false,
    /// The model takes its own protocol's namespaces, custom tools and tools that the history declares.
    native_tools: bool = true,
    /// This is the longest tool name that the model takes from a client that speaks its protocol. If it is not set,
    /// Tolmach does not check those names.
    max_tool_name: Option<u32> = None,
    /// A tool's name may hold a hyphen.
    hyphens_in_names: bool = true,
    /// A tool's name may start with a digit.
    leading_digits: bool = true,
    /// A tool's top-level properties need names of up to 64 letters, digits and `_.-`.
    plain_properties: bool = false,
    /// The model takes ids on calls.
    call_ids: bool = true,
    /// The model pairs calls and results by name and order.
    pairs_by_order: bool = false,
    /// This is the longest call id that the model takes. If it is not set, a client that speaks the model's protocol
    /// may send any length, and other clients' ids are kept to 40 characters.
    max_call_id: Option<u32> = None,
    /// Call ids must be letters, digits, `_` and `-`.
    plain_call_ids: bool = false,
    /// Call ids must be nine letters and digits.
    short_call_ids: bool = false,
    /// Call ids must read `functions.NAME:NUMBER`.
    numbered_call_ids: bool = false,
    /// Tool results must have a turn to themselves, and an assistant's turn must follow it.
    results_alone: bool = false,
    /// Tool results must have a turn to themselves, but a user's turn may follow it.
    results_apart: bool = false,
    /// A tool result may hold these media types. Tolmach moves other media to after the result.
    result_media: Globs = Globs::default(),
    /// A tool result can say that it failed.
    result_status: bool = false,

    // Web search.

    /// The model runs web searches itself. If this is not set, Tolmach sends a search tool only when the client speaks
    /// the model's protocol.
    search: Option<bool> = None,
    /// The model can search in a request that has functions or a JSON format too.
    search_with_tools: bool = true,
    /// A tool choice can make the model search, or keep it from searching.
    forced_search: bool = false,
    /// The model's search takes these options, out of `allowed_domains`, `blocked_domains`, `max_uses`,
    /// `user_location`, `search_context_size` and `external_web_access`.
    search_options: Globs = Globs::default(),
    /// The model is asked to search by `web_search_options`, and not by a tool.
    search_in_options: bool = false,
    /// The model's search reads no live pages, unless a client that speaks its protocol asks for them.
    search_offline: bool = false,
    /// The model takes back the encrypted results of its earlier searches.
    search_traces: bool = false,
    /// The model takes an earlier search as a query and a list of addresses, whoever ran it.
    search_items: bool = false,

    // Schemas and structured output.

    /// The model has a JSON mode, in which it answers with any JSON object.
    json_mode: bool = false,
    /// JSON mode works in a request that has a search tool.
    json_mode_with_search: bool = true,
    /// JSON mode needs the word JSON in the prompt.
    json_mode_needs_word: bool = false,
    /// The model has an output format of its own that follows a JSON schema.
    json_schema: bool = true,
    /// The JSON schema format works in a request that has tools.
    json_schema_with_tools: bool = true,
    /// The JSON schema format needs an object at the schema's root.
    object_formats: bool = false,
    /// The JSON schema format takes a description.
    format_description: bool = false,
    /// This says what the model's strict mode asks of a schema.
    strictness: Strictness = Strictness::None,
    /// The model is known to refuse a strict schema that falls short of `strictness`. Otherwise a client that speaks
    /// its protocol may send any.
    checks_strict: bool = false,
    /// The model takes strict tools.
    strict_tools: bool = true,
    /// A tool is strict unless it says otherwise.
    strict_by_default: bool = false,
    /// One request may have at most this many strict tools, and this many optional properties among them.
    strict_limits: [u32; 2] = [u32::MAX; 2],
    /// In one request, at most this many properties of strict tools may have several types.
    max_strict_unions: u32 = u32::MAX,
    /// The model's strict mode takes these string formats.
    strict_formats: Globs = Globs::default(),
    /// The model's strict mode refuses these schema keywords.
    strict_refused: Vec<String> = Vec::new(),
    /// The model's strict mode refuses a `pattern` that holds any of these texts.
    strict_refused_in_patterns: Vec<String> = Vec::new(),
    /// The model refuses these keywords in any schema, so Tolmach moves them into the description. Write each alone or
    /// as `keyword=value`.
    refused_keywords: Vec<String> = Vec::new(),
    /// The model refuses any `pattern` that holds one of these texts.
    refused_in_patterns: Vec<String> = Vec::new(),
    /// Tolmach rewrites the model's schemas in these ways.
    schema_fixes: Vec<SchemaFix> = Vec::new(),
    /// The model takes only Gemini's subset of OpenAPI, with no references.
    plain_schemas: bool = false,

    // Media.

    /// The model reads these kinds of media.
    inputs: Vec<MediaKind> = ALL_MEDIA.into(),
    /// The model's protocol carries these media types.
    media_types: Globs = Globs::default(),
    /// The provider fetches these kinds of media from a web address itself.
    url_inputs: Vec<MediaKind> = ALL_MEDIA.into(),
    /// The provider reads a file from its own cloud if the file's address starts with one of these texts, such as
    /// `s3://`.
    storage_urls: Vec<String> = Vec::new(),
    /// This says how Tolmach sends a text file to the model.
    text_files: TextFiles = TextFiles::Inline,
    /// This says whether the model needs a name for each document.
    document_names: DocumentNames = DocumentNames::Optional,
    /// The model cites the documents and search results of a request that asks it to.
    citations: bool = false,
    /// A document needs text beside it.
    documents_need_text: bool = false,
    /// An image's side may have at most this many pixels. Tolmach replaces a larger image in the history with a note.
    max_image_side: Option<u32> = None,
    /// When a request has more images than the first number, an image's side may have at most the second number of
    /// pixels.
    many_images: [u32; 2] = [u32::MAX; 2],
    /// An image may have at most this many bytes, counted in base64.
    max_image_bytes: Option<u32> = None,
    /// The model takes an image's level of detail.
    image_detail: bool = false,
    /// An assistant's turn may hold media.
    assistant_media: bool = false,

    // Caching.

    /// The model takes prompt cache markers. If this is not set, they stay only when the client speaks the model's
    /// protocol.
    caching: Option<bool> = None,
    /// The model takes cache markers on tools.
    cache_tools: bool = false,
    /// The model takes cache markers on calls.
    cache_calls: bool = true,
    /// The model takes cache markers only after text.
    cache_text_only: bool = false,
    /// The model takes a cache marker on the request as a whole.
    cache_request: bool = true,
    /// The model takes the one-hour cache lifetime.
    cache_one_hour: bool = true,

    /// The model's count of input tokens includes the cached ones, although its protocol counts them apart.
    input_includes_cache: bool = false,

    // The report.

    /// Tolmach does not tell the client when it drops these fields and beta flags, since the model's answer is the same
    /// without them.
    unreported: Globs = Globs::default(),

    // Claude's betas.

    /// If this is set, the model takes only these `anthropic-beta` flags.
    betas: Option<Globs> = None,
    /// The model refuses these beta flags, whatever `betas` says.
    refused_betas: Globs = Globs::default(),
    /// The host spells these beta flags differently. Each key is the client's spelling, and its value is the host's.
    beta_renames: BTreeMap<String, String> = BTreeMap::new(),
    /// On this host, each of these fields needs the beta flag that is given as its value.
    beta_fields: BTreeMap<String, String> = BTreeMap::new(),
    /// The model refuses the beta flag of each of these fields in a request that lacks the field.
    paired_fields: Vec<String> = Vec::new(),
    /// Without this beta flag, the provider holds back a tool's input until it is whole.
    tool_streaming_beta: Option<String> = None,
    /// Tolmach adds this beta flag when the model's name ends in `[1m]`.
    long_context_beta: Option<String> = None,
    /// Tolmach sends this beta flag with a search tool, whatever `betas` says. A token count goes without it.
    search_beta: Option<String> = None,

    // Settings for one host, which a rule can give without `on`.

    /// On Converse, the model's tool results may hold media and a status.
    rich_results: bool = false,
    /// The model's JSON schema format and strict tools work on Bedrock.
    bedrock_json_schema: bool = false,
    /// This is the value of `known_fields` on InvokeModel.
    bedrock_fields: Globs = Globs::default(),
    /// This is the value of `known_nested_fields` on InvokeModel.
    bedrock_nested_fields: Globs = Globs::default(),
    /// This is the value of `betas` on InvokeModel, mantle and Vertex AI.
    bedrock_betas: Globs = Globs::default(),
    /// Mantle and Vertex AI take these beta flags as well as those in `bedrock_betas`.
    cloud_betas: Globs = Globs::default(),
    /// This is the value of `refused_types` on InvokeModel.
    bedrock_refused: Globs = Globs::default(),
    /// This is the value of `refused_types` on mantle's Responses API.
    mantle_refused: Globs = Globs::default(),
}

impl Setting {
    /// Zero is often meant as "no limit", and would here leave room for nothing.
    fn checked(self) -> Result<Self, &'static str> {
        match self {
            Self::context_window(0)
            | Self::max_output(Some(0))
            | Self::default_output(0)
            | Self::embedding_batch(0) => Err("expected a number above zero"),
            _ => Ok(self),
        }
    }
}
