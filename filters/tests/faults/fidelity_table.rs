//! Keeps the table in docs/fidelity.md true, by trying each feature on each pair.
//! `UPDATE_DOCS=1 cargo test -p tolmach-filters fidelity` rewrites it.

use std::fmt::Write;

use tolmach_filters::{Protocol, Target};

use crate::support::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/fidelity.md");
const GENERATED_FROM_HERE: &str = "<!-- The tables below are generated. -->\n";

fn features(protocol: Protocol) -> Vec<(&'static str, Value)> {
    let schema = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": false});
    let (png, pdf) = (format!("data:image/png;base64,{PNG}"), format!("data:application/pdf;base64,{PDF}"));
    let part = |part: Value| match protocol {
        Chat | Messages | Converse | Invoke => json!({"messages": [user(json!([part]))]}),
        Responses => json!({"input": [user(json!([part]))]}),
        Gemini => json!({"contents": [{"parts": [part]}]}),
        other => unreachable!("{other:?}"),
    };
    let config = |config| json!({"generationConfig": config});
    let function = json!({"type": "function", "name": "f", "parameters": schema});
    match protocol {
        Chat => vec![
            ("Image", part(json!({"type": "image_url", "image_url": {"url": png}}))),
            ("Image by URL", part(json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}))),
            ("PDF", part(json!({"type": "file", "file": {"file_data": pdf}}))),
            ("Audio", part(json!({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}))),
            ("File id", part(json!({"type": "file", "file": {"file_id": "f"}}))),
            ("Later system message", json!({"messages": [user("a"), {"role": "system", "content": "b"}]})),
            (
                "Tools, one forced",
                json!({"tools": [chat_tool("f")], "tool_choice": {"type": "function", "function": {"name": "f"}}}),
            ),
            (
                "`strict` tool",
                json!({"tools": [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": true}}]}),
            ),
            ("`parallel_tool_calls: false`", json!({"tools": [chat_tool("f")], "parallel_tool_calls": false})),
            (
                "Strict JSON schema",
                json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema, "strict": true}}}),
            ),
            ("`reasoning_effort`", json!({"reasoning_effort": "low"})),
            ("`temperature`", json!({"temperature": 0.5})),
            ("`stop`", json!({"stop": "END"})),
            ("`seed`, penalties", json!({"seed": 1, "presence_penalty": 1})),
            ("`n` above 1, `logprobs`", json!({"n": 2, "logprobs": true})),
            ("`web_search_options`", json!({"web_search_options": {}})),
            ("`functions`", json!({"functions": [{"name": "f"}]})),
            ("An unknown field", json!({"new": 1})),
        ],
        Messages => vec![
            ("Image", part(image("image/png", PNG))),
            (
                "Image by URL",
                part(json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}})),
            ),
            ("PDF", part(json!({"type": "document", "source": {"type": "base64", "data": PDF}}))),
            (
                "Citations",
                part(
                    json!({"type": "document", "source": {"type": "text", "data": "a"}, "citations": {"enabled": true}}),
                ),
            ),
            ("File id", part(json!({"type": "image", "source": {"type": "file", "file_id": "f"}}))),
            ("`cache_control`", part(json!({"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}))),
            ("Tools, one forced", json!({"tools": [claude_tool("f")], "tool_choice": {"type": "tool", "name": "f"}})),
            ("`defer_loading`", json!({"tools": [claude_tool("find"), {"name": "f", "defer_loading": true}]})),
            (
                "Anthropic's tool search",
                json!({"tools": [claude_tool("f"), {"type": "tool_search_tool_bm25_20251119", "name": "find"}]}),
            ),
            (
                "Web search beside tools",
                json!({"tools": [claude_tool("f"), {"type": "web_search_20250305", "name": "web_search"}]}),
            ),
            (
                "Web search in some domains",
                json!({"tools": [{"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["a.org"]}]}),
            ),
            ("Web search alone", json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})),
            ("JSON schema", json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}})),
            ("Thinking budget", json!({"thinking": {"type": "enabled", "budget_tokens": 2048}})),
            ("`top_k`", json!({"top_k": 5})),
            ("`stop_sequences`", json!({"stop_sequences": ["END"]})),
            ("`safeguards`", json!({"safeguards": [{"type": "dangerous_tool_use"}]})),
            ("An unknown field", json!({"new": 1})),
        ],
        Responses => vec![
            ("Image", part(json!({"type": "input_image", "image_url": png}))),
            ("PDF", part(json!({"type": "input_file", "file_data": pdf}))),
            ("File id", part(json!({"type": "input_file", "file_id": "f"}))),
            ("Tools, one forced", json!({"tools": [function], "tool_choice": {"type": "function", "name": "f"}})),
            (
                "Custom and namespaced tools",
                json!({"tools": [{"type": "custom", "name": "c"}, {"type": "namespace", "name": "n", "tools": [function]}]}),
            ),
            (
                "A custom tool's grammar",
                json!({"tools": [{"type": "custom", "name": "c", "format": {"type": "grammar", "definition": "x"}}]}),
            ),
            ("Web search beside tools", json!({"tools": [function, {"type": "web_search"}]})),
            (
                "Strict JSON schema",
                json!({"text": {"format": {"type": "json_schema", "schema": schema, "strict": true}}}),
            ),
            ("`reasoning.effort`", json!({"reasoning": {"effort": "low"}})),
            (
                "A `previous_response_id` that Tolmach has not [stored](responses.md)",
                json!({"previous_response_id": "resp_1"}),
            ),
            ("An unknown field", json!({"new": 1})),
        ],
        Gemini => vec![
            ("Image", part(json!({"inlineData": {"mimeType": "image/png", "data": PNG}}))),
            ("PDF", part(json!({"inlineData": {"mimeType": "application/pdf", "data": PDF}}))),
            ("Video", part(json!({"inlineData": {"mimeType": "video/mp4", "data": "AAAA"}}))),
            (
                "Cloud Storage file",
                part(json!({"fileData": {"mimeType": "application/pdf", "fileUri": "gs://b/a.pdf"}})),
            ),
            (
                "Tools, one forced",
                json!({"tools": [{"functionDeclarations": [{"name": "f"}]}], "toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}),
            ),
            ("Google Search alone", json!({"tools": [{"googleSearch": {}}]})),
            ("JSON schema", config(json!({"responseMimeType": "application/json", "responseJsonSchema": schema}))),
            ("`thinkingLevel`", config(json!({"thinkingConfig": {"thinkingLevel": "LOW"}}))),
            ("`topK`", config(json!({"topK": 5}))),
            ("`candidateCount` above 1", config(json!({"candidateCount": 2}))),
            ("`safetySettings`", json!({"safetySettings": [{"threshold": "OFF"}]})),
            ("`cachedContent`", json!({"cachedContent": "cachedContents/1"})),
            ("An unknown field", json!({"new": 1})),
        ],
        Converse => vec![
            ("Image", part(json!({"image": {"format": "png", "source": {"bytes": PNG}}}))),
            ("PDF", part(json!({"document": {"format": "pdf", "name": "a", "source": {"bytes": PDF}}}))),
            ("Word document", part(json!({"document": {"format": "docx", "name": "a", "source": {"bytes": "AAAA"}}}))),
            ("S3 file", part(json!({"image": {"format": "png", "source": {"s3Location": {"uri": "s3://b/a.png"}}}}))),
            (
                "Citations",
                part(
                    json!({"document": {"format": "txt", "name": "a", "source": {"text": "a"}, "citations": {"enabled": true}}}),
                ),
            ),
            ("`guardContent`", part(json!({"guardContent": {"text": {"text": "a"}}}))),
            ("`cachePoint`", json!({"system": [{"text": "a"}, {"cachePoint": {"type": "default"}}]})),
            (
                "Tools, one forced",
                json!({"toolConfig": {"tools": [{"toolSpec": {"name": "f"}}], "toolChoice": {"tool": {"name": "f"}}}}),
            ),
            ("A system tool alone", json!({"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}})),
            (
                "JSON schema",
                json!({"outputConfig": {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": {"schema": schema.to_string()}}}}}),
            ),
            (
                "Thinking budget",
                json!({"additionalModelRequestFields": {"thinking": {"type": "enabled", "budget_tokens": 2048}}}),
            ),
            ("`guardrailConfig`", json!({"guardrailConfig": {"guardrailIdentifier": "g", "guardrailVersion": "1"}})),
            ("An unknown model field", json!({"additionalModelRequestFields": {"new": 1}})),
        ],
        Invoke => vec![
            ("Image", part(image("image/png", PNG))),
            ("Tools, one forced", json!({"tools": [claude_tool("f")], "tool_choice": {"type": "tool", "name": "f"}})),
            ("Thinking budget", json!({"thinking": {"type": "enabled", "budget_tokens": 2048}})),
            ("Another vendor's body", json!({"anthropic_version": null, "messages": null, "prompt": "a"})),
            ("An unknown field", json!({"new": 1})),
        ],
        other => unreachable!("{other:?}"),
    }
}

fn outcome(request: &Ask, target: &Target) -> String {
    match request.attempt(target) {
        Ok(sent) => sent.notes.rsplit_once('=').map_or("✓", |(_, action)| action).to_owned(),
        Err(error) => if error.urls_to_fetch().is_empty() { "**400**" } else { "fetched" }.to_owned(),
    }
}

#[test]
fn the_fidelity_page_says_what_the_code_does() {
    let targets = [claude(), nova(), gemini(), at("mantle", "openai.gpt-5.5"), gpt(), anthropic()];
    let mut tables = String::new();
    for protocol in Protocol::ALL {
        let header: String = targets.iter().map(|target| format!(" {} |", target.api().name())).collect();
        write!(tables, "\n## From `{protocol}`\n\n| |{header}\n|{}\n", " --- |".repeat(targets.len() + 1)).unwrap();
        for (name, fields) in features(protocol) {
            let request = ask(protocol, fields);
            let cells: String = targets.iter().map(|target| format!(" {} |", outcome(&request, target))).collect();
            writeln!(tables, "| {name} |{cells}").unwrap();
        }
    }
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, written) = page.split_once(GENERATED_FROM_HERE).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, [prose, GENERATED_FROM_HERE, &tables].concat()).unwrap();
    }
    assert_eq!(written, tables, "run again with UPDATE_DOCS=1");
}
