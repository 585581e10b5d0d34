//! `tolmach translate --capture`: translates a captured request or reply again, with this release.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use http::HeaderMap;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use tolmach_filters::{Context, Degradations, Endpoint, Fetched, History, Incoming, Operation, Recall};
use tolmach_filters::{ReplyTranslator, Upload, UpstreamRequest};

use super::common::Outcome;
use super::offline;
use crate::capture::format::{self, Capture};
use crate::config::file::{Kind, ProviderEntry};
use crate::config::{Environment, Source, read_text};
use crate::gateway::Snapshot;
use crate::providers::Destination;
use crate::routing::Route;

type Result<T> = std::result::Result<T, Box<dyn StdError + Send + Sync>>;

pub struct Replay<'a> {
    pub file: &'a Path,
    /// From 1. `None` is the last.
    pub call: Option<usize>,
    pub wants_reply: bool,
    /// In place of the captured target.
    pub model: Option<&'a str>,
    pub source: Source,
}

struct Translated {
    requests: Vec<UpstreamRequest>,
    degradations: Degradations,
    /// For a generation.
    reply: Option<ReplyTranslator>,
}

struct Recalled(HashMap<String, Arc<str>>);

impl Recall for Recalled {
    fn get(&self, key: &str) -> Option<Arc<str>> {
        self.0.get(key).cloned()
    }
}

impl Replay<'_> {
    pub fn run(self) -> Outcome {
        let capture =
            Capture::parse(&read_text(self.file)?).map_err(|why| format!("{}: {why}", self.file.display()))?;
        let call = self.choose(&capture.calls)?;
        let target = call.map(|call| &call.target).or(capture.target.as_ref()).filter(|_| self.model.is_none());
        let headers = capture.request.headers.to_map();
        let endpoint = Endpoint::of(&capture.request.method.parse()?, &capture.request.path, &headers)?;
        let (body, upload) = body_of(&capture.request, &endpoint, &headers)?;
        let history = capture.context.history.as_ref().map(text_of).transpose()?.map(History::from_json);
        let mut incoming = Incoming::parse(&endpoint, &headers, &body)?.with_upload(upload.as_ref());
        if let Some(history) = &history {
            incoming = incoming.continuing(history)?;
        }

        let (snapshot, route) = self.route(target, &incoming, &endpoint)?;
        let incoming = incoming.storing(snapshot.config.limits.responses);
        let (recalled, fetched) = context_of(&capture.context)?;
        let context = Context {
            policy: Some(&snapshot.config.policy),
            recall: Some(&recalled),
            fetched: &fetched,
            key_name: capture.key.as_deref(),
            ..Context::default()
        };
        let translated = translate(&incoming, endpoint.operation, &route[0], &context).map_err(offline::explain)?;
        if self.wants_reply {
            let reply = call.and_then(|call| call.reply.as_ref()).ok_or("no reply came to this call")?;
            return print_reply(reply, translated.reply, &route[0], &endpoint);
        }

        for request in &translated.requests {
            let address = target.map_or_else(|| route[0].url(""), |target| target.address.clone());
            offline::print(&address, request, &translated.degradations)?;
        }
        if let Some(sent) =
            call.filter(|_| target.is_some() && upload.is_none()).and_then(|call| call.body.bytes().ok())
        {
            let is_same = translated.requests.iter().any(|request| request.body == sent);
            let verdict = if is_same { "is the same as" } else { "differs from" };
            writeln!(io::stderr(), "The body {verdict} the one in the capture.")?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn choose<'c>(&self, calls: &'c [format::Call]) -> Result<Option<&'c format::Call>> {
        let Some(number) = self.call else { return Ok(calls.last()) };
        let call = number.checked_sub(1).and_then(|index| calls.get(index));
        Ok(Some(call.ok_or_else(|| format!("there is no call {number}; the capture has {}", calls.len()))?))
    }

    /// The config's provider of the captured name, or else one that is made from the capture.
    fn route(
        &self,
        target: Option<&format::Target>,
        incoming: &Incoming,
        endpoint: &Endpoint,
    ) -> Result<(Snapshot, Route)> {
        let Some((target, kind)) = target.and_then(|target| Some((target, target.kind.as_deref()?))) else {
            let name = self.model.or(target.map(|target| target.name.as_str()));
            let name = name.map_or_else(|| incoming.model(), |name| Ok(name.to_owned()))?;
            let snapshot = offline::snapshot(&self.source)?;
            let route = offline::resolve(&self.source, &snapshot, &name, endpoint.protocol)?;
            return Ok((snapshot, route));
        };
        let name = target.name.split('/').next().unwrap_or_default();
        let entry = entry_of(target, word(kind)?)?;
        let snapshot = self.source.load(Environment::of_process(), None, |mut config, inputs| {
            // They could send the target's own name elsewhere.
            config.routes = Vec::new();
            config.routes_only = false;
            if !config.providers.iter().any(|(configured, _)| configured.eq_ignore_ascii_case(name)) {
                config.providers.push((name.to_owned(), entry));
            }
            Snapshot::build(config, inputs)
        })?;
        let route = snapshot.router.resolve(&target.name, endpoint.protocol)?;
        Ok((snapshot, route))
    }
}

/// A capture may come from anyone, so it names no file or variable here. Nothing is sent to the address.
fn entry_of(target: &format::Target, kind: Kind) -> Result<ProviderEntry> {
    Ok(ProviderEntry {
        base_url: Some("https://provider.invalid".to_owned()),
        region: target.region.clone().filter(|_| matches!(kind, Kind::Bedrock | Kind::Mantle)),
        project: (kind == Kind::Vertex).then(|| "project".to_owned()),
        server: target.server.clone().filter(|_| kind == Kind::OpenAi),
        api: target.api.as_deref().map(word).transpose()?,
        ..ProviderEntry::of(kind)
    })
}

fn word<T: DeserializeOwned>(word: &str) -> std::result::Result<T, value::Error> {
    T::deserialize(word.into_deserializer())
}

fn text_of(body: &format::Body) -> Result<String> {
    Ok(String::from_utf8(body.bytes()?)?)
}

fn body_of(request: &format::Request, endpoint: &Endpoint, headers: &HeaderMap) -> Result<(Vec<u8>, Option<Upload>)> {
    let body = request.body.bytes()?;
    let takes_uploads = matches!(endpoint.operation, Operation::Task(task) if task.takes_uploads());
    if !(takes_uploads && crate::access::is_form(headers)?) {
        return Ok((body, None));
    }
    let upload = Upload::parse(headers, body)?;
    Ok((upload.settings(), Some(upload)))
}

fn context_of(context: &format::Context) -> Result<(Recalled, Vec<Fetched>)> {
    let recalled = context.recalled.iter().map(|(key, value)| Ok((key.clone(), text_of(value)?.into())));
    let fetched = context.media.iter().map(|media| {
        Ok(Fetched { url: media.url.clone(), content_type: media.content_type.clone(), bytes: media.body.bytes()? })
    });
    Ok((Recalled(recalled.collect::<Result<_>>()?), fetched.collect::<Result<_>>()?))
}

fn translate(
    incoming: &Incoming,
    operation: Operation,
    to: &Destination,
    context: &Context,
) -> std::result::Result<Translated, tolmach_filters::Error> {
    let (requests, degradations, reply) = match operation {
        Operation::Embed => {
            let embedding = incoming.embed(&to.target, context)?;
            (embedding.requests, embedding.degradations, None)
        }
        Operation::Task(_) => {
            let mut task = incoming.task(&to.target, context)?;
            task.requests.iter_mut().for_each(|request| request.body.extend(task.tail.concat()));
            (task.requests, task.degradations, None)
        }
        Operation::CountTokens => {
            (Vec::from_iter(incoming.count_tokens(&to.target, context)?.request), Degradations::default(), None)
        }
        _ => {
            let translation = incoming.translate(&to.target, context)?;
            (vec![translation.request], translation.degradations, Some(translation.reply))
        }
    };
    Ok(Translated { requests, degradations, reply })
}

/// Prints what the client would get. It fails if that is an error.
fn print_reply(
    reply: &format::Reply,
    translator: Option<ReplyTranslator>,
    from: &Destination,
    to: &Endpoint,
) -> Outcome {
    let (headers, body, mut out) = (reply.headers.to_map(), reply.body.bytes()?, Vec::new());
    let (result, is_open) = if (200..300).contains(&reply.status) {
        let mut translator = translator.ok_or("only a generation's reply, or an error, can be replayed")?;
        translator.begin(&headers);
        let result = translator.push(&body, &mut out).and_then(|()| translator.finish(&mut out));
        let is_open = translator.has_output();
        if is_open && let Err(error) = &result {
            translator.fail(error, &mut out);
        }
        (result, is_open)
    } else {
        (Err(from.upstream_error(reply.status, &headers, &body)), false)
    };
    if let (Err(error), false) = (&result, is_open) {
        out = error.response(to.protocol).into_body();
    }
    io::stdout().write_all(&out)?;
    result.map_err(|error| format!("the client gets an error ({}): {error}", error.kind().name()))?;
    Ok(ExitCode::SUCCESS)
}
