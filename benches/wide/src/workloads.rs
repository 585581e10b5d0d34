//! The generated requests and replies.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tolmach_testkit::{Answer, Ask, Call, Form, Protocol};

use crate::meter::Job;

const PLAIN: &[&str] = &["the", "proxy", "reads", "a", "request", "and", "writes", "another", "quickly,", "done.\n"];
const ESCAPED: &[&str] = &["\"quoted\"", "C:\\dir\\file", "\t\n", "\u{1b}[0m", "переводчик", "通訳者", "مترجم", "🗣️"];

pub struct Workload {
    pub title: &'static str,
    pub rows: Vec<Row>,
    /// The rows carry the same content, so they share one median. Otherwise each has its own.
    pub has_like_rows: bool,
    pub answer: Answer,
}

/// A client's name, and its request to each form.
pub type Row = (String, Box<dyn Fn(Form) -> Job>);

pub fn all() -> Vec<Workload> {
    let fragments = |words| Vec::from_iter((0..500).map(|_| text(words, 12)));
    let content = fragments(PLAIN).into_iter().map(|fragment| fragment.replace('\n', "\\n"));
    let arguments = [r#"{"content":""#.to_owned()].into_iter().chain(content).chain([r#""}"#.to_owned()]);
    let call = Call { name: "tool_0".to_owned(), arguments: arguments.collect() };
    let (question, long, short, escaped) =
        (text(PLAIN, 900), turns(PLAIN, 125, 3000), turns(PLAIN, 5001, 20), turns(ESCAPED, 125, 2500));
    let (one_tool, many_tools) = (tools(1), tools(200));
    vec![
        for_each_pair("1 KB request, whole reply", short_answer(), move |ask| ask.saying(&question)),
        for_each_pair("400 KB conversation, whole reply", short_answer(), move |ask| ask.turns(&long)),
        for_each_pair("Stream of 500 text events", Answer::saying(fragments(PLAIN)), Ask::streamed),
        for_each_pair(
            "Stream of 500 tool-argument events",
            Answer { call: Some(call), ..Answer::default() },
            move |ask| ask.tools(one_tool.clone()).streamed(),
        ),
        for_each_pair(
            "Stream of 500 reasoning events",
            Answer { reasoning: fragments(PLAIN), ..Answer::default() },
            Ask::streamed,
        ),
        for_each_pair("200 tools with large schemas", short_answer(), move |ask| ask.tools(many_tools.clone())),
        for_each_pair("5,000 short messages", short_answer(), move |ask| ask.turns(&short)),
        for_each_pair("Escaped and non-Latin text", Answer::saying(fragments(ESCAPED)), move |ask| {
            ask.turns(&escaped).streamed()
        }),
        for_each_pair("20 MB image", short_answer(), with_large_image()),
    ]
}

fn for_each_pair(title: &'static str, answer: Answer, shape: impl Fn(Ask) -> Ask + 'static) -> Workload {
    let shape = Rc::new(shape);
    let row = |protocol: Protocol| -> Row {
        let shape = shape.clone();
        (protocol.name().to_owned(), Box::new(move |form| Job::new(form, shape(protocol.ask(form.route())))))
    };
    Workload { title, rows: Protocol::ALL.map(row).into(), has_like_rows: true, answer }
}

pub fn short_answer() -> Answer {
    Answer::saying([text(PLAIN, 400), text(PLAIN, 400)])
}

pub fn prose(size: usize) -> String {
    text(PLAIN, size)
}

fn text(words: &[&str], size: usize) -> String {
    let mut text = String::new();
    while text.len() < size {
        text.extend([*fastrand::choice(words).unwrap(), " "]);
    }
    text
}

fn turns(words: &[&str], count: usize, size: usize) -> Vec<String> {
    (0..count).map(|_| text(words, size)).collect()
}

fn tools(count: usize) -> Vec<(String, Value)> {
    let property = |index: usize| match index % 3 {
        0 => json!({"type": "string", "description": prose(80)}),
        1 => {
            json!({"type": "array", "items": {"type": "string", "enum": ["one", "two", "three"]}, "description": prose(40)})
        }
        _ => {
            json!({"type": "object", "properties": {"line": {"type": "integer", "minimum": 0}}, "additionalProperties": false})
        }
    };
    let schema = || {
        let properties = Map::from_iter((0..20).map(|index| (format!("field_{index}"), property(index))));
        json!({"type": "object", "properties": properties, "required": ["field_0"]})
    };
    (0..count).map(|number| (format!("tool_{number}"), schema())).collect()
}

/// Noise that begins as a PNG does.
pub fn png(size: usize) -> Vec<u8> {
    let mut png = vec![0; size];
    fastrand::fill(&mut png);
    png[..8].copy_from_slice(b"\x89PNG\r\n\x1a\n");
    png
}

/// Adds a PNG that is 20 MB as base64.
pub fn with_large_image() -> impl Fn(Ask) -> Ask {
    let data = BASE64_STANDARD.encode(png(15_000_000));
    move |ask| {
        let url = || format!("data:image/png;base64,{data}");
        let (key, image) = match ask.protocol {
            Protocol::Chat => ("content", json!({"type": "image_url", "image_url": {"url": url()}})),
            Protocol::Responses => ("content", json!({"type": "input_image", "image_url": url()})),
            Protocol::Gemini => ("parts", json!({"inlineData": {"mimeType": "image/png", "data": data}})),
            Protocol::Converse => ("content", json!({"image": {"format": "png", "source": {"bytes": data}}})),
            Protocol::Messages | Protocol::Invoke => (
                "content",
                json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}),
            ),
        };
        let turns_key = ask.protocol.turns_key();
        ask.with(turns_key, json!([{"role": "user", key: [image]}]))
    }
}
