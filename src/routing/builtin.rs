//! Where a name goes when no route claims it.

use std::sync::Arc;

use tolmach_filters::{ModelTable, Server, Vendor, split_profile};

use super::target::Choice;
use crate::config::file::Kind;
use crate::providers::{Provider, Providers};

/// LiteLLM's names for the clouds, the longest first.
const PREFIXES: [(&str, Kind); 9] = [
    ("azure/", Kind::Azure),
    ("azure_ai/", Kind::Azure),
    ("bedrock/converse/", Kind::Bedrock),
    ("bedrock/invoke/", Kind::Bedrock),
    ("bedrock/", Kind::Bedrock),
    ("bedrock_mantle/", Kind::Mantle),
    ("gemini/", Kind::Gemini),
    ("vertex_ai/", Kind::Vertex),
    ("vertex_ai_beta/", Kind::Vertex),
];

/// A name that starts with a cloud's or a server's, where no provider is called that.
pub fn by_prefix(name: &str, providers: &Providers) -> Option<Choice> {
    if let Some((prefix, kind)) = cloud_prefix(name) {
        return Some(Choice::new(providers.of_kind(kind).or(providers.implied_of_kind(kind))?, &name[prefix.len()..]));
    }
    let (server, model) = server_prefix(name)?;
    Some(Choice::new(providers.of_server(server)?, model.trim()))
}

/// Why a name that starts with a cloud's or a server's leads nowhere.
pub fn missing_provider(name: &str, providers: &Providers) -> Option<String> {
    let (wanted, table) = match cloud_prefix(name) {
        Some((_, kind)) => (kind.name(), format!("kind = \"{}\"", kind.name())),
        None => {
            let server = server_prefix(name)?.0.name.as_str();
            (server, format!("kind = \"openai\", server = \"{server}\" and, for your own, its base_url"))
        }
    };
    Some(match providers.obstacle_to(wanted) {
        Some(why) => format!("there is no {wanted} provider ({why})"),
        None => format!("there is no {wanted} provider; add one to the config, with {table}"),
    })
}

/// The variable that would send a vendor's own name for a model to that vendor.
pub fn missing_vendor_key<'p>(name: &str, providers: &'p Providers, table: &ModelTable) -> Option<&'p str> {
    let model = table.lookup(&name.to_lowercase());
    let provider = match model.vendor {
        _ if name.contains('/') || model.is_bedrock_id() => None,
        Vendor::Anthropic => providers.of_kind(Kind::Anthropic),
        Vendor::OpenAi => providers.of_kind(Kind::OpenAi),
        _ => None,
    };
    provider?.missing_variable()
}

/// What leads to a provider of this kind, if its own name does not.
pub fn prefix_of(provider: &Provider) -> Option<&'static str> {
    let found = PREFIXES.into_iter().find(|(_, kind)| provider.service.kind() == Some(*kind));
    found.map(|(prefix, _)| prefix)
}

fn cloud_prefix(name: &str) -> Option<(&'static str, Kind)> {
    let has_prefix = |prefix: &str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    PREFIXES.into_iter().find(|(prefix, _)| has_prefix(prefix))
}

fn server_prefix(name: &str) -> Option<(&'static Server, &str)> {
    let (server, model) = name.split_once('/')?;
    let server = Server::named(server)?;
    (![Server::OPENAI, Server::COMPATIBLE].contains(&&*server.name)).then_some((server, model))
}

/// The error says what the config lacks.
pub fn choose(name: &str, providers: &Providers, table: &ModelTable) -> Result<Choice, String> {
    if let Some(choice) = by_prefix(name, providers) {
        return Ok(choice);
    }
    // Every vendor's ids are in lower case; an ARN need not be.
    let name = if name.starts_with("arn:") { name.to_owned() } else { name.to_lowercase() };
    let model = table.lookup(&name);
    let of_kind = |kind| providers.of_kind(kind);
    let bedrock = of_kind(Kind::Bedrock);
    let has_key = |provider: &&Arc<Provider>| provider.has_credential();
    let google_name = name.trim_start_matches("models/");

    let (provider, wanted) = if name.starts_with("arn:") || split_profile(&name).0.is_some() {
        (bedrock, "bedrock")
    } else if google_name.starts_with("gemini-") {
        (of_kind(Kind::Gemini).or(of_kind(Kind::Vertex)), "gemini or vertex")
    } else if google_name.starts_with("gemma-") && of_kind(Kind::Gemini).is_some() {
        (of_kind(Kind::Gemini), "gemini")
    } else if model.vendor == Vendor::OpenAi && !model.is_bedrock_id() {
        let openai = providers.iter().find(|provider| provider.service.is_openai());
        let on_mantle = model.bedrock_id().is_some_and(|id| table.lookup(&id).mantle_path == "/openai/v1");
        let mantle = of_kind(Kind::Mantle).filter(|_| on_mantle);
        (openai.filter(has_key).or(mantle).or(openai), "openai")
    } else if model.mantle_path == "/openai/v1" {
        (of_kind(Kind::Mantle), "mantle")
    } else if name.starts_with("claude-") {
        let anthropic = of_kind(Kind::Anthropic).filter(has_key);
        let in_region = bedrock.filter(|provider| provider.service.region().is_some());
        let provider = in_region.or(anthropic).or(bedrock).or(of_kind(Kind::Vertex)).or(of_kind(Kind::Mantle));
        (provider.or(of_kind(Kind::Azure)), "bedrock or anthropic")
    } else {
        (bedrock, "bedrock")
    };

    provider.map(|provider| Choice::new(provider, &name)).ok_or_else(|| {
        let names: Vec<_> = providers.iter().map(|provider| provider.name()).collect();
        format!("no {wanted} provider is configured; ask for `provider/model` with one of {}", names.join(", "))
    })
}
