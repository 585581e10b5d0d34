//! Each provider's reply with searches, in the shapes of real ones.

use serde_json::{Value, json};
use tolmach_filters::Api;

use super::Research;
use crate::Loose;
use crate::form::{Answer, Ending, Piece, Tokens};
use crate::wire::{self, Event, Pace};

/// The reply without its searches.
fn plain(text: &str) -> Answer {
    let tokens = Tokens { fresh: 30, output: 20, ..Tokens::default() };
    Answer { pieces: vec![Piece::Text(text.into())], ending: Ending::Done, tokens }
}

pub fn reply(api: Api, research: &Research) -> Value {
    let mut reply = wire::server(api).reply(&plain(&research.text()));
    match api {
        Api::Invoke | Api::Messages => {
            reply["content"] = claude_blocks(research).into();
            reply["usage"]["server_tool_use"] = json!({"web_search_requests": research.searches.len()});
        }
        Api::Responses => {
            let mut message = reply["output"][0].take();
            message["content"][0]["annotations"] = url_citations(research).into();
            reply["output"] = research.searches.iter().enumerate().map(search_item).chain([message]).collect();
        }
        Api::Gemini => reply["candidates"][0]["groundingMetadata"] = grounding(research),
        Api::Converse => reply["output"]["message"]["content"] = nova_blocks(research).into(),
        _ => reply["choices"][0]["message"]["annotations"] = chat_annotations(research),
    }
    reply
}

pub fn events(api: Api, research: &Research, pace: &mut dyn Pace) -> Vec<Event> {
    let mut events = wire::server(api).events(&plain(&research.text()), pace);
    let whole = reply(api, research);
    let middle = match api {
        Api::Invoke | Api::Messages => {
            let ending = events.len() - 2;
            events[ending].1["usage"] = whole["usage"].clone();
            (0..).zip(whole["content"].list()).flat_map(|(at, block)| claude_events(at, block, pace)).collect()
        }
        Api::Converse => {
            let blocks = whole["output"]["message"]["content"].list();
            (0..).zip(blocks).flat_map(|(at, block)| nova_events(at, block, pace)).collect::<Vec<_>>()
        }
        Api::Responses => return responses_events(events, &whole),
        Api::Gemini => {
            let last = events.iter_mut().rfind(|(_, chunk)| chunk["candidates"][0]["finishReason"].is_string());
            last.expect("an ending").1["candidates"][0]["groundingMetadata"] = grounding(research);
            return events;
        }
        _ => {
            let last = events.iter_mut().rfind(|(_, chunk)| chunk["choices"][0]["finish_reason"].is_string());
            last.expect("an ending").1["choices"][0]["delta"]["annotations"] = chat_annotations(research);
            return events;
        }
    };
    events.splice(1..events.len() - 2, middle);
    events
}

fn title(url: &str) -> String {
    format!("About \"{url}\"")
}

fn claude_blocks(research: &Research) -> Vec<Value> {
    let searches = research.searches.iter().enumerate().flat_map(|(at, (query, urls))| {
        let id = format!("srvtoolu_{at}");
        let page = |url: &String| json!({"type": "web_search_result", "url": url, "title": title(url), "encrypted_content": format!("sealed {url}"), "page_age": null});
        [
            json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": query}}),
            json!({"type": "web_search_tool_result", "tool_use_id": id, "content": Vec::from_iter(urls.iter().map(page))}),
        ]
    });
    let claims = research.claims.iter().map(|(words, urls)| {
        let cite = |url: &String| json!({"type": "web_search_result_location", "url": url, "title": title(url), "cited_text": "It says so.", "encrypted_index": "sealed"});
        json!({"type": "text", "text": words, "citations": (!urls.is_empty()).then(|| Vec::from_iter(urls.iter().map(cite)))})
    });
    searches.chain(claims).collect()
}

fn claude_events(index: u64, block: &Value, pace: &mut dyn Pace) -> Vec<Event> {
    let (mut start, mut deltas) = (block.clone(), Vec::new());
    if block["type"] == "text" {
        start = json!({"type": "text", "text": "", "citations": []});
        deltas.extend(block["citations"].list().iter().map(|it| json!({"type": "citations_delta", "citation": it})));
        deltas.extend(pace.fragments(block["text"].text()).iter().map(|it| json!({"type": "text_delta", "text": it})));
    } else if block["type"] == "server_tool_use" {
        start["input"] = json!({});
        let input = block["input"].to_string();
        deltas.extend(pace.fragments(&input).iter().map(|it| json!({"type": "input_json_delta", "partial_json": it})));
    }
    let event = |kind: &str, key: &str, value| (kind.to_owned(), json!({"type": kind, "index": index, key: value}));
    let deltas = deltas.into_iter().map(|delta| event("content_block_delta", "delta", delta));
    let stop = event("content_block_stop", "index", index.into());
    [event("content_block_start", "content_block", start)].into_iter().chain(deltas).chain([stop]).collect()
}

/// Nova hides its results, and cites in a block of its own after the text.
fn nova_blocks(research: &Research) -> Vec<Value> {
    let searches = research.searches.iter().enumerate().flat_map(|(at, (query, _))| {
        let id = format!("tooluse_{at}");
        [
            json!({"toolUse": {"toolUseId": id, "name": "nova_grounding", "type": "server_tool_use", "input": {"query": query}}}),
            json!({"toolResult": {"toolUseId": id, "type": "nova_grounding_result", "status": "success", "content": [{"text": "[HIDDEN]"}]}}),
        ]
    });
    let claims = research.claims.iter().flat_map(|(words, urls)| {
        let cite = |url| json!({"citationsContent": {"citations": [{"location": {"web": {"url": url, "domain": "example.org"}}}]}});
        [json!({"text": words})].into_iter().chain(urls.iter().map(cite))
    });
    searches.chain(claims).collect()
}

fn nova_events(index: u64, block: &Value, pace: &mut dyn Pace) -> Vec<Event> {
    let event = |name: &str, key: &str, value| (name.to_owned(), json!({"contentBlockIndex": index, key: value}));
    let delta = |delta| event("contentBlockDelta", "delta", delta);
    let (kind, body) = block.as_object().and_then(|members| members.iter().next()).expect("a block");
    let start = |without: &str| {
        let mut head = body.clone();
        head.as_object_mut().expect("an object").remove(without);
        event("contentBlockStart", "start", json!({kind: head}))
    };
    let mut events = match kind.as_str() {
        "toolUse" => vec![start("input"), delta(json!({kind: {"input": body["input"].to_string()}}))],
        "toolResult" => vec![start("content"), delta(json!({kind: body["content"]}))],
        "text" => pace.fragments(body.text()).iter().map(|run| delta(json!({"text": run}))).collect(),
        _ => vec![delta(json!({"citation": body["citations"][0]}))],
    };
    events.push(event("contentBlockStop", "contentBlockIndex", index.into()));
    events
}

fn search_item((at, (query, urls)): (usize, &(String, Vec<String>))) -> Value {
    let sources = Vec::from_iter(urls.iter().map(|url| json!({"type": "url", "url": url})));
    let action = json!({"type": "search", "query": query, "queries": [query], "sources": sources});
    json!({"id": format!("ws_{at}"), "type": "web_search_call", "status": "completed", "action": action})
}

fn url_citations(research: &Research) -> Vec<Value> {
    let cite = |(url, before, words): (&str, String, &str)| {
        let start = before.chars().count();
        json!({"type": "url_citation", "url": url, "title": title(url), "start_index": start, "end_index": start + words.chars().count()})
    };
    research.citations().into_iter().map(cite).collect()
}

/// Puts the searches ahead of the message of a plain stream, and the citations into it.
fn responses_events(plain: Vec<Event>, whole: &Value) -> Vec<Event> {
    let (message, searches) = whole["output"].list().split_last().expect("a message");
    let mut events = Vec::new();
    for (name, mut event) in plain {
        match name.as_str() {
            "response.output_item.added" => events.extend(searches.iter().enumerate().flat_map(|(at, item)| {
                let opened = json!({"id": item["id"], "type": item["type"], "status": "in_progress"});
                [
                    json!({"type": name, "output_index": at, "item": opened}),
                    json!({"type": "response.web_search_call.searching", "output_index": at, "item_id": item["id"]}),
                    json!({"type": "response.output_item.done", "output_index": at, "item": item}),
                ]
            })),
            "response.output_text.done" => {
                events.extend(message["content"][0]["annotations"].list().iter().enumerate().map(|(at, note)| {
                    json!({
                        "type": "response.output_text.annotation.added", "output_index": searches.len(),
                        "item_id": message["id"], "content_index": 0, "annotation_index": at, "annotation": note,
                    })
                }));
            }
            "response.content_part.added" => event["part"]["annotations"] = json!([]),
            "response.content_part.done" => event["part"] = message["content"][0].clone(),
            "response.output_item.done" => event["item"] = message.clone(),
            "response.completed" => event["response"] = whole.clone(),
            _ => {}
        }
        if let Some(index) = event.get_mut("output_index") {
            *index = searches.len().into();
        }
        events.push(event);
    }
    let numbered = |(number, mut event): (usize, Value)| {
        event["sequence_number"] = number.into();
        (event["type"].text().to_owned(), event)
    };
    events.into_iter().enumerate().map(numbered).collect()
}

fn chat_annotations(research: &Research) -> Value {
    let nest =
        |mut note: Value| json!({"type": note.as_object_mut().and_then(|it| it.remove("type")), "url_citation": note});
    url_citations(research).into_iter().map(nest).collect()
}

fn grounding(research: &Research) -> Value {
    let urls = Vec::from_iter(research.searches.iter().flat_map(|(_, urls)| urls));
    let support = |(url, before, words): (&str, String, &str)| {
        let segment = json!({"startIndex": before.len(), "endIndex": before.len() + words.len(), "text": words});
        json!({"segment": segment, "groundingChunkIndices": [urls.iter().position(|known| *known == url)]})
    };
    json!({
        "webSearchQueries": Vec::from_iter(research.searches.iter().map(|(query, _)| query)),
        "groundingChunks": Vec::from_iter(urls.iter().map(|url| json!({"web": {"uri": url, "title": title(url)}}))),
        "groundingSupports": Vec::from_iter(research.citations().into_iter().map(support)),
    })
}
