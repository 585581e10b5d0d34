//! The inputs. Each takes about how many bytes it should come to.

use fastrand::Rng;
use serde_json::{Value, json};
use tolmach_filters::Protocol;
use tolmach_oracle::form::{Answer, Conversation, Ending, Piece, Role, Tokens, Turn};
use tolmach_oracle::search::Research;
use tolmach_oracle::wire;

/// Prose and code, with an escape in every twenty bytes or so.
fn text(bytes: usize) -> String {
    const WORDS: [&str; 12] = [
        "the ",
        "request ",
        "returns ",
        "a ",
        "value ",
        "if ",
        "let x = 1;",
        "\n",
        "\"name\" ",
        "    ",
        "naïve ",
        "function ",
    ];
    let (mut rng, mut text) = (Rng::with_seed(bytes as u64), String::new());
    while text.len() < bytes {
        text += WORDS[rng.usize(..WORDS.len())];
    }
    text + "."
}

fn call(number: usize, bytes: usize) -> Piece {
    let arguments = json!({"path": format!("src/{number}.rs"), "text": text(bytes)});
    Piece::Call { id: format!("call_{number}"), name: "tool_0".into(), arguments }
}

fn result(number: usize, bytes: usize) -> Piece {
    let content = vec![Piece::Text(text(bytes))];
    Piece::Result { id: format!("call_{number}"), name: "tool_0".into(), content }
}

fn tool(number: usize) -> (String, Value) {
    let properties = json!({"path": {"type": "string", "description": text(60)}, "text": {"type": "string"}});
    (format!("tool_{number}"), json!({"type": "object", "properties": properties, "required": ["path"]}))
}

/// A question, then the model's and the user's pieces of each step.
fn steps(count: usize, tools: usize, step: impl Fn(usize) -> [Vec<Piece>; 2]) -> Conversation {
    let mut conversation = one_text(40);
    for [said, heard] in (0..count).map(step) {
        conversation.turns.push(Turn { role: Role::Assistant, pieces: said });
        conversation.turns.push(Turn { role: Role::User, pieces: heard });
    }
    Conversation { tools: (0..tools).map(tool).collect(), ..conversation }
}

pub fn one_text(bytes: usize) -> Conversation {
    Conversation::saying(vec![Piece::Text(text(bytes))])
}

pub fn one_image(bytes: usize) -> Conversation {
    let image = format!("iVBORw0KGgoA{}", "Ab+/".repeat(bytes / 4));
    Conversation::saying(vec![Piece::Text(text(40)), Piece::Image(image)])
}

pub fn short_chat(bytes: usize) -> Conversation {
    steps(bytes / 400, 0, |_| [vec![Piece::Text(text(200))], vec![Piece::Text(text(100))]])
}

pub fn agent_history(bytes: usize) -> Conversation {
    steps(bytes / 4000, 20, |at| [vec![Piece::Text(text(200)), call(at, 200)], vec![result(at, 3000)]])
}

pub fn small_messages(bytes: usize) -> Conversation {
    steps(bytes / 150, 0, |_| [(); 2].map(|()| vec![Piece::Text("Yes.".into())]))
}

pub fn parallel_calls(bytes: usize) -> Conversation {
    let count = bytes / 250;
    let calls = || (0..count).map(|at| call(at, 0)).collect();
    steps(1, 1, |_| [calls(), (0..count).rev().map(|at| result(at, 0)).collect()])
}

pub fn many_tools(bytes: usize) -> Conversation {
    steps(0, bytes / 250, |_| Default::default())
}

/// The history has called one tool in ten. Where the protocol can defer tools, all but the first are deferred.
pub fn deferred_tools(client: Protocol, bytes: usize) -> Value {
    let count = bytes / 250;
    let step = |at: usize| {
        let (id, name) = (format!("call_{at}"), format!("tool_{}", count - 1 - 10 * at));
        let call = Piece::Call { id: id.clone(), name: name.clone(), arguments: json!({}) };
        [vec![call], vec![Piece::Result { id, name, content: vec![Piece::Text(text(40))] }]]
    };
    let mut request = wire::client(client).request(&steps(count / 10, count, step), true);
    if matches!(client, Protocol::Messages | Protocol::Invoke | Protocol::Responses) {
        let tools = request["tools"].as_array_mut().expect("tools");
        tools[1..].iter_mut().for_each(|tool| tool["defer_loading"] = true.into());
        if client == Protocol::Responses {
            tools.push(json!({"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}));
        }
    }
    request
}

pub fn many_documents(bytes: usize) -> Conversation {
    Conversation::saying(vec![Piece::Document("JVBERi0xLjQK".into()); bytes / 100])
}

/// Each branch is merged into the root.
pub fn wide_union(bytes: usize) -> Conversation {
    let names = Vec::from_iter((0..bytes / 80).map(|at| format!("field_{at}")));
    let properties: Value = names.iter().map(|name| (name, json!({"type": "string"}))).collect();
    let branch = json!({"properties": properties, "required": names});
    Conversation { tools: vec![("tool_0".into(), json!({"anyOf": [branch, branch]}))], ..one_text(40) }
}

fn answer(pieces: Vec<Piece>) -> Answer {
    let ending = if pieces.iter().any(Piece::is_call) { Ending::Calls } else { Ending::Done };
    Answer { pieces, ending, tokens: Tokens { fresh: 100, cached: 900, written: 0, output: 500 } }
}

pub fn prose(bytes: usize) -> Answer {
    answer(vec![Piece::Text(text(bytes))])
}

pub fn file_write(bytes: usize) -> Answer {
    let thought = Piece::Thought { text: text(bytes / 4), signature: "c2ln".repeat(100) };
    answer(vec![thought, call(0, bytes * 3 / 4)])
}

pub fn many_calls(bytes: usize) -> Answer {
    answer((0..bytes / 100).map(|at| call(at, 0)).collect())
}

/// Ten results for each search, and a claim that cites each.
pub fn citations(bytes: usize) -> Research {
    let links = Vec::from_iter((0..bytes / 500).map(|at| format!("https://results.test/articles/{at}")));
    Research {
        searches: links.chunks(10).map(|found| (text(30), found.to_vec())).collect(),
        claims: links.iter().zip(0..).map(|(link, at)| (text(100 + at % 50), vec![link.clone()])).collect(),
    }
}
