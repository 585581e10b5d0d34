//! Translation between LLM wire protocols. Bytes in, bytes out: no sockets, async runtime or clock.
//!
//! Clients and upstreams each speak OpenAI Chat, Anthropic Messages, OpenAI Responses, Gemini, or
//! Bedrock's InvokeModel or Converse. What the client sent arrives, or it is named in
//! [`Translation::degradations`] or an [`Error`]. What the model said arrives, or the reply fails.
//!
//! # A request and its reply
//!
//! ```
//! use tolmach_filters::{Host, Protocol, Translator};
//!
//! let translator = Translator::builder(Host::OpenAiChat).map_model("sonnet", "gpt-4o").pass_unknown_models(false).build();
//! let body = br#"{"model":"claude-sonnet-4-5","max_tokens":50,"top_k":5,"messages":[{"role":"user","content":"Hi"}]}"#;
//! let mut translation = translator.request(Protocol::Messages, body)?;
//!
//! assert_eq!(translation.request.path, "/chat/completions");
//! assert_eq!(translation.degradations.to_string(), "top_k=dropped");
//!
//! // Send `translation.request` with any HTTP client, then:
//! let mut reply = Vec::new();
//! translation.reply.push(br#"{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}"#, &mut reply)?;
//! translation.reply.finish(&mut reply)?;
//! assert!(String::from_utf8_lossy(&reply).contains(r#""model":"claude-sonnet-4-5","content":[{"type":"text","text":"Hello""#));
//! # Ok::<(), tolmach_filters::Error>(())
//! ```
//!
//! # A stream that breaks
//!
//! ```
//! use tolmach_filters::{Host, Protocol, Translator};
//!
//! let body = br#"{"model":"gemini-2.5-flash","stream":true,"messages":[{"role":"user","content":"Hi"}]}"#;
//! let mut stream = Translator::builder(Host::Gemini).build().request(Protocol::Chat, body)?.reply;
//!
//! let mut out = Vec::new();
//! stream.push(br#"data: {"candidates":[{"content":{"parts":[{"te"#, &mut out)?;
//! stream.push(b"xt\":\"Hel\"}]}}]}\r\n\r\n", &mut out)?;
//! assert!(stream.has_output());
//!
//! // The upstream closes with no finish reason, so the client must not see a normal end.
//! let error = stream.finish(&mut out).unwrap_err();
//! stream.fail(&error, &mut out);
//! assert!(String::from_utf8_lossy(&out).contains(r#"data: {"error":"#));
//! # Ok::<(), tolmach_filters::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod body;
mod context;
mod conversation;
mod deployment_path;
mod description;
mod digest;
mod echo;
mod encoding;
mod endpoint;
mod endpoints;
mod envelope;
mod error;
mod failure;
mod framing;
mod incoming;
mod json;
mod media_type;
mod passes;
mod protocol;
mod protocols;
mod reasoning;
mod repair;
mod reply;
mod rounds;
mod rules;
mod stored;
mod task;
mod translator;
mod upload;
mod vendor_body;

pub use context::{Context, Fetched, Policy};
pub use conversation::{
    Ceiling, Degradation, Degradations, SearchFailure, Unit, Units, Usage, UsageDetails, without_window_suffix,
};
pub use description::Description;
pub use echo::echo;
pub use endpoint::{Endpoint, Operation};
pub use endpoints::{Embedded, Embedding, Forecast, Metered, TaskRequest, TaskStream, TokenCount};
pub use envelope::UpstreamRequest;
pub use error::{Error, ErrorKind};
pub use failure::Reason;
pub use incoming::{Incoming, Translation};
pub use protocol::{Api, Host, Protocol};
pub use reasoning::recall::Recall;
pub use repair::{Lesson, Repairs};
pub use reply::ReplyTranslator;
pub use rounds::{Findings, Query, Rounds};
pub use rules::{
    Body, Guardrail, Model, ModelMap, ModelRule, ModelTable, PRICES, Server, Target, Vendor, served_models,
    split_profile,
};
pub use stored::{History, Link, StoredAction, StoredCall, StoredResponse};
pub use task::Task;
pub use translator::{Translator, TranslatorBuilder};
pub use upload::Upload;
