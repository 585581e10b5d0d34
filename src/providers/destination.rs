//! One model at one provider: the peer to connect to and the header to send.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, InvalidHeaderValue};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response};
use pingora::ErrorType;
use pingora::http::RequestHeader;
use pingora_core::upstreams::peer::HttpPeer;
use sha2::{Digest, Sha256};
use tolmach_filters::{Error, ErrorKind, Target, UpstreamRequest, split_profile};
use url::Url;

use super::credentials::Credential;
use super::kinds::{self, Purchase};
use super::network::{self, Broken, Origin, ReadLimit, Reply};
use super::{Load, Provider};
use crate::accounting::prices::Tariff;

pub struct Destination {
    pub provider: Arc<Provider>,
    pub target: Target,
    /// `provider/model`, valid in a header.
    pub label: String,
    /// The model is written in the config, as opposed to derived from a client's word.
    pub configured: bool,
    /// `provider/model` as a route spells it. Never a client's word, which could match a glob meant for another model.
    pub(crate) written: Option<String>,
    /// Only in a pool.
    pub member: Option<Member>,
    /// Its route sends a prompt that is too long for it to the next target.
    pub next_if_too_long: bool,
    /// The queue fills it in.
    pub load: OnceLock<Arc<Load>>,
    /// Looked up when it is first needed.
    tariff: OnceLock<Option<Tariff>>,
    origin_key: Arc<str>,
    /// On mantle, this may differ from the provider's.
    region: Option<String>,
    base: Url,
    origin: Origin,
}

/// A destination's place in a pool of its route.
#[derive(Clone, Copy)]
pub struct Member {
    /// The pool's index in the route's `to`.
    pub pool: usize,
    pub(crate) seed: u64,
}

/// A translated request, ready to be signed for any number of attempts.
#[derive(Clone)]
pub struct Prepared {
    pub path: String,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Bytes,
    /// The rest of an upload. No provider that signs bodies takes one.
    pub tail: Vec<Bytes>,
    sha256: Option<[u8; 32]>,
}

impl Destination {
    pub fn new(provider: Arc<Provider>, target: Target, region: Option<&str>, configured: bool) -> Result<Self, Error> {
        let unusable = |why: &str| Error::new(ErrorKind::Credentials, format!("provider `{}`: {why}", provider.name()));
        let mut base = match provider.service.obstacle() {
            Some((_, why)) => return Err(unusable(why)),
            None => provider.url(region).ok_or_else(|| unusable("it has no valid address"))?,
        };
        kinds::extend_path(&mut base, provider.service.api_path(&target));
        let origin = provider.network.origin(&base).map_err(|why| unusable(&why))?;
        let label = format!("{}/{}", provider.name(), target.id());
        Ok(Self {
            origin_key: format!("{label} {}", target.api().name()).into(),
            provider,
            target,
            label,
            configured,
            written: None,
            member: None,
            next_if_too_long: false,
            load: OnceLock::new(),
            tariff: OnceLock::new(),
            region: region.map(str::to_owned),
            base,
            origin,
        })
    }

    /// The same model under mended rules, which may spell its id differently.
    pub fn with_target(&self, target: Target) -> Self {
        Self {
            provider: self.provider.clone(),
            label: format!("{}/{}", self.provider.name(), target.id()),
            target,
            configured: self.configured,
            written: self.written.clone(),
            member: self.member,
            next_if_too_long: self.next_if_too_long,
            load: OnceLock::new(),
            tariff: OnceLock::new(),
            origin_key: self.origin_key.clone(),
            region: self.region.clone(),
            base: self.base.clone(),
            origin: self.origin.clone(),
        }
    }

    /// Names the target as it was before any repair.
    pub fn origin_key(&self) -> &Arc<str> {
        &self.origin_key
    }

    /// For two destinations of one route.
    pub fn shares_pool_with(&self, other: &Self) -> bool {
        self.member.zip(other.member).is_some_and(|(one, other)| one.pool == other.pool)
    }

    /// What the config may call it: by the provider's id, or as its route does.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [Some(self.label.as_str()), self.written.as_deref()].into_iter().flatten()
    }

    /// The operator's price for it, or else the built-in one.
    pub fn tariff(&self) -> Option<&Tariff> {
        let find = || match self.names().find_map(|name| self.provider.prices.get(name)) {
            Some(price) => Some(Tariff::listed(price.clone())),
            None => self.built_in_tariff(),
        };
        self.tariff.get_or_init(find).as_ref()
    }

    /// The price of another model that this one has called on, at the same provider.
    pub fn tariff_of(&self, model: &str) -> Option<Tariff> {
        match self.provider.prices.get(&format!("{}/{model}", self.provider.name())) {
            Some(price) => Some(Tariff::listed(price.clone())),
            None => self.provider.service.tariff(self.purchase(&model.to_lowercase(), None)),
        }
    }

    fn built_in_tariff(&self) -> Option<Tariff> {
        let model = self.target.model();
        // An ARN that names its model does so last.
        let name = model.name.rsplit('/').next().filter(|_| model.name.starts_with("arn:")).unwrap_or(&model.name);
        // A repair may have moved it to a profile, which has a price of its own.
        let id = self.target.id().to_lowercase();
        let name = if split_profile(&id).1 == split_profile(name).1 { &id } else { name };
        self.provider.service.tariff(self.purchase(name, model.bedrock_id().as_deref()))
    }

    fn purchase<'a>(&'a self, model: &'a str, bedrock_id: Option<&'a str>) -> Purchase<'a> {
        Purchase { model, bedrock_id, region: self.region(), url: &self.base }
    }

    /// The AWS region that serves it.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub fn host_and_port(&self) -> Option<(&str, u16)> {
        self.base.host_str().zip(self.base.port_or_known_default())
    }

    /// The URL of a request, for people to read. The base URL's query is left out, since it may hold a secret.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base[..url::Position::AfterPath].trim_end_matches('/'))
    }

    pub fn peer(&self, is_pooled: bool) -> Box<HttpPeer> {
        Box::new(self.origin.peer(is_pooled))
    }

    /// The provider sent nothing for too long.
    pub fn timed_out(&self, message: String) -> Error {
        self.origin.retire_shared_connections();
        Error::new(ErrorKind::Timeout, message)
    }

    /// Hashes the body if this provider signs it, so call it where the translation ran.
    pub fn prepare(&self, request: UpstreamRequest) -> Prepared {
        self.prepare_with(request, |body| Sha256::digest(body).into())
    }

    /// `hash` gives the body's SHA-256.
    pub fn prepare_with(&self, request: UpstreamRequest, hash: impl FnOnce(&Bytes) -> [u8; 32]) -> Prepared {
        let body = Bytes::from(request.body);
        let sha256 = matches!(self.provider.credential, Credential::Aws { .. }).then(|| hash(&body));
        Prepared { path: request.path, headers: request.headers, body, tail: Vec::new(), sha256 }
    }

    /// The whole header of one attempt, built from nothing and signed last.
    pub async fn request_header(&self, request: &Prepared) -> Result<RequestHeader, Error> {
        let invalid = |what| Error::new(ErrorKind::InvalidRequest, format!("the request to {} has {what}", self.label));
        let uri = self.path_and_query(&request.path).try_into().map_err(|_| invalid("an invalid path"))?;
        let mut parts = self.origin.request(Method::POST, uri);
        let length = request.body.len() + request.tail.iter().map(Bytes::len).sum::<usize>();
        parts.headers.insert(CONTENT_LENGTH, length.into());
        parts.headers.extend(request.headers.iter().cloned());
        self.add_static_headers(&mut parts.headers).map_err(|_| invalid("an invalid header"))?;

        let (region, sha256) = (self.region.as_deref().unwrap_or_default(), request.sha256.unwrap_or_default());
        self.provider.credential.authorize(&mut parts, region, &sha256).await.map_err(|why| {
            let message = format!("the proxy has no credentials for provider `{}`: {why}", self.provider.name());
            let error = Error::new(ErrorKind::Credentials, message);
            if self.provider.credential.has_worked() { error.with_retry_after(Duration::from_secs(1)) } else { error }
        })?;
        Ok(parts.into())
    }

    /// Sends a request once, outside the proxy's phases, and reads the whole reply.
    pub async fn exchange(
        &self,
        header: RequestHeader,
        request: &Prepared,
        is_pooled: bool,
        limit: &ReadLimit,
    ) -> Result<Response<Bytes>, Broken> {
        self.open(header, request, is_pooled).await?.read_whole(limit).await
    }

    /// As `exchange`, but only as far as the reply's header.
    pub async fn open(&self, header: RequestHeader, request: &Prepared, is_pooled: bool) -> Result<Reply, Broken> {
        let body = [&request.body].into_iter().chain(&request.tail).cloned().collect();
        self.origin.open(header, body, is_pooled).await
    }

    /// The error for an upstream status other than 2xx, fit for the client.
    pub fn upstream_error(&self, status: u16, headers: &HeaderMap, body: &[u8]) -> Error {
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let error = Error::from_upstream(&self.target, status, headers, body, now);
        // A service that lacks the model says so in JSON.
        let is_foreign = matches!(status, 404 | 405) && !matches!(body.trim_ascii_start(), [b'{' | b'[', ..]);
        self.sanitize(if is_foreign { self.doubt_address(error) } else { error })
    }

    /// For a reply that looks like that of some other web server.
    pub fn doubt_address(&self, error: Error) -> Error {
        error.with_note(&format!(
            "(This is not a model's API; check the `base_url` of provider `{}`.)",
            self.provider.name()
        ))
    }

    /// Takes the provider's secrets out of an upstream's error. If it is about our credentials, also says where they
    /// came from and has them read again.
    pub fn sanitize(&self, mut error: Error) -> Error {
        let (name, credential) = (self.provider.name(), &self.provider.credential);
        self.provider.each_secret(|secret| error.redact(secret));
        let kind = error.kind();
        if !matches!(kind, ErrorKind::Credentials | ErrorKind::ExpiredCredentials) {
            return error;
        }
        credential.refused(kind == ErrorKind::ExpiredCredentials);
        error.with_note(&format!("(Credentials of provider `{name}`: {credential}.)"))
    }

    /// A failure of the connection, in words that are safe for the client and the log.
    pub fn transport_error(&self, error: &pingora::Error) -> Error {
        let kind = match error.etype() {
            ErrorType::ConnectTimedout
            | ErrorType::TLSHandshakeTimedout
            | ErrorType::ReadTimedout
            | ErrorType::WriteTimedout => ErrorKind::Timeout,
            _ => ErrorKind::Upstream,
        };
        let (name, host) = (self.provider.name(), &self.base[url::Position::BeforeHost..url::Position::AfterPort]);
        let failure = Error::new(kind, format!("provider `{name}` at {host}: {}", network::describe(error)));
        if network::is_lasting(error) { failure.without_retry() } else { failure }
    }

    fn path_and_query(&self, path: &str) -> String {
        let mut joined = [self.base.path().trim_end_matches('/'), path].concat();
        if let Some(query) = self.base.query() {
            joined.push(if path.contains('?') { '&' } else { '?' });
            joined.push_str(query);
        }
        joined
    }

    /// The operator's headers replace the request's, but for the list of betas, which both may need.
    fn add_static_headers(&self, headers: &mut HeaderMap) -> Result<(), InvalidHeaderValue> {
        for (name, value) in &self.provider.headers {
            let value = match headers.get(name).filter(|_| name == "anthropic-beta") {
                Some(betas) => HeaderValue::from_bytes(&[betas.as_bytes(), value.as_bytes()].join(&b','))?,
                None => value.clone(),
            };
            headers.insert(name, value);
        }
        Ok(())
    }
}
