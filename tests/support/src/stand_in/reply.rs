//! The script of one reply: what is sent, when, and what goes wrong.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc, watch};

use crate::forms::side;
use crate::{Answer, Form, Seen, StandIn};

/// The default is `Answer::default()`, or the token count or embeddings that were asked for.
#[derive(Clone, Default)]
pub struct Reply {
    content: Content,
    headers: Vec<(String, String)>,
    steps: Vec<(Moment, Step)>,
    fault: Option<(Moment, Fault)>,
    pace: Option<Duration>,
}

#[derive(Clone, Default)]
enum Content {
    #[default]
    Usual,
    Answer(Arc<Answer>),
    Error(u16, String),
    Whole(u16, Bytes),
    Stream(Vec<Step>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    BeforeHeader,
    BeforeFirstEvent,
    /// After the first fragment of text, or half of an unstreamed body.
    MidStream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Reset,
    /// The connection closes, with the HTTP body unfinished.
    Close,
    /// The HTTP body ends properly, with the answer unfinished.
    EarlyEnd,
    Stall,
    /// A flipped bit in one frame, and then the rest. Only AWS event streams have checksums.
    BadChecksum,
    /// An event that is not JSON, and then the rest.
    BadJson,
    /// The provider's error event, of the kind that goes with this HTTP status.
    Exception(u16),
}

#[derive(Clone)]
pub enum Step {
    Send(Bytes),
    /// Sends these bytes over and over.
    Repeat(Bytes),
    /// Sends each piece that comes, until its sender is dropped.
    Relay(Arc<Mutex<mpsc::UnboundedReceiver<Bytes>>>),
    Sleep(Duration),
    Wait(Gate),
    Reset,
    Close,
}

/// Holds replies back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(super) async fn opened(&self) {
        let _ = self.0.subscribe().wait_for(|is_open| *is_open).await;
    }
}

/// A reply laid out for one request.
pub(super) struct Plan {
    pub before_header: Vec<Step>,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<Step>,
}

impl Reply {
    pub fn answer(answer: Answer) -> Self {
        Self::of(Content::Answer(Arc::new(answer)))
    }

    /// An HTTP error in the provider's own shape.
    pub fn error(status: u16, message: &str) -> Self {
        Self::of(Content::Error(status, message.to_owned()))
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::whole(status, body.to_string())
    }

    /// Exactly this body, labelled as JSON.
    pub fn whole(status: u16, body: impl Into<Bytes>) -> Self {
        Self::of(Content::Whole(status, body.into()))
    }

    /// A 200 with exactly these steps, labelled as the provider's stream.
    pub fn stream(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::of(Content::Stream(steps.into_iter().collect()))
    }

    /// A stream of the pieces that are given to the sender, each sent as it comes. It ends when that is dropped.
    pub fn relayed() -> (mpsc::UnboundedSender<Bytes>, Self) {
        let (sender, pieces) = mpsc::unbounded_channel();
        (sender, Self::stream([Step::Relay(Arc::new(Mutex::new(pieces)))]))
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn held(self, moment: Moment, gate: &Gate) -> Self {
        self.at(moment, Step::Wait(gate.clone()))
    }

    pub fn at(mut self, moment: Moment, step: Step) -> Self {
        self.steps.push((moment, step));
        self
    }

    /// The fault follows any step at the same moment.
    pub fn failing(self, moment: Moment, fault: Fault) -> Self {
        Self { fault: Some((moment, fault)), ..self }
    }

    /// One write for each event, this far apart. Otherwise events go out together.
    pub fn paced(self, pause: Duration) -> Self {
        Self { pace: Some(pause), ..self }
    }

    fn of(content: Content) -> Self {
        Self { content, ..Self::default() }
    }

    pub(super) fn plan(&self, seen: &Seen) -> Plan {
        let form = seen.form;
        let answer = |answer: &Answer| {
            if seen.streams() { self.plan_stream(form, answer) } else { self.plan_whole(form, 200, form.whole(answer)) }
        };
        let mut plan = match &self.content {
            Content::Usual => match side::reply(seen) {
                Some(body) => self.plan_whole(form, 200, body.to_string().into()),
                None => answer(&Answer::default()),
            },
            Content::Answer(content) => answer(content),
            Content::Whole(status, body) => self.plan_whole(form, *status, body.clone()),
            Content::Error(status, message) => {
                self.plan_whole(form, *status, form.error_body(*status, message).to_string().into())
            }
            Content::Stream(steps) => {
                Plan { body: steps.clone(), ..self.lay_out(form, 200, form.stream_content_type(), &[], &[]) }
            }
        };
        plan.headers.retain(|(usual, _)| self.headers.iter().all(|(name, _)| name != usual));
        plan.headers.extend(self.headers.iter().cloned());
        plan
    }

    fn plan_stream(&self, form: Form, answer: &Answer) -> Plan {
        let frames = form.frames(answer);
        let (opening, rest) = frames.split_at(form.frames_to_first_text());
        self.lay_out(form, 200, form.stream_content_type(), opening, rest)
    }

    fn plan_whole(&self, form: Form, status: u16, body: Bytes) -> Plan {
        let middle = body.len() / 2;
        let mut plan = self.lay_out(form, status, "application/json", &[body.slice(..middle)], &[body.slice(middle..)]);
        if self.fault.is_none() && self.steps.is_empty() {
            plan.headers.push(("content-length".to_owned(), body.len().to_string()));
        }
        if status >= 400 && form.is_bedrock() {
            plan.headers.push(("x-amzn-errortype".to_owned(), form.error_kind(status).to_owned()));
        }
        plan
    }

    fn lay_out(&self, form: Form, status: u16, content_type: &str, opening: &[Bytes], rest: &[Bytes]) -> Plan {
        let id_header = match form {
            Form::Invoke | Form::Converse => "x-amzn-requestid",
            Form::Messages => "request-id",
            Form::Gemini | Form::Responses | Form::Chat => "x-request-id",
        };
        let headers = [("content-type", content_type), (id_header, StandIn::REQUEST_ID)];
        let mut body = Vec::new();
        for (moment, frames) in [(Moment::BeforeFirstEvent, opening), (Moment::MidStream, rest)] {
            body.extend(self.interruptions(form, moment, frames));
            if matches!(self.fault, Some((at, Fault::EarlyEnd | Fault::Exception(_))) if at == moment) {
                break;
            }
            match self.pace {
                Some(pause) => {
                    body.extend(frames.iter().flat_map(|frame| [Step::Sleep(pause), Step::Send(frame.clone())]))
                }
                None => body.push(Step::Send(frames.concat().into())),
            }
        }
        Plan {
            before_header: self.interruptions(form, Moment::BeforeHeader, &[]),
            status,
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            body,
        }
    }

    fn interruptions(&self, form: Form, moment: Moment, upcoming: &[Bytes]) -> Vec<Step> {
        let steps = self.steps.iter().filter(|(at, _)| *at == moment).map(|(_, step)| step.clone());
        let fault = self.fault.filter(|(at, _)| *at == moment).and_then(|(_, fault)| fault.step(form, upcoming));
        steps.chain(fault).collect()
    }
}

impl Fault {
    /// The message of `Fault::Exception`.
    pub const EXCEPTION: &str = "The model host caught fire";

    fn step(self, form: Form, upcoming: &[Bytes]) -> Option<Step> {
        Some(match self {
            Self::EarlyEnd => return None,
            Self::Reset => Step::Reset,
            Self::Close => Step::Close,
            Self::Stall => Step::Wait(Gate::default()),
            Self::Exception(status) => Step::Send(form.exception_frame(status, Self::EXCEPTION)),
            Self::BadChecksum => {
                let mut frame = upcoming[0].to_vec();
                *frame.last_mut().unwrap() ^= 1;
                Step::Send(frame.into())
            }
            Self::BadJson => {
                let name = match form {
                    Form::Converse => "contentBlockDelta",
                    Form::Responses => "response.output_text.delta",
                    _ => "content_block_delta",
                };
                Step::Send(form.frame(name, &format!(r#"{{"type":"{name}","delta":{{"text":"lost"#)))
            }
        })
    }
}
