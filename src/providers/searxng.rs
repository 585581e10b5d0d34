//! A SearXNG, which answers a query with the results of public search engines.

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderValue, Method, Response, StatusCode};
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
        let mut url = kinds::parse_base_url(address.trim(), &["/search"])?;
        kinds::extend_path(&mut url, "/search");
        Ok(Self { origin: network.for_provider(false).origin(&url)?, url })
    }

    /// Without its query, which may hold a secret.
    pub fn address(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    /// The body of its answer, or why there is none, in words that do not quote the query.
    pub async fn search(&self, query: &str) -> Result<Bytes, String> {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
        let reply = match self.get(&url, true).await {
            Err(Broken { may_have_been_dead: true, .. }) => self.get(&url, false).await,
            reply => reply,
        };
        let reply = reply.map_err(|broken| network::describe(&broken.error))?;
        match reply.status() {
            status if status.is_success() => Ok(reply.into_body()),
            StatusCode::FORBIDDEN => Err("it answered 403; add `json` to `search.formats` in its settings.yml".into()),
            status => Err(format!("it answered {status}")),
        }
    }

    async fn get(&self, url: &Url, is_pooled: bool) -> Result<Response<Bytes>, Broken> {
        // An invalid path leaves `/`, which SearXNG answers with a page that is no result.
        let path = url[Position::BeforePath..Position::AfterQuery].parse().unwrap_or_default();
        let mut request = self.origin.request(Method::GET, path);
        request.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        self.origin.exchange(request.into(), Bytes::new(), is_pooled, &ReadLimit::up_to(LARGEST_REPLY)).await
    }
}
