//! Any body, on any path, to any target: a refusal that can be shown, or JSON that is the same
//! each time.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use serde_json::Value;
use tolmach_filters::{
    Context, Endpoint, Error, Fetched, Guardrail, Host, Incoming, Operation, Policy, Repairs, Target, UpstreamRequest,
    echo,
};

use super::{SWITCHES, assert_json, assert_presentable, lines, pick};
use crate::pair::{Store, TARGETS, target};

const PATHS: [&str; 13] = [
    "/v1/chat/completions",
    "/v1/messages",
    "/v1/responses",
    "/v1beta/models/asked:generateContent",
    "/v1/messages/count_tokens",
    "/v1beta/models/asked:countTokens",
    "/v1beta/models/asked:streamGenerateContent",
    "/v1/embeddings",
    "/model/asked/converse",
    "/model/asked/converse-stream",
    "/model/asked/invoke",
    "/model/asked/invoke-with-response-stream",
    "/model/asked/count-tokens",
];

/// The first line is the body. Later ones are headers, a path, `!` and the provider's refusal, or the contents of a
/// carrier, which is given a right checksum and put wherever the body says `CARRIER`.
pub(super) fn check([path, to, options, _]: [u8; SWITCHES], input: &[u8]) {
    let mut lines = lines(input);
    let mut body = lines.next().unwrap_or_default().to_vec();
    let (mut path, mut headers) = (*pick(&PATHS, path), HeaderMap::new());
    let mut refusal = "";
    for line in lines.filter_map(|line| str::from_utf8(line).ok()) {
        match line.split_once(": ") {
            _ if line.starts_with('/') => path = line,
            _ if let Some(said) = line.strip_prefix('!') => refusal = said,
            _ if line.starts_with('{') => {
                body = String::from_utf8_lossy(&body).replacen("CARRIER", &carrier(line), 4).into();
            }
            Some((name, value)) => {
                headers.extend(name.parse::<HeaderName>().ok().zip(value.parse().ok()));
            }
            None => {}
        }
    }

    let is_on = |bit: u8| options >> bit & 1 == 1;
    let mut target = pick(&TARGETS, to).clone();
    if is_on(0) {
        target = target.with_guardrail(Guardrail { id: "rail".into(), version: "1".into() });
    }
    if options == u8::MAX {
        target = self::target(Host::Echo, "echo");
    }
    let policy = Policy { reject_lossy: is_on(1) && is_on(2), auto_cache: !is_on(3), ..Policy::default() };
    let item = r#"{"type":"message","role":"assistant","content":"stored"}"#;
    let store = Store([("item:msg_tm0a".into(), item.into())].into());
    let (url, bytes) = ("https://example.com/a.png".into(), b"\x89PNG\r\n\x1a\n....".into());
    let context = Context {
        policy: Some(&policy),
        recall: Some(&store),
        fetched: &[Fetched { url, content_type: None, bytes }],
        without_reasoning: is_on(4) && is_on(5),
        key_name: is_on(6).then_some("team"),
        ..Context::default()
    };
    let served = Endpoint::of(&Method::POST, path, &headers).and_then(|endpoint| {
        serve(
            &Incoming::parse(&endpoint, &headers, &body)?,
            endpoint.operation,
            &target,
            &context,
            [&body, refusal.as_bytes()],
        )
    });
    if let Err(error) = served {
        assert_presentable(&error);
        assert!(error.response(tolmach_filters::Protocol::Chat).status().is_client_error());
    }
}

fn serve(
    incoming: &Incoming<'_>,
    operation: Operation,
    target: &Target,
    context: &Context<'_>,
    [body, refusal]: [&[u8]; 2],
) -> Result<(), Error> {
    incoming.model()?;
    match operation {
        Operation::CountTokens => {
            let count = incoming.count_tokens(target, context)?;
            count.request.iter().for_each(assert_sendable);
            assert_json(&count.estimate());
        }
        Operation::Embed => {
            incoming.embed(target, context)?.requests.iter().for_each(assert_sendable);
        }
        Operation::Task(_) => {
            incoming.task(target, context)?.requests.iter().for_each(assert_sendable);
        }
        _ => {
            incoming.conversation();
            let mut translation = incoming.translate(target, context)?;
            assert_sendable(&translation.request);
            if crate::repeated_key(body).is_none() {
                assert_eq!(crate::repeated_key(&translation.request.body), None, "a key is written twice");
            }
            repair(incoming, target, context, refusal);
            HeaderValue::try_from(translation.degradations.to_string()).expect("a header value");
            let again = incoming.translate(target, context).expect("the same outcome");
            assert_eq!(again.request.body, translation.request.body);
            if target.host() == Host::Echo {
                // The echo may fail to be the JSON that was asked for.
                let reply = echo(&translation.request)?;
                let _ = crate::pair::deliver(&mut translation.reply, [&reply[..]]);
            }
        }
    }
    Ok(())
}

fn repair(incoming: &Incoming<'_>, target: &Target, context: &Context<'_>, refusal: &[u8]) {
    let error = Error::from_upstream(target, 400, &HeaderMap::new(), refusal, 0);
    let mut repairs = Repairs::new(target.clone());
    while !refusal.is_empty() && repairs.mend(incoming, context, &error) {
        assert_sendable(&incoming.translate(repairs.target(), context).expect("a repair can be sent").request);
    }
}

pub(super) fn assert_sendable(request: &UpstreamRequest) {
    assert!(request.path.starts_with('/') && request.path.parse::<Uri>().is_ok());
    assert_json(&request.body);
    if let Err(error) = serde_json::from_slice::<Value>(&request.body) {
        let is_past_a_limit = ["recursion", "range"].iter().any(|w| error.to_string().contains(w));
        assert!(is_past_a_limit, "{error} in {}", String::from_utf8_lossy(&request.body));
    }
}

fn carrier(contents: &str) -> String {
    let mut bytes = [b"tlmch\x01", contents.as_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    BASE64_STANDARD.encode(bytes)
}
