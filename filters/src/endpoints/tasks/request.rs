//! A task made ready for one target, and the client's reply from the provider's.

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::images::Images;
use super::relay::{self, Relay};
use super::rerank::Ranking;
use super::{forecast::Forecast, meter::Metered, stream::TaskStream};
use crate::conversation::Degradations;
use crate::json::{Index, Json, Text};
use crate::{Context, Error, Incoming, Operation, Target, Task, UpstreamRequest};

/// A [`Task`], made ready for one target.
#[derive(Debug)]
pub struct TaskRequest {
    /// What to send: one call, or one for each image.
    pub requests: Vec<UpstreamRequest>,
    /// The rest of an upload, to send after the call's `body`. Its files are not copied.
    pub tail: Vec<Bytes>,
    /// How their meaning differs from the client's request.
    pub degradations: Degradations,
    /// What they may use, all together.
    pub forecast: Forecast,
    /// What each of them has used until its reply says otherwise.
    expected: Metered,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Relay(Relay),
    Images(Images),
    Ranking(Ranking),
}

impl Incoming<'_> {
    /// Translates a request whose operation is a [`Task`].
    pub fn task(&self, target: &Target, context: &Context<'_>) -> Result<TaskRequest, Error> {
        let Operation::Task(task) = self.endpoint.operation else {
            return Err(Error::invalid("this request is not for a task"));
        };
        let request = self.located(plan(task, self, target, context))?;
        context.permit(&request.degradations, target).map(|()| request)
    }
}

fn plan(task: Task, incoming: &Incoming<'_>, target: &Target, context: &Context<'_>) -> Result<TaskRequest, Error> {
    let (model, body) = (Text::plain(&incoming.model()?), incoming.body());
    let mut forecast = Forecast::of(task, body, incoming.upload, target)?;
    let (rules, mut degradations, mut tail) = (target.rules(), Degradations::default(), Vec::new());
    let (form, requests) = match task {
        Task::GenerateImage if let Some(service) = rules.images => {
            let (images, requests) = Images::plan(service, body, target, context, &mut degradations)?;
            (Form::Images(images), requests)
        }
        Task::Rerank if let Some(service) = rules.rerank => {
            let (ranking, request) = Ranking::plan(service, model, body, target, &mut degradations)?;
            (Form::Ranking(ranking), vec![request])
        }
        _ if rules.relays_tasks => {
            let relay = Relay::of(task, model, body)?;
            let request;
            (request, tail) = relay.request(body, incoming.upload, target, context, &mut degradations)?;
            relay::note_terms(body, &mut forecast);
            (Form::Relay(relay), vec![request])
        }
        _ => return Err(unserved(task, target)),
    };
    let expected = Metered::expecting(task, forecast.output / requests.len().max(1) as u64);
    Ok(TaskRequest { requests, tail, degradations, forecast, expected, form })
}

fn unserved(task: Task, target: &Target) -> Error {
    let others = match task {
        Task::GenerateImage => ", and Gemini's and Bedrock's image models",
        Task::Rerank => ", and Bedrock's rerankers",
        _ => "",
    };
    let message = format!("{target} does not serve /v1/{}, which is for OpenAI-style providers{others}", task.path());
    Error::invalid(message).located("model")
}

impl TaskRequest {
    /// For a successful reply with these headers that should go to the client as it comes. Any other is read whole,
    /// and given to [`answer`](Self::answer).
    pub fn stream(&self, headers: &HeaderMap) -> Option<TaskStream> {
        let Form::Relay(relay) = &self.form else { return None };
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is = |kind: &str| content_type.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind));
        let is_speech = relay.task == Task::Speak && !is("application/json") && !is("text/html");
        let is_opaque = is_speech || relay.is_plain_text;
        let has_events = is("text/event-stream");
        (has_events || is_opaque).then(|| TaskStream::new(relay.clone(), self.expected.clone(), has_events))
    }

    /// Joins the bodies of the successful replies to `requests`, in order.
    pub fn answer(&self, replies: &[&[u8]]) -> Result<(Vec<u8>, Metered), Error> {
        let mut index = Index::default();
        let only = replies.first().copied().unwrap_or_default();
        match &self.form {
            Form::Relay(relay) => {
                let (reply, mut body) = (parse(&mut index, only)?, Vec::with_capacity(only.len()));
                relay.check(reply)?;
                relay.copy(reply, &mut body);
                Ok((body, self.meter(reply)))
            }
            Form::Ranking(ranking) => {
                let reply = parse(&mut index, only)?;
                Ok((ranking.write(reply)?, self.meter(reply)))
            }
            Form::Images(images) => {
                let read = |reply: &&[u8]| Ok(images.read(parse(&mut index, reply)?, self.expected.clone()));
                let drawings = replies.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
                let mut metered = Metered::default();
                drawings.iter().for_each(|drawing| metered.add(&drawing.metered));
                Ok((images.write(&drawings, &metered)?, metered))
            }
        }
    }

    /// What some of the calls have used, for when there is no answer. `None` is a call whose reply never came.
    pub fn metered(&self, replies: &[Option<&[u8]>]) -> Metered {
        let mut index = Index::default();
        let Form::Images(images) = &self.form else {
            let reply = replies.iter().flatten().next().and_then(|reply| parse(&mut index, reply).ok());
            return self.meter(reply.unwrap_or(Json::ABSENT));
        };
        let mut total = Metered::default();
        for reply in replies {
            let mut call = self.expected.clone();
            match reply.and_then(|reply| parse(&mut index, reply).ok()) {
                Some(reply) => call = images.read(reply, call).metered,
                None => call.details.units = Some(1),
            }
            total.add(&call);
        }
        total
    }

    fn meter(&self, reply: Json<'_>) -> Metered {
        let mut metered = self.expected.clone();
        match &self.form {
            Form::Relay(relay) => metered.read(relay.task, reply),
            _ => metered.read(Task::Rerank, reply),
        }
        metered
    }
}

fn parse<'r>(index: &'r mut Index, body: &'r [u8]) -> Result<Json<'r>, Error> {
    let reply = simdutf8::basic::from_utf8(body).ok().and_then(|text| index.parse(text).ok());
    reply.ok_or_else(|| match body.trim_ascii_start().first() {
        None | Some(b'{') => Error::upstream("the provider's reply is broken off, or is not JSON"),
        // Such as a web page, which the same address would give again.
        Some(_) => Error::upstream("the provider's reply is not JSON").without_retry(),
    })
}
