//! What sets one operation apart from the others.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};
use tolmach_filters::{Context, Degradations, Embedded, Embedding, Error, ErrorKind, Host, Incoming, TokenCount};
use tolmach_filters::{TaskStream, UpstreamRequest, Usage};

use crate::attempts::{Counts, Quote};
use crate::config::Config;
use crate::providers::Destination;

/// For each number that a reply could hold. Most models give far fewer, and any more is counted as it arrives.
const BYTES_A_VALUE: u64 = 3;

/// One call that the provider may bill.
pub struct Billed<'a> {
    /// Of its request.
    pub size: usize,
    /// `None` if it never came.
    pub reply: Option<&'a Response<Bytes>>,
}

/// A translated request, which is sent as any number of calls.
pub trait Operation: Sized + Send + Sync + 'static {
    /// It has an answer of its own, which is given if the provider's takes longer or fails.
    const FALLS_BACK_AFTER: Option<Duration> = None;

    fn translate(
        incoming: &Incoming,
        to: &Destination,
        context: &Context,
    ) -> Result<(Self, Vec<UpstreamRequest>), Error>;
    fn degradations(&self, is_answered: bool) -> Degradations;
    /// Joins the replies to all of its calls.
    fn answer(&self, replies: &[&Response<Bytes>]) -> Result<(Vec<u8>, Counts), Error>;

    /// For one attempt, where that is less than for any other reply.
    fn time_limit(_config: &Config) -> Option<Duration> {
        Self::FALLS_BACK_AFTER
    }

    fn own_answer(&self) -> Option<Vec<u8>> {
        None
    }

    /// Whether its calls go on for a key with a budget when the client leaves, since no estimate of them is close.
    fn is_left_to_finish(&self) -> bool {
        false
    }

    /// What follows the body of its call.
    fn tail(&self) -> Vec<Bytes> {
        Vec::new()
    }

    /// For a successful reply that goes to the client as it comes.
    fn stream(&self, _headers: &HeaderMap) -> Option<TaskStream> {
        None
    }

    /// What calls of these sizes may cost.
    fn quote(&self, sizes: impl Iterator<Item = usize>) -> Quote {
        let estimated_input = sizes.map(Self::estimated_tokens).sum();
        let mut quote = Quote { estimated_input, ..Quote::default() };
        quote.ceiling.prompt = 4 * estimated_input;
        quote
    }

    /// What some of its calls have used.
    fn counts<'c>(&self, calls: impl Iterator<Item = Billed<'c>>) -> Counts {
        let (mut usage, mut estimated) = (Usage::default(), 0);
        for call in calls {
            match call.reply.and_then(Self::usage_of) {
                Some(counted) => usage += counted,
                None => estimated += Self::estimated_tokens(call.size),
            }
        }
        Counts { usage: Some(usage), estimated_input: Some(estimated), ..Counts::default() }
    }

    /// The memory to set aside for the replies.
    fn reply_size(&self) -> usize {
        0
    }

    /// What one call of this size may be billed for.
    fn estimated_tokens(_size: usize) -> u64 {
        0
    }

    /// What the provider has counted for one call.
    fn usage_of(_reply: &Response<Bytes>) -> Option<Usage> {
        None
    }
}

impl Operation for TokenCount {
    /// An agent waits for its counts, and an estimate will do.
    const FALLS_BACK_AFTER: Option<Duration> = Some(Duration::from_secs(10));

    fn translate(
        incoming: &Incoming,
        to: &Destination,
        context: &Context,
    ) -> Result<(Self, Vec<UpstreamRequest>), Error> {
        let mut count = incoming.count_tokens(&to.target, context)?;
        let request = count.request.take().filter(|_| to.target.host() != Host::Echo);
        Ok((count, Vec::from_iter(request)))
    }

    fn degradations(&self, is_answered: bool) -> Degradations {
        if is_answered { Degradations::default() } else { self.degradations_of_estimate() }
    }

    fn answer(&self, replies: &[&Response<Bytes>]) -> Result<(Vec<u8>, Counts), Error> {
        let body = replies.first().and_then(|reply| self.answer(reply.body()));
        let body = body.ok_or_else(|| Error::new(ErrorKind::Upstream, "the provider gave no count"))?;
        Ok((body, Counts { estimated_input: Some(0), ..Counts::default() }))
    }

    fn own_answer(&self) -> Option<Vec<u8>> {
        Some(self.estimate())
    }
}

impl Operation for Embedding {
    fn translate(
        incoming: &Incoming,
        to: &Destination,
        context: &Context,
    ) -> Result<(Self, Vec<UpstreamRequest>), Error> {
        let mut embedding = incoming.embed(&to.target, context)?;
        let requests = std::mem::take(&mut embedding.requests);
        Ok((embedding, requests))
    }

    fn degradations(&self, _: bool) -> Degradations {
        self.degradations.clone()
    }

    fn answer(&self, replies: &[&Response<Bytes>]) -> Result<(Vec<u8>, Counts), Error> {
        let replies = Vec::from_iter(replies.iter().map(|reply| (reply.headers(), &reply.body()[..])));
        let Embedded { body, usage, is_estimate } = self.answer(&replies)?;
        let estimated_input = Some(if is_estimate { usage.input } else { 0 });
        Ok((body, Counts { usage: Some(usage).filter(|_| !is_estimate), estimated_input, ..Counts::default() }))
    }

    fn reply_size(&self) -> usize {
        (self.most_values() * BYTES_A_VALUE) as usize
    }

    fn estimated_tokens(size: usize) -> u64 {
        size.div_ceil(4) as u64
    }

    fn usage_of(reply: &Response<Bytes>) -> Option<Usage> {
        Self::usage_of(reply.headers(), reply.body())
    }
}
