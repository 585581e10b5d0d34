//! Carries out a reply's steps.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::reply::Plan;
use super::{Shared, Step};

pub(super) type Body = UnsyncBoxBody<Bytes, Infallible>;

/// How a reply asks for its connection to end.
pub(super) enum Cut {
    Reset,
    Close,
}

/// Counts as an open reply until it is dropped, which happens when it ends or the proxy hangs up.
pub(super) struct Player {
    steps: VecDeque<Step>,
    shared: Arc<Shared>,
    cut: mpsc::UnboundedSender<Cut>,
}

impl Player {
    pub fn new(shared: Arc<Shared>, cut: mpsc::UnboundedSender<Cut>) -> Self {
        shared.open_replies.fetch_add(1, Ordering::Relaxed);
        Self { steps: VecDeque::new(), shared, cut }
    }

    pub async fn play(mut self, plan: Plan) -> Response<Body> {
        self.steps = plan.before_header.into();
        assert!(self.next_bytes().await.is_none(), "nothing can be sent before the header");
        self.steps = plan.body.into();
        let frames = futures_util::stream::unfold(self, |mut player| async {
            let bytes = player.next_bytes().await?;
            player.shared.bytes.fetch_add(bytes.len(), Ordering::Relaxed);
            Some((Ok(Frame::data(bytes)), player))
        });
        let mut response =
            Response::builder().status(plan.status).body(StreamBody::new(frames).boxed_unsync()).unwrap();
        for (name, value) in plan.headers {
            response.headers_mut().insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        response
    }

    async fn next_bytes(&mut self) -> Option<Bytes> {
        loop {
            match self.steps.pop_front()? {
                Step::Send(bytes) => return Some(bytes),
                Step::Repeat(bytes) => {
                    self.steps.push_front(Step::Repeat(bytes.clone()));
                    return Some(bytes);
                }
                Step::Relay(pieces) => {
                    let piece = pieces.lock().await.recv().await;
                    if piece.is_some() {
                        self.steps.push_front(Step::Relay(pieces));
                        return piece;
                    }
                }
                Step::Sleep(pause) => tokio::time::sleep(pause).await,
                Step::Wait(gate) => gate.opened().await,
                Step::Reset => self.cut(Cut::Reset).await,
                Step::Close => self.cut(Cut::Close).await,
            }
        }
    }

    async fn cut(&self, cut: Cut) {
        // Lets what came before reach the socket.
        tokio::time::sleep(Duration::from_millis(5)).await;
        let _ = self.cut.send(cut);
        std::future::pending().await
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.shared.open_replies.fetch_sub(1, Ordering::Relaxed);
    }
}
