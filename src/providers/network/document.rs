//! Fetches a small JSON document, such as an issuer's signing keys.

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderValue, Method};
use url::{Position, Url};

use super::{Network, ReadLimit, describe};
use crate::config::Secret;

const LARGEST_DOCUMENT: usize = 1 << 20;

impl Network {
    /// It is tried once, on a connection of its own, and redirects are not followed.
    pub async fn get(&self, url: &Url, bearer: Option<&Secret>) -> Result<Bytes, String> {
        let (origin, path) = (self.origin(url)?, &url[Position::BeforePath..Position::AfterQuery]);
        let mut request = origin.request(Method::GET, path.parse().map_err(|_| format!("{url} is not a valid URL"))?);
        // Kubernetes serves its keys as `application/jwk-set+json`, and answers 406 to plain JSON alone.
        request.headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*"));
        if let Some(token) = bearer {
            let value = HeaderValue::try_from(format!("Bearer {}", token.expose()));
            let mut value = value.map_err(|_| "the token is not valid in a header")?;
            value.set_sensitive(true);
            request.headers.insert(AUTHORIZATION, value);
        }
        let reply = origin.exchange(request.into(), Bytes::new(), false, &ReadLimit::up_to(LARGEST_DOCUMENT)).await;
        let reply = reply.map_err(|broken| format!("{url}: {}", describe(&broken.error)))?;
        if !reply.status().is_success() {
            return Err(format!("{url} answered {}", reply.status().as_u16()));
        }
        Ok(reply.into_body())
    }
}
