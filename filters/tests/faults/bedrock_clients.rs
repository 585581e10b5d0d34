//! Bedrock's own clients: what Converse and InvokeModel have that the other protocols lack.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method};
use tolmach_filters::{Endpoint, Error, ErrorKind, Guardrail, Operation, Target, Usage};

use crate::replies::*;
use crate::support::*;

fn saying(blocks: Value) -> Ask {
    ask(Converse, json!({"messages": [user(blocks)]}))
}

fn with_model_fields(fields: Value) -> Ask {
    ask(Converse, json!({"additionalModelRequestFields": fields}))
}

fn guarded(target: Target) -> Target {
    target.with_guardrail(Guardrail { id: "house".into(), version: "3".into() })
}

fn llama() -> Target {
    bedrock("us.meta.llama3-3-70b-instruct-v1:0")
}

const LLAMAS_BODY: &str = r#"{"prompt": "Hi", "max_gen_len": 9}"#;

#[test]
fn a_models_id_may_be_an_arn_with_its_slashes_encoded_or_not() {
    const ARN: &str = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1";
    for id in [ARN.to_owned(), ARN.replace(':', "%3A").replace('/', "%2F")] {
        let endpoint = Endpoint::of(&Method::POST, &format!("/model/{id}/count-tokens"), &HeaderMap::new()).unwrap();
        assert_eq!((endpoint.model.as_deref(), endpoint.operation), (Some(ARN), Operation::CountTokens));
    }
    assert!(Endpoint::of(&Method::POST, "/model/m/invoke-with-bidirectional-stream", &HeaderMap::new()).is_err());
}

#[test]
fn each_error_has_the_type_that_aws_gives_it() {
    for (kind, name) in [
        (ErrorKind::InvalidRequest, "ValidationException"),
        (ErrorKind::Authentication, "AccessDeniedException"),
        (ErrorKind::NotFound, "ResourceNotFoundException"),
        (ErrorKind::RateLimited, "ThrottlingException"),
        (ErrorKind::QuotaSpent, "ServiceQuotaExceededException"),
        (ErrorKind::Overloaded, "ServiceUnavailableException"),
        (ErrorKind::Timeout, "ModelTimeoutException"),
        (ErrorKind::Upstream, "InternalServerException"),
    ] {
        let response = Error::new(kind, "Why").response(Converse);
        assert_eq!(response.headers()["x-amzn-errortype"], name);
        assert_eq!(response.body(), br#"{"message":"Why"}"#);
    }
    let overflow = Error::new(ErrorKind::ContextOverflow, "Too much").response(Invoke).into_body();
    assert_has(str::from_utf8(&overflow).unwrap(), "Input is too long for requested model: prompt is too long");
}

#[test]
fn a_vendors_settings_are_forwarded_to_it_and_translated_for_others() {
    let novas =
        json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}, "inferenceConfig": {"topK": 5}});
    let sent = with_model_fields(novas.clone()).to(&bedrock("us.amazon.nova-2-lite-v1:0"));
    assert_eq!((&sent.body["additionalModelRequestFields"], sent.notes.as_str()), (&novas, ""));
    let config = with_model_fields(novas).to(&gemini()).body["generationConfig"].take();
    assert_eq!((&config["topK"], &config["thinkingConfig"]["thinkingLevel"]), (&json!(5), &json!("LOW")));

    let claudes = with_model_fields(json!({"thinking": {"type": "enabled", "budget_tokens": 2048}, "novel": 1}));
    let sent = claudes.to(&claude());
    assert_eq!((&sent.body["thinking"]["budget_tokens"], sent.notes.as_str()), (&json!(2048), "novel=dropped"));
    let sent = claudes.to(&bedrock("openai.gpt-oss-120b-1:0"));
    assert_eq!(sent.body["additionalModelRequestFields"], json!({"novel": 1, "reasoning_effort": "low"}));

    assert_eq!(claudes.to(&nova()).notes, "reasoning_effort=dropped");

    assert_has(&with_model_fields(json!({"messages": [1]})).refused(&nova()), "cannot replace");
}

#[test]
fn claude_is_called_through_converse_for_what_invoke_cannot_carry() {
    let in_s3 = json!({"image": {"format": "png", "source": {"s3Location": {"uri": "s3://b/k", "bucketOwner": "1"}}}});
    let word_file = json!({"document": {"format": "docx", "name": "a", "source": {"bytes": "AAAA"}}});
    let marked = json!({"guardContent": {"text": {"text": "Check this", "qualifiers": ["query"]}}});
    for block in [&in_s3, &word_file, &marked] {
        let sent = saying(json!([{"text": "Hi"}, block])).to(&claude());
        assert!(sent.path.ends_with("/converse"), "{block}");
        assert_eq!((&sent.body["messages"][0]["content"][1], sent.notes.as_str()), (block, ""));
    }
    assert!(ask(Converse, json!({})).to(&claude()).path.ends_with("/invoke"));
    assert_has(&saying(json!([in_s3])).refused(&gemini()), "messages[0].content[0].image");
}

#[test]
fn blocks_of_converses_own_reach_other_models_as_text() {
    let found =
        json!({"source": "u", "title": "Title", "content": [{"text": "Found"}], "citations": {"enabled": true}});
    let result = json!({"toolUseId": "a", "content": [{"json": {"citations": [1]}}, {"searchResult": found}]});
    let document = json!({"format": "txt", "name": "d", "context": "Context", "source": {"text": "Contents"}});
    let messages = json!([
        user(json!([{"document": document}])),
        assistant(json!([{"toolUse": {"toolUseId": "a", "name": "f", "input": {}}}])),
        user(json!([{"toolResult": result}])),
    ]);
    let request = ask(Converse, json!({"messages": messages, "toolConfig": {"tools": [{"toolSpec": {"name": "f"}}]}}));
    let sent = request.to(&gpt());
    for said in ["Context", "Contents", "Title", "Found", r#"{\"citations\":[1]}"#] {
        assert_has(&sent.raw, said);
    }
    assert_eq!(sent.notes, "citations=dropped");
    let own = request.to(&nova()).body["messages"].take();
    assert_eq!((&own[0]["content"][0]["document"], &own[2]["content"][0]["toolResult"]), (&document, &result));
}

#[test]
fn a_cache_point_marks_what_precedes_it() {
    let point = json!({"cachePoint": {"type": "default", "ttl": "1h"}});
    let tools = json!({"tools": [{"toolSpec": {"name": "f"}}, point]});
    let fields =
        json!({"toolConfig": tools, "system": [{"text": "Rules"}], "messages": [user(json!([point, {"text": "Hi"}]))]});
    let body = ask(Converse, fields).to(&anthropic()).body;
    assert_eq!(body["tools"][0]["cache_control"]["ttl"], "1h");
    assert_eq!(body["system"][0]["cache_control"]["ttl"], "1h");
    assert_eq!(body["messages"][0]["content"], json!([text("Hi")]));
}

#[test]
fn claudes_reasoning_from_bedrock_itself_goes_back_to_claude() {
    let blocks = json!([
        {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": BASE64_STANDARD.encode("aGlk")}}, {"text": "Hello"},
    ]);
    let hi = user(json!([{"text": "Hi"}]));
    let request = ask(Converse, json!({"messages": [hi, assistant(blocks), hi]}));
    let replayed = request.to(&claude()).body["messages"][1]["content"].take();
    assert_eq!((&replayed[0]["signature"], &replayed[1]["data"]), (&json!("c2ln"), &json!("aGlk")));
    assert_eq!(request.to(&gemini()).notes, "reasoning=dropped");
}

#[test]
fn invokes_headers_reach_either_api() {
    let request = ask(Invoke, json!({"amazon-bedrock-guardrailConfig": {"tagSuffix": "x"}}))
        .header("x-amzn-bedrock-guardrailidentifier", "g")
        .header("x-amzn-bedrock-guardrailversion", "1")
        .header("x-amzn-bedrock-service-tier", "flex")
        .header("x-amzn-bedrock-request-metadata", r#"{"a":"b"}"#);
    let sent = request.to(&claude());
    for (name, value) in &request.headers {
        assert_eq!(sent.headers[name], value);
    }
    assert_eq!(sent.body["amazon-bedrock-guardrailConfig"], json!({"tagSuffix": "x"}));
    assert_eq!((&sent.body["messages"][0]["content"][0]["text"], sent.notes.as_str()), (&json!("Hi"), ""));

    let body = request.to(&nova()).body;
    assert_eq!(body["guardrailConfig"]["guardrailIdentifier"], "g");
    assert_eq!((&body["serviceTier"]["type"], &body["requestMetadata"]["a"]), (&json!("flex"), &json!("b")));
}

#[test]
fn no_client_of_bedrocks_narrows_the_operators_guardrail() {
    let sent =
        saying(json!([{"text": "Unchecked"}, {"guardContent": {"text": {"text": "Mild"}}}])).to(&guarded(nova()));
    assert_eq!(sent.body["messages"][0]["content"], json!([{"text": "Unchecked"}, {"text": "Mild"}]));
    assert_eq!(sent.notes, "guardContent=converted");

    let respelt = json!({"GuardrailConfig": {"guardrailIdentifier": "mine", "guardrailVersion": "1"}});
    assert_lacks(&ask(Converse, respelt).to(&guarded(nova())).raw, "mine");

    let tags = json!({"amazon-bedrock-guardrailConfig": {"tagSuffix": "mine"}});
    let sent = ask(Invoke, tags.clone()).to(&guarded(claude()));
    assert_lacks(&sent.raw, "mine");
    assert_has(&sent.raw, "guardContent_tolmach>Hi<");

    assert_has(&ask(Invoke, json!({})).raw(&tags.to_string()).refused(&guarded(llama())), "operator's guardrail");
    let sent = ask(Invoke, json!({})).raw(LLAMAS_BODY).header("x-amzn-bedrock-trace", "ENABLED").to(&guarded(llama()));
    assert_eq!(sent.headers["x-amzn-bedrock-guardrailidentifier"], "house");
    assert_eq!((sent.headers.get("x-amzn-bedrock-trace"), sent.notes.as_str()), (None, "bedrock_trace=dropped"));
}

#[test]
fn the_operators_guardrail_is_reported_in_each_apis_words_without_what_it_blocked() {
    let trace = json!({"guardrail": {"modelOutput": ["secret"], "actionReason": "Blocked"}});
    let censored = json!({"guardrail": {"actionReason": "Blocked"}});
    let mut reply = converse_message(json!([{"text": "No"}]), "guardrail_intervened");
    reply["trace"] = trace;
    let traced = |protocol| ask(protocol, json!({})).header("x-amzn-bedrock-trace", "ENABLED").to(&guarded(nova()));

    let whole = traced(Converse).whole(reply.clone());
    assert_eq!((&whole["stopReason"], &whole["trace"]), (&json!("guardrail_intervened"), &censored));
    let whole = traced(Invoke).whole(reply);
    assert_eq!(whole["amazon-bedrock-guardrailAction"], "INTERVENED");
    assert_eq!(whole["amazon-bedrock-trace"], censored);
}

#[test]
fn another_vendors_body_is_relayed_to_bedrock_alone_and_metered() {
    let request = ask(Invoke, json!({})).raw(LLAMAS_BODY);
    let mut sent = request.to(&llama());
    assert_eq!(
        (sent.path.as_str(), sent.raw.as_str()),
        ("/model/us.meta.llama3-3-70b-instruct-v1%3A0/invoke", LLAMAS_BODY)
    );
    assert_has(&request.refused(&gemini()), "only Bedrock takes");

    let counts = [("x-amzn-bedrock-input-token-count", 11), ("x-amzn-bedrock-output-token-count", 4)];
    let headers = HeaderMap::from_iter(counts.map(|(name, count)| (name.parse().unwrap(), count.into())));
    sent.reply.begin(&headers);
    let reply = r#"{"generation": "Hello", "model": "theirs"}"#;
    assert_eq!(sent.try_play(reply.as_bytes()).0, reply);
    assert_eq!(sent.reply.usage(), Some(Usage { input: 11, output: 4, ..Usage::default() }));
    let mut given = HeaderMap::new();
    sent.reply.add_headers(&mut given);
    assert_eq!(given["x-amzn-bedrock-output-token-count"], "4");
}

#[test]
fn every_candidate_of_another_vendors_body_is_in_its_ceiling() {
    let most_output = |members: &str| {
        let request = ask(Invoke, json!({})).raw(&format!(r#"{{"prompt": "Hi"{members}}}"#));
        request.with(|incoming, context| incoming.translate(&llama(), context)).unwrap().ceiling.output
    };
    let of_one = most_output("");
    assert!(of_one > 0);
    for (members, candidates) in [
        (r#", "num_generations": 5"#, 5),
        (r#", "n": "3""#, 3),
        (r#", "n": 2, "num_generations": 4.0"#, 4),
        (r#", "n": 0"#, 1),
        (r#", "n": -7, "num_generations": null"#, 1),
    ] {
        assert_eq!(most_output(members), of_one * candidates, "{members}");
    }
    assert_eq!(most_output(r#", "n": 1e300"#), u64::from(u32::MAX));
}

#[test]
fn a_prompt_makes_claudes_body_a_vendors_own_only_without_messages() {
    let text_completion = r#"{"anthropic_version": "bedrock-2023-05-31", "prompt": "Human: Hi"}"#;
    let request = ask(Invoke, json!({})).raw(text_completion);
    assert_eq!(request.to(&claude()).raw, text_completion);
    assert_has(&request.refused(&gemini()), "only Bedrock takes");

    // Beside messages it is one more field, so it does not get a body past what a key may not do.
    let mut request = ask(Invoke, json!({"prompt": "Other"}));
    let sent = request.to(&gemini());
    assert_eq!((&sent.body["contents"][0]["parts"][0]["text"], &*sent.notes), (&json!("Hi"), "prompt=dropped"));
    request.key_name = Some("team");
    assert_has(&request.refused(&claude()), "a client key cannot use this");
}

#[test]
fn another_vendors_stream_is_whole_only_with_its_metrics() {
    let metrics = json!({"inputTokenCount": 11, "outputTokenCount": 4});
    let chunks =
        [json!({"generation": "Hello to you"}), json!({"generation": "", "amazon-bedrock-invocationMetrics": metrics})];
    let request = streamed(Invoke).raw(LLAMAS_BODY);
    let mut sent = request.to(&llama());
    assert_eq!(sent.stream(&invoke(&chunks)), chunks);
    assert_eq!(sent.reply.usage(), Some(Usage { input: 11, output: 4, ..Usage::default() }));

    let mut sent = request.to(&llama());
    let (out, result) = sent.try_play(&invoke(&chunks[..1]));
    assert!(result.is_err());
    assert_has(&out, "modelStreamErrorException");
    assert_eq!(sent.reply.estimated_output_tokens(), 3);
}

#[test]
fn tokens_are_counted_for_either_input() {
    let in_base64 = |body: &str| json!({"invokeModel": {"body": BASE64_STANDARD.encode(body)}});
    let count = |input: &Value, target: &Target| {
        let request =
            ask(Converse, json!({})).at("/model/asked/count-tokens").raw(&json!({"input": input}).to_string());
        request.with(|incoming, context| incoming.count_tokens(target, context))
    };
    let converses = json!({"converse": {"messages": [user(json!([{"text": "Hi"}]))]}});
    for input in [converses, in_base64(&ask(Invoke, json!({})).body)] {
        let count = count(&input, &gemini()).unwrap();
        assert_has(str::from_utf8(&count.request.as_ref().unwrap().body).unwrap(), r#"{"text":"Hi"}"#);
        assert_eq!(count.answer(br#"{"totalTokens":7}"#).unwrap(), br#"{"inputTokens":7}"#);
    }
    let relayed = count(&in_base64(LLAMAS_BODY), &llama()).unwrap().request.unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&relayed.body).unwrap()["input"], in_base64(LLAMAS_BODY));

    for (input, place) in [(json!({}), "input: "), (in_base64("{"), "input.invokeModel.body: ")] {
        assert_has(count(&input, &claude()).unwrap_err().message(), place);
    }
}

#[test]
fn nothing_is_hidden_beside_a_member_that_decides_how_a_body_is_read() {
    let beside_text = saying(json!([{"text": "Unchecked", "guardContent": {"text": {"text": "Mild"}}}]));
    assert_has(&beside_text.refused(&guarded(nova())), "a block of its own");
    assert!(ask(Invoke, json!({"prompt": ""})).to(&nova()).body["messages"][0]["content"][0]["text"].is_string());
}
