//! Serde's messages, in the words of the manual and with the likely fix.

use tolmach_filters::Server;

use super::error::nearest;
use super::file::schema;

/// A longer list of valid keys would bury the message.
const MOST_CHOICES: usize = 30;

/// Each holds one table for each name.
const NAMED_TABLES: [&str; 4] = ["providers", "keys", "teams", "issuers"];

/// What LiteLLM's config calls some of a provider's settings.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("api_base", "base_url"),
    ("aws_region_name", "region"),
    ("aws_profile_name", "profile"),
    ("aws_role_name", "role_arn"),
    ("vertex_project", "project"),
    ("vertex_location", "location"),
];

/// `key` is the faulty setting's full name, such as `routes[0].to`.
pub(super) fn reword(message: &str, key: &str) -> String {
    if let Some(fix) = wrong_brackets(message, key) {
        return fix;
    }
    if message.starts_with("invalid ")
        && let Some((found, expected)) = message.rsplit_once(", expected ")
    {
        return wrong_value(found, expected);
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let word = quoted.next().unwrap_or_default();
    let choices: Vec<&str> = quoted.collect();
    let what = match message.split(" `").next() {
        Some("unknown field") => "unknown key".to_owned(),
        Some("unknown variant") => format!("unknown value `{word}`"),
        Some("missing field") => return format!("the key `{word}` is missing; add it"),
        _ => return message.to_owned(),
    };
    if key != word && key.ends_with(word) && schema()["properties"].get(word).is_some() {
        return format!("{what} in this table; move it above the first [table]");
    }
    if let Some(server) = Server::named(word).filter(|_| key.starts_with("providers.") && key.ends_with(".kind")) {
        return format!(r#"{what}; write kind = "openai" and server = "{}""#, server.name);
    }
    let our_name = OTHER_NAMES.into_iter().find(|(other, ours)| *other == word && choices.contains(ours));
    match our_name.map(|(_, ours)| ours).or_else(|| nearest(word, choices.iter().copied())) {
        Some(choice) => format!("{what}; did you mean `{choice}`?"),
        None if choices.len() > MOST_CHOICES => format!("{what}; `tolmach schema` lists the valid ones"),
        None => format!("{what}; expected one of {}", choices.join(", ")),
    }
}

/// `[routes]` for `[[routes]]`, or `[[store]]` for `[store]`.
fn wrong_brackets(message: &str, key: &str) -> Option<String> {
    if message.ends_with("expected a sequence") && ["routes", "models"].contains(&key) {
        return Some(format!("write each entry under [[{key}]], with double brackets"));
    }
    let (name, _) = key.split_once("[0]")?;
    let is_table = match name.split_once('.') {
        // A model's name may hold dots.
        Some(("prices", _)) => true,
        Some((tables, name)) => NAMED_TABLES.contains(&tables) && !name.contains('.'),
        None => key.ends_with("[0]") && schema()["properties"].get(name)?["type"] != "array",
    };
    is_table.then(|| "expected a table, whose header has single brackets, and not a list".to_owned())
}

/// The value is left out, since it may be a secret in the wrong place.
fn wrong_value(found: &str, expected: &str) -> String {
    let is_quoted = found.starts_with("invalid type: string");
    match unquoted_type(expected) {
        Some(name) if is_quoted => format!("expected {name}, without quotes"),
        Some(name) => format!("expected {name}"),
        None => format!("expected {}", other_type(expected)),
    }
}

/// The types that people put in quotes by mistake.
fn unquoted_type(expected: &str) -> Option<String> {
    let (least, integer) = match expected.strip_prefix("a nonzero ") {
        Some(integer) => (1, integer),
        None => (0, expected),
    };
    let whole_number = |most: u32| format!("a whole number from {least} to {most}");
    Some(match integer {
        "u8" => whole_number(u8::MAX.into()),
        "u16" => whole_number(u16::MAX.into()),
        "u32" => whole_number(u32::MAX),
        "u64" | "usize" => format!("a whole number of {least} or more"),
        "f64" => "a number".to_owned(),
        "a boolean" => "true or false".to_owned(),
        _ => return None,
    })
}

fn other_type(expected: &str) -> &str {
    match expected {
        "a string" => "text in quotes",
        "path string" => "a path in quotes",
        "a sequence" => "a list in square brackets",
        "a map" | "a spanned value" => "a table",
        _ if expected.starts_with("struct ") => "a table",
        _ => expected,
    }
}
