//! Fits a request to one target, writes it, and sets up the translation of its reply.

use std::sync::Arc;

use super::read::Incoming;
use crate::body::Editor;
use crate::conversation::{Answer, Ceiling, Degradations, Effort, Request, estimate_tokens};
use crate::json::Text;
use crate::passes::{self, BedrockHeaders, Job};
use crate::protocols::{ReplyStyle, responses};
use crate::reasoning::recall::{ID_MARK, StoredItems};
use crate::reply::{Plan, Setup};
use crate::rules::Situation;
use crate::stored::{Draft, read_history};
use crate::{Api, Context, Error, Protocol, ReplyTranslator, Target, UpstreamRequest, digest, envelope, vendor_body};

/// A request made ready for one target. It borrows nothing.
#[derive(Debug)]
#[non_exhaustive]
pub struct Translation {
    /// What to send.
    pub request: UpstreamRequest,
    /// How its meaning differs from the client's.
    pub degradations: Degradations,
    /// For the reply, if that is a success. Otherwise see [`Error::from_upstream`].
    pub reply: ReplyTranslator,
    /// The service tier that was asked for, in lower case.
    pub service_tier: Option<String>,
    /// Options that go upstream and may cost extra, in lower case: a `speed` such as `fast`, an
    /// `inference_geo` such as `us`, Bedrock's `optimized` latency, or a cache lifetime of `12h`.
    pub surcharges: Vec<String>,
    /// A rough count, for limits and for replies whose own count never comes.
    pub estimated_input_tokens: u64,
    /// The output cap that went upstream.
    pub max_output_tokens: Option<u64>,
    /// The most that it can use. The bound on the prompt is close only with a [`Context::key_name`].
    pub ceiling: Ceiling,
    /// A hash of how its conversation opens, which later turns share. It may differ between releases.
    pub opening: u64,
    /// The form that it takes, which a rule may have chosen for this request.
    pub api: Api,
    pub(crate) outline: Outline,
}

/// What a repair needs to know of a request, beside its bytes.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// As the client sent it.
    pub situation: Option<Situation>,
    pub effort: Option<Effort>,
    pub betas: Vec<String>,
    pub tool_count: usize,
}

impl Incoming<'_> {
    /// Translates a request to generate. See [`Error::urls_to_fetch`] for one error that the caller
    /// can mend.
    pub fn translate(&self, target: &Target, context: &Context<'_>) -> Result<Translation, Error> {
        if self.is_vendors_own() {
            return self.relay(target, context);
        }
        self.prepared(target, context, |request, mut job, situation| {
            let target = job.target;
            let mut editor = Editor { rules: job.rules, asked: self.body(), degradations: &mut job.degradations };
            let body = editor.write(&request, target, job.dialect_fields);
            context.permit(&job.degradations, target)?;
            let path = envelope::generation_path(target, request.stream)?;
            let (estimate, model) = (estimate_tokens(&request), target.model());
            let window = model.context_window.into();
            let mut ceiling = Ceiling::of(&request, &body, window, model.max_output.map(u64::from));
            if context.key_name.is_some() {
                ceiling.tighten(&request, &body, estimate, window);
            }
            Ok(Translation {
                request: UpstreamRequest::json(path, body).with_headers(&request, target)?,
                degradations: job.degradations,
                reply: self.reply_translator(&request, job.plan, target, context),
                service_tier: request.service_tier.as_ref().map(|tier| tier.as_str().to_ascii_lowercase()),
                surcharges: surcharges(&request),
                estimated_input_tokens: estimate,
                ceiling,
                opening: request.opening_hash(),
                max_output_tokens: request.max_tokens,
                api: target.api(),
                outline: Outline {
                    situation: Some(situation),
                    effort: request.thinking.effort,
                    tool_count: request.tool_count() + job.withheld_tools,
                    betas: request.betas,
                },
            })
        })
    }

    fn relay(&self, target: &Target, context: &Context<'_>) -> Result<Translation, Error> {
        let streams = self.streams();
        let relayed = vendor_body::relay(self.body(), self.headers, streams, target, context)?;
        let reply = ReplyTranslator::new(Setup {
            api: Api::Invoke,
            protocol: Protocol::Invoke,
            style: ReplyStyle::default(),
            streams,
            upstream_streams: streams,
            may_relay: true,
            is_vendors_own: true,
            plan: Plan::default(),
            blank_answer: Answer { model: Text::plain(target.id()), ..Answer::default() },
            seed: context.seed,
            has_operator_guardrail: target.guardrail().is_some(),
            tracks_ownership: false,
            draft: None,
        });
        Ok(Translation {
            request: relayed.request,
            degradations: relayed.degradations,
            reply,
            service_tier: relayed.service_tier,
            surcharges: relayed
                .latency
                .into_iter()
                .filter(|latency| *latency != "standard")
                .map(str::to_owned)
                .collect(),
            estimated_input_tokens: relayed.estimate,
            max_output_tokens: None,
            ceiling: relayed.ceiling,
            opening: 0,
            api: Api::Invoke,
            outline: Outline::default(),
        })
    }

    /// Reads the request, fits it to `target`, and hands it to `then`.
    pub(crate) fn prepared<T>(
        &self,
        target: &Target,
        context: &Context<'_>,
        then: impl FnOnce(Request<'_>, Job<'_>, Situation) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let bedrock_headers = BedrockHeaders::read(self.headers)?;
        let stored = self.stored_items(context);
        let mut request: Request<'_> = match self.read_ahead.take().filter(|_| stored.is_empty()) {
            Some(request) => *request,
            None => self.located(self.read(&stored))?,
        };
        let lost_reasoning = self.add_history(&mut request, target, context)?;
        let situation = Situation::of(&request);
        let variant = target.variant(situation);
        let mut job = Job::new(&request, variant.as_deref().unwrap_or(target), context);
        job.max_searches = self.max_searches;
        job.rounds = self.rounds;
        if lost_reasoning {
            job.degradations.dropped("reasoning");
        }
        request.stream &= job.rules.streams;
        self.located(passes::run(&mut request, self.headers, &bedrock_headers, &mut job))?;
        self.located(then(request, job, situation))
    }

    /// Returns whether any of its reasoning is lost.
    fn add_history<'r>(
        &'r self,
        request: &mut Request<'r>,
        target: &Target,
        context: &Context<'_>,
    ) -> Result<bool, Error> {
        let (Some(history), Some(id)) = (&self.history, &request.previous_response) else { return Ok(false) };
        let holder = target.holder();
        let last_holder = history.root().items().last().map(|turn| turn.get("holder").word());
        // The provider has more than we do: its reasoning, and the state of its hosted tools.
        if !holder.is_empty() && last_holder == Some(&holder) && passes::providers_response_id(id, context).is_some() {
            return Ok(false);
        }
        read_history(history.root(), &holder, request)
    }

    fn reply_translator(
        &self,
        request: &Request<'_>,
        plan: Plan,
        target: &Target,
        context: &Context<'_>,
    ) -> ReplyTranslator {
        let protocol = self.endpoint.protocol;
        // InvokeModel reports on a guardrail in members of its own, which must be translated.
        let is_guarded = request.bedrock.guardrail.is_some() || request.bedrock.trace.is_some();
        // Bedrock's own clients read those, unless a trace would quote what the operator's guardrail has blocked.
        let is_censored = target.guardrail().is_some() && request.bedrock.trace.is_some();
        let translates_guardrail = if protocol.is_bedrock() { is_censored } else { is_guarded };
        ReplyTranslator::new(Setup {
            api: target.api(),
            protocol,
            style: ReplyStyle {
                usage_chunk: request.wants_usage_chunk,
                legacy_calls: plan.legacy_calls,
                stored: request.wants_storage,
                compacts: self.endpoint.compacts,
                json_array: self.endpoint.json_array,
            },
            streams: self.streams(),
            upstream_streams: request.stream,
            may_relay: target.api().protocol() == Some(protocol.unwrapped())
                && !plan.legacy_calls
                && !plan.changes_content()
                && !translates_guardrail,
            is_vendors_own: false,
            plan,
            blank_answer: Answer {
                // 130 bits, since stored items are encrypted under their ids.
                id: [ID_MARK, &digest::letters(&context.seed[..26])].concat(),
                model: self.asked_model(),
                created: context.now,
                issuer: target.issuer().to_owned(),
                echo: (protocol == Protocol::Responses).then(|| Arc::new(responses::echo(self.body(), self.is_stored))),
                ..Answer::default()
            },
            seed: context.seed,
            has_operator_guardrail: target.guardrail().is_some(),
            tracks_ownership: context.key_name.is_some(),
            draft: self.is_stored.then(|| Draft::new(self.body(), &self.stored_items(context), target.holder())),
        })
    }

    fn stored_items(&self, context: &Context<'_>) -> StoredItems {
        context.recall.map(|recall| StoredItems::recall(self.body().get("input"), recall)).unwrap_or_default()
    }
}

fn surcharges(request: &Request<'_>) -> Vec<String> {
    let extras = request.extras.iter().map(|extra| (extra.key, &extra.value));
    let forwarded = extras.chain(request.bedrock.additional_fields.iter().map(|(key, value)| (*key, value)));
    let chosen = forwarded.filter_map(|(key, value)| match key {
        "speed" | "inference_geo" | "service_tier" => Some(value.inspect(|word| format!("{:.32}", word.word()))),
        "prompt_cache_options" => Some(value.inspect(|options| format!("{:.32}", options.get("ttl").word()))),
        _ => None,
    });
    let all = chosen.chain(request.bedrock.latency.map(str::to_owned)).map(|word| word.to_ascii_lowercase());
    all.filter(|word| !matches!(word.as_str(), "" | "standard" | "default" | "auto" | "global" | "30m")).collect()
}
