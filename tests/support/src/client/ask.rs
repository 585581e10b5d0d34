//! A request for a model's answer, in any client protocol.

use serde_json::{Value, json};

use crate::{Outcome, Received, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Messages,
    Responses,
    Gemini,
    Converse,
    Invoke,
}

impl Protocol {
    pub const ALL: [Self; 6] =
        [Self::Chat, Self::Messages, Self::Responses, Self::Gemini, Self::Converse, Self::Invoke];

    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Messages => "messages",
            Self::Responses => "responses",
            Self::Gemini => "gemini",
            Self::Converse => "converse",
            Self::Invoke => "invoke",
        }
    }

    pub fn is_bedrock(self) -> bool {
        matches!(self, Self::Converse | Self::Invoke)
    }

    /// A one-line question to `model`, not streamed.
    pub fn ask(self, model: &str) -> Ask {
        Ask { protocol: self, model: model.to_owned(), stream: false, fields: json!({}) }.saying("What is a tolmach?")
    }

    pub fn in_oracle(self) -> tolmach_oracle::Protocol {
        match self {
            Self::Chat => tolmach_oracle::Protocol::Chat,
            Self::Messages => tolmach_oracle::Protocol::Messages,
            Self::Responses => tolmach_oracle::Protocol::Responses,
            Self::Gemini => tolmach_oracle::Protocol::Gemini,
            Self::Converse => tolmach_oracle::Protocol::Converse,
            Self::Invoke => tolmach_oracle::Protocol::Invoke,
        }
    }

    /// The key under which this protocol lists a conversation's turns.
    pub fn turns_key(self) -> &'static str {
        match self {
            Self::Chat | Self::Messages | Self::Converse | Self::Invoke => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub protocol: Protocol,
    pub model: String,
    pub stream: bool,
    fields: Value,
}

impl Ask {
    pub fn streamed(self) -> Self {
        self.streaming(true)
    }

    pub fn streaming(self, stream: bool) -> Self {
        Self { stream, ..self }
    }

    pub fn saying(self, text: &str) -> Self {
        self.turns([text])
    }

    /// Turns of the user and of the model by turns, the user first.
    pub fn turns(self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let protocol = self.protocol;
        let turns = texts.into_iter().enumerate().map(|(index, text)| match protocol {
            Protocol::Gemini => {
                json!({"role": (["user", "model"][index % 2]), "parts": [{"text": text.as_ref()}]})
            }
            Protocol::Converse => {
                json!({"role": (["user", "assistant"][index % 2]), "content": [{"text": text.as_ref()}]})
            }
            _ => json!({"role": (["user", "assistant"][index % 2]), "content": text.as_ref()}),
        });
        self.with(protocol.turns_key(), turns.collect::<Value>())
    }

    /// Sets a top-level field of the body.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.fields[key] = value.into();
        self
    }

    /// Offers functions, each a name and the JSON Schema of its arguments.
    pub fn tools(self, functions: impl IntoIterator<Item = (String, Value)>) -> Self {
        let protocol = self.protocol;
        let tools = functions.into_iter().map(|(name, schema)| match protocol {
            Protocol::Chat => {
                json!({"type": "function", "function": {"name": name, "parameters": schema}})
            }
            Protocol::Messages | Protocol::Invoke => json!({"name": name, "input_schema": schema}),
            Protocol::Converse => json!({"toolSpec": {"name": name, "inputSchema": {"json": schema}}}),
            Protocol::Responses => {
                json!({"type": "function", "name": name, "parameters": schema, "strict": false})
            }
            Protocol::Gemini => json!({"name": name, "parametersJsonSchema": schema}),
        });
        let tools: Value = tools.collect();
        match protocol {
            Protocol::Gemini => self.with("tools", json!([{"functionDeclarations": tools}])),
            Protocol::Converse => self.with("toolConfig", json!({"tools": tools})),
            _ => self.with("tools", tools),
        }
    }

    pub fn body(&self) -> Value {
        let Self { model, stream, .. } = self;
        let mut body = match self.protocol {
            Protocol::Chat if *stream => {
                json!({"model": model, "stream": true, "stream_options": {"include_usage": true}})
            }
            Protocol::Chat => json!({"model": model}),
            Protocol::Messages => json!({"model": model, "stream": stream, "max_tokens": 1024}),
            Protocol::Responses => json!({"model": model, "stream": stream, "store": false}),
            Protocol::Gemini | Protocol::Converse => json!({}),
            Protocol::Invoke => json!({"anthropic_version": "bedrock-2023-05-31", "max_tokens": 1024}),
        };
        body.as_object_mut().unwrap().extend(self.fields.as_object().unwrap().clone());
        body
    }

    pub fn request(&self) -> Request {
        let body = self.body();
        match self.protocol {
            Protocol::Chat => Request::post("/v1/chat/completions", body),
            Protocol::Messages => Request::post("/v1/messages", body).header("anthropic-version", "2023-06-01"),
            Protocol::Responses => Request::post("/v1/responses", body),
            Protocol::Gemini => {
                let verb = if self.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
                Request::post(&format!("/v1beta/models/{}:{verb}", self.model), body)
            }
            Protocol::Converse => self.to_bedrock(if self.stream { "converse-stream" } else { "converse" }),
            Protocol::Invoke => self.to_bedrock(if self.stream { "invoke-with-response-stream" } else { "invoke" }),
        }
    }

    fn to_bedrock(&self, verb: &str) -> Request {
        let model = self.model.replace(':', "%3A").replace('/', "%2F");
        Request::post(&format!("/model/{model}/{verb}"), self.body())
    }

    /// A successful reply as one object, which for a stream is what the client's SDK makes of its events.
    pub fn fold(&self, reply: &Received) -> Value {
        match self.stream {
            true => tolmach_oracle::fold::fold(self.protocol.in_oracle(), &reply.body).unwrap(),
            false => reply.json(),
        }
    }

    /// What this request's client makes of a reply.
    pub fn read(&self, reply: &Received) -> Outcome {
        Outcome::read(self, reply)
    }
}

impl From<&Ask> for Request {
    fn from(ask: &Ask) -> Self {
        ask.request()
    }
}

impl From<Ask> for Request {
    fn from(ask: Ask) -> Self {
        ask.request()
    }
}
