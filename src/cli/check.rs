//! `tolmach check`: what the config means and, on request, whether a model really answers.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use http::HeaderMap;
use serde_json::{Value, json};
use tolmach_filters::{Context, Endpoint, Error, Host, Incoming, Protocol};

use super::common::{ConfigOption, Outcome};
use crate::config::{CaptureWhen, Config};
use crate::gateway::Snapshot;
use crate::providers::{Destination, Provider, ReadLimit};

const LARGEST_REPLY: usize = 1 << 20;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    config: ConfigOption,
    /// Also make one small, real call to this model
    #[arg(long, value_name = "MODEL")]
    live: Option<String>,
}

impl Check {
    pub(super) fn run(self) -> Outcome {
        let snapshot = Snapshot::load(&self.config.source())?;
        let mut out = io::stdout().lock();
        describe(&snapshot, &mut out)?;
        if let Some(name) = &self.live {
            let destination = &snapshot.router.resolve(name, Protocol::Chat)?[0];
            writeln!(out, "\ncalling {}", destination.label)?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            writeln!(out, "  {}", runtime.block_on(call(&snapshot.config, destination, name))?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(Snapshot { config, keys, router, search, traces, .. }: &Snapshot, out: &mut impl Write) -> io::Result<()> {
    let access = if config.needs_key { "clients need a key" } else { "no client key" };
    let tls = if config.tls.is_some() { "TLS, " } else { "" };
    writeln!(out, "listen  {} ({tls}{access})", config.listen)?;
    writeln!(out, "admin   {}", config.admin.map_or("off".to_owned(), |address| address.to_string()))?;

    if let Some(store) = &config.store {
        writeln!(out, "store   {store}")?;
    }
    if let Some(capture) = &config.capture {
        let kept = if capture.when == CaptureWhen::All { "every request" } else { "requests with a failure" };
        writeln!(out, "capture {} ({kept})", capture.path.display())?;
    }
    if let Some(traces) = traces {
        writeln!(out, "traces  {}", traces.collector_name())?;
    }
    if !keys.named().is_empty() {
        let names = Vec::from_iter(keys.named().iter().map(|key| &*key.name));
        writeln!(out, "keys    {}", names.join(", "))?;
    }
    if !config.teams.is_empty() {
        writeln!(out, "teams   {}", Vec::from_iter(config.teams.keys().map(String::as_str)).join(", "))?;
    }
    for (name, issuer) in &config.issuers {
        writeln!(out, "issuer  {name}: {}", issuer.url)?;
    }

    if let Some(search) = search {
        writeln!(out, "search  {}", search.describe())?;
    }

    writeln!(out, "\nproviders")?;
    for provider in router.providers() {
        let address = provider.address().unwrap_or_else(|| "no address: set AWS_REGION".to_owned());
        writeln!(out, "  {} ({}): {address}", provider.name(), traits(provider).join(", "))?;
        writeln!(out, "    credentials: {}", provider.credential_source())?;
    }

    writeln!(out, "\nroutes")?;
    for (pattern, targets) in router.written() {
        writeln!(out, "  {pattern} -> {}", targets.join(", then "))?;
    }
    let others = if router.is_routes_only() { "refused" } else { "provider/model, then the built-in rules" };
    writeln!(out, "  other names: {others}\n")?;
    config.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))?;
    writeln!(out, "The config is valid.")
}

fn traits(provider: &Provider) -> Vec<String> {
    let service = &provider.service;
    let words = service.kind().map(|kind| kind.name()).into_iter().chain(service.region());
    words.map(str::to_owned).chain(service.detail()).collect()
}

/// Goes through the same translation, signing and connection code as a client's request.
async fn call(config: &Config, destination: &Destination, name: &str) -> Result<String, Error> {
    let message = json!({ "role": "user", "content": "Answer with the one word OK." });
    let body = json!({ "model": name, "messages": [message], "max_completion_tokens": 256 }).to_string();
    let (endpoint, headers) = (Endpoint::generate(Protocol::Chat), HeaderMap::new());
    let context = Context { policy: Some(&config.policy), ..Context::default() };
    let translation =
        Incoming::parse(&endpoint, &headers, body.as_bytes())?.translate(&destination.target, &context)?;

    let started = Instant::now();
    let mut reply = translation.reply;
    let upstream_body = if destination.target.host() == Host::Echo {
        tolmach_filters::echo(&translation.request)?.into()
    } else {
        let (request, limit) = (destination.prepare(translation.request), ReadLimit::up_to(LARGEST_REPLY));
        let header = destination.request_header(&request).await?;
        let response = destination.exchange(header, &request, false, &limit).await;
        let response = response.map_err(|broken| destination.transport_error(&broken.error))?;
        if !response.status().is_success() {
            return Err(destination.upstream_error(response.status().as_u16(), response.headers(), response.body()));
        }
        reply.begin(response.headers());
        response.into_body()
    };
    let mut answer = Vec::new();
    let translated = reply.push(&upstream_body, &mut answer).and_then(|()| reply.finish(&mut answer));
    translated.map_err(|error| destination.sanitize(error))?;

    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let usage = reply.usage().map(|usage| format!(" ({} tokens in, {} out)", usage.prompt(), usage.output));
    let text = &answer["choices"][0]["message"]["content"];
    Ok(format!("answered {text} in {:.2} s{}", started.elapsed().as_secs_f64(), usage.unwrap_or_default()))
}
