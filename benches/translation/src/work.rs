//! What is timed: a request's translation, or a reply's.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::LazyLock;

use fastrand::Rng;
use http::{HeaderMap, header::CONTENT_LENGTH};
use serde_json::Value;
use tolmach_filters::{Api, Context, Host, Incoming, Protocol, Target};
use tolmach_oracle::form::{Answer, Conversation};
use tolmach_oracle::pair::{CLIENTS, Pair, generate, target};
use tolmach_oracle::search::{self, Research};
use tolmach_oracle::wire;

use crate::meter::Run;
use crate::shapes;

const READ_BYTES: usize = 16 << 10;

/// In place of the usual models of these two forms, which do not search.
static SEARCHERS: LazyLock<[Target; 2]> = LazyLock::new(|| {
    let nova = target(Host::Bedrock, "us.amazon.nova-2-lite-v1:0").with_region("us-east-1");
    [nova, target(Host::OpenAiChat, "gpt-4o-search-preview")]
});

#[derive(Clone, Copy)]
pub enum Work {
    Request(fn(usize) -> Conversation),
    /// A request with fields that only some protocols have.
    OwnRequest(fn(Protocol, usize) -> Value),
    Reply(fn(usize) -> Answer),
    /// Each event comes in a read of its own.
    Stream(fn(usize) -> Answer),
    /// A reply from a model that has searched the web.
    SearchReply(fn(usize) -> Research),
    SearchStream(fn(usize) -> Research),
}

impl Work {
    /// In the order of [`Pair::matrix`].
    pub fn runs(self, size: usize) -> Vec<Run> {
        match self {
            Self::Request(shape) => requests(bodies(&shape(size))),
            Self::OwnRequest(shape) => requests(CLIENTS.map(|client| shape(client, size).to_string().into())),
            Self::Reply(shape) => self.replies(|api| in_reads(&wire::server(api).reply(&shape(size)))),
            Self::SearchReply(shape) => self.replies(|api| in_reads(&search::reply(api, &shape(size)))),
            Self::Stream(shape) => {
                self.replies(|api| wire::framed(api, &wire::server(api).events(&shape(size), &mut Rng::with_seed(0))))
            }
            Self::SearchStream(shape) => {
                self.replies(|api| wire::framed(api, &search::events(api, &shape(size), &mut Rng::with_seed(0))))
            }
        }
    }

    fn replies(self, reads_of: impl Fn(Api) -> Vec<Vec<u8>>) -> Vec<Run> {
        let streams = matches!(self, Self::Stream(_) | Self::SearchStream(_));
        let mut runs = Vec::new();
        for pairs in Vec::from_iter(Pair::matrix()).chunks(CLIENTS.len()) {
            let reads = Rc::<[_]>::from(reads_of(pairs[0].target.api()));
            for mut pair in pairs.iter().copied() {
                let mut request = wire::client(pair.client).request(&shapes::many_tools(250), streams);
                if matches!(self, Self::SearchReply(_) | Self::SearchStream(_)) {
                    search::offer(pair.client, &mut request);
                    pair.target = SEARCHERS.iter().find(|it| it.api() == pair.target.api()).unwrap_or(pair.target);
                }
                runs.push(reply(pair, &request.to_string(), streams, reads.clone()));
            }
        }
        runs
    }

    /// For each client, its reader alone. The rest of a pair's cost is fitting and writing.
    pub fn reading_runs(self, size: usize) -> Vec<Run> {
        let Self::Request(shape) = self else { return Vec::new() };
        CLIENTS.into_iter().zip(bodies(&shape(size))).map(|(client, body)| read(client, body)).collect()
    }
}

/// No translation: text is gathered from reads, checked to be UTF-8 and copied out. It shows how much of any growth
/// is the machine's, as the bytes cease to fit its caches.
pub fn bare_copy(size: usize) -> Run {
    let body = vec![b'x'; size];
    Box::new(move || {
        let mut whole = Vec::with_capacity(size);
        body.chunks(READ_BYTES).for_each(|read| whole.extend_from_slice(read));
        size + black_box(str::from_utf8(&whole).expect("text").to_owned()).len()
    })
}

fn bodies(conversation: &Conversation) -> [Rc<str>; CLIENTS.len()] {
    CLIENTS.map(|client| wire::client(client).request(conversation, true).to_string().into())
}

fn read(client: Protocol, body: Rc<str>) -> Run {
    let (endpoint, headers) = (generate(client, true), HeaderMap::new());
    Box::new(move || {
        let incoming = Incoming::parse(&endpoint, &headers, body.as_bytes()).expect("JSON");
        black_box(incoming.conversation());
        body.len()
    })
}

fn requests(bodies: [Rc<str>; CLIENTS.len()]) -> Vec<Run> {
    Pair::matrix().map(|pair| request(pair, bodies[pair.client as usize].clone())).collect()
}

fn request(pair: Pair, body: Rc<str>) -> Run {
    let (endpoint, headers) = (generate(pair.client, true), HeaderMap::new());
    Box::new(move || {
        let incoming = Incoming::parse(&endpoint, &headers, body.as_bytes()).expect("JSON");
        let translation = incoming.translate(pair.target, &Context::default()).expect("a translation");
        body.len() + translation.request.body.len()
    })
}

fn in_reads(body: &Value) -> Vec<Vec<u8>> {
    body.to_string().as_bytes().chunks(READ_BYTES).map(<[u8]>::to_vec).collect()
}

fn reply(pair: Pair, request: &str, streams: bool, reads: Rc<[Vec<u8>]>) -> Run {
    let translation = pair.translate(request.as_bytes(), streams, &Context::default());
    let mut reply = translation.expect("a translation").reply;
    let length = reads.iter().map(Vec::len).sum::<usize>();
    let headers = HeaderMap::from_iter((!streams).then(|| (CONTENT_LENGTH, length.into())));
    Box::new(move || {
        let (mut out, mut bytes) = (Vec::new(), 0);
        reply.begin(&headers);
        for read in reads.iter() {
            reply.push(read, &mut out).expect("a sound reply");
            bytes += read.len() + out.len();
            out.clear();
        }
        reply.finish(&mut out).expect("a whole reply");
        reply.restart();
        bytes + out.len()
    })
}
