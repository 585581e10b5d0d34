//! `tolmach translate`: what a request becomes, without sending it.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use http::{HeaderMap, HeaderName, HeaderValue};
use tolmach_filters::{Context, Endpoint, Incoming, Protocol};

use super::common::{ConfigOption, Outcome};
use super::{offline, replay::Replay};
use crate::config::Source;

#[derive(Args)]
pub struct Translate {
    /// The request's protocol: chat, messages, responses, gemini, converse or invoke
    #[arg(long, value_name = "PROTOCOL", required_unless_present_any = ["capture", "call", "reply"])]
    from: Option<Protocol>,
    /// Replay this capture, in place of reading a request
    #[arg(long, value_name = "FILE", conflicts_with_all = ["from", "header"])]
    capture: Option<PathBuf>,
    /// Which of the capture's calls to a provider, from 1 [default: the last]
    #[arg(long, value_name = "NUMBER", requires = "capture", conflicts_with = "from")]
    call: Option<usize>,
    /// Translate the provider's captured reply, and print what the client would get
    #[arg(long, requires = "capture", conflicts_with_all = ["from", "model"])]
    reply: bool,
    /// The model to translate for [default: the request's own]
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// A header of the request, such as "anthropic-beta: ..."; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(HeaderName, HeaderValue)>,
    #[command(flatten)]
    config: ConfigOption,
}

impl Translate {
    pub(super) fn run(self) -> Outcome {
        let source = Source { offline: true, ..self.config.source() };
        if let Some(file) = &self.capture {
            let model = self.model.as_deref();
            return Replay { file, call: self.call, wants_reply: self.reply, model, source }.run();
        }
        let from = self.from.ok_or("give --from or --capture")?;
        let snapshot = offline::snapshot(&source)?;
        let body = read_body(snapshot.config.limits.request_body)?;
        let (endpoint, headers) = (Endpoint::generate(from), HeaderMap::from_iter(self.header));
        let incoming = Incoming::parse(&endpoint, &headers, &body)?;

        let name = self.model.map_or_else(|| incoming.model(), Ok)?;
        let route = offline::resolve(&source, &snapshot, &name, from)?;
        let context = Context { policy: Some(&snapshot.config.policy), ..Context::default() };
        let translation = incoming.translate(&route[0].target, &context).map_err(offline::explain)?;
        offline::print(&route[0].url(""), &translation.request, &translation.degradations)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read_body(limit: usize) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    io::stdin().lock().take((limit as u64).saturating_add(1)).read_to_end(&mut body)?;
    if body.len() > limit {
        return Err(io::Error::other(format!("the request is larger than `limits.request_body`, {limit} bytes")));
    }
    Ok(body)
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let parse = |(name, value): (&str, &str)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?));
    text.split_once(':').and_then(parse).ok_or("expected a header such as \"anthropic-beta: name\"")
}
