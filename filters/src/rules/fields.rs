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

    /// Whose own name this is.
    vendor: Vendor = Vendor::Other,
    /// The form that requests take.
    api: Api = Api::Chat,
    /// The id to send in place of the model's name.
    id: Option<String> = None,
    /// The Bedrock id for a vendor's own name. A `*` stands for that name.
    bedrock_id: Option<String> = None,
    /// Geographies with a Bedrock inference profile. If there are any, the bare id is not sent.
    profiles: Vec<String> = Vec::new(),
    /// The path prefix on mantle.
    mantle_path: String = "/v1".into(),
    /// The regions in which mantle serves it; empty if not known.
    mantle_regions: Vec<String> = Vec::new(),
    /// The form that requests take on mantle.
    mantle_api: Api = Api::Chat,
    /// It can stream. If not, its whole answer is streamed to the client.
    streams: bool = true,
    /// The form of its embeddings call.
    embeddings: Option<EmbeddingsApi> = None,
    /// How many texts one embeddings call takes.
    embedding_batch: u32 = 1,
    /// It can give embeddings in base64.
    base64_embeddings: bool = false,
    /// Requests for completions, images, audio, moderation and reranking go to it as they are.
    relays_tasks: bool = false,
    /// The form of its call that draws an image, if that is not OpenAI's.
    images: Option<ImagesApi> = None,
    /// The form of its call that ranks documents, on Bedrock.
    rerank: Option<RerankApi> = None,

    // Limits.

    /// Shown in model lists. It is never used to refuse a prompt.
    context_window: u32 = 128_000,
    /// A larger output cap is lowered to this.
    max_output: Option<u32> = None,
    /// A smaller output cap is raised to this.
    min_output: u32 = 0,
    /// The output cap when the client gives none and the provider needs one.
    default_output: u32 = 32_000,
    /// When `default_output` is sent.
    default_cap: DefaultCap = DefaultCap::Never,
    /// Chat's names for the output cap that it takes, the preferred one first.
    cap_fields: Vec<String> = Vec::new(),

    // Fields.

    /// Fields that it refuses.
    refused: Globs = Globs::default(),
    /// Settings that its protocol has no field for.
    absent: Globs = Globs::default(),
    /// Settings that it may not know, which are sent only when the client speaks its protocol.
    unproven: Globs = Globs::default(),
    /// Fields of OpenAI's other protocol that this one has too.
    shared_fields: Globs = Globs::default(),
    /// If set, the only top-level fields that it takes beside the standard ones.
    known_fields: Option<Globs> = None,
    /// If set, the only fields inside tools, messages and settings that it takes beside the standard ones.
    known_nested_fields: Option<Globs> = None,
    /// Changes to fields of the body, by path.
    edits: Vec<Edit> = Vec::new(),
    /// Fields to add to each request. They replace the client's.
    body: Body = Body::default(),
    /// Fields that a repair must leave as they are.
    protected: Globs = Globs::default(),
    /// The client's headers that go upstream.
    forwarded_headers: Globs = Globs::default(),
    /// Which of `temperature`, `top_p` and `top_k` it takes.
    sampling: Sampling = Sampling::All,
    /// A higher temperature is lowered to this.
    max_temperature: f64 = 2.0,
    /// How many stop sequences it takes. The proxy enforces the rest.
    max_stops: u32 = u32::MAX,
    /// It takes a stop sequence of white space.
    blank_stops: bool = true,
    /// A longer user id or cache key is sent as a digest. If unset, a client of its own protocol may send any.
    max_label: Option<u32> = None,
    /// The service tiers that a client of any protocol can ask for.
    service_tiers: Globs = Globs::default(),
    /// The further ones that a client of its own protocol can ask for.
    own_service_tiers: Globs = Globs::default(),
    /// The header that carries the service tier, if the body does not.
    service_tier_header: Option<String> = None,
    /// Where it takes the `bedrock_*` options.
    bedrock_options: BedrockOptions = BedrockOptions::None,

    // Reasoning.

    /// The kind of setting that controls its reasoning.
    reasoning_control: ReasoningControl = ReasoningControl::Effort,
    /// The thinking settings that it takes, on the Messages and Gemini protocols.
    thinking: Option<Vec<ThinkingKind>> = None,
    /// The least and the largest thinking budget.
    budget_range: [u32; 2] = [1024, u32::MAX],
    /// It reasons unless told not to.
    thinks_by_default: bool = false,
    /// It leaves the text of its reasoning out unless asked for it.
    hides_thinking: bool = false,
    /// Its signed thinking is valid only after an unchanged prefix.
    binds_thinking: bool = false,
    /// The efforts that it takes. If unset, an effort is sent only when the client speaks the provider's protocol.
    efforts: Option<Vec<Effort>> = None,
    /// Efforts that it refuses, whatever `efforts` says.
    refused_efforts: Vec<Effort> = Vec::new(),
    /// The beta that an effort needs.
    effort_beta: Option<String> = None,
    /// Converse's additional field for an effort: its name, and JSON in which `EFFORT` is replaced.
    effort_field: Option<[String; 2]> = None,
    /// The fields that switch its reasoning on, where an effort does not.
    thinking_on: Body = Body::default(),
    /// The fields that switch its reasoning off, where an effort does not.
    thinking_off: Body = Body::default(),
    /// It takes its unsigned reasoning back.
    replay_reasoning: bool = false,
    /// Where an earlier turn's reasoning goes, on Chat.
    reasoning_field: ReasoningField = ReasoningField::AsGiven,
    /// While it reasons, each earlier turn with calls needs that field, if only an empty one.
    calls_need_reasoning: bool = false,
    /// An earlier turn may hold only one `thinking` part, on Chat.
    one_thinking_part: bool = false,
    /// Its answer may open with reasoning between `<think>` and `</think>`.
    think_tags: bool = false,
    /// Each tool step must carry a thought signature.
    signed_calls: bool = false,
    /// The provider keeps items by id, and takes encrypted reasoning back only for the account that made it.
    stores_items: bool = false,
    /// An earlier answer says whether it was commentary or final.
    phases: bool = false,

    // Turns.

    /// It takes a system prompt.
    system_prompt: bool = true,
    /// It takes system messages after the first. If unset, they stay only when the client speaks its protocol.
    system_turns: Option<bool> = None,
    /// It takes a later system message only between a user's turn and its own.
    system_before_reply: bool = false,
    /// It takes `instructions` beside `previous_response_id`. If not, they go as a system message.
    instructions_in_chains: bool = true,
    /// It takes the role `developer`.
    developer_role: bool = true,
    /// It keeps Claude Code's billing line out of the cached prefix.
    billing_line: bool = false,
    /// Roles must alternate, and no turn or text may be blank.
    strict_turns: bool = false,
    /// The first turn must be the user's.
    user_first: bool = false,
    /// A message's content must be a string wherever it can be one, and never null.
    string_content: bool = false,
    /// It continues a final assistant turn.
    prefill: bool = true,
    /// Fields with which a client makes it do so all the same.
    prefill_fields: Globs = Globs::default(),
    /// A final assistant turn may not end in white space.
    trimmed_prefill: bool = false,
    /// The types of tool, block, item and context edit of its own protocol that it refuses.
    refused_types: Globs = Globs::default(),
    /// It knows the ids of its vendor's uploaded files.
    file_ids: bool = true,

    // Tools.

    /// It can call tools.
    tools: bool = true,
    /// It takes a tool choice.
    tool_choice: bool = true,
    /// It can be made to call a tool.
    forced_calls: bool = true,
    /// It can be made to while it reasons.
    forced_while_reasoning: bool = true,
    /// It can be told which tool to call. If not, it is offered that one alone.
    named_choice: bool = true,
    /// It can be offered tools and told to call none.
    none_choice: bool = true,
    /// It refuses a tool choice with no tools.
    choice_needs_tools: bool = true,
    /// It refuses earlier calls and results with no tools.
    history_needs_tools: bool = false,
    /// It refuses two tools of one name.
    unique_tools: bool = false,
    /// Each tool needs a description and a schema.
    full_tools: bool = false,
    /// It takes its own protocol's namespaces, custom tools and tools that the history declares.
    native_tools: bool = true,
    /// The longest name of a tool that a client of its own protocol chose. If unset, those names are not checked.
    max_tool_name: Option<u32> = None,
    /// A tool's name may hold a hyphen.
    hyphens_in_names: bool = true,
    /// A tool's name may start with a digit.
    leading_digits: bool = true,
    /// A tool's top-level properties need names of up to 64 letters, digits and `_.-`.
    plain_properties: bool = false,
    /// It takes ids on calls.
    call_ids: bool = true,
    /// It pairs calls and results by name and order.
    pairs_by_order: bool = false,
    /// The longest call id. If unset, a client of its own protocol may send any, and others 40 characters.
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
    /// The media types that a tool result may hold. Others follow it.
    result_media: Globs = Globs::default(),
    /// A tool result can say that it failed.
    result_status: bool = false,

    // Web search.

    /// It runs web searches itself. If unset, a search tool is sent only when the client speaks its protocol.
    search: Option<bool> = None,
    /// It can search in a request that has functions or a JSON format too.
    search_with_tools: bool = true,
    /// A tool choice can make it search, or keep it from searching.
    forced_search: bool = false,
    /// The options that its search takes, of `allowed_domains`, `blocked_domains`, `max_uses`, `user_location`,
    /// `search_context_size` and `external_web_access`.
    search_options: Globs = Globs::default(),
    /// It is asked to search by `web_search_options`, and not by a tool.
    search_in_options: bool = false,
    /// Its search reads no live pages, unless a client of its own protocol asks for them.
    search_offline: bool = false,
    /// It takes back the encrypted results of its earlier searches.
    search_traces: bool = false,
    /// It takes an earlier search as a query and a list of addresses, whoever ran it.
    search_items: bool = false,

    // Schemas and structured output.

    /// It has a mode in which it answers with any JSON object.
    json_mode: bool = false,
    /// That mode works in a request that has a search tool.
    json_mode_with_search: bool = true,
    /// That mode needs the word JSON in the prompt.
    json_mode_needs_word: bool = false,
    /// It has a JSON schema output format of its own.
    json_schema: bool = true,
    /// That format works beside tools.
    json_schema_with_tools: bool = true,
    /// That format needs an object at its root.
    object_formats: bool = false,
    /// That format has a description.
    format_description: bool = false,
    /// What its strict mode asks of a schema.
    strictness: Strictness = Strictness::None,
    /// It is known to refuse a schema that falls short of that. If not, a client of its own protocol may send any.
    checks_strict: bool = false,
    /// It takes strict tools.
    strict_tools: bool = true,
    /// A tool that does not say is strict.
    strict_by_default: bool = false,
    /// For one request: the most strict tools, and the most optional properties among them.
    strict_limits: [u32; 2] = [u32::MAX; 2],
    /// For one request: the most properties of strict tools that have several types.
    max_strict_unions: u32 = u32::MAX,
    /// The string formats that its strict mode takes.
    strict_formats: Globs = Globs::default(),
    /// Keywords that its strict mode refuses.
    strict_refused: Vec<String> = Vec::new(),
    /// Text that its strict mode refuses in a `pattern`.
    strict_refused_in_patterns: Vec<String> = Vec::new(),
    /// Keywords that it refuses in any schema, alone or as `keyword=value`. They move into the description.
    refused_keywords: Vec<String> = Vec::new(),
    /// Text that it refuses in any `pattern`.
    refused_in_patterns: Vec<String> = Vec::new(),
    /// Rewrites that its schemas need.
    schema_fixes: Vec<SchemaFix> = Vec::new(),
    /// It takes only Gemini's subset of OpenAPI, with no references.
    plain_schemas: bool = false,

    // Media.

    /// The kinds of media that it reads.
    inputs: Vec<MediaKind> = ALL_MEDIA.into(),
    /// The media types that its protocol carries.
    media_types: Globs = Globs::default(),
    /// The kinds of media that it fetches from a web address itself.
    url_inputs: Vec<MediaKind> = ALL_MEDIA.into(),
    /// How the addresses start of files that it reads from its own cloud.
    storage_urls: Vec<String> = Vec::new(),
    /// How it takes a text file.
    text_files: TextFiles = TextFiles::Inline,
    /// What it needs of a document's name.
    document_names: DocumentNames = DocumentNames::Optional,
    /// It cites the documents and search results of a request that asks it to.
    citations: bool = false,
    /// A document needs text beside it.
    documents_need_text: bool = false,
    /// The most pixels of an image's side. A larger image in the history becomes a note.
    max_image_side: Option<u32> = None,
    /// With more than so many images in a request, the most pixels of a side.
    many_images: [u32; 2] = [u32::MAX; 2],
    /// The most bytes of an image, in base64.
    max_image_bytes: Option<u32> = None,
    /// It takes an image's level of detail.
    image_detail: bool = false,
    /// An assistant's turn may hold media.
    assistant_media: bool = false,

    // Caching.

    /// It takes cache markers. If unset, they stay only when the client speaks its protocol.
    caching: Option<bool> = None,
    /// It takes cache markers on tools.
    cache_tools: bool = false,
    /// It takes cache markers on calls.
    cache_calls: bool = true,
    /// It takes cache markers only after text.
    cache_text_only: bool = false,
    /// It takes a cache marker on the request as a whole.
    cache_request: bool = true,
    /// It takes the one-hour cache lifetime.
    cache_one_hour: bool = true,

    /// Its count of input tokens includes those of the cache, against its protocol.
    input_includes_cache: bool = false,

    // The report.

    /// Fields and betas that are not reported when they are dropped, since the model's answer is the same without them.
    unreported: Globs = Globs::default(),

    // Claude's betas.

    /// If set, the only betas that it takes.
    betas: Option<Globs> = None,
    /// Betas that it refuses, whatever `betas` says.
    refused_betas: Globs = Globs::default(),
    /// Betas that this host spells differently.
    beta_renames: BTreeMap<String, String> = BTreeMap::new(),
    /// The beta that each field needs on this host.
    beta_fields: BTreeMap<String, String> = BTreeMap::new(),
    /// Fields whose beta it refuses without them.
    paired_fields: Vec<String> = Vec::new(),
    /// The beta without which a tool's input is held back until it is whole.
    tool_streaming_beta: Option<String> = None,
    /// The beta that a name ending in `[1m]` asks for.
    long_context_beta: Option<String> = None,
    /// The beta that goes with a search tool, whatever `betas` says. A token count goes without it.
    search_beta: Option<String> = None,

    // Settings for one host, which a rule can give without `on`.

    /// Its tool results on Converse may hold media and a status.
    rich_results: bool = false,
    /// Its JSON schema format, and strict tools, work on Bedrock.
    bedrock_json_schema: bool = false,
    /// `known_fields`, on InvokeModel.
    bedrock_fields: Globs = Globs::default(),
    /// `known_nested_fields`, on InvokeModel.
    bedrock_nested_fields: Globs = Globs::default(),
    /// `betas`, on InvokeModel, mantle and Vertex.
    bedrock_betas: Globs = Globs::default(),
    /// Further betas that mantle and Vertex take.
    cloud_betas: Globs = Globs::default(),
    /// `refused_types`, on InvokeModel.
    bedrock_refused: Globs = Globs::default(),
    /// `refused_types`, on mantle's Responses.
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
