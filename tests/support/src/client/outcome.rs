//! Reads a reply as a strict client of its protocol would.

use http::HeaderMap;
use serde_json::Value;

use crate::{Answer, Ask, Protocol, Received};

#[derive(Debug, Default)]
pub struct Outcome {
    /// What was asked, for the message of a failed assertion.
    pub asked: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub model: String,
    pub text: String,
    pub reasoning: String,
    /// The arguments of the tool call, as JSON text.
    pub arguments: String,
    /// The whole prompt, cached or not.
    pub prompt_tokens: u64,
    pub output_tokens: u64,
    pub end: End,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum End {
    Finished,
    /// An error in the protocol's own shape, with its message.
    Failed(String),
    /// Neither a proper end nor an error, which many clients take for success.
    #[default]
    Cut,
    /// Something that the protocol does not allow.
    Malformed(String),
}

impl Outcome {
    pub(super) fn read(Ask { protocol, model, stream, .. }: &Ask, reply: &Received) -> Self {
        let asked = format!("{model} from {protocol:?}, {}", if *stream { "streamed" } else { "whole" });
        let mut outcome = Self { asked, status: reply.status, headers: reply.headers.clone(), ..Self::default() };
        if let Err(fault) = outcome.read_body(*protocol, *stream, reply) {
            outcome.end = End::Malformed(format!("{fault}: {:.2000}", reply.text()));
        }
        outcome
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn is_answer(&self, answer: &Answer) -> bool {
        self.end == End::Finished && self.text == answer.text.concat()
    }

    /// Panics unless this is all of the stand-in's default answer.
    #[track_caller]
    pub fn assert_whole(&self) {
        assert!(self.is_answer(&Answer::default()), "expected the whole answer, got {self:#?}");
    }

    /// Panics unless this is an error with `status`, which is 200 for one inside a stream. Returns its message.
    #[track_caller]
    pub fn assert_error(&self, status: u16) -> &str {
        match &self.end {
            End::Failed(message) if self.status == status => message,
            _ => panic!("expected an error with status {status}, got {self:#?}"),
        }
    }

    fn read_body(&mut self, protocol: Protocol, stream: bool, reply: &Received) -> Result<(), String> {
        let is_stream = stream && reply.status == 200;
        let content_type = if is_stream { "text/event-stream" } else { "application/json" };
        if !reply.header("content-type").is_some_and(|value| value.starts_with(content_type)) {
            return Err(format!("the content type is not {content_type}"));
        }
        if reply.is_torn {
            return Err("the connection broke".to_owned());
        }
        let body = str::from_utf8(&reply.body).map_err(|error| error.to_string())?;
        if is_stream {
            return self.read_stream(protocol, body);
        }
        let body = parse(body)?;
        if reply.status != 200 {
            return self.fail(protocol, &body);
        }
        match protocol {
            Protocol::Chat => self.chat(&body, "message"),
            Protocol::Messages => self.message(&body),
            Protocol::Responses => self.response(&body),
            Protocol::Gemini => self.gemini(&body),
        }
        Ok(())
    }

    fn read_stream(&mut self, protocol: Protocol, body: &str) -> Result<(), String> {
        let (mut name, mut is_done) = ("", false);
        for line in body.lines().filter(|line| !line.is_empty() && !line.starts_with(':')) {
            if let Some(event) = line.strip_prefix("event:") {
                name = event.trim();
                continue;
            }
            let data = line.strip_prefix("data:").map(str::trim);
            if protocol == Protocol::Chat && data == Some("[DONE]") {
                is_done = true;
                continue;
            }
            if is_done || matches!(self.end, End::Failed(_)) {
                return Err("an event follows the end".to_owned());
            }
            let event = parse(data.unwrap_or(line))?;
            match (protocol, data) {
                (Protocol::Gemini, None) => self.fail(protocol, &event)?,
                (_, None) => return Err("a line is not part of an event".to_owned()),
                (Protocol::Messages, _) if event["type"] != name => {
                    return Err("an event is misnamed".to_owned());
                }
                (Protocol::Chat | Protocol::Messages, _) if event["error"].is_object() => {
                    self.fail(protocol, &event)?
                }
                (Protocol::Chat, _) => self.chat(&event, "delta"),
                (Protocol::Messages, _) => self.messages_event(&event),
                (Protocol::Responses, _) => self.responses_event(&event)?,
                (Protocol::Gemini, _) => self.gemini(&event),
            }
            is_done = self.end == End::Finished && matches!(protocol, Protocol::Messages | Protocol::Responses);
        }
        if protocol == Protocol::Chat && self.end == End::Finished && !is_done {
            self.end = End::Cut;
        }
        Ok(())
    }

    fn fail(&mut self, protocol: Protocol, body: &Value) -> Result<(), String> {
        let error = &body["error"];
        let has_shape = match protocol {
            Protocol::Chat | Protocol::Responses => error["type"].is_string() && body["type"].is_null(),
            Protocol::Messages => error["type"].is_string() && body["type"] == "error",
            Protocol::Gemini => error["code"].is_u64() && error["status"].is_string(),
        };
        let message = error["message"].as_str().filter(|_| has_shape).ok_or("the error has another shape")?;
        self.end = End::Failed(message.to_owned());
        Ok(())
    }

    fn chat(&mut self, body: &Value, part: &str) {
        let choice = &body["choices"][0];
        self.model = text(&body["model"]).to_owned();
        self.text += text(&choice[part]["content"]);
        self.reasoning += text(&choice[part]["reasoning_content"]);
        self.arguments += text(&choice[part]["tool_calls"][0]["function"]["arguments"]);
        self.count(&body["usage"], &["prompt_tokens"], &["completion_tokens"]);
        self.finish_if(choice["finish_reason"].is_string());
    }

    fn message(&mut self, message: &Value) {
        self.model = text(&message["model"]).to_owned();
        for block in list(&message["content"]) {
            self.text += text(&block["text"]);
            self.reasoning += text(&block["thinking"]);
            self.arguments.extend(block.get("input").map(Value::to_string));
        }
        self.count_messages(&message["usage"]);
        self.finish_if(message["stop_reason"].is_string());
    }

    fn messages_event(&mut self, event: &Value) {
        if event["type"] == "message_start" {
            self.message(&event["message"]);
        }
        self.text += text(&event["delta"]["text"]);
        self.reasoning += text(&event["delta"]["thinking"]);
        self.arguments += text(&event["delta"]["partial_json"]);
        self.count_messages(&event["usage"]);
        self.finish_if(event["type"] == "message_stop");
    }

    fn response(&mut self, response: &Value) {
        for item in list(&response["output"]) {
            let parts = list(&item["summary"]).iter().chain(list(&item["content"]));
            let into = if item["type"] == "reasoning" { &mut self.reasoning } else { &mut self.text };
            into.extend(parts.map(|part| text(&part["text"])));
            self.arguments += text(&item["arguments"]);
        }
        self.response_status(response);
    }

    fn responses_event(&mut self, event: &Value) -> Result<(), String> {
        let delta = text(&event["delta"]);
        match text(&event["type"]) {
            "response.created" if !self.model.is_empty() => {
                return Err("the response starts twice".to_owned());
            }
            "response.created" => self.model = text(&event["response"]["model"]).to_owned(),
            _ if self.model.is_empty() => {
                return Err("an event comes before response.created".to_owned());
            }
            "response.output_text.delta" => self.text += delta,
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => self.reasoning += delta,
            "response.function_call_arguments.delta" => self.arguments += delta,
            "response.completed" | "response.incomplete" => self.response_status(&event["response"]),
            "response.failed" => self.end = End::Failed(text(&event["response"]["error"]["message"]).to_owned()),
            _ => {}
        }
        Ok(())
    }

    fn response_status(&mut self, response: &Value) {
        self.model = text(&response["model"]).to_owned();
        self.count(&response["usage"], &["input_tokens"], &["output_tokens"]);
        self.finish_if(matches!(text(&response["status"]), "completed" | "incomplete"));
    }

    fn gemini(&mut self, body: &Value) {
        let candidate = &body["candidates"][0];
        self.model = text(&body["modelVersion"]).to_owned();
        for part in list(&candidate["content"]["parts"]) {
            *(if part["thought"] == true { &mut self.reasoning } else { &mut self.text }) += text(&part["text"]);
            self.arguments.extend(part["functionCall"].get("args").map(Value::to_string));
        }
        self.count(&body["usageMetadata"], &["promptTokenCount"], &["candidatesTokenCount", "thoughtsTokenCount"]);
        self.finish_if(candidate["finishReason"].is_string());
    }

    fn count_messages(&mut self, usage: &Value) {
        let prompt = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        self.count(usage, &prompt, &["output_tokens"]);
    }

    /// Later counts replace earlier ones.
    fn count(&mut self, usage: &Value, prompt: &[&str], output: &[&str]) {
        let sum = |keys: &[&str]| keys.iter().filter_map(|key| usage[key].as_u64()).reduce(|a, b| a + b);
        self.prompt_tokens = sum(prompt).unwrap_or(self.prompt_tokens);
        self.output_tokens = sum(output).unwrap_or(self.output_tokens);
    }

    fn finish_if(&mut self, is_last: bool) {
        if is_last {
            self.end = End::Finished;
        }
    }
}

fn parse(json: &str) -> Result<Value, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use crate::*;

    /// With no proxy in between, so that the readers are known to see the faults that the proxy must prevent.
    #[tokio::test]
    async fn a_cut_or_corrupt_stream_is_not_taken_for_an_answer_or_an_error() {
        let provider = StandIn::plain();
        for ask in Protocol::ALL.map(|protocol| protocol.ask("model").streamed()) {
            let read = async |reply| {
                provider.next(reply);
                ask.read(&Connection::open(provider.address).await.unwrap().send(&ask).await.unwrap())
            };
            let failing = |fault| Reply::default().failing(Moment::MidStream, fault);
            read(Reply::default()).await.assert_whole();
            read(Reply::error(429, "Slow down")).await.assert_error(429);
            let cut = read(failing(Fault::EarlyEnd)).await;
            assert_eq!((cut.end, cut.text.as_str()), (End::Cut, Answer::OPENING));
            for fault in [Fault::Close, Fault::Reset, Fault::BadJson] {
                assert!(matches!(read(failing(fault)).await.end, End::Malformed(_)), "{fault:?}");
            }
        }
    }
}
