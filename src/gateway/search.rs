//! The search target of `[search]`, and who may use it.

use http::HeaderMap;
use tolmach_filters::{Context, Endpoint, Incoming, Protocol, Query};

use crate::access::Caller;
use crate::config::{Problem, Search};
use crate::providers::{Destination, Network, Searxng};
use crate::routing::{Route, Router};

pub struct Searcher {
    pub settings: Search,
    pub engine: Engine,
}

pub enum Engine {
    Model(Route),
    Searxng(Box<Searxng>),
}

impl Searcher {
    /// What a key's `models` calls a SearXNG.
    pub const SEARXNG: &str = "searxng/search";

    pub fn new(settings: Search, router: &mut Router, network: &Network) -> Result<Self, Problem> {
        let engine = match (&settings.to, &settings.searxng) {
            (Some(name), None) => model(name.trim(), router).map_err(|why| Problem::at("search.to", why))?,
            (None, Some(address)) => {
                let searxng = Searxng::new(address, network).map_err(|why| Problem::at("search.searxng", why))?;
                Engine::Searxng(Box::new(searxng))
            }
            _ => {
                let why = r#"set one of `to = "provider/model"` and `searxng = "http://host:port"`"#;
                return Err(Problem::at("search", why));
            }
        };
        Ok(Self { settings, engine })
    }

    /// How many searches one request may have. None, if its key may not use the search target.
    pub fn max_uses(&self, caller: &Caller) -> u8 {
        let is_permitted = match &self.engine {
            Engine::Model(route) => route.iter().any(|target| caller.permit(target).is_ok()),
            Engine::Searxng(_) => caller.may_use(Self::SEARXNG),
        };
        if is_permitted { self.settings.max_uses.get() } else { 0 }
    }

    /// Says so if every search will fail for want of a key.
    pub fn warning(&self) -> Option<String> {
        let Engine::Model(route) = &self.engine else { return None };
        if route.iter().any(|target| target.provider.has_credential()) {
            return None;
        }
        let (name, source) = (route[0].provider.name(), route[0].provider.credential_source());
        Some(format!("searches will fail: the credentials of provider `{name}` are {source}"))
    }

    /// For people to read.
    pub fn describe(&self) -> String {
        match &self.engine {
            Engine::Model(route) => Vec::from_iter(route.iter().map(|target| &*target.label)).join(", "),
            Engine::Searxng(searxng) => format!("SearXNG at {}", searxng.address()),
        }
    }
}

fn model(name: &str, router: &mut Router) -> Result<Engine, String> {
    if name.contains("://") || name == Searcher::SEARXNG {
        return Err(
            r#"this takes a model; for a SearXNG, set `searxng = "http://host:port"` in the config's [search] table"#
                .into(),
        );
    }
    let route = router.operators_route(name).map_err(|error| error.message().to_owned())?;
    let searching: Route = route.iter().filter(|target| searches(target)).cloned().collect();
    if searching.is_empty() {
        let example = "google/gemini-3-flash-preview";
        return Err(format!("`{name}` has no web search of its own; name a model that has, such as {example}"));
    }
    Ok(Engine::Model(searching))
}

/// A request with nothing but the search tool translates only for a target that has it.
fn searches(destination: &Destination) -> bool {
    let (endpoint, headers) = (Endpoint::generate(Protocol::Messages), HeaderMap::new());
    let body = Query::default().to_message(&destination.label);
    let request = Incoming::parse(&endpoint, &headers, &body);
    request.and_then(|request| request.translate(&destination.target, &Context::default())).is_ok()
}
