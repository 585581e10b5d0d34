//! Where a name goes when no route claims it.

use tolmach_filters::{ModelTable, Vendor};

use super::geography::names_profile;
use super::target::{Choice, is_bedrock_id};
use crate::config::file::Kind;
use crate::providers::{Providers, Service};

/// The error says what the config lacks.
pub fn choose(name: &str, providers: &Providers, table: &ModelTable) -> Result<Choice, String> {
    // Every vendor's ids are in lower case; an ARN need not be.
    let name = if name.starts_with("arn:") { name.to_owned() } else { name.to_lowercase() };
    let model = table.lookup(&name);
    let of_kind = |kind| providers.of_kind(kind);
    let bedrock = of_kind(Kind::Bedrock);

    let (provider, wanted) = if names_profile(&name) {
        (bedrock, "bedrock")
    } else if name.trim_start_matches("models/").starts_with("gemini-") {
        (of_kind(Kind::Gemini).or(of_kind(Kind::Vertex)), "gemini or vertex")
    } else if model.vendor == Vendor::OpenAi && !is_bedrock_id(&name) {
        let openai = providers.iter().find(|p| matches!(p.service, Service::OpenAi { compatible: false, .. }));
        let on_mantle = model.bedrock_id().is_some_and(|id| table.lookup(&id).mantle_path == "/openai/v1");
        let mantle = of_kind(Kind::Mantle).filter(|_| on_mantle);
        (openai.filter(|provider| provider.has_credential()).or(mantle).or(openai), "openai")
    } else if model.mantle_path == "/openai/v1" {
        (of_kind(Kind::Mantle), "mantle")
    } else if name.starts_with("claude-") {
        let anthropic = of_kind(Kind::Anthropic).filter(|provider| provider.has_credential());
        let in_region = bedrock.filter(|provider| provider.service.region().is_some());
        let provider = in_region.or(anthropic).or(bedrock).or(of_kind(Kind::Vertex)).or(of_kind(Kind::Mantle));
        (provider, "bedrock or anthropic")
    } else {
        (bedrock, "bedrock")
    };

    provider.map(|provider| Choice::new(provider, &name)).ok_or_else(|| {
        let names: Vec<_> = providers.iter().map(|provider| provider.name()).collect();
        format!("no {wanted} provider is configured; ask for `provider/model` with one of {}", names.join(", "))
    })
}
