//! Turns finished recordings into files, on a thread of its own.

use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use pingora::http::RequestHeader;

use super::directory::Directory;
use super::format::{self, VERSION};
use super::recorder::{Recorder, Recording, Reply};
use super::redact::Redactor;
use crate::attempts::Outcome;
use crate::config::file::{OpenAiApi, ProviderEntry};
use crate::config::{Capture, CaptureWhen, Config};
use crate::providers::Destination;
use crate::telemetry::Record;

/// A disk that hangs must not keep the process alive.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// It has no thread until the first capture.
#[derive(Default)]
pub struct Captures {
    memory: Arc<AtomicUsize>,
    /// Bounded by `memory`, of which each recording holds a part until it is written.
    queue: OnceLock<Sender<Job>>,
    standing: Arc<Mutex<Standing>>,
}

#[derive(Clone, Default)]
pub struct Standing {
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
        let mut outcomes = record.attempts.iter().map(|attempt| attempt.outcome).chain([record.outcome]);
        if settings.when == CaptureWhen::Errors && !outcomes.any(|outcome| matches!(outcome, Outcome::Failed(_))) {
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

    pub fn standing(&self) -> Standing {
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

impl Standing {
    fn lose(&mut self, why: &str) {
        self.lost += 1;
        if self.failure.replace(why.to_owned()).is_none() {
            log::warn!("captures are being lost, and requests go on: {why}");
        }
    }
}

fn write_all(jobs: &Receiver<Job>, standing: &Mutex<Standing>) {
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
        let Recording { method, uri, headers, body, target, history, recalled, media, calls, reply, share: _held } =
            recording;
        let mut redactor = Redactor::default();
        redactor.add_client(&uri, &headers);
        for destination in calls.iter().map(|call| &call.destination).chain(&target) {
            destination.provider.each_secret(|secret| redactor.add(secret));
        }
        let convert_reply = |Reply { status, headers, body }| format::Reply {
            status: status.as_u16(),
            headers: redactor.headers(&headers),
            body: redactor.body(body),
        };
        let calls = calls.into_iter().map(|call| format::Call {
            attempt: call.attempt,
            target: describe(&call.destination, &apis, &redactor),
            path: call.path,
            headers: redactor.headers(&call.headers),
            body: redactor.body(call.body),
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
