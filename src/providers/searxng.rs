//! A SearXNG, which answers a query with the results of public search engines.

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderValue, Method, Response, StatusCode};
use tolmach_filters::{Error, ErrorKind};
use url::{Position, Url};

use super::kinds;
use super::network::{self, Broken, Network, Origin, ReadLimit};

/// A page of results is about 50 kB.
const LARGEST_REPLY: usize = 2 << 20;

pub struct Searxng {
    url: Url,
    origin: Origin,
}

impl Searxng {
    pub fn new(address: &str, network: &Network) -> Result<Self, String> {
        if Url::parse(address).is_ok_and(|url| !url.username().is_empty() || url.password().is_some()) {
            return Err("a URL cannot carry credentials; give an address at which SearXNG asks for none".into());
        }
        let mut url = kinds::parse_base_url(address.trim(), &["/search"])?;
        kinds::extend_path(&mut url, "/search");
        // A copied address may end in `?q=<query>`, and SearXNG reads the first of two values.
        let settings =
            Vec::from_iter(url.query_pairs().into_owned().filter(|(name, _)| name != "q" && name != "format"));
        url.query_pairs_mut().clear().extend_pairs(settings);
        Ok(Self { origin: network.for_provider(false).origin(&url)?, url })
    }

    /// Without its query, which may hold a secret.
    pub fn address(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    /// The body of its answer, or why there is none, in words that do not quote the query.
    pub async fn search(&self, query: &str) -> Result<Bytes, Error> {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
        let reply = match self.get(&url, true).await {
            Err(Broken { may_have_been_dead: true, .. }) => self.get(&url, false).await,
            reply => reply,
        };
        let reply = reply.map_err(|broken| Error::new(ErrorKind::Upstream, network::describe(&broken.error)))?;
        let status = reply.status();
        let (kind, advice) = match status {
            _ if status.is_success() => return Ok(reply.into_body()),
            StatusCode::FORBIDDEN => (ErrorKind::Upstream, "; add `json` to `search.formats` in its settings.yml"),
            StatusCode::TOO_MANY_REQUESTS => {
                (ErrorKind::RateLimited, "; switch its limiter off, or let the proxy's address pass")
            }
            _ if status.is_redirection() => {
                (ErrorKind::Upstream, "; redirects are not followed, so check `search.searxng`")
            }
            _ => (ErrorKind::Upstream, ""),
        };
        Err(Error::new(kind, format!("it answered {status}{advice}")))
    }

    async fn get(&self, url: &Url, is_pooled: bool) -> Result<Response<Bytes>, Broken> {
        // An invalid path leaves `/`, which SearXNG answers with a page that is no result.
        let path = url[Position::BeforePath..Position::AfterQuery].parse().unwrap_or_default();
        let mut request = self.origin.request(Method::GET, path);
        request.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        self.origin.exchange(request.into(), Bytes::new(), is_pooled, &ReadLimit::up_to(LARGEST_REPLY)).await
    }
}
