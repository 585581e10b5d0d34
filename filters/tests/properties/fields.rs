//! Settings and unknown members: each arrives, or the client is told.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tolmach_filters::{Context, ModelTable, Policy, Protocol, Target};
use tolmach_oracle::form::{Conversation, Piece};
use tolmach_oracle::pair::{Pair, targets};
use tolmach_oracle::{Loose, wire};

use crate::generate::Generator;
use crate::{Case, for_cases, rules, send};

/// Pointers and values, none at its default. A value with a 7 in it is looked for upstream.
fn settings(client: Protocol) -> Value {
    let schema = json!({"type": "object", "properties": {"answer7": {"type": "string"}}});
    match client {
        Protocol::Chat => json!({
            "/temperature": 1.37, "/top_p": 0.87, "/seed": 7001, "/presence_penalty": 0.27,
            "/frequency_penalty": 0.47, "/max_completion_tokens": 3007, "/stop": ["halt7"],
            "/user": "user7", "/prompt_cache_key": "key7", "/service_tier": "flex", "/n": 2,
            "/logprobs": true, "/logit_bias": {"7002": 1}, "/metadata": {"label": "value7"},
            "/reasoning_effort": "high", "/tool_choice": {"type": "function", "function": {"name": "read"}},
            "/parallel_tool_calls": false,
            "/verbosity": "low", "/store": true, "/tools/0/function/description": "about7",
            "/tools/0/function/strict": true, "/tools/0/cache_control": {"type": "ephemeral"},
            "/response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}},
        }),
        // InvokeModel has no marker on the request as a whole.
        Protocol::Invoke => {
            let mut settings = settings(Protocol::Messages);
            settings.as_object_mut().unwrap().remove("/cache_control");
            settings
        }
        Protocol::Messages => json!({
            "/temperature": 0.37, "/top_p": 0.87, "/top_k": 707, "/max_tokens": 3007,
            "/stop_sequences": ["halt7"], "/metadata": {"user_id": "user7"}, "/inference_geo": "us",
            "/thinking": {"type": "enabled", "budget_tokens": 2000}, "/output_config/effort": "low",
            "/output_config/format": {"type": "json_schema", "schema": schema},
            "/tool_choice": {"type": "tool", "name": "read", "disable_parallel_tool_use": true},
            "/tools/0/description": "about7", "/tools/0/strict": true, "/tools/0/input_examples": [{"mark": "like7"}],
            "/tools/0/cache_control": {"type": "ephemeral", "ttl": "1h"}, "/cache_control": {"type": "ephemeral"},
        }),
        Protocol::Responses => json!({
            "/temperature": 1.37, "/top_p": 0.87, "/max_output_tokens": 3007, "/instructions": "rule7",
            "/user": "user7", "/prompt_cache_key": "key7", "/service_tier": "flex", "/truncation": "auto",
            "/top_logprobs": 2, "/max_tool_calls": 7003, "/metadata": {"label": "value7"},
            "/reasoning/effort": "high", "/tool_choice": {"type": "function", "name": "read"},
            "/parallel_tool_calls": false,
            "/text/verbosity": "low", "/tools/0/description": "about7", "/tools/0/strict": true,
            "/text/format": {"type": "json_schema", "name": "n", "schema": schema},
        }),
        Protocol::Gemini => json!({
            "/generationConfig/temperature": 1.37, "/generationConfig/topP": 0.87, "/generationConfig/topK": 707,
            "/generationConfig/seed": 7001, "/generationConfig/presencePenalty": 0.27,
            "/generationConfig/maxOutputTokens": 3007, "/generationConfig/stopSequences": ["halt7"],
            "/generationConfig/candidateCount": 2, "/generationConfig/responseLogprobs": true,
            "/generationConfig/thinkingConfig/thinkingLevel": "LOW", "/labels": {"label": "value7"},
            "/generationConfig/responseMimeType": "application/json", "/serviceTier": "flex",
            "/safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
            "/toolConfig/functionCallingConfig/mode": "ANY", "/tools/0/functionDeclarations/0/description": "about7",
        }),
        Protocol::Converse => json!({
            "/inferenceConfig/temperature": 0.37, "/inferenceConfig/topP": 0.87, "/inferenceConfig/maxTokens": 3007,
            "/inferenceConfig/stopSequences": ["halt7"], "/additionalModelRequestFields/top_k": 707,
            "/additionalModelRequestFields/reasoning_effort": "high", "/serviceTier": {"type": "flex"},
            "/performanceConfig": {"latency": "optimized"}, "/toolConfig/toolChoice": {"tool": {"name": "read"}},
            "/toolConfig/tools/0/toolSpec/description": "about7", "/toolConfig/tools/0/toolSpec/strict": true,
            "/outputConfig/textFormat": {"type": "json_schema", "structure": {"jsonSchema": {"schema": schema.to_string()}}},
        }),
        other => unreachable!("{other:?}"),
    }
}

fn set(request: &mut Value, pointer: &str, value: &Value) {
    *pointer.split('/').skip(1).fold(request, |holder, step| match step.parse::<usize>() {
        Ok(at) => &mut holder[at],
        Err(_) => &mut holder[step],
    }) = value.clone();
}

fn request_with_settings(pair: Pair, generator: &mut Generator) -> Value {
    let mut request = wire::client(pair.client).request(&generator.conversation(), false);
    for (pointer, value) in settings(pair.client).as_object().unwrap() {
        if generator.one_in(3) {
            set(&mut request, pointer, value);
        }
    }
    request
}

fn objects(value: &Value, pointer: String, found: &mut Vec<String>) {
    for (at, item) in value.list().iter().enumerate() {
        objects(item, format!("{pointer}/{at}"), found);
    }
    if let Some(members) = value.as_object() {
        members.iter().for_each(|(key, member)| objects(member, format!("{pointer}/{key}"), found));
        found.push(pointer);
    }
}

/// Gives any one object a member that no protocol has, and returns its key, which is also its value.
pub fn add_novelty(document: &mut Value, generator: &mut Generator) -> String {
    let mut pointers = Vec::new();
    objects(document, String::new(), &mut pointers);
    // A provider would refuse a schema whose property is a string.
    pointers.retain(|pointer| !pointer.ends_with("/properties"));
    // To Gemini, a member beside the declarations is another tool.
    pointers.retain(|pointer| document.pointer(&format!("{pointer}/functionDeclarations")).is_none());
    let (pointer, key) = (generator.rng.choice(pointers).unwrap(), format!("novel{}", generator.mark()));
    document.pointer_mut(&pointer).unwrap()[&key] = key.as_str().into();
    key
}

fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(key, value)| [vec![key.clone()], leaves(value)].concat()).collect()
        }
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        // Converse has its schema in a string.
        Value::String(text) if text.starts_with('{') => leaves(&text.parse().unwrap()),
        Value::String(text) => vec![text.clone()],
        _ => vec![value.to_string()],
    }
}

/// The pair, with a target that reports even what changes nothing.
fn reporting_all(pair: Pair) -> Pair {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        targets(&ModelTable::with_rules(vec![toml::from_str("match = '*'\nunreported = []").unwrap()]))
    });
    Pair { target: TARGETS.iter().find(|target| target.id() == pair.target.id()).unwrap(), ..pair }
}

#[test]
fn each_setting_arrives_or_is_reported() {
    let policy = Policy { auto_cache: false, ..Policy::default() };
    let context = Context { policy: Some(&policy), ..Context::default() };
    for_cases(Pair::all().map(reporting_all), 1, |pair, generator| {
        let mut conversation = generator.conversation();
        conversation.turns = Conversation::saying(vec![Piece::Text(generator.text())]).turns;
        let plain = wire::client(pair.client).request(&conversation, false);
        let (before, _) = send(pair, &plain, &context).unwrap();
        // What goes with a tool is covered by the report that the model takes none.
        if !before.degradations.is_empty() {
            return assert_eq!(before.degradations.to_string(), "tools=dropped");
        }
        for (pointer, value) in settings(pair.client).as_object().unwrap() {
            let mut request = plain.clone();
            set(&mut request, pointer, value);
            let (after, body) = send(pair, &request, &context).unwrap();
            let text = body.to_string();
            let arrived = (&after.request.body, &after.request.headers)
                != (&before.request.body, &before.request.headers)
                && leaves(value).iter().all(|leaf| !leaf.contains('7') || text.contains(leaf));
            assert!(arrived || !after.degradations.is_empty(), "{pointer} is lost from {body}");
        }
    });
}

#[test]
fn any_mix_of_settings_obeys_the_targets_rules() {
    for_cases(Pair::matrix().filter(|pair| !pair.is_same_protocol()), 15, |pair, generator| {
        let request = request_with_settings(pair, generator);
        let (_, body) = send(pair, &request, &Context::default()).unwrap();
        let _case = Case(|| format!("{request}\nbecame {body}"));
        rules::receive(pair.target, &body);
    });
}

#[test]
fn an_unknown_member_anywhere_arrives_or_is_reported() {
    for_cases(Pair::matrix().map(reporting_all), 30, |pair, generator| {
        let mut request = request_with_settings(pair, generator);
        let key = add_novelty(&mut request, generator);
        let (translation, body) = send(pair, &request, &Context::default()).unwrap();
        let reported = translation.degradations.to_string();
        let mut holders = path_to(&request, &key);
        // The report has one name for the format, whatever the protocol calls it.
        holders.extend(holders.contains(&"format".into()).then(|| "response_format".into()));
        let is_reported = translation.degradations.iter().any(|change| holders.contains(&change.field));
        assert!(body.to_string().contains(&key) || is_reported, "{holders:?} is lost, with {reported}");
    });
}

/// `key`, and the keys of the members that hold it.
fn path_to(value: &Value, key: &str) -> Vec<String> {
    let mut pointers = Vec::new();
    objects(value, String::new(), &mut pointers);
    let holder = pointers.iter().find(|pointer| value.pointer(pointer).unwrap().get(key).is_some());
    holder.unwrap().split('/').skip(1).chain([key]).map(str::to_owned).collect()
}

/// All that `sent` holds is in `received`, in the same place. Members with `excused` keys may differ.
pub fn assert_holds(received: &Value, sent: &Value, excused: &[&str]) {
    match sent {
        Value::Object(members) => {
            for (key, member) in members.iter().filter(|(key, _)| !excused.contains(&key.as_str())) {
                let _case = Case(|| format!("in {key}"));
                assert_holds(&received[key], member, excused);
            }
        }
        Value::Array(items) => {
            assert_eq!(received.list().len(), items.len(), "{sent} became {received}");
            received.list().iter().zip(items).for_each(|(a, b)| assert_holds(a, b, excused));
        }
        _ => assert_eq!(received, sent),
    }
}

/// A step's results may get a turn of their own, with what the user added in the next.
fn join_user_turns(body: &mut Value, client: Protocol) {
    let (list, key) = match client {
        Protocol::Gemini => ("contents", "parts"),
        Protocol::Messages | Protocol::Invoke | Protocol::Converse => ("messages", "content"),
        _ => return,
    };
    body[list].as_array_mut().unwrap().dedup_by(|next, turn| {
        let joins = next["role"] == turn["role"];
        if joins {
            assert!(!next[key].list().is_empty(), "an empty turn");
            turn[key] = [turn[key].list(), next[key].list()].concat().into();
        }
        joins
    });
}

#[test]
fn a_request_in_the_providers_own_protocol_loses_nothing() {
    let own_vendor = Pair::matrix().filter(|pair| pair.client.name() == pair.target.api().name());
    let policy = Policy { auto_cache: false, ..Policy::default() };
    for_cases(own_vendor.map(reporting_all), 100, |pair, generator| {
        let mut request = request_with_settings(pair, generator);
        for _ in 0..3 {
            add_novelty(&mut request, generator);
        }
        let context = Context { policy: Some(&policy), ..Context::default() };
        let (translation, mut body) = send(pair, &request, &context).unwrap();
        join_user_turns(&mut body, pair.client);
        // What this model refuses is reported under one name, whatever the protocol calls it.
        let spellings = |field: &str| match field {
            "thinking" | "reasoning" | "reasoning_effort" => {
                "thinking reasoning reasoning_effort effort thinkingConfig"
            }
            "tool_choice" => "tool_choice system",
            // Nova has no format, and is given a tool for its answer.
            "response_format" if pair.client == Protocol::Converse => "textFormat toolConfig",
            "presence_penalty" => "presencePenalty",
            "frequency_penalty" => "frequencyPenalty",
            _ => "",
        };
        let changes = translation.degradations.iter().map(|change| change.field.as_str());
        let excused = changes.flat_map(|field| spellings(field).split(' ').chain([field]));
        let _case = Case(|| format!("{request}\nbecame {body}\nwith {}", translation.degradations));
        assert_holds(&body, &request, &Vec::from_iter(excused.chain(["model"])));
    });
}
