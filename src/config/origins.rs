//! `allowed_origins`, in the form in which browsers send an origin.

use url::{Position, Url};

use super::Problem;

pub const ANY_ORIGIN: &str = "*";

pub(super) fn parse(written: &[String], clients_need_a_key: bool) -> Result<Vec<String>, Problem> {
    let parse = |(index, text): (usize, &String)| {
        let origin = match text.as_str() {
            ANY_ORIGIN if clients_need_a_key => Ok(text.clone()),
            ANY_ORIGIN => Err("`*` would let any web page spend your credentials; set a client key"),
            _ => origin(text)
                .ok_or("expected a scheme and a host, with no path or wildcard, such as https://chat.example.com"),
        };
        origin.map_err(|why| Problem::at(format!("allowed_origins[{index}]"), why))
    };
    written.iter().enumerate().map(parse).collect()
}

/// Not `Url::origin`, which has none for the schemes of browser extensions and desktop apps.
fn origin(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let is_bare = url.has_host() && matches!(&url[Position::AfterPort..], "" | "/");
    (is_bare && !text.contains(['*', '@'])).then(|| url[..Position::AfterPort].to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_read_as_a_browser_would_send_it() {
        for (written, sent) in [
            ("HTTPS://Chat.Example.com:443/", Some("https://chat.example.com")),
            ("http://localhost:5173", Some("http://localhost:5173")),
            ("https://bücher.example", Some("https://xn--bcher-kva.example")),
            ("chrome-extension://abcdef", Some("chrome-extension://abcdef")),
            ("localhost:5173", None),
            ("chat.example.com", None),
            ("https://chat.example.com/app", None),
            ("https://*.example.com", None),
            ("null", None),
        ] {
            assert_eq!(origin(written).as_deref(), sent, "{written}");
        }
    }
}
