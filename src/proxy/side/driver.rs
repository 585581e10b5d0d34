//! Drives the attempts of all but generation. An attempt may take many calls, and Pingora's phases send one.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pingora::protocols::http::ServerSession;

use super::batch::{Batch, Sent};
use super::operation::Operation;
use super::stream::Answer;
use crate::accounting::Moment;
use crate::attempts::{Attempts, Fault, Progress};
use crate::gateway::{Gateway, Snapshot};
use crate::providers::Destination;
use crate::proxy::blocking::{INLINE_LIMIT, blocking};
use crate::proxy::{
    call::{Call, Translate},
    workarounds::attend,
};
use crate::telemetry::Record;

pub struct SideCall<'a> {
    pub gateway: &'a Gateway,
    pub snapshot: &'a Snapshot,
    pub client: &'a mut ServerSession,
    pub attempts: &'a mut Attempts,
    pub record: &'a mut Record,
    pub call: Call,
}

impl SideCall<'_> {
    pub async fn answer<O: Operation>(mut self) -> Result<Answer, Fault> {
        if O::FALLS_BACK_AFTER.is_some() {
            self.attempts.make_optional();
        }
        self.run::<O>().await.map_err(|fault| self.attempts.stop(fault))
    }

    async fn run<O: Operation>(&mut self) -> Result<Answer, Fault> {
        let (mut destination, mut batch) = self.translate::<O>().await?;
        loop {
            while !self.attempts.try_enter(Instant::now())
                && Box::pin(self.call.wait_for_room(self.client, self.attempts)).await?
            {
                (destination, batch) = self.translate().await?;
            }
            let mut attempt = self.call.begin(self.attempts, destination.clone(), Default::default()).await?;
            if let Some(recorder) = self.call.recorder() {
                batch.record_with(recorder, &attempt);
            }
            let (answer, ending) = match self.send(&destination, &mut batch).await {
                Ok(Some(stream)) => {
                    attempt.degradations = batch.operation.degradations(true);
                    let timeouts = &self.snapshot.config.timeouts;
                    Box::pin(stream.pass_on(self.client, self.gateway, timeouts, self.record.id, attempt)).await
                }
                sent => {
                    let (sent, is_large) = (sent.map(drop), batch.limit.received() > INLINE_LIMIT);
                    let conclude = move || (batch.conclude(attempt, sent), batch);
                    let (body, ending);
                    ((body, ending), batch) = if is_large { blocking(conclude).await? } else { conclude() };
                    (body.map(Answer::Whole), ending)
                }
            };

            let step = self.attempts.end(ending, Instant::now(), Moment::now);
            self.attempts.explain(Some(self.call.body()));
            if let Some(answer) = answer {
                match self.attempts.fault() {
                    Some(fault) => self.record.note(fault),
                    None => self.call.settle(self.attempts, self.record),
                }
                return Ok(answer);
            }
            match self.call.follow(self.client, self.attempts, step).await {
                Ok(true) => (destination, batch) = self.translate().await?,
                Ok(false) => {}
                Err(fault) => {
                    let own = batch.operation.own_answer().filter(|_| fault.upstream_error().is_some());
                    return own.map(Answer::Whole).ok_or(fault);
                }
            }
        }
    }

    async fn translate<O: Operation>(&mut self) -> Result<(Arc<Destination>, Batch<O>), Fault> {
        let translate: Translate<_> = |incoming, to, context, _| Batch::<O>::translate(incoming, to, context);
        let translated = self.call.translate(self.client, self.attempts, translate).await;
        self.call.describe(self.record);
        let (destination, batch) = translated?;
        // A reply that is paid for is never turned away, so its room is taken first.
        self.call.memory.grow_to(2 * self.call.size() + batch.operation.reply_size())?;
        self.attempts.quote(batch.quote());
        Ok((destination, batch))
    }

    /// Ends early if the client leaves, or the proxy has to stop.
    async fn send<O: Operation>(&mut self, destination: &Destination, batch: &mut Batch<O>) -> Sent {
        let first_byte = self.snapshot.config.timeouts.first_byte;
        let time_limit = O::time_limit(&self.snapshot.config).map_or(first_byte, |limit| limit.min(first_byte));
        let (limit, request_size) = (batch.limit.clone(), 2 * self.call.size());
        let grace = self.attempts.grace().filter(|_| batch.operation.is_left_to_finish());
        let at_once = self.attempts.room_for(batch.calls_at_once(), Instant::now());
        let calls = batch.send(destination, self.attempts.trusts_pool(), at_once, time_limit);
        let calls = self.call.memory.count_with(&limit, request_size, calls);
        let mut out_of_time = self.gateway.out_of_time.subscribe();
        tokio::select! {
            sent = attend_with_grace(self.client, calls, grace) => sent,
            _ = out_of_time.wait_for(|out| *out) => Err((Fault::shutting_down(), Progress::Sent)),
        }
    }
}

/// If the client leaves, the calls get `grace` to bring their true counts.
async fn attend_with_grace(
    client: &mut ServerSession,
    calls: impl Future<Output = Sent>,
    grace: Option<Duration>,
) -> Sent {
    let mut calls = pin!(calls);
    if let Ok(sent) = attend(client, &mut calls).await {
        return sent;
    }
    let Some(grace) = grace else { return Err((Fault::ClientLeft, Progress::Sent)) };
    match tokio::time::timeout(grace, calls).await {
        // The provider may have declined, and then bills nothing.
        Ok(Err((_, progress))) => Err((Fault::ClientLeft, progress)),
        _ => Err((Fault::ClientLeft, Progress::Sent)),
    }
}
