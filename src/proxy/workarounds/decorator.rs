//! Stands in for the client's session while Pingora proxies.
//!
//! The body had to be read before a peer could be chosen, and after that Pingora would never run the
//! request body filter. So this session claims a one-byte body that can be replayed, for the filter to
//! replace. It also holds back the response header until there is output, and wakes the chain for
//! keep-alives and time limits.
//!
//! The trait is hidden from Pingora's docs, which is why its version is pinned and used only here.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use pingora::Result;
use pingora::http::{RequestHeader, ResponseHeader};
use pingora::protocols::http::custom::{CustomMessageWrite, server::Session};
use pingora::protocols::http::{HttpTask, ServerSession};
use pingora::protocols::{Digest, l4::socket::SocketAddr};
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};
use tolmach_filters::Protocol;

use super::halt;
use super::session::{placeholder, send};
use crate::proxy::blocking::blocking;
use crate::proxy::relay::{Due, Relay};

/// Pingora hands over at most this many chunks at once, so a full batch suggests that more have arrived.
const FULL_BATCH: usize = 4;
const MAX_JOINED_WRITE: usize = 48 << 10;

/// What Pingora copies as the start of the upstream request: nothing of the client's.
static BLANK_REQUEST: LazyLock<RequestHeader> = LazyLock::new(|| {
    let mut request = RequestHeader::from(http::Request::new(()).into_parts().0);
    request.set_method(http::Method::POST);
    request
});

/// Puts the real session back, without which the client's connection could not be reused.
pub struct Undo(oneshot::Receiver<Box<ServerSession>>);

pub fn install(session: &mut Box<ServerSession>, relay: Arc<Mutex<Relay>>) -> Undo {
    let (sender, receiver) = oneshot::channel();
    let client = std::mem::replace(session, Box::new(placeholder()));
    let client = Loan(Some((client, sender)));
    **session = ServerSession::new_custom(Box::new(Decorator {
        client,
        relay,
        alarm: None,
        ticked: false,
        client_left: false,
    }));
    Undo(receiver)
}

impl Undo {
    pub fn restore(mut self, session: &mut Box<ServerSession>) {
        // There is no downcast from Pingora's box, so the decorator hands the session over as it is dropped.
        **session = placeholder();
        if let Ok(client) = self.0.try_recv() {
            *session = client;
        }
    }
}

struct Loan(Option<(Box<ServerSession>, oneshot::Sender<Box<ServerSession>>)>);

impl Loan {
    fn session(&mut self) -> &mut ServerSession {
        &mut self.0.as_mut().expect("only `drop` ends the loan").0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some((client, owner)) = self.0.take() {
            // With no one to take it, the connection closes.
            let _ = owner.send(client);
        }
    }
}

/// Writes what the relay has ready. Returns whether there was anything.
async fn write_ready(client: &mut ServerSession, relay: &Mutex<Relay>) -> Result<bool> {
    let Some(output) = relay.lock().take_output() else { return Ok(false) };
    // A client may well leave between the last event and the end of the body.
    let has_content = !output.body.is_empty();
    let sent = send(client, output).await;
    if sent.is_err() && has_content {
        let mut relay = relay.lock();
        if relay.outlast_client() {
            return Ok(false);
        }
        relay.write_failed();
    }
    sent.map(|()| true)
}

/// Writes the rest of a reply that is done, or of an open stream that has failed.
pub async fn write_ending(client: &mut ServerSession, relay: &Mutex<Relay>) -> Result<()> {
    let wrote = write_ready(client, relay).await?;
    let Some(event) = relay.lock().take_error_event() else { return Ok(()) };
    if wrote && relay.lock().protocol() == Protocol::Gemini {
        // Google's clients notice an error only if it comes in a read of its own.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    send(client, event).await
}

struct Decorator {
    client: Loan,
    relay: Arc<Mutex<Relay>>,
    alarm: Option<Pin<Box<Sleep>>>,
    /// The chain has been woken to write, and has not yet done so.
    ticked: bool,
    /// The reply is being read to its end all the same.
    client_left: bool,
}

/// Returns when there is something to write, or an error when the attempt is out of time.
async fn next_tick(relay: &Mutex<Relay>, alarm: &mut Option<Pin<Box<Sleep>>>) -> Result<()> {
    if relay.lock().unsent() > 0 {
        chunks_run_dry().await;
        return Ok(());
    }
    loop {
        if let Some(alarm) = alarm {
            alarm.await;
        }
        let due = relay.lock().check_clocks();
        match due {
            Due::NothingUntil(at) => set(alarm, at),
            Due::Write => return Ok(()),
            Due::Halt => return Err(halt()),
        }
    }
}

fn set(alarm: &mut Option<Pin<Box<Sleep>>>, at: Instant) {
    match alarm {
        Some(alarm) => alarm.as_mut().reset(at),
        None => *alarm = Some(Box::pin(tokio::time::sleep_until(at))),
    }
}

/// Gives the upstream half of this task its turn; a chunk from it cancels this future. That takes three
/// polls, as Pingora varies the order of halves and branches. Unlike `yield_now`, it makes no system call.
async fn chunks_run_dry() {
    let mut turns = 0..3;
    std::future::poll_fn(|cx| match turns.next() {
        Some(_) => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await;
}

type MessageReader = Box<dyn futures::Stream<Item = Result<Bytes>> + Unpin + Send + Sync>;

fn unsupported<T>() -> Result<T> {
    pingora::Error::e_explain(pingora::InternalError, "the reply is written through the relay")
}

#[async_trait]
impl Session for Decorator {
    /// Pingora cancels this future at every chunk, so it must not write. It returns an empty piece of
    /// "request body" instead, on which the request body filter flushes.
    async fn read_body_or_idle(&mut self, _: bool) -> Result<Option<Bytes>> {
        loop {
            tokio::select! {
                biased;
                left = self.client.session().read_body_or_idle(true), if !self.client_left => {
                    self.client_left = left.is_err() && self.relay.lock().outlast_client();
                    if !self.client_left {
                        return left;
                    }
                    self.alarm = None;
                }
                tick = next_tick(&self.relay, &mut self.alarm) => {
                    self.ticked = tick.is_ok();
                    return tick.map(|()| Some(Bytes::new()));
                }
            }
        }
    }

    /// The filters have already given these tasks' content to the relay. With no tasks, it only flushes.
    async fn response_duplex_vec(&mut self, tasks: Vec<HttpTask>) -> Result<bool> {
        self.ticked = false;
        let (batch, last) = (tasks.len(), tasks.into_iter().next_back());
        let upstream_ended = last.as_ref().is_some_and(HttpTask::is_end);
        if upstream_ended && !matches!(last, Some(HttpTask::Failed(_))) && self.relay.lock().has_large_reply() {
            let relay = self.relay.clone();
            Box::pin(blocking(move || relay.lock().body_ended())).await.map_err(|_| halt())?;
        }
        {
            let mut relay = self.relay.lock();
            match last {
                // The chain knows whether the connection was a reused one.
                Some(HttpTask::Failed(error)) if !relay.has_output() => return Err(error),
                Some(HttpTask::Failed(error)) => relay.connection_failed(&error, false),
                _ if upstream_ended => relay.body_ended(),
                _ => {}
            }
            let over = batch > 0 && (relay.has_ended() || relay.fault().is_some());
            let may_retry = !relay.has_ended() && !relay.has_output();
            // Ending without an error keeps both connections, but Pingora would wait for an open upstream.
            if over && (may_retry || !upstream_ended || relay.client_lost()) {
                return Err(halt());
            }
            if !over && batch >= FULL_BATCH && relay.unsent() < MAX_JOINED_WRITE {
                relay.note_activity(true, false);
                return Ok(false);
            }
        }
        if upstream_ended {
            // Boxed, so that the future made for every chunk stays small.
            Box::pin(write_ending(self.client.session(), &self.relay)).await?;
            return Ok(true);
        }
        let wrote = write_ready(self.client.session(), &self.relay).await?;
        self.relay.lock().note_activity(batch > 0, wrote);
        Ok(false)
    }

    fn is_body_done(&mut self) -> bool {
        !self.ticked
    }

    fn is_body_empty(&mut self) -> bool {
        false
    }

    fn get_retry_buffer(&self) -> Option<Bytes> {
        Some(Bytes::from_static(b"-"))
    }

    fn retry_buffer_truncated(&self) -> bool {
        false
    }

    fn req_header(&self) -> &RequestHeader {
        &BLANK_REQUEST
    }

    // The rest is never reached on this path, or has nothing to do.

    fn req_header_mut(&mut self) -> &mut RequestHeader {
        self.client.session().req_header_mut()
    }
    async fn read_body_bytes(&mut self) -> Result<Option<Bytes>> {
        Ok(None)
    }
    async fn drain_request_body(&mut self) -> Result<()> {
        Ok(())
    }
    async fn write_response_header(&mut self, _: Box<ResponseHeader>, _: bool) -> Result<()> {
        unsupported()
    }
    async fn write_response_header_ref(&mut self, _: &ResponseHeader, _: bool) -> Result<()> {
        unsupported()
    }
    async fn write_body(&mut self, _: Bytes, _: bool) -> Result<()> {
        unsupported()
    }
    async fn write_trailers(&mut self, _: HeaderMap) -> Result<()> {
        unsupported()
    }
    async fn finish(&mut self) -> Result<()> {
        Ok(())
    }
    async fn finish_custom(&mut self) -> Result<()> {
        Ok(())
    }
    async fn shutdown(&mut self, _: u32, _: &str) {
        self.client.session().shutdown().await;
    }
    fn set_read_timeout(&mut self, _: Option<Duration>) {}
    fn get_read_timeout(&self) -> Option<Duration> {
        None
    }
    fn set_write_timeout(&mut self, _: Option<Duration>) {}
    fn get_write_timeout(&self) -> Option<Duration> {
        None
    }
    fn set_total_drain_timeout(&mut self, _: Option<Duration>) {}
    fn get_total_drain_timeout(&self) -> Option<Duration> {
        None
    }
    fn request_summary(&self) -> String {
        String::new()
    }
    fn response_written(&self) -> Option<&ResponseHeader> {
        None
    }
    fn body_bytes_sent(&self) -> usize {
        0
    }
    fn body_bytes_read(&self) -> usize {
        0
    }
    fn digest(&self) -> Option<&Digest> {
        None
    }
    fn digest_mut(&mut self) -> Option<&mut Digest> {
        None
    }
    fn client_addr(&self) -> Option<&SocketAddr> {
        None
    }
    fn server_addr(&self) -> Option<&SocketAddr> {
        None
    }
    fn pseudo_raw_h1_request_header(&self) -> Bytes {
        Bytes::new()
    }
    fn enable_retry_buffering(&mut self) {}
    fn take_custom_message_reader(&mut self) -> Option<MessageReader> {
        None
    }
    fn restore_custom_message_reader(&mut self, _: MessageReader) -> Result<()> {
        Ok(())
    }
    fn take_custom_message_writer(&mut self) -> Option<Box<dyn CustomMessageWrite>> {
        None
    }
    fn restore_custom_message_writer(&mut self, _: Box<dyn CustomMessageWrite>) -> Result<()> {
        Ok(())
    }
}
