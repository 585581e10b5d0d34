//! One loopback server that stands in for every provider.

mod play;
mod reply;
mod seen;
mod server;
mod sigv4;
pub mod tls;

pub use reply::{Fault, Gate, Moment, Reply, Step};
pub use seen::Seen;
pub use sigv4::{Signed, aws_secret_of};

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpSocket;
use tokio::task::AbortHandle;

use crate::{Form, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Plain,
    /// HTTP/1.1 over TLS.
    Tls,
    /// HTTP/2 over TLS.
    Http2,
    /// TLS with a certificate from an authority that nobody trusts.
    UntrustedTls,
    /// TLS with a trusted certificate for another name.
    MisnamedTls,
    /// The port refuses connections.
    Refusing,
}

/// Answers in whichever form a request's path names, and refuses a wrong SigV4 signature as AWS does.
///
/// A request gets the next scripted reply, or else the standing one, which at first is `Answer::default()`.
pub struct StandIn {
    pub address: SocketAddr,
    transport: Transport,
    shared: Arc<Shared>,
    server: AbortHandle,
}

type Responder = Arc<dyn Fn(&Seen) -> Reply + Send + Sync>;

struct Shared {
    script: Mutex<VecDeque<Reply>>,
    standing: Mutex<Responder>,
    /// `None` when requests are not kept.
    seen: Mutex<Option<Vec<Seen>>>,
    connections: AtomicUsize,
    requests: AtomicUsize,
    open_replies: AtomicUsize,
    bytes: AtomicUsize,
}

impl StandIn {
    /// The answer to every request for a token count.
    pub const TOKEN_COUNT: u64 = 4321;
    /// The id on every reply, in the provider's own header.
    pub const REQUEST_ID: &str = "provider-request-5d1e";

    /// The vector that stands for a text. It survives being written as decimal numbers exactly.
    pub fn embedding(text: &str, dimensions: usize) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(crc32fast::hash(text.as_bytes()).into());
        (0..dimensions).map(|_| f32::from(random.i16(-1024..1024)) / 1024.0).collect()
    }

    pub fn plain() -> Self {
        Self::start(Transport::Plain)
    }

    pub fn start(transport: Transport) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let shared = Arc::new(Shared {
            script: Mutex::default(),
            standing: Mutex::new(Arc::new(|_| Reply::default())),
            seen: Mutex::new(Some(Vec::new())),
            connections: AtomicUsize::new(0),
            requests: AtomicUsize::new(0),
            open_replies: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        });
        let server = match transport {
            // Bound, so that nothing else takes the port, but never listening.
            Transport::Refusing => tokio::spawn(async move {
                let _socket = socket;
                std::future::pending().await
            }),
            _ => tokio::spawn(server::serve(socket.listen(8192).unwrap(), transport, shared.clone())),
        };
        Self { address, transport, shared, server: server.abort_handle() }
    }

    /// For long runs: keeps no requests.
    pub fn forgetful(self) -> Self {
        *self.shared.seen.lock().unwrap() = None;
        self
    }

    /// Over TLS the host is a name, so that the proxy has to resolve and verify it.
    pub fn url(&self) -> String {
        match self.transport {
            Transport::Plain | Transport::Refusing => format!("http://{}", self.address),
            _ => format!("https://localhost:{}", self.address.port()),
        }
    }

    /// The config of the providers that `Form::provider` names, each name ending in `suffix`.
    pub fn providers(&self, suffix: &str) -> String {
        let (url, key) = (self.url(), "api_key = { env = 'PROVIDER_KEY' }");
        format!(
            "[providers.aws{suffix}]\nkind = 'bedrock'\nregion = 'us-east-1'\nbase_url = '{url}'\n\
             [providers.mantle{suffix}]\nkind = 'mantle'\nregion = 'us-east-2'\nbase_url = '{url}'\n\
             [providers.google{suffix}]\nkind = 'gemini'\nbase_url = '{url}'\n{key}\n\
             [providers.openai{suffix}]\nkind = 'openai'\napi = 'chat'\nbase_url = '{url}/v1'\n{key}\n\
             [providers.anthropic{suffix}]\nkind = 'anthropic'\nbase_url = '{url}'\n{key}\n"
        )
    }

    /// The config of a route for each form, its name ending in `ending`, with a target for each provider suffix.
    pub fn routes(ending: &str, suffixes: &[&str]) -> String {
        let route = |form: Form| {
            let targets = Vec::from_iter(suffixes.iter().map(|suffix| form.target(suffix)));
            format!("[[routes]]\nmatch = '{}{ending}'\nto = {targets:?}\n", form.route())
        };
        Form::ALL.map(route).concat()
    }

    /// Queues one reply.
    pub fn next(&self, reply: Reply) -> &Self {
        self.shared.script.lock().unwrap().push_back(reply);
        self
    }

    pub fn always(&self, reply: Reply) {
        self.respond_with(move |_| reply.clone());
    }

    pub fn respond_with(&self, responder: impl Fn(&Seen) -> Reply + Send + Sync + 'static) {
        *self.shared.standing.lock().unwrap() = Arc::new(responder);
    }

    /// Serves so many requests at a time, each for `duration`, and throttles the rest. `note` sees those that it serves.
    pub fn take_at_once(&self, most: usize, duration: Duration, note: impl Fn(&Seen) + Send + Sync + 'static) {
        let ends = Mutex::new(Vec::new());
        self.respond_with(move |seen| {
            let (mut ends, now) = (ends.lock().unwrap(), Instant::now());
            ends.retain(|end| now < *end);
            if ends.len() >= most {
                return Reply::error(429, "Too many requests");
            }
            ends.push(now + duration);
            note(seen);
            Reply::default().at(Moment::BeforeHeader, Step::Sleep(duration))
        });
    }

    /// Removes and returns the requests that have come.
    pub fn take(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().as_mut().map(std::mem::take).expect("this stand-in keeps no requests")
    }

    /// As `take`, where exactly one request must have come.
    #[track_caller]
    pub fn take_one(&self) -> Seen {
        let mut seen = self.take();
        assert_eq!(
            seen.len(),
            1,
            "expected one upstream request, got {:?}",
            Vec::from_iter(seen.iter().map(|s| &s.path))
        );
        seen.remove(0)
    }

    /// Requests since the start.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::Relaxed)
    }

    /// Connections since the start.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }

    /// Replies that are neither finished nor abandoned by the proxy.
    pub fn open_replies(&self) -> usize {
        self.shared.open_replies.load(Ordering::Relaxed)
    }

    /// Bytes of bodies read and written since the start.
    pub fn bytes(&self) -> usize {
        self.shared.bytes.load(Ordering::Relaxed)
    }

    pub async fn until_open_replies(&self, count: usize) {
        until(&format!("{count} open upstream replies"), async || self.open_replies() == count).await;
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.server.abort();
    }
}
