//! A request's record as spans: one for the request, and beneath it one for each attempt, wait and search.
//!
//! The names that do not start with `tolmach.` are from OpenTelemetry's conventions for HTTP and generative AI.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tolmach_filters::{Api, Description, Host, Operation, Usage};

use super::otlp::{Attributes, Encoding, Kind, Span};
use crate::attempts::{Attempt, Outcome, Search, Wait};
use crate::config::file::Kind as ProviderKind;
use crate::providers::Destination;
use crate::telemetry::{Record, Trace, id::random};

/// Clients and providers choose some of the values.
const MAX_VALUE: usize = 256;
const MAX_LISTED: usize = 64;

struct Spans<'a> {
    record: &'a Record,
    trace: &'a Trace,
    encoding: Encoding,
    out: &'a mut Vec<u8>,
    /// The id of the request's own span.
    root: u64,
    /// When the request began, in Unix time.
    began: Duration,
    count: usize,
}

/// Returns the number of spans.
pub fn write(record: &Record, trace: &Trace, encoding: Encoding, out: &mut Vec<u8>) -> usize {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let began = now.saturating_sub(record.started.elapsed());
    let mut spans = Spans { record, trace, encoding, out, root: random(), began, count: 0 };
    spans.request();
    record.waits.iter().for_each(|wait| spans.wait(wait));
    for (number, attempt) in (1..).zip(&record.attempts) {
        spans.attempt(attempt, spans.root, number == record.attempts.len());
    }
    record.searches.iter().for_each(|search| spans.search(search));
    spans.count
}

impl<'a> Spans<'a> {
    fn request(&mut self) {
        let (record, trace) = (self.record, self.trace);
        let method = bounded(trace.method.as_str());
        let name = [method, " ", record.operation_name()].concat();
        // By the conventions, a server has not failed when it refuses a request.
        let is_refusal = record.status.is_some_and(|status| (400..500).contains(&status));
        let error = error_type(record.outcome).filter(|_| !is_refusal);
        let span = Span {
            id: self.root,
            parent: trace.parent,
            error: error.map(|kind| record.cause.as_deref().unwrap_or(kind)),
            ..self.child(&name, Kind::Server, record.started, record.duration)
        };
        self.add(&span, |attributes| {
            attributes.text("http.request.method", method);
            attributes.count("http.response.status_code", record.status.map(u64::from));
            attributes.text("error.type", error_type(record.outcome));
            attributes.text("tolmach.request.id", record.id.as_str());
            attributes.text("tolmach.request.client_id", record.client_id());
            attributes.text("tolmach.protocol", record.protocol.name());
            attributes.text("tolmach.model", record.model.as_deref().map(bounded));
            attributes.text("tolmach.key", record.caller.label().map(bounded));
            attributes.text("tolmach.team", record.caller.team());
            attributes.text("tolmach.outcome", record.outcome.name());
            attributes.text("tolmach.cause", record.cause.as_deref());
            attributes.float("tolmach.cost_usd", record.cost().map(|cost| cost.usd()));
            attributes.list("tolmach.repairs", record.repairs.iter().take(MAX_LISTED).map(|field| bounded(field)));
        });
    }

    fn wait(&mut self, wait: &Wait) {
        let error = wait.end.is_refusal().then(|| wait.end.name());
        let span = Span { error, ..self.child("queue", Kind::Internal, wait.started, wait.duration) };
        self.add(&span, |attributes| {
            attributes.text("tolmach.target", bounded(&wait.destination.label));
            attributes.text("tolmach.queue.result", wait.end.name());
            attributes.text("error.type", error);
        });
    }

    /// Its query is content, and is left out. The calls to a model that searches are its children.
    fn search(&mut self, search: &Search) {
        let error = error_type(search.outcome);
        let span =
            Span { error, ..self.child("execute_tool web_search", Kind::Internal, search.started, search.duration) };
        self.add(&span, |attributes| {
            attributes.text("gen_ai.operation.name", "execute_tool");
            attributes.text("gen_ai.tool.name", "web_search");
            attributes.text("error.type", error);
        });
        search.attempts.iter().for_each(|attempt| self.attempt(attempt, span.id, false));
    }

    fn attempt(&mut self, attempt: &Attempt, parent: u64, is_last: bool) {
        // A search's call is not the one that the client has described.
        let is_clients = parent == self.root;
        let (record, destination) = (self.record, attempt.destination());
        let description = self.trace.description.as_deref().filter(|_| is_clients);
        let (operation, model) = (operation_name(record, destination), bounded(destination.target.id()));
        let name = [operation, " ", model].concat();
        let reason = attempt.reason.as_ref().map(ToString::to_string);
        let span = Span {
            parent: Some(parent),
            error: reason.as_deref(),
            ..self.child(&name, Kind::Client, attempt.started, attempt.duration)
        };
        self.add(&span, |attributes| {
            attributes.text("gen_ai.operation.name", operation);
            attributes.text("gen_ai.provider.name", provider_name(destination));
            attributes.text("gen_ai.request.model", model);
            attributes.flag("gen_ai.request.stream", record.streams && is_clients);
            if let Some((host, port)) = destination.host_and_port() {
                attributes.text("server.address", host);
                attributes.count("server.port", u64::from(port));
            }
            write_provenance(attempt, attributes);
            write_usage(attempt, attributes);
            let wait = attempt.first_output.map(|first| (first - record.started).as_secs_f64());
            attributes.float("gen_ai.response.time_to_first_chunk", wait);
            attributes.text("error.type", error_type(attempt.outcome));
            if let Some(reason) = &attempt.reason {
                attributes.count("tolmach.error.status", reason.status.map(u64::from));
                attributes.text("tolmach.error.code", reason.code.as_deref());
            }
            description.into_iter().for_each(|description| write_settings(description, attributes));
            if is_last {
                attributes.list("tolmach.repairs", record.repairs.iter().take(MAX_LISTED).map(|field| bounded(field)));
                description.into_iter().for_each(|description| write_exchange(description, attempt, attributes));
            }
        });
    }

    fn child<'n>(&self, name: &'n str, kind: Kind, started: Instant, duration: Duration) -> Span<'n>
    where
        'a: 'n,
    {
        let start = self.began + (started - self.record.started);
        Span {
            trace: self.trace.id,
            trace_state: self.trace.state.as_ref().and_then(|state| state.to_str().ok()),
            id: random(),
            parent: Some(self.root),
            name,
            kind,
            start: start.as_nanos() as u64,
            end: (start + duration).as_nanos() as u64,
            error: None,
        }
    }

    fn add(&mut self, span: &Span, attributes: impl FnOnce(&mut Attributes)) {
        self.encoding.span(span, self.out, attributes);
        self.count += 1;
    }
}

fn write_provenance(attempt: &Attempt, attributes: &mut Attributes) {
    let provenance = &attempt.provenance;
    attributes.count("tolmach.attempt", u64::from(provenance.number));
    attributes.text("tolmach.provider", provenance.destination.provider.name());
    let request_id = provenance.request_id.as_ref().and_then(|id| id.to_str().ok());
    attributes.text("tolmach.provider_request_id", request_id.map(bounded));
    let degradations = provenance.degradations.iter().take(MAX_LISTED);
    attributes.list(
        "tolmach.degradations",
        degradations.map(|degradation| format!("{:.MAX_VALUE$}", degradation.to_string())),
    );
}

/// The counts that the ledger gets. Unlike ours, the conventions' input includes what was cached.
fn write_usage(attempt: &Attempt, attributes: &mut Attributes) {
    let usage = attempt.billed();
    if usage != Usage::default() {
        attributes.count("gen_ai.usage.input_tokens", usage.prompt());
        attributes.count("gen_ai.usage.output_tokens", usage.output);
    }
    for (name, tokens) in [
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
        ("gen_ai.usage.cache_write.input_tokens", usage.cache_write()),
        // Its earlier name, which some backends still read.
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write()),
        ("gen_ai.usage.reasoning.output_tokens", usage.reasoning),
    ] {
        attributes.count(name, (tokens > 0).then_some(tokens));
    }
    attributes.flag("tolmach.usage.estimated", attempt.estimated != Usage::default());
    attributes.float("gen_ai.usage.cost", attempt.cost.map(|cost| cost.usd()));
    attributes.text("tolmach.cost_basis", attempt.cost.map(|cost| cost.basis.name()));
}

fn write_settings(description: &Description, attributes: &mut Attributes) {
    attributes.count("gen_ai.request.max_tokens", description.max_tokens);
    attributes.float("gen_ai.request.temperature", description.temperature);
    attributes.float("gen_ai.request.top_p", description.top_p);
    attributes.text("gen_ai.request.reasoning.level", description.reasoning_level);
}

/// The description has content only if the operator has asked for it.
fn write_exchange(description: &Description, attempt: &Attempt, attributes: &mut Attributes) {
    let finish_reason = match attempt.outcome {
        Outcome::Ok => description.finish_reason,
        _ => attempt.first_output.map(|_| "error"),
    };
    attributes.list("gen_ai.response.finish_reasons", finish_reason);
    attributes.text("gen_ai.system_instructions", description.instructions.as_deref());
    attributes.text("gen_ai.tool.definitions", description.tools.as_deref());
    attributes.text("gen_ai.input.messages", description.input.as_deref());
    attributes.text("gen_ai.output.messages", description.output.as_deref());
}

fn operation_name(record: &Record, destination: &Destination) -> &'static str {
    match (record.operation, record.operation_name()) {
        (Some(Operation::Generate), _) if destination.target.api() == Api::Gemini => "generate_content",
        (Some(Operation::Generate), _) => "chat",
        (Some(Operation::Embed), _) => "embeddings",
        (_, "complete") => "text_completion",
        (_, name) => name,
    }
}

fn provider_name(destination: &Destination) -> &'static str {
    match (destination.provider.service.kind(), destination.target.host()) {
        (Some(ProviderKind::Azure), Host::OpenAiChat | Host::OpenAiResponses) => "azure.ai.openai",
        (Some(ProviderKind::Azure), _) => "azure.ai.inference",
        (Some(ProviderKind::Bedrock | ProviderKind::Mantle), _) => "aws.bedrock",
        (Some(ProviderKind::Gemini), _) => "gcp.gemini",
        (Some(ProviderKind::Vertex), _) => "gcp.vertex_ai",
        (Some(kind), _) => kind.name(),
        (None, _) => "tolmach",
    }
}

fn error_type(outcome: Outcome) -> Option<&'static str> {
    matches!(outcome, Outcome::Failed(_)).then(|| outcome.name())
}

fn bounded(value: &str) -> &str {
    &value[..value.floor_char_boundary(MAX_VALUE)]
}
