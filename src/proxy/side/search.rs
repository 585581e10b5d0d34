//! Having a model search for a query, as an operation. The answer is in the form of Messages.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use parking_lot::Mutex;
use tolmach_filters::{Context, Degradations, Error, Incoming, ReplyTranslator, UpstreamRequest};

use super::operation::{Billed, Operation};
use crate::attempts::{Counts, Quote};
use crate::config::Config;
use crate::providers::Destination;

pub struct ModelSearch {
    reply: Mutex<ReplyTranslator>,
    quote: Quote,
}

impl ModelSearch {
    fn read(&self, reply: &Response<Bytes>) -> (Result<Vec<u8>, Error>, Counts) {
        let (mut translator, mut body) = (self.reply.lock(), Vec::new());
        translator.restart();
        translator.begin(reply.headers());
        let read = translator.push(reply.body(), &mut body).and_then(|()| translator.finish(&mut body));
        (read.map(|()| body), Counts::of(&translator))
    }
}

impl Operation for ModelSearch {
    fn translate(
        incoming: &Incoming,
        to: &Destination,
        context: &Context,
    ) -> Result<(Self, Vec<UpstreamRequest>), Error> {
        // The request is our own, so the operator's `lossy` is not about it.
        let context = Context { policy: None, ..*context };
        let mut translation = incoming.translate(&to.target, &context)?;
        let quote = Quote::of(&mut translation, false);
        Ok((Self { reply: translation.reply.into(), quote }, vec![translation.request]))
    }

    fn time_limit(config: &Config) -> Option<Duration> {
        config.search.as_ref().map(|search| search.timeout)
    }

    fn degradations(&self, _: bool) -> Degradations {
        Degradations::default()
    }

    fn answer(&self, replies: &[&Response<Bytes>]) -> Result<(Vec<u8>, Counts), Error> {
        let Some(reply) = replies.first() else { return Ok(Default::default()) };
        let (body, counts) = self.read(reply);
        Ok((body?, counts))
    }

    fn quote(&self, _: impl Iterator<Item = usize>) -> Quote {
        self.quote.clone()
    }

    fn counts<'c>(&self, mut calls: impl Iterator<Item = Billed<'c>>) -> Counts {
        let mut counts = Counts::default();
        match calls.next() {
            Some(Billed { reply: Some(reply), .. }) => counts = self.read(reply).1,
            // It was given up while the model was at work.
            Some(_) => counts.details.searches = 1,
            None => {}
        }
        counts
    }
}
