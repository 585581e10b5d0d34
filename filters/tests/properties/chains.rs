//! Chains of stored responses, with a change of model at any turn.

use serde_json::Value;
use tolmach_filters::{Api, Context, Link, Protocol};
use tolmach_oracle::chain::Chain;
use tolmach_oracle::fold::fold;
use tolmach_oracle::form::{Conversation, Ending, Piece};
use tolmach_oracle::pair::{Pair, Store, deliver};
use tolmach_oracle::{Loose, strict_json, wire};

use crate::generate::Generator;
use crate::replies::question;
use crate::{Case, for_cases, send};

const TURNS: usize = 5;

fn from_responses() -> impl Iterator<Item = Pair> {
    Pair::matrix().filter(|pair| pair.client == Protocol::Responses)
}

/// One client that chains its requests, and what another would hold that sends its whole history.
#[derive(Default)]
struct Talk {
    chain: Chain,
    store: Store,
    items: Vec<Value>,
    last_answer: Vec<Piece>,
}

struct Turn {
    /// What went upstream for the chained request, and what would have for the whole history.
    chained: Value,
    whole: Value,
    response: Value,
}

impl Talk {
    fn take_turn(&mut self, pair: Pair, generator: &mut Generator) -> Turn {
        let (client, api, streams) = (wire::client(pair.client), pair.target.api(), generator.rng.bool());
        let mut pieces = generator.results(&self.last_answer);
        pieces.extend(pieces.is_empty().then(|| Piece::Text(generator.text())));
        let mut request =
            client.request(&Conversation { tools: question().tools, ..Conversation::saying(pieces) }, streams);
        self.items.extend_from_slice(request["input"].list());

        let context = Context { recall: Some(&self.store), ..Context::default() };
        let mut unchained = request.clone();
        unchained["input"] = self.items.clone().into();
        let (_, whole) = send(pair, &unchained, &context).unwrap();
        (request["store"], request["previous_response_id"]) = (true.into(), self.chain.last_id().into());
        let mut translation = self.chain.translate(request.to_string().as_bytes(), pair.target, &context).unwrap();

        let mut answer = generator.answer(api);
        answer.ending = if answer.pieces.iter().any(Piece::is_call) { Ending::Calls } else { Ending::Done };
        let reply = match streams {
            true => wire::framed(api, &wire::server(api).events(&answer, &mut generator.rng)).concat(),
            false => wire::server(api).reply(&answer).to_string().into_bytes(),
        };
        // A provider's id must be too long to guess, or its response is not stored.
        let reply = match api {
            Api::Responses => String::from_utf8(reply).unwrap().replace("resp_up", &format!("resp_{:032}", 1)).into(),
            _ => reply,
        };
        let (out, outcome) = deliver(&mut translation.reply, [&reply[..]]);
        outcome.unwrap();
        let response = if streams { fold(pair.client, &out).unwrap() } else { strict_json(&out) };
        self.items.extend(client.history(&response).1);
        self.last_answer = client.read_reply(&response).pieces;
        self.store.0.extend(translation.reply.take_keepsakes());
        self.chain.0.push(translation.reply.take_stored_response().expect("a response to store"));
        Turn { chained: strict_json(&translation.request.body), whole, response }
    }
}

/// A provider that speaks Responses holds its own turns, so it is only ever the last model here.
fn any_translated(generator: &mut Generator) -> Pair {
    let pairs = Vec::from_iter(from_responses().filter(|pair| pair.target.api() != Api::Responses));
    generator.rng.choice(pairs).unwrap()
}

#[test]
fn a_model_gets_from_a_chain_what_it_would_from_the_whole_history() {
    for_cases(from_responses(), 12, |pair, generator| {
        let mut talk = Talk::default();
        for number in 1..=TURNS {
            let stays = pair.target.api() != Api::Responses && generator.rng.bool();
            let pair = if stays || number == TURNS { pair } else { any_translated(generator) };
            let Turn { chained, whole, .. } = talk.take_turn(pair, generator);
            let _case = Case(|| format!("turn {number}, {pair}"));
            let server = wire::server(pair.target.api());
            assert_eq!(server.read_request(&chained).turns, server.read_request(&whole).turns);
            assert!(pair.is_same_protocol() || chained == whole, "{chained}\nis not {whole}");
        }
    });
}

#[test]
fn a_stored_response_reads_back_as_it_was_sent_and_holds_no_earlier_turn() {
    for_cases(from_responses().filter(|pair| pair.target.api() != Api::Responses), 6, |pair, generator| {
        let mut talk = Talk::default();
        for _ in 0..TURNS {
            let earlier = talk.items.len();
            let Turn { response, .. } = talk.take_turn(pair, generator);
            let stored = talk.chain.0.last().unwrap();
            let read_back = Link::parse(&stored.link).unwrap().response(&stored.rest).unwrap();
            assert_eq!(strict_json(&read_back), response);
            let own_size = Value::from(&talk.items[earlier..]).to_string().len();
            assert!(stored.link.len() < own_size + 200, "{} bytes for a turn of {own_size}", stored.link.len());
        }
    });
}
