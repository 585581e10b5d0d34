//! A chain of stored responses, kept as the proxy keeps it.

use http::HeaderMap;
use tolmach_filters::{
    Context, Endpoint, Error, History, Incoming, Link, Protocol, StoredResponse, Target, Translation,
};

/// The oldest response first.
#[derive(Default)]
pub struct Chain(pub Vec<StoredResponse>);

impl Chain {
    pub fn last_id(&self) -> Option<&str> {
        self.0.last().map(|response| response.id.as_str())
    }

    /// None if a link is missing.
    pub fn history(&self, id: &str) -> Option<History> {
        let (mut links, mut next) = (Vec::new(), Some(id));
        // A response can continue only one that came before it.
        let mut earlier = self.0.iter().rev();
        while let Some(id) = next {
            let response = earlier.find(|response| response.id == id)?;
            let link = Link::parse(&response.link).expect("a link that can be read");
            next = link.previous;
            links.push(link);
        }
        Some(History::new(&links).expect("a whole chain"))
    }

    /// Translates a Responses request that may continue this chain, and whose own response is to be stored.
    pub fn translate(&self, body: &[u8], target: &Target, context: &Context<'_>) -> Result<Translation, Error> {
        let (endpoint, headers) = (Endpoint::generate(Protocol::Responses), HeaderMap::new());
        let incoming = Incoming::parse(&endpoint, &headers, body)?.storing(usize::MAX);
        let history = incoming.previous_response().and_then(|id| self.history(id));
        let incoming = match &history {
            Some(history) => incoming.continuing(history)?,
            None => incoming,
        };
        // Each response needs an id of its own.
        incoming.translate(target, &Context { seed: [self.0.len() as u8; 32], ..*context })
    }
}
