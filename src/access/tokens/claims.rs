//! What a token says of its bearer.

use serde::Deserialize;
use serde_json::{Map, Value};

/// These hold a list as words with spaces between (RFC 8693, and Entra ID).
const WORD_LISTS: [&str; 2] = ["scope", "scp"];

#[derive(Deserialize)]
pub struct Claims(Map<String, Value>);

impl Claims {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        find(&self.0, name)
    }

    /// The claim's one value, or each of its list, as text.
    pub fn values(&self, name: &str) -> Vec<String> {
        let as_text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            _ => None,
        };
        match self.get(name) {
            Some(Value::String(words)) if WORD_LISTS.contains(&name) => words.split(' ').map(str::to_owned).collect(),
            Some(Value::Array(items)) => items.iter().filter_map(as_text).collect(),
            other => Vec::from_iter(other.and_then(as_text)),
        }
    }
}

/// A dot leads into an object, unless it is a part of a name, as the first one in `kubernetes.io.namespace` is.
fn find<'c>(object: &'c Map<String, Value>, path: &str) -> Option<&'c Value> {
    let within = |(dot, _)| find(object.get(&path[..dot])?.as_object()?, &path[dot + 1..]);
    object.get(path).or_else(|| path.match_indices('.').find_map(within))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_is_found_by_a_name_with_dots_of_either_kind() {
        let claims: Claims = serde_json::from_value(json!({
            "kubernetes.io": {"namespace": "search", "pod": {"name": "web"}},
            "https://example.com/groups": ["a", 7, {}],
            "scope": "openid llm",
            "email_verified": true,
        }))
        .unwrap();
        assert_eq!(claims.values("kubernetes.io.namespace"), ["search"]);
        assert_eq!(claims.values("kubernetes.io.pod.name"), ["web"]);
        assert_eq!(claims.values("https://example.com/groups"), ["a", "7"]);
        assert_eq!(claims.values("scope"), ["openid", "llm"]);
        assert_eq!(claims.values("email_verified"), ["true"]);
        assert!(["kubernetes.io", "kubernetes", "scope.", ".", ""].iter().all(|name| claims.values(name).is_empty()));
    }
}
