//! Passes a reply on as it comes. The header waits for the first output, so that another attempt can follow until then.

use std::mem::take;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Response, Version, response::Parts};
use pingora::protocols::http::ServerSession;
use tolmach_filters::{Metered, Protocol, TaskStream};

use crate::attempts::{Counts, Ending, Fault, Progress, Provenance};
use crate::capture::Tap;
use crate::config::Timeouts;
use crate::gateway::Gateway;
use crate::providers::{Destination, Reply};
use crate::proxy::response::{self, Output};
use crate::proxy::workarounds::{self, attend};
use crate::telemetry::RequestId;

/// The wait for the end of a body whose last event has come.
const LAST_BYTES: Duration = Duration::from_secs(2);

/// What the client gets, or has got.
pub enum Answer {
    Whole(Vec<u8>),
    /// It has gone out, and ends in an error event if it failed.
    Streamed,
    /// Part of it has gone out, and it has no way to say that the rest will not.
    Torn,
}

/// A successful reply, of which only the header has been read.
pub struct OpenStream {
    pub reply: Reply,
    pub reader: TaskStream,
    pub tap: Option<Tap>,
}

/// The way to the client.
struct Outlet<'a> {
    client: &'a mut ServerSession,
    /// `None` once it has gone out.
    head: Option<Parts>,
    unsent: Vec<u8>,
    first_output: Option<Instant>,
    wrote_at: Instant,
}

impl OpenStream {
    /// There is no answer if the attempt failed before the client had any of it.
    pub async fn pass_on(
        mut self,
        client: &mut ServerSession,
        gateway: &Gateway,
        timeouts: &Timeouts,
        id: RequestId,
        mut provenance: Provenance,
    ) -> (Option<Answer>, Ending) {
        provenance.request_id = response::request_id(&self.reply.head.headers);
        let head = Some(self.head(client, id, &provenance));
        let mut outlet = Outlet { client, head, unsent: Vec::new(), first_output: None, wrote_at: Instant::now() };
        let mut out_of_time = gateway.out_of_time.subscribe();
        let copied = tokio::select! {
            copied = self.copy(&mut outlet, &provenance.destination, timeouts) => copied,
            _ = out_of_time.wait_for(|out| *out) => Err(Fault::shutting_down()),
        };
        let counts = counts_of(self.reader.metered().clone(), copied.is_ok());
        let (answer, fault) = match copied {
            Ok(()) => (Some(outlet.end().await), None),
            // What the model has said is paid for, and the client gets it ahead of the error.
            Err(fault) if outlet.head.is_none() || !outlet.unsent.is_empty() => {
                let is_told = fault.error().is_some_and(|error| self.reader.fail(&id.mark(error), &mut outlet.unsent));
                (Some(if is_told { outlet.end().await } else { Answer::Torn }), Some(fault))
            }
            Err(fault) => (None, Some(fault)),
        };
        if fault.is_none() {
            // Apart, since the charge and the client's next request should not wait for it.
            tokio::spawn(self.release());
        }
        let progress = if answer.is_some() { Progress::Output } else { Progress::Accepted };
        let first_output = outlet.first_output;
        (answer, Ending { provenance, fault, progress, counts, first_output, is_abandoned: false, has_advanced: false })
    }

    fn head(&self, client: &ServerSession, id: RequestId, provenance: &Provenance) -> Parts {
        let (mut head, ()) = Response::new(()).into_parts();
        head.headers.extend(self.reply.head.headers.get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone())));
        id.add_to(&mut head.headers, Protocol::Chat);
        response::describe(&mut head.headers, Protocol::Chat, provenance);
        response::mark_as_stream(&mut head.headers, client.req_header().version == Version::HTTP_11);
        head
    }

    /// Leaves the last piece unsent.
    async fn copy(&mut self, outlet: &mut Outlet<'_>, from: &Destination, timeouts: &Timeouts) -> Result<(), Fault> {
        let unusable = |error| Fault::Provider(from.sanitize(error));
        while let Some(chunk) = self.read(outlet, from, timeouts).await? {
            self.tap.iter().for_each(|tap| tap.body(&chunk));
            self.reader.push(&chunk, &mut outlet.unsent).map_err(unusable)?;
            if self.reader.is_done() {
                return Ok(());
            }
            if !outlet.unsent.is_empty() {
                outlet.send(false).await?;
            }
        }
        self.reader.finish(&mut outlet.unsent).map_err(unusable)
    }

    /// Waits for the provider, and keeps the client alive meanwhile.
    async fn read(
        &mut self,
        outlet: &mut Outlet<'_>,
        from: &Destination,
        timeouts: &Timeouts,
    ) -> Result<Option<Bytes>, Fault> {
        let (time_limit, setting) = match outlet.head {
            Some(_) => (timeouts.first_byte, "timeouts.first_byte"),
            None => (timeouts.idle, "timeouts.idle"),
        };
        let mut reading = pin!(tokio::time::timeout(time_limit, self.reply.read()));
        let read = loop {
            let until_keep_alive = timeouts.keep_alive.saturating_sub(outlet.wrote_at.elapsed());
            match attend(outlet.client, tokio::time::timeout(until_keep_alive, &mut reading)).await? {
                Ok(read) => break read,
                Err(_) if outlet.head.is_some() => outlet.wrote_at = Instant::now(),
                Err(_) => {
                    self.reader.keep_alive(&mut outlet.unsent);
                    outlet.send(false).await?;
                }
            }
        };
        let silence = |_| {
            from.timed_out(format!("provider {} sent nothing for {time_limit:?} ({setting})", from.provider.name()))
        };
        read.map_err(silence)
            .and_then(|read| read.map_err(|error| from.transport_error(&error)))
            .map_err(Fault::Transport)
    }

    /// Keeps the connection, if its body ends soon.
    async fn release(mut self) {
        if let Ok(Ok(None)) = tokio::time::timeout(LAST_BYTES, self.reply.read()).await {
            self.reply.release().await;
        }
    }
}

impl Outlet<'_> {
    async fn send(&mut self, is_last: bool) -> Result<(), Fault> {
        self.first_output.get_or_insert_with(Instant::now);
        let output = Output { head: self.head.take(), body: take(&mut self.unsent), is_last, storing: None };
        workarounds::send(self.client, output).await?;
        self.wrote_at = Instant::now();
        Ok(())
    }

    async fn end(&mut self) -> Answer {
        if self.send(true).await.is_ok() { Answer::Streamed } else { Answer::Torn }
    }
}

pub fn counts_of(metered: Metered, is_final: bool) -> Counts {
    let Metered { usage, details, estimated_output, .. } = metered;
    Counts { usage, details, is_final, estimated_output, ..Counts::default() }
}
