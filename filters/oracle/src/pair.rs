//! The clients and the targets, and calls to the translator for any two.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use http::{HeaderMap, Method};
use tolmach_filters::{
    Context, Endpoint, Error, Host, Incoming, ModelTable, Protocol, Recall, ReplyTranslator, Target, Translation,
};

pub const CLIENTS: [Protocol; 6] = Protocol::ALL;

pub static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| targets(&ModelTable::default()));

/// The first six are one for each upstream form. The rest have quirks.
pub fn targets(table: &ModelTable) -> Vec<Target> {
    let target = |host, id| Target::new(host, id, table.lookup(id));
    let compatible = |id| target(Host::OpenAiChat, id).compatible_server();
    vec![
        target(Host::Bedrock, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        target(Host::Bedrock, "us.amazon.nova-pro-v1:0"),
        target(Host::Gemini, "gemini-3-flash-preview"),
        target(Host::OpenAiResponses, "gpt-5.5"),
        target(Host::OpenAiChat, "gpt-4o"),
        target(Host::Anthropic, "claude-sonnet-4-5"),
        target(Host::Bedrock, "us.anthropic.claude-opus-5-5"),
        target(Host::Anthropic, "claude-sonnet-5-5"),
        target(Host::Vertex, "claude-opus-4-7"),
        target(Host::Vertex, "gemini-2.5-pro"),
        target(Host::Mantle, "openai.gpt-5.5"),
        target(Host::Bedrock, "us.meta.llama4-maverick-17b-instruct-v1:0"),
        target(Host::Bedrock, "us.deepseek.r1-v1:0"),
        target(Host::Bedrock, "qwen.qwen3-32b-v1:0"),
        compatible("mistral-large-latest"),
        compatible("deepseek-reasoner"),
    ]
}

pub fn target(host: Host, id: &str) -> Target {
    Target::new(host, id, ModelTable::default().lookup(id))
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub client: Protocol,
    pub target: &'static Target,
}

impl Pair {
    /// Each client with each upstream form.
    pub fn matrix() -> impl Iterator<Item = Self> + Clone {
        Self::all().take(6 * CLIENTS.len())
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        TARGETS.iter().flat_map(|target| CLIENTS.map(|client| Self { client, target }))
    }

    pub fn is_same_protocol(self) -> bool {
        let unwrapped = |name| if name == "invoke" { "messages" } else { name };
        unwrapped(self.client.name()) == unwrapped(self.target.api().name())
    }

    /// `streams` matters to Gemini and Bedrock alone, as the others say it in the body.
    pub fn translate(self, body: &[u8], streams: bool, context: &Context<'_>) -> Result<Translation, Error> {
        let (endpoint, headers) = (generate(self.client, streams), HeaderMap::new());
        Incoming::parse(&endpoint, &headers, body)?.translate(self.target, context)
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {} ({})", self.client.name(), self.target.api().name(), self.target)
    }
}

pub fn generate(client: Protocol, streams: bool) -> Endpoint {
    match (client, streams) {
        (Protocol::Gemini, true) => endpoint("/v1beta/models/asked:streamGenerateContent?alt=sse"),
        (Protocol::Gemini, false) => endpoint("/v1beta/models/asked:generateContent"),
        (Protocol::Converse, true) => endpoint("/model/asked/converse-stream"),
        (Protocol::Converse, false) => endpoint("/model/asked/converse"),
        (Protocol::Invoke, true) => endpoint("/model/asked/invoke-with-response-stream"),
        (Protocol::Invoke, false) => endpoint("/model/asked/invoke"),
        _ => Endpoint::generate(client),
    }
}

pub fn endpoint(path: &str) -> Endpoint {
    Endpoint::of(&Method::POST, path, &HeaderMap::new()).expect("a path that is served")
}

/// Passes a reply through as the proxy does, and gives all that the client is sent.
pub fn deliver<'a>(
    reply: &mut ReplyTranslator,
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<u8>, Result<(), Error>) {
    let mut out = Vec::new();
    let pushed = reads.into_iter().try_for_each(|read| reply.push(read, &mut out));
    let outcome = pushed.and_then(|()| reply.finish(&mut out));
    if let (Err(error), true) = (&outcome, reply.has_output()) {
        reply.fail(error, &mut out);
    }
    (out, outcome)
}

/// What the proxy keeps for one client between requests.
#[derive(Default)]
pub struct Store(pub HashMap<String, String>);

impl Recall for Store {
    fn get(&self, key: &str) -> Option<Arc<str>> {
        self.0.get(key).map(|value| value.as_str().into())
    }
}
