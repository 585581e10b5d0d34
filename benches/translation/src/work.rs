//! What is timed: a request's translation, or a reply's.

use fastrand::Rng;
use http::HeaderMap;
use tolmach_filters::{Api, Context, Incoming, Protocol};
use tolmach_oracle::form::{Answer, Conversation};
use tolmach_oracle::pair::{CLIENTS, Pair, generate};
use tolmach_oracle::wire;

use crate::meter::{Caches, Cost, measure};
use crate::shapes;

const READ_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub enum Work {
    Request(fn(usize) -> Conversation),
    Reply(fn(usize) -> Answer),
    /// Each event comes in a read of its own.
    Stream(fn(usize) -> Answer),
}

impl Work {
    /// In the order of [`Pair::matrix`].
    pub fn costs(self, size: usize, caches: Caches) -> Vec<Cost> {
        match self {
            Self::Request(shape) => {
                let bodies = bodies(&shape(size));
                Pair::matrix().map(|pair| request(pair, &bodies[pair.client as usize], caches)).collect()
            }
            Self::Reply(shape) => replies(false, caches, |api| {
                let body = wire::server(api).reply(&shape(size)).to_string();
                body.as_bytes().chunks(READ_BYTES).map(<[u8]>::to_vec).collect()
            }),
            Self::Stream(shape) => replies(true, caches, |api| {
                wire::framed(api, &wire::server(api).events(&shape(size), &mut Rng::with_seed(0)))
            }),
        }
    }

    /// For each client, its reader alone. The rest of a pair's cost is fitting and writing.
    pub fn reading_costs(self, size: usize) -> Option<Vec<Cost>> {
        let Self::Request(shape) = self else { return None };
        Some(CLIENTS.into_iter().zip(bodies(&shape(size))).map(|(client, body)| read(client, &body)).collect())
    }
}

fn bodies(conversation: &Conversation) -> [String; 4] {
    CLIENTS.map(|client| wire::client(client).request(conversation, true).to_string())
}

fn read(client: Protocol, body: &str) -> Cost {
    let (endpoint, headers) = (generate(client, true), HeaderMap::new());
    measure(Caches::Warm, || {
        let incoming = Incoming::parse(&endpoint, &headers, body.as_bytes()).expect("JSON");
        std::hint::black_box(incoming.conversation());
        body.len()
    })
}

fn request(pair: Pair, body: &str, caches: Caches) -> Cost {
    let (endpoint, headers) = (generate(pair.client, true), HeaderMap::new());
    measure(caches, || {
        let incoming = Incoming::parse(&endpoint, &headers, body.as_bytes()).expect("JSON");
        let translation = incoming.translate(pair.target, &Context::default()).expect("a translation");
        body.len() + translation.request.body.len()
    })
}

fn replies(streams: bool, caches: Caches, reads_of: impl Fn(Api) -> Vec<Vec<u8>>) -> Vec<Cost> {
    let mut costs = Vec::new();
    for pairs in Vec::from_iter(Pair::matrix()).chunks(CLIENTS.len()) {
        let reads = reads_of(pairs[0].target.api());
        costs.extend(pairs.iter().map(|&pair| reply(pair, streams, &reads, caches)));
    }
    costs
}

fn reply(pair: Pair, streams: bool, reads: &[Vec<u8>], caches: Caches) -> Cost {
    let request = wire::client(pair.client).request(&shapes::many_tools(250), streams).to_string();
    let translation = pair.translate(request.as_bytes(), streams, &Context::default());
    let mut reply = translation.expect("a translation").reply;
    measure(caches, || {
        let (mut out, mut bytes) = (Vec::new(), 0);
        for read in reads {
            reply.push(read, &mut out).expect("a sound reply");
            bytes += read.len() + out.len();
            out.clear();
        }
        reply.finish(&mut out).expect("a whole reply");
        reply.restart();
        bytes + out.len()
    })
}
