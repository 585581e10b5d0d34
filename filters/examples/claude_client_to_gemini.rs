//! Translates an Anthropic Messages request for Gemini, and a Gemini stream back.
//!
//! Run it with `cargo run -p tolmach-filters --example claude_client_to_gemini`.

use tolmach_filters::{Error, Host, Protocol, Translator};

const REQUEST: &str = r#"{
    "model": "claude-sonnet-4-5", "max_tokens": 200, "stream": true, "metadata": {"user_id": "u1"},
    "messages": [{"role": "user", "content": "Name a river."}]
}"#;

/// What an HTTP client might read. Reads can end anywhere.
const READS: [&str; 2] = [
    r#"data: {"candidates":[{"content":{"parts":[{"text":"The Dan"#,
    "ube.\"}]},\"finishReason\":\"STOP\"}],\"usageMetadata\":{\"promptTokenCount\":4,\"candidatesTokenCount\":3}}\n\n",
];

fn main() -> Result<(), Error> {
    let translator = Translator::builder(Host::Gemini).map_model("sonnet", "gemini-2.5-flash").build();
    let mut translation = translator.request(Protocol::Messages, REQUEST.as_bytes())?;
    println!("POST {}\n{}", translation.request.path, String::from_utf8_lossy(&translation.request.body));
    println!("changed: {}\n", translation.degradations);

    let mut for_client = Vec::new();
    for read in READS {
        translation.reply.push(read.as_bytes(), &mut for_client)?;
    }
    translation.reply.finish(&mut for_client)?;
    println!("{}{:?}", String::from_utf8_lossy(&for_client), translation.reply.usage());
    Ok(())
}
