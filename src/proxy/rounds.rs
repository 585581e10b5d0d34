//! Sends the rounds that follow a search.
//!
//! Pingora makes a further attempt only after an error, and then closes the provider's connection. So it is left to
//! end the first round as it would any reply. The others are sent from here, and go through the same steps.

use futures::FutureExt;
use pingora::protocols::http::{HttpTask, ServerSession};

use super::generation::Generation;
use super::workarounds::{attend, halt};
use crate::attempts::Attempts;
use crate::providers::Reply;
use crate::telemetry::Record;

/// Chunks that have arrived together leave together, up to this many.
const MOST_JOINED_CHUNKS: usize = 256;

pub struct LaterRounds<'a> {
    pub generation: &'a mut Generation,
    /// The decorated session.
    pub client: &'a mut ServerSession,
    pub attempts: &'a mut Attempts,
    pub record: &'a mut Record,
}

impl LaterRounds<'_> {
    /// Returns whether the reply's end has been written.
    pub async fn send(mut self) -> bool {
        while self.generation.goes_on(self.attempts, self.record) {
            let mut reused = false;
            while let Err(error) = self.attempt(&mut reused).await {
                if !self.generation.recover(&error, std::mem::take(&mut reused), self.attempts, self.record) {
                    return false;
                }
            }
        }
        true
    }

    async fn attempt(&mut self, reused: &mut bool) -> pingora::Result<()> {
        self.generation.prepare_attempt(self.client, self.attempts).await?;
        let destination = self.generation.relay.lock().attempt.destination.clone();
        let (request, header) = self.generation.request().zip(self.generation.take_header()).ok_or_else(halt)?;
        let opened = attend(self.client, destination.open(header, &request, self.attempts.trusts_pool())).await?;
        drop(request);
        let mut reply = opened.map_err(|broken| {
            if !broken.is_connected {
                self.generation.relay.lock().request_unsent();
            }
            *reused = broken.may_have_been_dead;
            broken.error.into_up()
        })?;
        self.generation.relay.lock().header(reply.head.status, &reply.head.headers);
        loop {
            let task = self.read(&mut reply).await?;
            if let HttpTask::Done = task {
                // First, because the client may send its next request the moment that it has the last bytes.
                reply.release().await;
                return self.client.response_duplex_vec(vec![task]).await.map(drop);
            }
            if self.client.response_duplex_vec(vec![task]).await? {
                return Ok(());
            }
        }
    }

    /// Translates what has come, and says to the session how the reply stands, as Pingora would.
    async fn read(&mut self, reply: &mut Reply) -> pingora::Result<HttpTask> {
        let mut read = attend(self.client, reply.read()).await?;
        for joined in 1.. {
            match read {
                Ok(Some(chunk)) => self.generation.translate_chunk(&chunk, self.attempts, self.record),
                Ok(None) => return Ok(HttpTask::Done),
                Err(error) => return Ok(HttpTask::Failed(error.into_up())),
            }
            let next = (joined < MOST_JOINED_CHUNKS).then(|| reply.read().now_or_never());
            let Some(next) = next.flatten() else { break };
            read = next;
        }
        Ok(HttpTask::Body(None, false))
    }
}
