//! What the model finds of its searches on the next turn.

use super::*;

const MODEL: &str = "aws/us.anthropic.claude-sonnet-5-5";

fn thinking(step: &str) -> Value {
    json!({"type": "thinking", "thinking": format!("Step {step}"), "signature": format!("c2ln{step}")})
}

fn call(id: &str, name: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": {"query": id}})
}

fn claude_says(content: &Value) -> Reply {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    Reply::json(200, json!({"role": "assistant", "content": content, "stop_reason": "tool_use", "usage": usage}))
}

/// The request that a client makes next: its last one, the reply as it came, and the result of its own call.
fn next_turn(ask: &Ask, reply: &Value) -> Ask {
    let find = |list: &Value, wanted: &dyn Fn(&Value) -> bool| {
        list.as_array().unwrap().iter().find(|item| wanted(item)).unwrap().clone()
    };
    let mut turns = ask.body()[ask.protocol.turns_key()].as_array().unwrap().clone();
    match ask.protocol {
        Messages | Invoke => {
            let id = &find(&reply["content"], &|block| block["type"] == "tool_use")["id"];
            let result = json!({"type": "tool_result", "tool_use_id": id, "content": "Mine"});
            turns.push(json!({"role": "assistant", "content": reply["content"]}));
            turns.push(json!({"role": "user", "content": [result]}));
        }
        Responses => {
            let id = &find(&reply["output"], &|item| item["type"] == "function_call")["call_id"];
            turns.extend(reply["output"].as_array().unwrap().iter().cloned());
            // Codex leaves the ids out.
            turns.iter_mut().for_each(|item| drop(item.as_object_mut().unwrap().remove("id")));
            turns.push(json!({"type": "function_call_output", "call_id": id, "output": "Mine"}));
        }
        Chat => {
            let message = &reply["choices"][0]["message"];
            turns
                .push(json!({"role": "assistant", "content": message["content"], "tool_calls": message["tool_calls"]}));
            turns.push(json!({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "Mine"}));
        }
        Gemini => {
            let result = json!({"functionResponse": {"name": "look_up", "response": {"output": "Mine"}}});
            turns.extend([reply["candidates"][0]["content"].clone(), json!({"role": "user", "parts": [result]})]);
        }
        Converse => {
            let message = &reply["output"]["message"];
            let id = &find(&message["content"], &|block| block["toolUse"]["name"] == "look_up")["toolUse"]["toolUseId"];
            let result = json!({"toolResult": {"toolUseId": id, "content": [{"text": "Mine"}]}});
            turns.extend([message.clone(), json!({"role": "user", "content": [result]})]);
        }
    }
    ask.clone().with(ask.protocol.turns_key(), turns)
}

/// Each turn's blocks, without the members that say nothing to the model.
fn turns_of(seen: &Seen) -> Vec<Value> {
    let mut turns = Vec::from_iter(seen.json()["messages"].as_array().unwrap().iter().map(|it| it["content"].clone()));
    for block in turns.iter_mut().filter_map(Value::as_array_mut).flatten() {
        block.as_object_mut().unwrap().retain(|key, _| !["cache_control", "citations", "caller"].contains(&&**key));
    }
    turns
}

/// Two searches together, of which one fails; then one alone; then a search on each side of the client's own call.
fn steps() -> [Value; 3] {
    let text = json!({"type": "text", "text": PREAMBLE});
    [
        json!([thinking("AAAA"), text, call("one", "web_search"), call("two", "web_search")]),
        json!([call("three", "web_search")]),
        json!([thinking("BBBB"), call("four", "web_search"), call("own", "look_up"), call("five", "web_search")]),
    ]
}

/// Returns the last round's request, and the client's next one.
async fn mixed_turn(Setup { upstream, engine, proxy }: &Setup, ask: &Ask) -> (Seen, Ask) {
    steps().iter().for_each(|step| _ = upstream.next(claude_says(step)));
    engine.next(searxng_results()).next(Reply::error(500, "Down")).next(Reply::json(200, json!({"results": []})));
    let reply = proxy.send(ask).await;
    assert_eq!((ask.read(&reply).end, engine.take().len()), (End::Finished, 5));
    (upstream.take().remove(2), next_turn(ask, &ask.fold(&reply)))
}

#[tokio::test]
async fn the_turn_after_a_mixed_one_finds_its_prefix_and_reasoning_intact() {
    let setup = Setup::searxng("").await;
    for ask in every_ask(MODEL).map(with_function).map(with_search) {
        let (last_round, next) = mixed_turn(&setup, &ask).await;
        let outcome = setup.proxy.ask(&next).await;
        outcome.assert_whole();
        assert_eq!(outcome.header("x-tolmach-degradation"), None, "{outcome:?}");

        let seen = setup.upstream.take_one();
        let (mut turns, [first, second, mut third]) = (turns_of(&seen), steps());
        assert_eq!((&turns[..5], &seen.json()["tools"]), (&*turns_of(&last_round), &last_round.json()["tools"]));
        // A Chat client gets its call under an id of ours.
        (third[2]["id"], turns[5][2]["id"]) = Default::default();
        assert_eq!([&turns[1], &turns[3], &turns[5]], [&first, &second, &third], "{}", outcome.asked);
        let results = turns[6].to_string();
        assert_eq!((turns.len(), results.matches(FACT).count(), results.matches("Mine").count()), (7, 2, 1));
    }
}

#[tokio::test]
async fn the_searches_go_with_a_conversation_to_any_other_model() {
    let setup = Setup::searxng("").await;
    for ask in Protocol::ALL.map(|protocol| with_search(with_function(protocol.ask(MODEL)))) {
        let (_, mut next) = mixed_turn(&setup, &ask).await;
        for form in Form::ALL {
            next.model = form.route().into();
            setup.proxy.ask(&next).await.assert_whole();
            let sent = setup.upstream.take_one().text().to_owned();
            assert_eq!(sent.matches(FACT).count(), 3, "{:?} to {form:?}: {sent}", ask.protocol);
            assert!(!sent.contains("dGxtY2") && !sent.contains("tm0s1"), "{:?} to {form:?}: {sent}", ask.protocol);
        }
    }
}

#[tokio::test]
async fn a_stored_response_keeps_its_searches() {
    let Setup { upstream, proxy, engine: _engine } = Setup::searxng("").await;
    let ask = with_search(Responses.ask(MODEL)).with("store", true);
    let id = proxy.send(&ask).await.json()["id"].clone();
    let last_round = upstream.take().remove(1);
    proxy.ask(&ask.saying("And then?").with("previous_response_id", id)).await.assert_whole();
    assert_eq!(turns_of(&upstream.take_one())[..3], turns_of(&last_round));
}
