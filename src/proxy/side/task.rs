//! Completions, images, audio, moderation and reranking, as an operation.

use bytes::Bytes;
use http::{HeaderMap, Response};
use tolmach_filters::{Context, Degradations, Error, Incoming, TaskRequest, TaskStream, Unit, UpstreamRequest};

use super::operation::{Billed, Operation};
use super::stream::counts_of;
use crate::attempts::{Counts, Quote};
use crate::providers::Destination;

/// A large image in base64, in the provider's reply and in ours.
const BYTES_AN_IMAGE: usize = 8 << 20;

impl Operation for TaskRequest {
    fn translate(
        incoming: &Incoming,
        to: &Destination,
        context: &Context,
    ) -> Result<(Self, Vec<UpstreamRequest>), Error> {
        let mut task = incoming.task(&to.target, context)?;
        let requests = std::mem::take(&mut task.requests);
        Ok((task, requests))
    }

    fn degradations(&self, _: bool) -> Degradations {
        self.degradations.clone()
    }

    fn answer(&self, replies: &[&Response<Bytes>]) -> Result<(Vec<u8>, Counts), Error> {
        let (body, metered) = self.answer(&Vec::from_iter(replies.iter().map(|reply| &reply.body()[..])))?;
        Ok((body, counts_of(metered, true)))
    }

    /// Of a completion's length only the cap is known. Images and sound have units to go by.
    fn is_left_to_finish(&self) -> bool {
        let ceiling = self.forecast.ceiling;
        !self.forecast.streams && ceiling.units.is_none() && ceiling.output > 0
    }

    fn tail(&self) -> Vec<Bytes> {
        self.tail.clone()
    }

    fn stream(&self, headers: &HeaderMap) -> Option<TaskStream> {
        self.stream(headers)
    }

    fn quote(&self, _: impl Iterator<Item = usize>) -> Quote {
        let forecast = self.forecast.clone();
        Quote {
            ceiling: forecast.ceiling,
            estimated_input: forecast.input,
            streams: forecast.streams,
            tier: forecast.service_tier,
            surcharges: forecast.surcharges,
            ..Quote::default()
        }
    }

    fn counts<'c>(&self, calls: impl Iterator<Item = Billed<'c>>) -> Counts {
        let replies = Vec::from_iter(calls.map(|call| call.reply.map(|reply| &reply.body()[..])));
        counts_of(self.metered(&replies), replies.iter().all(Option::is_some))
    }

    fn reply_size(&self) -> usize {
        let images = self.forecast.ceiling.units.filter(|units| units.unit == Unit::Image);
        images.map_or(0, |images| images.most as usize * BYTES_AN_IMAGE)
    }
}
