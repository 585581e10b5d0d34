//! Changes to an input that keep its JSON well formed, so that it gets past the parser.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{FUZZ_TARGETS, SWITCHES, lines};

/// Every member of every seed.
static MEMBERS: LazyLock<Vec<(String, Value)>> = LazyLock::new(|| {
    fn gather(value: &Value, members: &mut Vec<(String, Value)>) {
        value.as_array().into_iter().flatten().for_each(|item| gather(item, members));
        for (key, value) in value.as_object().into_iter().flatten() {
            members.push((key.clone(), value.clone()));
            gather(value, members);
        }
    }
    let mut members = Vec::new();
    for seed in FUZZ_TARGETS.iter().flat_map(|target| target.seeds()) {
        let documents = lines(&seed[SWITCHES..]).filter_map(named_json);
        documents.for_each(|(_, value)| gather(&value, &mut members));
    }
    members
});

/// Changes one switch, one line, or one value in a line.
pub fn mutate(input: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (switches, rest) = input.split_first_chunk().unwrap_or((&[0; SWITCHES], input));
    let (mut switches, mut lines) = (*switches, Vec::from_iter(lines(rest).map(<[u8]>::to_vec)));
    let (at, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
    match (rng.u8(..12), named_json(&lines[at])) {
        (0..3, _) | (_, None) => switches[rng.usize(..SWITCHES)] = rng.u8(..),
        (3, _) if at != other => lines.insert(other, lines[at].clone()),
        (4, _) if at != other => lines.swap(at, other),
        (5, _) if at != other => drop(lines.remove(at)),
        (_, Some((name, mut value))) => {
            change(&mut value, "", rng);
            lines[at] = [name, value.to_string().as_bytes()].concat();
        }
    }
    [&switches[..], &lines.join(&b'\n')].concat()
}

fn named_json(line: &[u8]) -> Option<(&[u8], Value)> {
    let (name, json) = line.split_at(line.iter().position(|&byte| byte == b'{')?);
    Some((name, serde_json::from_slice(json).ok()?))
}

fn change(value: &mut Value, key: &str, rng: &mut Rng) {
    let goes_deeper = rng.u8(..5) > 0;
    match value {
        Value::Object(members) if goes_deeper && !members.is_empty() => {
            let at = rng.usize(..members.len());
            let (key, member) = members.iter_mut().nth(at).expect("a member");
            change(member, key, rng);
        }
        Value::Array(items) if goes_deeper && !items.is_empty() => {
            let at = rng.usize(..items.len());
            change(&mut items[at], key, rng);
        }
        Value::Object(members) if rng.bool() => {
            let (key, member) = MEMBERS[rng.usize(..MEMBERS.len())].clone();
            members.insert(key, member);
        }
        Value::Object(members) if !members.is_empty() && rng.u8(..4) > 0 => {
            let key = members.keys().nth(rng.usize(..members.len())).expect("a key").clone();
            members.remove(&key);
        }
        Value::Array(items) if !items.is_empty() && rng.u8(..4) > 0 => {
            let item = items.remove(rng.usize(..items.len()));
            for _ in 0..rng.u8(..3) {
                items.insert(rng.usize(..=items.len()), item.clone());
            }
        }
        _ if rng.u8(..3) == 0 => {
            let edges = json!([
                null,
                true,
                0,
                1,
                -1,
                0.5,
                1e300,
                u32::MAX,
                u64::MAX,
                "",
                " ",
                "\"\\\n\0é😀",
                "é".repeat(70),
                "a".repeat(130),
                [],
                {},
                [[]],
                [{}],
                [null]
            ]);
            *value = rng.choice(edges.as_array().expect("a list")).expect("an edge").clone();
        }
        _ => {
            let start = rng.usize(..MEMBERS.len());
            let namesake = MEMBERS[start..].iter().find(|(name, _)| name == key);
            *value = namesake.unwrap_or(&MEMBERS[start]).1.clone();
        }
    }
}
