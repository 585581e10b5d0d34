//! Replies that rest on web searches: how each provider gives one, and what each client finds in it.

mod findings;
mod replies;

use serde_json::{Value, json};
use tolmach_filters::Protocol;

pub use findings::Findings;
pub use replies::{events, reply};

/// Some searches, and then the answer.
#[derive(Clone, Debug)]
pub struct Research {
    /// Each query, and the addresses that it found.
    pub searches: Vec<(String, Vec<String>)>,
    /// Each run of the answer's text, and the addresses that it cites.
    pub claims: Vec<(String, Vec<String>)>,
}

impl Research {
    pub fn text(&self) -> String {
        self.claims.iter().map(|(words, _)| words.as_str()).collect()
    }

    /// Each cited address, with the text before its claim and the claim.
    pub fn citations(&self) -> Vec<(&str, String, &str)> {
        let (mut before, mut citations) = (String::new(), Vec::new());
        for (words, urls) in &self.claims {
            citations.extend(urls.iter().map(|url| (url.as_str(), before.clone(), words.as_str())));
            before.push_str(words);
        }
        citations
    }
}

/// Adds the protocol's own search tool to a request.
pub fn offer(client: Protocol, request: &mut Value) {
    let (tools, tool) = match client {
        Protocol::Chat => return request["web_search_options"] = json!({}),
        Protocol::Responses => (&mut request["tools"], json!({"type": "web_search"})),
        Protocol::Gemini => (&mut request["tools"], json!({"googleSearch": {}})),
        Protocol::Converse => (&mut request["toolConfig"]["tools"], json!({"systemTool": {"name": "nova_grounding"}})),
        _ => (&mut request["tools"], json!({"type": "web_search_20250305", "name": "web_search"})),
    };
    *tools = tools.as_array().into_iter().flatten().cloned().chain([tool]).collect();
}
