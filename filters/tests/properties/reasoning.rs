//! Signed reasoning, out to the client and back with its next request.

use serde_json::Value;
use tolmach_filters::{Api, Context, Protocol};
use tolmach_oracle::form::{Answer, Conversation, Ending, Piece, Role, Turn, text_of};
use tolmach_oracle::pair::{Pair, Store};
use tolmach_oracle::{Loose, wire};

use crate::generate::Generator;
use crate::replies::{hear, question};
use crate::{Case, for_cases, rules, send};

/// An answer, the client's next request, and what the proxy kept in between.
fn exchange(pair: Pair, generator: &mut Generator) -> (Answer, Value, Store) {
    let mut answer = generator.answer(pair.target.api());
    answer.pieces.insert(0, generator.thought());
    answer.ending = if answer.pieces.iter().any(Piece::is_call) { Ending::Calls } else { Ending::Done };
    let streams = generator.rng.bool();
    let (whole, mut reply) = hear(pair, &answer, streams, generator);

    let client = wire::client(pair.client);
    let (key, mut echoed) = client.history(&whole);
    // Most Chat clients send back only the standard fields, so a step with calls must do without.
    if pair.client == Protocol::Chat && answer.ending == Ending::Calls && generator.rng.bool() {
        echoed[0].as_object_mut().unwrap().retain(|key, _| !key.starts_with("reasoning"));
    }
    let mut pieces = generator.results(&client.read_reply(&whole).pieces);
    pieces.extend(pieces.is_empty().then(|| Piece::Text(generator.text())));
    let next = Conversation { turns: vec![Turn { role: Role::User, pieces }], tools: Vec::new() };
    let mut request = client.request(&question(), false);
    request[key] = [request[key].list(), &echoed, client.request(&next, false)[key].list()].concat().into();
    (answer, request, Store(reply.take_keepsakes().into_iter().collect()))
}

/// The order of a turn's signatures, text and calls, and the thinking that Claude signs.
fn outline<'a>(pieces: impl Iterator<Item = &'a Piece>, api: Api) -> String {
    let signs_text = matches!(api, Api::Invoke | Api::Messages | Api::Converse);
    let describe = |piece: &Piece| match piece {
        Piece::Thought { text, signature } if signs_text => format!("<{text}|{signature}>"),
        Piece::Thought { signature, .. } if signature.starts_with("Mark") => {
            format!("<{signature}>")
        }
        Piece::Text(text) => text.clone(),
        Piece::Call { arguments, .. } => arguments.to_string(),
        _ => String::new(),
    };
    pieces.map(describe).collect()
}

#[test]
fn signatures_return_to_their_issuer_in_order() {
    for_cases(Pair::matrix().filter(|pair| pair.target.api() != Api::Chat), 25, |pair, generator| {
        let (api, (answer, request, store)) = (pair.target.api(), exchange(pair, generator));
        let context = Context { recall: Some(&store), ..Context::default() };
        let (_, body) = send(pair, &request, &context).unwrap();
        let _case = Case(|| format!("{answer:?}\ncame back as {request}\nand became {body}"));
        let received = match pair.is_same_protocol() {
            true => wire::server(api).read_request(&body),
            false => rules::receive(pair.target, &body),
        };
        let turns = received.turns.iter().filter(|turn| turn.role == Role::Assistant);
        let mut returned = Vec::from_iter(turns.flat_map(|turn| turn.pieces.clone()));
        let mut said = answer.pieces.clone();
        // Gemini needs only the signatures that it put on calls.
        for pieces in [&mut said, &mut returned].into_iter().filter(|_| api == Api::Gemini) {
            pieces.dedup_by(|next, piece| {
                piece.is_thought() && !next.is_call() && {
                    std::mem::swap(piece, next);
                    true
                }
            });
        }
        assert_eq!(outline(returned.iter(), api), outline(said.iter(), api));
    });
}

#[test]
fn signatures_never_reach_another_issuer() {
    let issuer = |pair: Pair| match pair.target.api() {
        Api::Invoke => Api::Messages,
        api => api,
    };
    for_cases(Pair::matrix(), 6, |pair, generator| {
        let (answer, request, store) = exchange(pair, generator);
        let context = Context { recall: Some(&store), ..Context::default() };
        for other in Pair::matrix().filter(|other| other.client == pair.client && issuer(*other) != issuer(pair)) {
            let (_, body) = send(other, &request, &context).unwrap();
            let said = text_of(wire::server(other.target.api()).read_request(&body).pieces());
            let body = body.to_string();
            // A carrier opens with "tlmch" in base64.
            assert!(!body.contains("Signed00") && !body.contains("dGxtY2"), "{other} got {body}");
            let is_shown =
                |piece: &Piece| matches!(piece, Piece::Thought { text, .. } if !text.is_empty() && said.contains(text));
            assert!(!answer.pieces.iter().any(is_shown), "{other} got a thought as text: {body}");
        }
    });
}
