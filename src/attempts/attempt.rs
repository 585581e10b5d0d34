//! What is known of one attempt: before it is sent, when it ends, and afterwards.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use tolmach_filters::{Ceiling, Degradations, ErrorKind, Reason, ReplyTranslator, Translation, Usage, UsageDetails};

use super::Fault;
use crate::accounting::Cost;
use crate::providers::Destination;

/// What a translated request asks for, as far as that bears on its cost.
#[derive(Clone, Default)]
pub struct Quote {
    pub ceiling: Ceiling,
    pub estimated_input: u64,
    pub streams: bool,
    pub tier: Option<String>,
    /// The dearer options that it takes.
    pub surcharges: Vec<String>,
    /// The same on every turn of its conversation.
    pub opening: u64,
}

impl Quote {
    pub fn of(translation: &mut Translation, streams: bool) -> Self {
        Self {
            ceiling: translation.ceiling,
            estimated_input: translation.estimated_input_tokens,
            streams,
            tier: translation.service_tier.take(),
            surcharges: std::mem::take(&mut translation.surcharges),
            opening: translation.opening,
        }
    }
}

/// Who answers, as the reply's headers tell it.
#[derive(Clone)]
pub struct Provenance {
    pub destination: Arc<Destination>,
    /// From 1, over all of the route's targets.
    pub number: u32,
    pub degradations: Degradations,
    /// The provider's id for the call.
    pub request_id: Option<HeaderValue>,
}

/// How far an attempt came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Unsent,
    /// The provider has the request.
    Sent,
    /// It answered with an error status.
    Declined,
    /// It answered with a status of success.
    Accepted,
    /// Some of the answer has gone to the client, so no other attempt can follow.
    Output,
}

/// What the provider has said about its bill.
#[derive(Clone, Default)]
pub struct Counts {
    pub usage: Option<Usage>,
    pub details: UsageDetails,
    pub tier: Option<String>,
    /// Nothing will be added to `usage`.
    pub is_final: bool,
    /// Our own count of what it has generated.
    pub estimated_output: u64,
    /// Our own count of calls that it has answered, or may yet, without counting them.
    pub estimated_input: Option<u64>,
}

impl Counts {
    pub fn of(reply: &ReplyTranslator) -> Self {
        Self {
            usage: reply.usage(),
            details: reply.usage_details().clone(),
            tier: reply.service_tier().map(str::to_owned),
            is_final: reply.is_complete() || reply.awaits_searches(),
            estimated_output: reply.estimated_output_tokens(),
            estimated_input: None,
        }
    }
}

/// How an attempt ended.
pub struct Ending {
    pub provenance: Provenance,
    pub fault: Option<Fault>,
    pub progress: Progress,
    pub counts: Counts,
    pub first_output: Option<Instant>,
    /// The client had left before this, and the reply was read on for its counts.
    pub is_abandoned: bool,
    /// Some of the request's calls were answered, and are not sent again.
    pub has_advanced: bool,
}

/// The record of one attempt. It holds no prompt, reply or secret.
pub struct Attempt {
    pub provenance: Provenance,
    pub started: Instant,
    pub first_output: Option<Instant>,
    pub duration: Duration,
    pub outcome: Outcome,
    /// Why it failed. `None` if it did not, or if the client left.
    pub reason: Option<Box<Reason>>,
    /// The provider, or the way to it, is why it failed.
    pub is_upstream_failure: bool,
    /// What the provider counted.
    pub usage: Usage,
    /// What it probably bills on top of that, where its final count never came.
    pub estimated: Usage,
    /// It was cut short, so the provider may bill more than it has counted.
    pub is_partial: bool,
    /// `None` if it used nothing.
    pub cost: Option<Cost>,
}

impl Attempt {
    pub fn destination(&self) -> &Destination {
        &self.provenance.destination
    }

    /// Counted and estimated together.
    pub fn billed(&self) -> Usage {
        let mut usage = self.usage;
        usage += self.estimated;
        usage
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// The client left, or stopped reading.
    Cancelled,
    /// Also for a stream that broke after its 200.
    Failed(ErrorKind),
}

impl Outcome {
    pub fn of(fault: Option<&Fault>) -> Self {
        match fault.map(Fault::error) {
            None => Self::Ok,
            Some(None) => Self::Cancelled,
            Some(Some(error)) => Self::Failed(error.kind()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Cancelled => "cancelled",
            Self::Failed(kind) => kind.name(),
        }
    }
}
