use super::*;
use crate::form::{Role, Tokens, text_of};
use serde_json::json;

const ENDINGS: [&str; 4] = ["stop", "tool_calls", "length", "content_filter"];

pub(super) struct Chat;

impl Client for Chat {
    fn request(&self, conversation: &Conversation, streams: bool) -> Value {
        let mut body = json!({"model": "asked"});
        body["messages"] = conversation.turns.iter().flat_map(messages).collect();
        if streams {
            body["stream"] = true.into();
            body["stream_options"] = json!({"include_usage": true});
        }
        let tool =
            |(name, schema): &(_, _)| json!({"type": "function", "function": {"name": name, "parameters": schema}});
        set_unless_empty(&mut body, "tools", conversation.tools.iter().map(tool));
        body
    }

    fn read_reply(&self, reply: &Value) -> Answer {
        let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
        let pieces = turn(&choice["message"]).pieces;
        let cached = count(&usage["prompt_tokens_details"]["cached_tokens"]);
        let (fresh, output) = (count(&usage["prompt_tokens"]) - cached, count(&usage["completion_tokens"]));
        let tokens = Tokens { fresh, cached, output };
        Answer { ending: ending(ENDINGS, &choice["finish_reason"], &pieces), pieces, tokens }
    }

    fn history(&self, reply: &Value) -> (&'static str, Vec<Value>) {
        ("messages", vec![reply["choices"][0]["message"].clone()])
    }
}

impl Server for Chat {
    fn read_request(&self, body: &Value) -> Conversation {
        let tool = |tool: &Value| (string(&tool["function"]["name"]), tool["function"]["parameters"].clone());
        Conversation {
            turns: body["messages"].list().iter().map(turn).collect(),
            tools: body["tools"].list().iter().map(tool).collect(),
        }
    }

    fn reply(&self, answer: &Answer) -> Value {
        let Tokens { fresh, cached, output } = answer.tokens;
        json!({
            "id": "chatcmpl-up", "object": "chat.completion", "created": 1, "model": "upstream",
            "choices": [{"index": 0, "message": assistant(&answer.pieces), "finish_reason": ENDINGS[answer.ending as usize]}],
            "usage": {"prompt_tokens": fresh + cached, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}},
        })
    }

    fn events(&self, answer: &Answer, rng: &mut Rng) -> Vec<Event> {
        let whole = self.reply(answer);
        let (choice, mut deltas) = (&whole["choices"][0], vec![json!({"role": "assistant"})]);
        for key in ["reasoning_content", "content"] {
            deltas.extend(fragments(choice["message"][key].text(), rng).iter().map(|run| json!({key: run})));
        }
        let mut calls = Vec::new();
        for (index, call) in choice["message"]["tool_calls"].list().iter().enumerate() {
            let mut opening = call.clone();
            (opening["index"], opening["function"]["arguments"]) = (index.into(), "".into());
            let runs = fragments(call["function"]["arguments"].text(), rng).into_iter();
            let rest = runs.map(|run| json!({"index": index, "function": {"arguments": run}}));
            calls.push([opening].into_iter().chain(rest).collect());
        }
        deltas.extend(interleaved(calls, rng).iter().map(|call| json!({"tool_calls": [call]})));

        let chunk = |choices: Value, usage: &Value| {
            let chunk = json!({
                "id": whole["id"], "object": "chat.completion.chunk", "created": 1, "model": "upstream",
                "choices": choices, "usage": usage,
            });
            (String::new(), chunk)
        };
        let step = |delta: &Value, finish: &Value| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), &Value::Null)
        };
        let ending = [step(&json!({}), &choice["finish_reason"]), chunk(json!([]), &whole["usage"])];
        deltas.iter().map(|delta| step(delta, &Value::Null)).chain(ending).collect()
    }
}

/// A tool message holds only text, so a result's media follow in a user message.
fn messages(turn: &Turn) -> Vec<Value> {
    if turn.role == Role::Assistant {
        return vec![assistant(&turn.pieces)];
    }
    let (mut messages, mut parts) = (Vec::new(), Vec::new());
    for piece in &turn.pieces {
        match piece {
            Piece::Result { id, content, .. } => {
                messages.push(json!({"role": "tool", "tool_call_id": id, "content": text_of(content)}));
                parts.extend(content.iter().filter(|piece| !matches!(piece, Piece::Text(_))).map(part));
            }
            _ => parts.push(part(piece)),
        }
    }
    messages.extend((!parts.is_empty()).then(|| json!({"role": turn.role.name(), "content": parts})));
    messages
}

fn assistant(pieces: &[Piece]) -> Value {
    let mut message = json!({"role": "assistant", "content": text_of(pieces)});
    let (mut reasoning, mut calls) = (String::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Thought { text, .. } => reasoning += text,
            Piece::Call { id, name, arguments } => calls.push(json!({
                "id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()},
            })),
            _ => {}
        }
    }
    if !reasoning.is_empty() {
        message["reasoning_content"] = reasoning.into();
    }
    set_unless_empty(&mut message, "tool_calls", calls.into_iter());
    message
}

fn part(piece: &Piece) -> Value {
    match piece {
        Piece::Text(text) => json!({"type": "text", "text": text}),
        Piece::Image(data) => {
            json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{data}")}})
        }
        Piece::Document(data) => json!({
            "type": "file", "file": {"filename": "a.pdf", "file_data": format!("data:application/pdf;base64,{data}")},
        }),
        _ => panic!("a user does not say {piece:?}"),
    }
}

fn turn(message: &Value) -> Turn {
    let said = content(&message["content"], |part| match (part["type"].text(), message["role"].text()) {
        ("text", _) => Piece::Text(string(&part["text"])),
        ("image_url", "user") => data_url(&part["image_url"]["url"]),
        ("file", "user") => data_url(&part["file"]["file_data"]),
        (_, role) => panic!("not a part for the role {role}: {part}"),
    });
    let said = if message["role"] == "tool" { vec![result(&message["tool_call_id"], said)] } else { said };
    let reasoning = message.get("reasoning_content").map(|text| thought(text, &Value::Null));
    let calls = message["tool_calls"]
        .list()
        .iter()
        .map(|entry| call(&entry["id"], &entry["function"]["name"], parsed(&entry["function"]["arguments"])));
    Turn { role: Role::named(&message["role"]), pieces: reasoning.into_iter().chain(said).chain(calls).collect() }
}
