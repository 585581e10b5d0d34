//! Turns finished recordings into files, on a thread of its own.

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use pingora::http::RequestHeader;
use tolmach_filters::ErrorKind;

use super::directory::Directory;
use super::format::{self, VERSION};
use super::recorder::{Call, Piece, Recorder, Recording, Reply};
use super::redact::Redactor;
use crate::attempts::Outcome;
use crate::config::file::{OpenAiApi, ProviderEntry};
use crate::config::{Capture, CaptureWhen, Config};
use crate::providers::Destination;
use crate::telemetry::Record;

/// A disk that hangs must not keep the process alive.
const LAST_WRITES: Duration = Duration::from_secs(5);
/// The most that one file spends on further copies of a body that was sent again.
const REPEATED_BYTES: usize = 16 << 20;

/// It has no thread until the first capture.
#[derive(Default)]
pub struct Captures {
    memory: Arc<AtomicUsize>,
    /// Bounded by `memory`, of which each recording holds a part until it is written.
    queue: OnceLock<Sender<Job>>,
    standing: Arc<Mutex<WriterStatus>>,
}

#[derive(Clone, Default)]
pub struct WriterStatus {
    pub written: u64,
    pub lost: u64,
    /// Why the latest capture was lost. `None` once another has been written.
    pub failure: Option<String>,
}

enum Job {
    Write(Box<Finished>),
    Flush(Sender<()>),
}

struct Finished {
    recording: Recording,
    settings: Capture,
    id: String,
    time: Timestamp,
    outcome: Outcome,
    key: Option<String>,
    /// The providers that have an `api` setting.
    apis: Vec<(String, OpenAiApi)>,
}

impl Captures {
    /// Starts a recording, and leaves a handle on it in the request.
    pub fn begin(&self, settings: &Capture, request: &mut RequestHeader, body: &[u8]) -> Option<Recorder> {
        // Half, since escapes and base64 make the file larger than its bodies.
        let recorder = Recorder::begin(request, body, self.memory.clone(), settings.max_size / 2);
        match &recorder {
            Some(recorder) => drop(request.extensions_mut().insert(recorder.clone())),
            None => {
                self.standing.lock().lose("their memory is full of open requests, or of files that wait for the disk")
            }
        }
        recorder
    }

    /// Has the recording written, if the config asks for requests that ended as this one did.
    pub fn finish(&self, recorder: &Recorder, config: &Config, record: &Record) {
        let (Some(recording), Some(settings)) = (recorder.finish(), &config.capture) else { return };
        if settings.when == CaptureWhen::Errors && !has_error(record) {
            return;
        }
        let api = |(name, entry): &(String, ProviderEntry)| entry.api.map(|api| (name.clone(), api));
        let finished = Finished {
            recording,
            settings: settings.clone(),
            id: record.id.to_string(),
            time: Timestamp::now(),
            outcome: record.outcome,
            key: record.caller.label().map(str::to_owned),
            apis: config.providers.iter().filter_map(api).collect(),
        };
        if self.queue.get_or_init(|| self.start()).send(Job::Write(Box::new(finished))).is_err() {
            self.standing.lock().lose("their thread is not running");
        }
    }

    pub fn standing(&self) -> WriterStatus {
        self.standing.lock().clone()
    }

    /// Waits for those that are still to be written.
    pub fn flush(&self) {
        let (done, is_done) = channel();
        if self.queue.get().is_some_and(|queue| queue.send(Job::Flush(done)).is_ok()) {
            let _ = is_done.recv_timeout(LAST_WRITES);
        }
    }

    fn start(&self) -> Sender<Job> {
        let ((queue, jobs), standing) = (channel(), self.standing.clone());
        // If it cannot start, sending fails and says so.
        let _ = std::thread::Builder::new().name("captures".into()).spawn(move || write_all(&jobs, &standing));
        queue
    }
}

impl WriterStatus {
    fn lose(&mut self, why: &str) {
        self.lost += 1;
        if self.failure.replace(why.to_owned()).is_none() {
            log::warn!("captures are being lost, and requests go on: {why}");
        }
    }
}

/// A throttle that was later answered is the queue's ordinary work.
fn has_error(record: &Record) -> bool {
    let has_output = record.attempts.last().is_some_and(|attempt| attempt.first_output.is_some());
    let is_answered = record.outcome == Outcome::Ok || has_output;
    let attempts = record.attempts.iter().map(|attempt| attempt.outcome);
    let counted = attempts.filter(|outcome| !(is_answered && *outcome == Outcome::Failed(ErrorKind::RateLimited)));
    counted.chain([record.outcome]).any(|outcome| matches!(outcome, Outcome::Failed(_)))
}

/// Resends share a body in memory, but each has a copy in the file. Past `room`, only the last of them keeps it.
fn limit_repeats(calls: &mut [Call], mut room: usize) {
    let mut seen = HashSet::new();
    for call in calls.iter_mut().rev().filter(|call| !seen.insert(Arc::as_ptr(&call.body))) {
        match room.checked_sub(call.body.bytes.len()) {
            Some(left) => room = left,
            None => call.body = Arc::new(Piece { bytes: Vec::new(), is_cut: true }),
        }
    }
}

fn write_all(jobs: &Receiver<Job>, standing: &Mutex<WriterStatus>) {
    let mut directory: Option<Directory> = None;
    for job in jobs {
        match job {
            Job::Flush(done) => drop(done.send(())),
            Job::Write(finished) => {
                let path = finished.settings.path.clone();
                directory.take_if(|directory| directory.path() != path);
                let written = finished.write(directory.get_or_insert_with(|| Directory::new(&path)));
                let mut standing = standing.lock();
                match written {
                    Ok(()) => (standing.written, standing.failure) = (standing.written + 1, None),
                    Err(error) => standing.lose(&format!("cannot write to {}: {error}", path.display())),
                }
            }
        }
    }
}

impl Finished {
    fn write(self, directory: &mut Directory) -> std::io::Result<()> {
        let Self { recording, settings, id, time, outcome, key, apis } = self;
        let Recording { method, uri, headers, body, target, history, recalled, media, mut calls, reply, share } =
            recording;
        limit_repeats(&mut calls, share.room().min(REPEATED_BYTES));
        let mut redactor = Redactor::default();
        redactor.add_client(&uri, &headers);
        for destination in calls.iter().map(|call| &call.destination).chain(&target) {
            destination.provider.each_secret(|secret| redactor.add(secret));
        }
        let of_refusals = redactor.knowing(&body.bytes);
        let convert_reply = |Reply { status, headers, body }| format::Reply {
            status: status.as_u16(),
            headers: redactor.headers(&headers),
            body: if status.is_success() { redactor.body(body) } else { of_refusals.body(body) },
        };
        let calls = calls.into_iter().map(|call| format::Call {
            attempt: call.attempt,
            target: describe(&call.destination, &apis, &redactor),
            path: call.path,
            headers: redactor.headers(&call.headers),
            body: redactor.body(Arc::unwrap_or_clone(call.body)),
            reply: call.reply.map(convert_reply),
        });
        let media = media.into_iter().map(|(url, content_type, body)| format::Media {
            url: redactor.text(&url),
            content_type,
            body: redactor.body(body),
        });
        let stem = format!("{}-{id}", time.strftime("%Y%m%dT%H%M%S%.3fZ"));
        let capture = format::Capture {
            tolmach_capture: VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            id,
            time: format!("{time:.3}"),
            outcome: outcome.name().to_owned(),
            key,
            request: format::Request {
                method: method.to_string(),
                path: redactor.path(&uri),
                headers: redactor.headers(&headers),
                body: redactor.body(body),
            },
            target: target.map(|target| describe(&target, &apis, &redactor)),
            context: format::Context {
                history: history.map(|history| redactor.body(history)),
                recalled: recalled.into_iter().map(|(key, value)| (key, redactor.body(value))).collect(),
                media: media.collect(),
            },
            calls: calls.collect(),
            reply: reply.map(convert_reply),
        };
        directory.write(&stem, &serde_json::to_vec_pretty(&capture)?, settings.max_size as u64)
    }
}

fn describe(destination: &Destination, apis: &[(String, OpenAiApi)], redactor: &Redactor) -> format::Target {
    let service = &destination.provider.service;
    let api = apis.iter().find(|(name, _)| name == destination.provider.name());
    format::Target {
        name: destination.names().last().unwrap_or_default().to_owned(),
        kind: service.kind().map(|kind| kind.name().to_owned()),
        address: redactor.text(&destination.url("")),
        region: service.region().map(str::to_owned),
        server: service.server().map(|server| server.name.clone()),
        api: api.map(|(_, api)| if *api == OpenAiApi::Chat { "chat" } else { "responses" }.to_owned()),
    }
}
