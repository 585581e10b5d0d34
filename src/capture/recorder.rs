//! Gathers one request's bytes as they pass. It only copies; the writer's thread does the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::{HeaderMap, Method, StatusCode, Uri, request::Parts};
use parking_lot::Mutex;
use tolmach_filters::{Fetched, History, Recall};

use crate::providers::{Destination, Prepared};

/// For all recordings that are running or waiting for the disk. It is apart from `limits.in_flight`, so that
/// captures never turn a request away.
const MEMORY: usize = 128 << 20;
/// About what one request's or reply's headers take.
const HEAD: usize = 2 << 10;

/// A handle on a recording. One rides in the client's request, for whatever writes the reply.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<Option<Recording>>>);

/// Takes a provider's reply to one call.
#[derive(Clone)]
pub struct Tap {
    recorder: Recorder,
    call: usize,
}

pub(super) struct Recording {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Piece,
    pub target: Option<Arc<Destination>>,
    pub history: Option<Piece>,
    pub recalled: BTreeMap<String, Piece>,
    pub media: Vec<(String, Option<String>, Piece)>,
    pub calls: Vec<Call>,
    pub reply: Option<Reply>,
    pub share: Share,
}

pub(super) struct Call {
    pub attempt: u32,
    pub destination: Arc<Destination>,
    pub path: String,
    pub headers: HeaderMap,
    /// One for all calls that sent the same, since a queued request may be sent many times.
    pub body: Arc<Piece>,
    /// Of the body as it was sent.
    size: usize,
    pub reply: Option<Reply>,
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Piece,
}

/// A body, or as much of its start as there was room for.
#[derive(Clone, Default)]
pub(super) struct Piece {
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

/// One recording's part of the memory.
pub(super) struct Share {
    used: Arc<AtomicUsize>,
    held: usize,
    limit: usize,
}

impl Recorder {
    /// `None` if there is no memory for it. It keeps no more than `limit` bytes.
    pub(super) fn begin(request: &Parts, body: &[u8], used: Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        let mut share = Share { used, held: 0, limit };
        if !share.take_head() {
            return None;
        }
        Some(Self(Arc::new(Mutex::new(Some(Recording {
            method: request.method.clone(),
            uri: request.uri.clone(),
            headers: request.headers.clone(),
            body: share.copy(body),
            target: None,
            history: None,
            recalled: BTreeMap::new(),
            media: Vec::new(),
            calls: Vec::new(),
            reply: None,
            share,
        })))))
    }

    pub fn of(request: &Parts) -> Option<&Self> {
        request.extensions.get()
    }

    /// Notes what a translation is made from, and returns a `recall` that notes what is found in it.
    pub fn translating<'a>(
        &'a self,
        target: &Arc<Destination>,
        history: Option<&History>,
        fetched: &[Fetched],
        recall: &'a dyn Recall,
    ) -> impl Recall + use<'a> {
        self.with(|recording| {
            recording.target = Some(target.clone());
            if recording.history.is_none() {
                recording.history = history.map(|history| recording.share.copy(history.json().as_bytes()));
            }
            for Fetched { url, content_type, bytes } in fetched.iter().skip(recording.media.len()) {
                recording.media.push((url.clone(), content_type.clone(), recording.share.copy(bytes)));
            }
        });
        RecordingRecall { recorder: self, recall }
    }

    /// Takes the request before it is signed, so it never sees the provider's credential or static headers.
    pub fn call(&self, attempt: u32, destination: &Arc<Destination>, request: &Prepared) -> Option<Tap> {
        let call = self.with(|recording| {
            if !recording.share.take_head() {
                return None;
            }
            let parts = || [&request.body].into_iter().chain(&request.tail).map(|bytes| &bytes[..]);
            let size = parts().map(<[u8]>::len).sum();
            let same = recording.calls.iter().rfind(|call| call.size == size && call.body.is_start_of(parts()));
            let body = same.map(|call| call.body.clone()).unwrap_or_else(|| {
                let mut body = Piece::default();
                parts().for_each(|bytes| recording.share.append(&mut body, bytes));
                Arc::new(body)
            });
            let (path, headers) = (request.path.clone(), request.headers.iter().cloned().collect());
            recording.calls.push(Call {
                attempt,
                destination: destination.clone(),
                path,
                headers,
                body,
                size,
                reply: None,
            });
            Some(recording.calls.len() - 1)
        })??;
        Some(Tap { recorder: self.clone(), call })
    }

    /// A piece of what the client gets.
    pub fn reply(&self, head: Option<&http::response::Parts>, bytes: &[u8]) {
        self.with(|Recording { reply, share, .. }| {
            if let Some(head) = head {
                *reply = Some(Reply::new(head.status, &head.headers));
            }
            reply.iter_mut().for_each(|reply| share.append(&mut reply.body, bytes));
        });
    }

    /// Other handles may outlive the request, and hold nothing from here on.
    pub(super) fn finish(&self) -> Option<Recording> {
        self.0.lock().take()
    }

    fn with<T>(&self, work: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        self.0.lock().as_mut().map(work)
    }
}

impl Tap {
    pub fn header(&self, status: StatusCode, headers: &HeaderMap) {
        self.recorder.with(|recording| recording.calls[self.call].reply = Some(Reply::new(status, headers)));
    }

    pub fn body(&self, bytes: &[u8]) {
        self.recorder.with(|Recording { calls, share, .. }| {
            calls[self.call].reply.iter_mut().for_each(|reply| share.append(&mut reply.body, bytes));
        });
    }
}

struct RecordingRecall<'a> {
    recorder: &'a Recorder,
    recall: &'a dyn Recall,
}

impl Recall for RecordingRecall<'_> {
    fn get(&self, key: &str) -> Option<Arc<str>> {
        let value = self.recall.get(key)?;
        self.recorder.with(|Recording { recalled, share, .. }| {
            recalled.entry(key.to_owned()).or_insert_with(|| share.copy(value.as_bytes()));
        });
        Some(value)
    }
}

impl Reply {
    fn new(status: StatusCode, headers: &HeaderMap) -> Self {
        Self { status, headers: headers.clone(), body: Piece::default() }
    }
}

impl Piece {
    fn is_start_of<'p>(&self, mut parts: impl Iterator<Item = &'p [u8]>) -> bool {
        let mut rest = &self.bytes[..];
        let agrees = parts.all(|part| {
            let start;
            (start, rest) = rest.split_at(part.len().min(rest.len()));
            part.starts_with(start)
        });
        agrees && rest.is_empty()
    }
}

impl Share {
    /// What is left of the recording's own limit.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.held)
    }

    /// Takes up to `wanted` bytes, and returns how many.
    fn take(&mut self, wanted: usize) -> usize {
        let wanted = wanted.min(self.room());
        let grant = |used: usize| wanted.min(MEMORY.saturating_sub(used));
        let granted = grant(self.used.update(Relaxed, Relaxed, |used| used + grant(used)));
        self.held += granted;
        granted
    }

    /// Headers do not count against the recording's own limit, so that one large body hides no later call.
    fn take_head(&mut self) -> bool {
        self.limit = self.limit.saturating_add(HEAD);
        self.take(HEAD) == HEAD
    }

    fn copy(&mut self, bytes: &[u8]) -> Piece {
        let mut piece = Piece::default();
        self.append(&mut piece, bytes);
        piece
    }

    fn append(&mut self, piece: &mut Piece, bytes: &[u8]) {
        if !piece.is_cut {
            let granted = self.take(bytes.len());
            piece.bytes.extend_from_slice(&bytes[..granted]);
            piece.is_cut = granted < bytes.len();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.held, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recordings_share_one_budget_and_give_it_back() {
        let used = Arc::new(AtomicUsize::new(MEMORY - HEAD - 3));
        let request = http::Request::new(()).into_parts().0;
        let first = Recorder::begin(&request, b"12345", used.clone(), usize::MAX).unwrap();
        assert!(Recorder::begin(&request, b"", used.clone(), usize::MAX).is_none());

        let recording = first.finish().unwrap();
        assert_eq!((&recording.body.bytes[..], recording.body.is_cut), (&b"123"[..], true));
        drop(recording);
        assert_eq!(used.load(Relaxed), MEMORY - HEAD - 3);
    }
}
