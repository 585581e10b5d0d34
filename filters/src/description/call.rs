//! A call's settings and its ending.

use super::Transcript;
use crate::conversation::{Effort, Stop};
use crate::json::Json;

/// What the client asked for, and how the reply ended. The last four members are JSON in the conventions' form, of
/// about 128 KB at most, and are there only on request.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// The client's cap on the output.
    pub max_tokens: Option<u64>,
    /// As the client set it.
    pub temperature: Option<f64>,
    /// As the client set it.
    pub top_p: Option<f64>,
    /// The effort of reasoning, such as `high`.
    pub reasoning_level: Option<&'static str>,
    /// `stop`, `length`, `tool_call` or `content_filter`. `None` until the reply has ended.
    pub finish_reason: Option<&'static str>,
    /// The system prompt.
    pub instructions: Option<String>,
    /// The tools that the model may call.
    pub tools: Option<String>,
    /// The latest messages of the conversation.
    pub input: Option<String>,
    /// The reply.
    pub output: Option<String>,
}

impl Description {
    pub(crate) fn of_settings(body: Json<'_>) -> Self {
        let settings = first(body, &["generationConfig", "generation_config", "inferenceConfig"]).or(body);
        let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"];
        let reasoning = first(settings, &["reasoning", "output_config", "thinkingConfig", "thinking_config"]);
        let level = first(reasoning, &["effort", "thinkingLevel", "thinking_level"]).or(body.get("reasoning_effort"));
        let number = |value: Json<'_>| value.raw().parse().ok();
        Self {
            max_tokens: first(settings, &caps).as_count(),
            temperature: number(settings.get("temperature")),
            top_p: number(first(settings, &["top_p", "topP"])),
            reasoning_level: Effort::parse(level.word()).map(|effort| effort.name()),
            ..Self::default()
        }
    }

    pub(crate) fn add_reply(&mut self, stop: Option<&Stop>, has_calls: bool, transcript: Option<&Transcript>) {
        self.finish_reason = stop.and_then(|stop| match stop {
            Stop::Length | Stop::ContextFull => Some("length"),
            Stop::Filtered => Some("content_filter"),
            Stop::Unusable(_) => None,
            _ if has_calls => Some("tool_call"),
            _ => Some("stop"),
        });
        self.output = transcript.map(|transcript| transcript.messages(self.finish_reason.unwrap_or("error")));
    }
}

fn first<'a>(object: Json<'a>, keys: &[&str]) -> Json<'a> {
    object.members().find(|(key, _)| keys.contains(key)).map_or(Json::ABSENT, |(_, value)| value)
}
