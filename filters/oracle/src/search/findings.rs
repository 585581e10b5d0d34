//! What a program learns of a reply's searches and sources.

use std::collections::BTreeSet;

use serde_json::Value;
use tolmach_filters::Protocol;

use crate::Loose;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub text: String,
    /// None if the reply has no way to say.
    pub searches: Option<u64>,
    pub queries: Vec<String>,
    /// The addresses among the results.
    pub found: BTreeSet<String>,
    /// Each cited address, and the words that it is cited for. In a stream of blocks the words are left empty.
    pub cited: Vec<(String, String)>,
}

impl Findings {
    /// Reads a whole reply, or the events of a stream. It checks no grammar, so that it can read any provider's.
    pub fn read(protocol: Protocol, values: &[Value]) -> Self {
        let mut findings = Self { searches: (protocol != Protocol::Chat).then_some(0), ..Self::default() };
        for value in values {
            match protocol {
                Protocol::Chat => findings.read_chat(value),
                Protocol::Responses => findings.read_response(value.get("response").unwrap_or(value)),
                Protocol::Gemini => findings.read_gemini(&value["candidates"][0]),
                Protocol::Converse => findings.read_converse(value),
                _ => findings.read_messages(value),
            }
        }
        findings
    }

    pub fn cited_urls(&self) -> BTreeSet<String> {
        self.cited.iter().map(|(url, _)| url.clone()).collect()
    }

    pub fn sources(&self) -> BTreeSet<String> {
        &self.cited_urls() | &self.found
    }

    fn find<'v>(&mut self, urls: impl IntoIterator<Item = &'v Value>) {
        self.found.extend(urls.into_iter().filter_map(Value::as_str).map(str::to_owned));
    }

    fn cite(&mut self, url: &Value, words: &str) {
        self.cited.extend(url.as_str().map(|url| (url.to_owned(), words.to_owned())));
    }

    fn note_search(&mut self, query: &Value) {
        *self.searches.get_or_insert(0) += 1;
        self.queries.extend(query.as_str().map(str::to_owned));
    }

    fn read_messages(&mut self, value: &Value) {
        for block in value["content"].list().iter().chain([&value["content_block"], &value["delta"]]) {
            self.text.push_str(block["text"].text());
            if block["type"] == "web_search_tool_result" {
                self.find(block["content"].list().iter().map(|page| &page["url"]));
            }
            self.queries.extend(block["input"]["query"].as_str().map(str::to_owned));
            for citation in block["citations"].list().iter().chain([&block["citation"]]) {
                self.cite(&citation["url"], block["text"].text());
            }
        }
        self.searches = value["usage"]["server_tool_use"]["web_search_requests"].as_u64().or(self.searches);
    }

    fn read_response(&mut self, response: &Value) {
        response["output"].list().iter().for_each(|item| self.read_item(item));
        self.searches = response["tool_usage"]["web_search"]["num_requests"].as_u64().or(self.searches);
    }

    fn read_item(&mut self, item: &Value) {
        let action = &item["action"];
        if action["type"] == "search" {
            self.note_search(if action["query"].is_string() { &action["query"] } else { &action["queries"][0] });
            self.find(action["sources"].list().iter().map(|source| &source["url"]));
        }
        for part in item["content"].list().iter().filter(|part| part["type"] == "output_text") {
            self.text.push_str(part["text"].text());
            for note in part["annotations"].list() {
                self.cite(&note["url"], &characters(part["text"].text(), note));
            }
        }
    }

    fn read_gemini(&mut self, candidate: &Value) {
        let parts = candidate["content"]["parts"].list().iter().filter(|part| part["thought"] != true);
        self.text.extend(parts.map(|part| part["text"].text()));
        let grounding = &candidate["groundingMetadata"];
        grounding["webSearchQueries"].list().iter().filter(|query| *query != "").for_each(|it| self.note_search(it));
        self.find(grounding["groundingChunks"].list().iter().map(|chunk| &chunk["web"]["uri"]));
        for support in grounding["groundingSupports"].list() {
            let byte = |key: &str| support["segment"][key].as_u64().unwrap_or(0) as usize;
            let words = self.text.get(byte("startIndex")..byte("endIndex")).unwrap_or_default().to_owned();
            for index in support["groundingChunkIndices"].list().iter().filter_map(Value::as_u64) {
                self.cite(&grounding["groundingChunks"][index as usize]["web"]["uri"], &words);
            }
        }
    }

    fn read_converse(&mut self, value: &Value) {
        let mut words = String::new();
        for block in value["output"]["message"]["content"].list().iter().chain([&value["start"], &value["delta"]]) {
            let cited = &block["citationsContent"];
            let own = String::from_iter(cited["content"].list().iter().chain([block]).map(|it| it["text"].text()));
            self.text.push_str(&own);
            if !own.is_empty() {
                words = own;
            }
            if block["toolUse"]["name"] == "nova_grounding" {
                self.note_search(&block["toolUse"]["input"]["query"]);
            }
            let results = block["toolResult"]["content"].list().iter().chain(block["toolResult"].list());
            self.find(results.map(|result| &result["json"]["url"]));
            for citation in cited["citations"].list().iter().chain([&block["citation"]]) {
                self.cite(&citation["location"]["web"]["url"], &words);
            }
        }
    }

    /// With what Perplexity and Groq add.
    fn read_chat(&mut self, value: &Value) {
        let choice = &value["choices"][0];
        let message = &choice[if value["object"].text().starts_with("chat.completion.") { "delta" } else { "message" }];
        self.text.push_str(message["content"].text());
        for note in message["annotations"].list().iter().map(|note| &note["url_citation"]) {
            self.cite(&note["url"], &characters(&self.text, note));
        }
        value["citations"].list().iter().for_each(|url| self.cite(url, ""));
        for tool in
            message["executed_tools"].list().iter().filter(|it| it["type"] == "search" && it["output"].is_string())
        {
            self.note_search(&Value::Null);
            self.find(tool["search_results"]["results"].list().iter().map(|page| &page["url"]));
        }
        self.searches = value["usage"]["server_tool_use_details"]["web_search_requests"].as_u64().or(self.searches);
    }
}

fn characters(text: &str, note: &Value) -> String {
    let at = |key: &str| note[key].as_u64().unwrap_or(0) as usize;
    text.chars().take(at("end_index")).skip(at("start_index")).collect()
}
