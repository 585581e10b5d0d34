//! Takes the credentials out of a capture.

use http::{HeaderMap, Uri};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::format::{Body, Headers, REDACTED};
use super::recorder::Piece;
use crate::access::path_key;

/// The starts of the headers that bear on translation or on a failure. Any other could be a sign-in proxy's
/// credential, so only its name is kept.
const KEPT_HEADERS: [&str; 22] = [
    "accept",
    "anthropic-",
    "content-",
    "date",
    "openai-",
    "request-id",
    "retry-after",
    "server",
    "traceparent",
    "transfer-encoding",
    "user-agent",
    "x-amz-retry-after",
    "x-amzn-bedrock-",
    "x-amzn-errortype",
    "x-amzn-requestid",
    "x-bedrock-",
    "x-ratelimit-",
    "x-request-id",
    "x-should-retry",
    "x-stainless-",
    "x-tolmach-",
    "x-vertex-ai-",
];
const KEPT_PARAMETERS: [&str; 3] = ["alt", "api-version", "beta"];
/// The ends of the names under which a credential travels, in a header or in a body, as an MCP server's does.
const CREDENTIALS: [&str; 18] = [
    "authorization",
    "authorization_token",
    "api-key",
    "api_key",
    "apikey",
    "access_token",
    "-token",
    "-secret",
    "client_secret",
    "api_key_string",
    "apikeystring",
    "accesstoken",
    "id_token",
    "idtoken",
    "refresh_token",
    "password",
    "private_key",
    // Some MCP servers take their key in the path or the query.
    "server_url",
];
/// Objects and lists in which a credential may have any name: an MCP server's headers, a hosted shell's secrets, and
/// the sign-in of a Gemini tool.
const CREDENTIAL_GROUPS: [&str; 4] = ["headers", "domain_secrets", "auth_config", "authConfig"];
/// In these, a server's address is plain `url`.
const MCP_SERVERS: [&str; 2] = ["mcp_servers", "mcpServers"];
/// Each costs a search of every refusal.
const MOST_SECRETS_OF_BODY: usize = 256;
/// Anything shorter is a placeholder, such as `EMPTY`, and may well be a word of the prompt.
const SHORTEST_SECRET: usize = 8;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Knows the secrets of one request, in each spelling in which a provider may quote them.
#[derive(Clone, Default)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        let spellings =
            [secret.to_owned(), secret.replace('/', "\\/"), utf8_percent_encode(secret, IN_URL).to_string()];
        for spelling in spellings {
            if secret.len() >= SHORTEST_SECRET && !self.0.contains(&spelling) {
                self.0.push(spelling);
            }
        }
    }

    /// Adds whatever the client has presented.
    pub fn add_client(&mut self, uri: &Uri, headers: &HeaderMap) {
        path_key::split(uri.path()).0.into_iter().for_each(|key| self.add(key));
        let credentials = headers.iter().filter(|(name, _)| is_credential(name.as_str().as_bytes()));
        // The last word, since a scheme may come first.
        let words = credentials.filter_map(|(_, value)| value.to_str().ok()?.split_whitespace().last());
        words.for_each(|word| self.add(word));
    }

    /// One that also knows the credentials in a request's body, which a refusal may quote in any form. It is for
    /// refusals alone, since a value such as `application/json` is no secret elsewhere.
    pub fn knowing(&self, body: &[u8]) -> Self {
        let mut redactor = self.clone();
        let values =
            credential_fields(body).into_iter().filter_map(|(start, end)| str::from_utf8(&body[start..end]).ok());
        for value in values.filter(|value| value.len() >= SHORTEST_SECRET).take(MOST_SECRETS_OF_BODY) {
            redactor.add(value);
            redactor.add(value.rsplit(' ').next().unwrap_or_default());
        }
        redactor
    }

    pub fn path(&self, uri: &Uri) -> String {
        let path = path_key::split(uri.path()).1;
        let parameter = |pair: &str| match pair.split_once('=') {
            Some((name, _)) if !KEPT_PARAMETERS.contains(&name) => format!("{name}={REDACTED}"),
            _ => pair.to_owned(),
        };
        match uri.query() {
            Some(query) => self.text(&format!("{path}?{}", Vec::from_iter(query.split('&').map(parameter)).join("&"))),
            None => self.text(path),
        }
    }

    pub fn headers(&self, headers: &HeaderMap) -> Headers {
        let lines = headers.iter().map(|(name, value)| {
            let name = name.as_str();
            let is_kept = KEPT_HEADERS.iter().any(|start| name.starts_with(start)) && !is_credential(name.as_bytes());
            let value = if is_kept { self.text(&String::from_utf8_lossy(value.as_bytes())) } else { REDACTED.into() };
            format!("{name}: {value}")
        });
        Headers(lines.collect())
    }

    pub fn body(&self, piece: Piece) -> Body {
        Body::new(self.bytes(piece.bytes), piece.is_cut)
    }

    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    fn bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for secret in &self.0 {
            let found = Vec::from_iter(memmem::find_iter(&bytes, secret).map(|start| (start, start + secret.len())));
            bytes = replace(bytes, &found);
        }
        // Another length would break a binary frame, and only requests and their echoes have such fields.
        let found = if matches!(bytes.first(), Some(0)) { Vec::new() } else { credential_fields(&bytes) };
        replace(bytes, &found)
    }
}

fn is_credential(name: &[u8]) -> bool {
    let ends_with =
        |end: &&str| name.len() >= end.len() && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes());
    CREDENTIALS.iter().any(ends_with)
}

/// Where JSON text has a string under a credential's name, or anywhere in a group of credentials. The text may be cut
/// short, or be a stream of events.
fn credential_fields(json: &[u8]) -> Vec<(usize, usize)> {
    let (mut found, mut previous) = (Vec::new(), (0, 0));
    let (mut at, mut in_group, mut in_servers) = (0, 0, 0);
    while let Some(quote) = json.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
        let start = at + quote + 1;
        let end = end_of_string(json, start);
        let (name, between) = (&json[previous.0..previous.1], json[at..start - 1].trim_ascii());
        in_group = depth_in(&CREDENTIAL_GROUPS, in_group, name, between);
        in_servers = depth_in(&MCP_SERVERS, in_servers, name, between);
        let is_name = json.get(end + 1..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b":"));
        let is_named = between == b":" && (is_credential(name) || (in_servers > 0 && name == b"url"));
        if is_named || (in_group > 0 && !is_name) {
            found.push((start, end));
        }
        (previous, at) = ((start, end), end + 1);
    }
    found
}

/// How deep the text is in an object or a list with one of `names`, after a `string` and what lies `between` it and
/// the next. Outside, that is 0.
fn depth_in(names: &[&str], mut depth: usize, string: &[u8], between: &[u8]) -> usize {
    let value = between.strip_prefix(b":").unwrap_or_default().trim_ascii_start();
    let opens = matches!(value.first(), Some(b'{' | b'[')) && names.iter().any(|name| name.as_bytes() == string);
    if depth == 0 && !opens {
        return 0;
    }
    for byte in between {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return 0,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    depth
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(next) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + next] == b'"' {
            return at + next;
        }
        at += next + 2;
    }
    json.len()
}

fn replace(bytes: Vec<u8>, spans: &[(usize, usize)]) -> Vec<u8> {
    if spans.is_empty() {
        return bytes;
    }
    let (mut out, mut at) = (Vec::with_capacity(bytes.len()), 0);
    for &(start, end) in spans {
        out.extend_from_slice(&bytes[at..start]);
        out.extend_from_slice(REDACTED.as_bytes());
        at = end;
    }
    out.extend_from_slice(&bytes[at..]);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str) -> String {
        let mut redactor = Redactor::default();
        ["abc/def+123", "EMPTY"].into_iter().for_each(|secret| redactor.add(secret));
        String::from_utf8(redactor.bytes(text.into())).unwrap()
    }

    #[test]
    fn a_secret_goes_in_each_spelling_and_a_placeholder_stays() {
        assert_eq!(
            redacted(r"abc/def+123 abc\/def+123 abc%2Fdef%2B123 EMPTY"),
            "[redacted] [redacted] [redacted] EMPTY"
        );
    }

    #[test]
    fn each_place_for_a_credential_is_emptied_and_its_neighbours_stay() {
        for json in [
            r#"{"headers" : {"x-functions-key":"SECRET","Cookie" : "SECRET"},"server_label":"a"}"#,
            r#"{"headers":{"a":["SECRET",{"b":"SECRET"}],"}":1,"c":"SECRET"},"d":["e"]}"#,
            r#"[{"headers":{}},{"a":"b"},{"headers":null,"c":{"d":"e"}},"headers",{"f":"g"}]"#,
            r#"data: {"tools":[{"server_url":"SECRET","headers":{"Ocp-Apim-Subscription-Key":"SECRET"#,
            r#"{"domain_secrets":[{"value":"SECRET"},{"value":"SECRET"}],"type":"allowlist"}"#,
            r#"{"mcp_servers":[{"name":"a","url":"SECRET"}],"source":{"url":"b"}}"#,
            r#"{"mcpServers":[{"streamableHttpTransport":{"url":"SECRET","headers":{"a":"SECRET"}}}]}"#,
            r#"{"authConfig":{"oauthConfig":{"accessToken":"SECRET"}},"apiAuth":{"apiKeyString":"SECRET"}}"#,
        ] {
            assert_eq!(redacted(json), json.replace("SECRET", REDACTED));
        }
    }

    #[test]
    fn a_field_that_holds_a_credential_loses_its_value() {
        for (json, expected) in [
            (r#"{"authorization_token" : "a\"b","n":"c"}"#, r#"{"authorization_token" : "[redacted]","n":"c"}"#),
            (r#"{"headers":{"X-Api-Key":"cut sho"#, r#"{"headers":{"X-Api-Key":"[redacted]"#),
        ] {
            assert_eq!(redacted(json), expected);
        }
        for json in
            [r#"["api_key","b"]"#, r#"{"api_key":{"type":"string"}}"#, r#"{"text":"\"api_key\":\"b\""}"#, "\"\\"]
        {
            assert_eq!(redacted(json), json);
        }
    }
}
