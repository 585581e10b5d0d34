//! How each host is connected to.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use http::header::{HOST, USER_AGENT, VIA};
use http::{HeaderMap, HeaderValue, Method, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use pingora_core::protocols::l4::ext::TcpKeepalive;
use pingora_core::tls::{CertificateDer, RootCertStore};
use pingora_core::upstreams::peer::{ALPN, HttpPeer};
use pingora_core::utils::tls::{WrappedX509, parse_x509};
use rustls_pki_types::pem::PemObject;
use url::{Position, Url};

use super::dial::{self, Dialer};
use crate::config::{Environment, Problem, Timeouts};

/// After this long a connection takes no new requests, so that a busy one too follows a change in DNS.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(300);
/// Pingora waits five seconds for the answer, and then fails every request on the connection.
const H2_PING_INTERVAL: Duration = Duration::from_secs(5);
/// Pingora's timers overflow on a true zero.
const NO_TIME: Duration = Duration::from_millis(1);
const H2_STREAMS: u32 = 100;
/// What a slow client can make us hold. The connection's window is the sum, so that it never stalls the others.
const H2_STREAM_WINDOW: u32 = 256 << 10;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
static OWN_VIA: LazyLock<HeaderValue> = LazyLock::new(|| {
    HeaderValue::try_from(format!("1.1 tolmach-{:016x}", fastrand::u64(..))).expect("hex digits are valid in a header")
});

/// Whether this process sent the request, which means that a provider's address leads back here.
pub fn is_own_request(headers: &HeaderMap) -> bool {
    headers.get_all(VIA).iter().any(|via| memchr::memmem::find(via.as_bytes(), OWN_VIA.as_bytes()).is_some())
}

/// How to connect, to whichever host.
#[derive(Clone)]
pub struct Network {
    http2: bool,
    outbound_proxy: Arc<Matcher>,
    authorities: Option<Arc<[WrappedX509]>>,
    timeouts: Timeouts,
    /// How often shared connections have been given up.
    retirements: Arc<AtomicU64>,
}

impl Network {
    pub fn new(environment: &Environment, timeouts: &Timeouts) -> Result<Self, Problem> {
        // Pingora panics when it cannot load the system's roots.
        if let Some(path) = environment.get("SSL_CERT_FILE") {
            let roots = crate::config::read_text(Path::new(path)).and_then(|pem| authorities(&pem));
            roots.map_err(|why| Problem::outside("SSL_CERT_FILE", why))?;
        }
        let (variable, proxy) = environment.first(&["HTTPS_PROXY", "https_proxy"]).unwrap_or_default();
        let (_, exceptions) = environment.first(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        let is_plain_http = proxy.split_once("://").is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("http"));
        let matcher = Matcher::builder().https(proxy).no(exceptions).build_strict().ok().filter(|_| is_plain_http);
        let matcher = matcher.ok_or_else(|| Problem::outside(variable, "expected http://[user:password@]host:port"))?;
        Ok(Self {
            http2: true,
            outbound_proxy: Arc::new(matcher),
            authorities: None,
            timeouts: timeouts.clone(),
            retirements: Arc::default(),
        })
    }

    /// The same settings, for a provider whose faults must not cost the others their connections.
    pub fn for_provider(&self, http2: bool) -> Self {
        Self { http2, retirements: Arc::default(), ..self.clone() }
    }

    /// Replaces the system's certificate authorities with those of a PEM file.
    pub fn trust_only(&mut self, pem: &str) -> Result<(), String> {
        let wrap = |certificate: CertificateDer| WrappedX509::new(certificate.to_vec(), parse_x509);
        self.authorities = Some(authorities(pem)?.into_iter().map(wrap).collect());
        Ok(())
    }

    /// The URL's host, reached at whatever its name resolves to.
    pub fn origin(&self, url: &Url) -> Result<Origin, String> {
        self.origin_at(url, None)
    }

    /// The URL's host, reached at the `pinned` addresses only, if there are any.
    pub fn origin_at(&self, url: &Url, pinned: Option<Vec<SocketAddr>>) -> Result<Origin, String> {
        let invalid = || format!("`{}` is not a valid host", url.host_str().unwrap_or_default());
        let uri: Uri = url.origin().ascii_serialization().parse().map_err(|_| invalid())?;
        let host = HeaderValue::try_from(&url[Position::BeforeHost..Position::AfterPort]).map_err(|_| invalid())?;
        let tls = url.scheme() == "https";

        // The dialer picks the real address. Pingora does not compare this one with a pooled socket's, and tells pools
        // apart by the group key.
        let placeholder = SocketAddr::from((Ipv4Addr::UNSPECIFIED, url.port_or_known_default().ok_or_else(invalid)?));
        let mut peer = HttpPeer::new(placeholder, tls, dial::host_of(&uri).to_owned());
        let mut pool = DefaultHasher::new();
        (&uri, &pinned, self.http2).hash(&mut pool);
        self.authorities.iter().flat_map(|list| list.iter()).for_each(|ca| ca.borrow_raw_cert().hash(&mut pool));
        peer.group_key = pool.finish();

        let options = &mut peer.options;
        let proxy = self.outbound_proxy.intercept(&uri);
        options.custom_l4 = Some(Arc::new(Dialer::new(uri, pinned, proxy)));
        options.ca = self.authorities.clone();
        options.total_connection_timeout = Some(self.timeouts.connect);
        options.write_timeout = Some(self.timeouts.idle);
        options.idle_timeout = Some(self.timeouts.pool_idle.max(NO_TIME));
        // Well inside the 350 s after which AWS's NAT forgets a quiet connection.
        options.tcp_keepalive = Some(TcpKeepalive {
            idle: Duration::from_secs(30),
            interval: Duration::from_secs(10),
            count: 3,
            // Any limit here would also cut off a busy server that leaves a request unread in its queue.
            #[cfg(target_os = "linux")]
            user_timeout: Duration::ZERO,
        });
        if tls && self.http2 {
            options.alpn = ALPN::H2H1;
            options.h2_ping_interval = Some(H2_PING_INTERVAL);
            options.max_h2_streams = H2_STREAMS as usize;
            options.h2_stream_window_size = Some(H2_STREAM_WINDOW);
            options.h2_connection_window_size = Some(H2_STREAM_WINDOW * H2_STREAMS);
        }
        Ok(Origin { peer, host, read_timeout: self.timeouts.first_byte, retirements: self.retirements.clone() })
    }
}

/// A scheme, host and port, ready to be connected to.
#[derive(Clone)]
pub struct Origin {
    peer: HttpPeer,
    host: HeaderValue,
    pub(super) read_timeout: Duration,
    retirements: Arc<AtomicU64>,
}

impl Origin {
    /// For gRPC, which speaks HTTP/2 even without TLS.
    pub fn with_http2_only(mut self) -> Self {
        self.peer.options.alpn = ALPN::H2;
        self
    }

    pub fn peer(&self, is_pooled: bool) -> HttpPeer {
        if is_pooled { self.peer_at(STARTED.elapsed()) } else { self.unpooled_peer() }
    }

    /// A connection of its own. Whatever killed one pooled connection has often killed them all.
    fn unpooled_peer(&self) -> HttpPeer {
        let mut peer = self.peer.clone();
        peer.group_key = fastrand::u64(..);
        peer.options.idle_timeout = Some(NO_TIME);
        peer
    }

    /// After a time-out. An HTTP/1 connection ends with its request, but a hung HTTP/2 one would take the next ones too.
    pub fn retire_shared_connections(&self) {
        if self.peer.options.alpn == ALPN::H2H1 {
            self.retirements.fetch_add(1, Relaxed);
        }
    }

    /// Each period has a pool of its own. Its idle connections close with it, since no request could take them later.
    fn peer_at(&self, uptime: Duration) -> HttpPeer {
        let (seconds, period) = (uptime.as_secs(), CONNECTION_LIFETIME.as_secs());
        let remaining = Duration::from_secs(period - seconds % period);
        let mut peer = self.peer.clone();
        peer.group_key ^= (seconds / period) ^ (self.retirements.load(Relaxed) << 32);
        peer.options.idle_timeout = peer.options.idle_timeout.min(Some(remaining));
        peer
    }

    /// The head of a request, with the headers that all of ours have.
    pub fn request(&self, method: Method, path_and_query: Uri) -> http::request::Parts {
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = method;
        parts.uri = path_and_query;
        parts.headers.reserve(12);
        parts.headers.insert(HOST, self.host.clone());
        parts.headers.insert(USER_AGENT, HeaderValue::from_static(concat!("tolmach/", env!("CARGO_PKG_VERSION"))));
        parts.headers.insert(VIA, OWN_VIA.clone());
        parts
    }
}

fn authorities(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    // Pingora panics on a certificate that its own parser refuses.
    let usable = |der: &CertificateDer| {
        RootCertStore::empty().add(der.clone()).is_ok() && x509_parser::parse_x509_certificate(der).is_ok()
    };
    certificates
        .filter(|certificates| !certificates.is_empty() && certificates.iter().all(usable))
        .ok_or_else(|| "expected PEM certificates, each starting with -----BEGIN CERTIFICATE-----".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_connections_close_when_their_pool_is_replaced() {
        let network = Network::new(&Environment::from_iter([("NO_PROXY", "*")]), &Timeouts::default()).unwrap();
        let origin = network.origin(&"https://service.test".parse().unwrap()).unwrap();
        let [early, late, next] = [0, 297, 300].map(|seconds| origin.peer_at(Duration::from_secs(seconds)));
        assert!(early.group_key == late.group_key && late.group_key != next.group_key);
        let idle_seconds = [early, late, next].map(|peer| peer.options.idle_timeout.unwrap().as_secs());
        assert_eq!(idle_seconds, [50, 3, 50]);
    }
}
