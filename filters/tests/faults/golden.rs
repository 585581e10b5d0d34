//! One rich request and reply for each protocol and each dialect, in `golden/`. Review a change there as a diff, and
//! accept it with `INSTA_UPDATE=always`.

use tolmach_filters::{Api, Protocol, Server, Target};
use tolmach_oracle::form::{Answer, Conversation, Ending, Piece, Role, Tokens, Turn};
use tolmach_oracle::search::{self, Research};
use tolmach_oracle::wire;

use crate::support::*;

/// A usual model for each dialect that serves only its own. The others get an open one.
const MODELS: [(&str, &str); 7] = [
    ("openai", "gpt-5.2"),
    ("deepseek", "deepseek-v4-pro"),
    ("mistral", "mistral-medium-latest"),
    ("xai", "grok-4.6"),
    ("moonshot", "kimi-k2.6"),
    ("zai", "glm-5"),
    ("minimax", "MiniMax-M2.5"),
];

fn call(id: &str, city: &str) -> Piece {
    Piece::Call { id: id.into(), name: "get-weather".into(), arguments: json!({"city": city}) }
}

fn request(protocol: Protocol) -> Ask {
    let said = |text: &str| Piece::Text(text.into());
    let result = Piece::Result { id: "call_1".into(), name: "get-weather".into(), content: vec![said("12 °C")] };
    let turns = [
        (Role::System, vec![said("Be brief.")]),
        (Role::User, vec![said("How warm is it there?"), Piece::Image(PNG.into())]),
        (Role::Assistant, vec![said("That is Oslo."), call("call_1", "Oslo")]),
        (Role::User, vec![result, said("And Bergen?")]),
    ];
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let turns = turns.map(|(role, pieces)| Turn { role, pieces }).into();
    let mut body =
        wire::client(protocol).request(&Conversation { turns, tools: vec![("get-weather".into(), schema)] }, true);
    let settings = match protocol {
        Chat => json!({"max_tokens": 4096, "temperature": 0.5, "seed": 7, "stop": ["END"], "reasoning_effort": "high"}),
        Messages => json!({
            "max_tokens": 4096, "temperature": 0.5, "top_k": 20, "stop_sequences": ["END"], "metadata": {"user_id": "u"},
            "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"},
        }),
        Invoke => json!({
            "stream": true, "max_tokens": 4096, "top_k": 20, "anthropic_beta": ["interleaved-thinking-2025-05-14"],
            "thinking": {"type": "enabled", "budget_tokens": 2048},
        }),
        Converse => json!({
            "stream": true, "inferenceConfig": {"maxTokens": 4096, "temperature": 0.5, "stopSequences": ["END"]},
            "additionalModelRequestFields": {"top_k": 20, "thinking": {"type": "enabled", "budget_tokens": 2048}},
            "requestMetadata": {"team": "search"},
        }),
        Responses => {
            json!({"max_output_tokens": 4096, "store": false, "reasoning": {"effort": "high", "summary": "auto"}})
        }
        _ => {
            json!({"stream": true, "generationConfig": {"topK": 20, "thinkingConfig": {"thinkingLevel": "high", "includeThoughts": true}}})
        }
    };
    body.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    ask(protocol, body)
}

fn assert_golden(name: &str, protocol: Protocol, target: &Target) {
    let mut sent = request(protocol).to(target);
    // The model calls the tool by the name that it was given.
    let api = target.api();
    let tool = wire::server(api).read_request(&sent.body).tools.remove(0).0;
    let thought = Piece::Thought { text: "Another city.".into(), signature: "c2lnbmVk".into() };
    let call = Piece::Call { id: "call_2".into(), name: tool, arguments: json!({"city": "Bergen"}) };
    let pieces = vec![thought, Piece::Text("One moment.".into()), call];
    let answer =
        Answer { pieces, ending: Ending::Calls, tokens: Tokens { fresh: 30, cached: 70, written: 0, output: 20 } };
    let (reply, result) = sent
        .try_play(&wire::framed(api, &wire::server(api).events(&answer, &mut fastrand::Rng::with_seed(0))).concat());
    result.unwrap();
    assert_snapshot(&format!("{}-to-{name}", protocol.name()), &sent, &reply);
}

fn assert_snapshot(name: &str, sent: &Sent, reply: &str) {
    let headers: String =
        sent.headers.iter().map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap())).collect();
    let text = format!("POST {}\n{headers}\n{:#}\n\ndegradations: {}\n\n{reply}", sent.path, sent.body, sent.notes);
    insta::with_settings!({snapshot_path => "golden", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn each_client_to_each_protocol() {
    let targets = [claude(), nova(), gemini(), at("responses", "gpt-5.5"), gpt(), anthropic()];
    for (protocol, target) in
        Protocol::ALL.into_iter().flat_map(|protocol| targets.iter().map(move |target| (protocol, target)))
    {
        assert_golden(target.api().name(), protocol, target);
    }
}

/// Each client once, and each form of search once or more.
#[test]
fn a_web_search_from_each_client() {
    let urls = vec!["https://example.org/oslo".to_owned(), "https://example.org/bergen".to_owned()];
    let claims = vec![("Så: ".into(), vec![]), ("it is 12 °C.".into(), urls[..1].to_vec())];
    let research = Research { searches: vec![("weather in Oslo".into(), urls)], claims };
    for (protocol, target) in [
        (Chat, at("bedrock", "us.amazon.nova-2-lite-v1:0")),
        (Messages, at("openai", "gpt-5.5")),
        (Responses, gemini()),
        (Gemini, anthropic()),
        (Converse, at("mantle", "openai.gpt-5.5")),
        (Invoke, at("openai", "gpt-4o-search-preview")),
    ] {
        let mut fields = json!({"stream": true});
        search::offer(protocol, &mut fields);
        let mut sent = ask(protocol, fields).to(&target);
        let api = if sent.path.ends_with("responses") { Api::Responses } else { target.api() };
        let events = search::events(api, &research, &mut fastrand::Rng::with_seed(0));
        let (reply, result) = sent.try_play(&wire::framed(api, &events).concat());
        result.unwrap();
        assert_snapshot(&format!("search-{}-to-{}", protocol.name(), api.name()), &sent, &reply);
    }
}

#[test]
fn a_messages_client_to_each_dialect() {
    for server in Server::all() {
        let model = MODELS.iter().find(|(name, _)| *name == server.name).map_or("qwen3-32b", |(_, model)| model);
        assert_golden(&server.name, Messages, &at(&server.name, model));
    }
}
