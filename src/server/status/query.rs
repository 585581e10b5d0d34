//! What the page asks for. Searching and cutting lists happen here, so that it never loads thousands of rows.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::telemetry::RequestId;

const MOST_ROWS: usize = 500;
const MOST_WORDS: usize = 8;

pub struct Query(HashMap<String, String>);

/// Words that must all be found, in any letter case.
pub struct Search(Vec<String>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    pub fn search(&self, name: &str) -> Search {
        let text = self.get(name);
        // An id is often pasted with its whole error or log line, or with the punctuation around it.
        let words = RequestId::quoted_in(text)
            .unwrap_or(text)
            .split_whitespace()
            .map(|word| word.trim_matches(['(', ')', '"', '`', ',', '.']));
        Search(words.take(MOST_WORDS).map(str::to_lowercase).collect())
    }

    /// The first rows of the list `name`: as many as were asked for, or else the `usual` number.
    pub fn list<T>(&self, name: &str, usual: usize, matching: &[T], row: impl FnMut(&T) -> Value) -> Value {
        let length = self.get(name).parse().unwrap_or(usual).clamp(1, MOST_ROWS);
        let rows = Vec::from_iter(matching.iter().take(length).map(row));
        json!({"rows": rows, "matching": matching.len(), "most": MOST_ROWS})
    }
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finds<'t>(&self, texts: impl IntoIterator<Item = &'t str>) -> bool {
        if self.is_empty() {
            return true;
        }
        let text = Vec::from_iter(texts).join("\n").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}
