//! One search to run: all that leaves for the search target.

use crate::conversation::SearchFailure;
use crate::json::{Document, Text, WriteJson};

/// In bytes. Search engines read far less, and this must not become a way to send a prompt elsewhere.
const LONGEST_QUERY: usize = 1000;
/// Search engines ignore operators beyond about this many.
const MOST_SITES: usize = 8;
const INSTRUCTION: &str = "Search the web for the query below. Then report briefly what the sources say about it, \
                           with their facts, figures and dates.\n\nQuery: ";
/// The searches that a model may run for one query.
const MOST_USES: u64 = 3;
/// Room for a model's reasoning, as well as for its report.
const MAX_TOKENS: u64 = 8192;

/// What the model wants to know, and where the client lets it look.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// The model's own words.
    pub text: String,
    /// Empty if any will do. A domain includes its subdomains, and may be followed by a path.
    pub allowed_domains: Vec<String>,
    /// In the same form.
    pub blocked_domains: Vec<String>,
}

impl Query {
    /// The query in a call's arguments, or else an empty one.
    pub(crate) fn text_of(arguments: &Text<'_>) -> Text<'static> {
        let read = |arguments: Document<'_>| arguments.root().get("query").as_text().into_owned();
        Document::parse(arguments.decode()).map(read).unwrap_or_default()
    }

    pub(crate) fn check(text: &str) -> Result<(), SearchFailure> {
        match text.trim().len() {
            0 => Err(SearchFailure::InvalidInput),
            1..=LONGEST_QUERY => Ok(()),
            _ => Err(SearchFailure::QueryTooLong),
        }
    }

    /// The text, with the `site:` operators that steer a search engine to the right domains.
    pub fn with_operators(&self) -> String {
        let sites = |domains: &[String], operator: &str| {
            let domains = if domains.len() <= MOST_SITES { domains } else { &[] };
            Vec::from_iter(domains.iter().map(|domain| format!("{operator}{}", split_address(domain).0)))
        };
        let mut words = vec![self.text.trim().to_owned(), sites(&self.allowed_domains, "site:").join(" OR ")];
        words.extend(sites(&self.blocked_domains, "-site:"));
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }

    /// The body of a Messages request that has `model` search for it. [`Findings::of_message`](super::Findings) reads
    /// the reply.
    pub fn to_message(&self, model: &str) -> Vec<u8> {
        let mut out = Vec::new();
        out.object(|out| {
            out.key("model").plain(model);
            out.key("max_tokens").count(MAX_TOKENS);
            out.key("messages").put(r#"[{"role":"user""#);
            out.key("content").plain(&[INSTRUCTION, &self.with_operators()].concat());
            out.put(r#"}],"tools":[{"type":"web_search_20250305","name":"web_search""#);
            out.key("max_uses").count(MOST_USES);
            // Messages takes one list or the other.
            let lists = [("allowed_domains", &self.allowed_domains), ("blocked_domains", &self.blocked_domains)];
            if let Some((key, domains)) = lists.into_iter().find(|(_, domains)| !domains.is_empty()) {
                out.key(key).list(domains, |out, domain| out.plain(domain));
            }
            out.put("}]");
        });
        out
    }

    /// Whether a result at this address may be used. No search target can be relied on to obey the lists.
    pub(super) fn permits(&self, address: &str) -> bool {
        let (host, path) = split_address(address);
        let covers = |domain: &String| {
            let (domain, start) = split_address(domain);
            let is_within = host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
            is_within && path.starts_with(start.split('*').next().unwrap_or_default().trim_end_matches('/'))
        };
        (self.allowed_domains.is_empty() || self.allowed_domains.iter().any(covers))
            && !self.blocked_domains.iter().any(covers)
    }
}

/// The host in lower case, and the rest, of a URL or of a domain as people write it.
fn split_address(address: &str) -> (String, &str) {
    let address = address.trim();
    let address = address.split_once("://").filter(|(scheme, _)| !scheme.contains('/')).map_or(address, |it| it.1);
    let (authority, rest) = address.split_at(address.find(['/', '\\', '?', '#']).unwrap_or(address.len()));
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    (host.trim_start_matches("*.").trim_matches('.').to_lowercase(), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(allowed: &[&str], blocked: &[&str]) -> Query {
        let owned = |domains: &[&str]| domains.iter().map(|domain| domain.to_string()).collect();
        Query { text: "tides".into(), allowed_domains: owned(allowed), blocked_domains: owned(blocked) }
    }

    #[test]
    fn a_domain_covers_its_subdomains_and_nothing_that_only_looks_like_it() {
        let query = query(&["Example.com", "https://docs.test/guide/"], &["ads.example.com"]);
        for address in ["https://example.com", "http://www.EXAMPLE.com.:8080/a", "https://docs.test/guide/one"] {
            assert!(query.permits(address), "{address}");
        }
        for address in [
            "https://badexample.com",
            "https://example.com.other.test/",
            "https://example.com@other.test/",
            "https://other.test/?example.com",
            "https://x.ads.example.com/",
            "https://docs.test/blog",
        ] {
            assert!(!query.permits(address), "{address}");
        }
    }

    #[test]
    fn domains_become_operators() {
        assert_eq!(query(&[], &[]).with_operators(), "tides");
        let operators = query(&["a.test", "b.test/x"], &["c.test"]).with_operators();
        assert_eq!(operators, "tides site:a.test OR site:b.test -site:c.test");
    }
}
