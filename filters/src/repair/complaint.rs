//! Finds what a refusal is about: which of the request's fields, and whether the field itself or its value.

use std::cmp::Reverse;

use super::sent::{Sent, is_name_character, is_setting};
use crate::body::snake_case;
use crate::failure::{ErrorReport, Violation, WORDINGS};
use crate::json::{Json, Kind};

/// A provider that lists more is heard again after the first are mended.
const MAX_COMPLAINTS: usize = 16;

/// One thing that the provider objects to.
pub(super) struct Complaint<'s> {
    /// In lower case.
    pub text: String,
    pub original: String,
    /// In lower case: the text, or the whole message if the text is one of its lines.
    pub passage: String,
    /// It is the whole message, and not one of its parts.
    pub is_whole: bool,
    /// The text as it came, without any advice at its end, after the path that the error's structure gave.
    cause: String,
    /// The paths of the fields that it names, the likeliest first.
    pub named: Vec<&'s str>,
    /// The error's structure names the first of them.
    pub is_structured: bool,
}

/// A name or a path in an error's text.
pub(super) struct Word<'t> {
    pub text: &'t str,
    /// It is quoted, or spelled as no word of prose is.
    pub is_marked: bool,
}

pub(super) fn complaints<'s>(report: &ErrorReport, sent: &'s Sent<'_>) -> Vec<Complaint<'s>> {
    let message = format!("{:.4000}", report.message);
    let mut violations = report.violations.clone();
    // Some providers give each fault a line. The whole comes last, for wordings that span lines.
    let lines = message.split(['\n', ';']).filter(|line| line.len() < message.len() && violations.is_empty());
    let lines = Vec::from_iter(lines.filter(|line| WORDINGS.phrases.unknown.is_in(&line.to_ascii_lowercase())));
    violations.extend(lines.into_iter().map(|line| Violation { path: String::new(), text: line.to_owned() }));

    let mut complaints: Vec<Complaint<'_>> = Vec::new();
    for violation in violations {
        let mut complaint = Complaint::of(&violation, sent);
        if report.violations.is_empty() {
            complaint.passage = message.to_ascii_lowercase();
        }
        let repeats = |known: &Complaint<'_>| {
            complaint.is_structured && known.named == complaint.named && known.text == complaint.text
        };
        if complaints.len() < MAX_COMPLAINTS && !complaints.iter().any(repeats) {
            complaints.push(complaint);
        }
    }
    let whole = Violation { path: String::new(), text: format!("{message} {}", report.types) };
    complaints.push(Complaint { is_whole: true, ..Complaint::of(&whole, sent) });
    complaints
}

impl<'s> Complaint<'s> {
    fn of(violation: &Violation, sent: &'s Sent<'_>) -> Self {
        let text = violation.text.to_ascii_lowercase();
        let end = WORDINGS.phrases.advice.find(&text).map_or(text.len(), |advice| advice.start);
        let cause = &violation.text[..end];

        let structured = locate(&violation.path, sent);
        let (marked, bare): (Vec<_>, Vec<_>) = words(cause).partition(|word| word.is_marked);
        let is_plain_name = |word: &&Word<'_>| !WORDINGS.fields.common_words.matches(word.text);
        let in_prose = bare
            .iter()
            .filter(is_plain_name)
            .filter_map(|word| locate(word.text, sent))
            .filter(|path| is_setting(path));
        let mut named = Vec::from_iter(structured);
        for path in
            marked.iter().filter_map(|word| locate(word.text, sent)).chain(in_prose).chain(spelled_out(cause, sent))
        {
            if !named.contains(&path) {
                named.push(path);
            }
        }
        // Google names the object in its structure, and the member in its text.
        if let [holder, member, ..] = named[..]
            && member.strip_prefix(holder).is_some_and(|rest| rest.starts_with('.'))
        {
            named.remove(0);
        }
        Self {
            passage: text.clone(),
            text,
            original: violation.text.clone(),
            is_whole: false,
            cause: format!("{} {cause}", violation.path),
            named,
            is_structured: structured.is_some(),
        }
    }

    pub fn words(&self) -> impl Iterator<Item = Word<'_>> {
        words(&self.cause)
    }

    /// Whether it quotes this value, short of any advice.
    pub fn quotes(&self, value: Json<'_>) -> bool {
        let decoded = value.as_text();
        match value.kind() {
            Kind::String if decoded.is_empty() => false,
            Kind::String if !value.word().chars().all(is_name_character) => {
                let doubled = decoded.decode().replace('\\', r"\\");
                [value.word(), &decoded.decode(), &doubled].iter().any(|form| self.cause.contains(form))
            }
            Kind::Array => value.items().take(64).any(|item| self.quotes(item)),
            Kind::Object | Kind::Null => false,
            // A provider may write a number in its own way.
            _ if let Ok(number) = value.number() => self.words().any(|word| word.text.parse() == Ok(number.abs())),
            _ => self.words().any(|word| word.text.eq_ignore_ascii_case(value.raw().trim_matches('"'))),
        }
    }

    /// The text without a value that it quotes, which a client could have chosen to read like a provider's words.
    pub fn text_without(&self, value: Json<'_>) -> String {
        let quoted = value.as_text().decode().to_ascii_lowercase();
        if quoted.len() < 4 { self.text.clone() } else { self.text.replace(&quoted, " ") }
    }
}

/// Settings that prose names in several words, as "prompt mode" for `prompt_mode`.
fn spelled_out<'s>(text: &str, sent: &'s Sent<'_>) -> Vec<&'s str> {
    let text = text.to_ascii_lowercase();
    let is_spelled = |key: &str| {
        let words = snake_case(key).replace('_', " ");
        words.trim().contains(' ') && text.contains(&words)
    };
    let settings = sent.fields.iter().filter(|(path, _)| is_setting(path));
    settings.filter(|(_, field)| is_spelled(field.key)).map(|(path, _)| path.as_str()).collect()
}

fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let is_in_path = |c: char| is_name_character(c) || ".[]/".contains(c);
    let pieces = text.split(move |c| !is_in_path(c)).filter(|piece| !piece.is_empty()).take(1000);
    pieces.filter_map(move |piece| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        let (before, after) = (&text[..start], &text[start + piece.len()..]);
        let word = piece.trim_matches(['.', '/', '-', '[']).trim_end_matches(|c| c == ']' && !piece[1..].contains('['));
        let is_quoted = before.ends_with(['\'', '"', '`']) || piece.starts_with('[');
        let is_labelled = before.ends_with(": ") && !after.starts_with(' ')
            || (after.starts_with(':') && (before.is_empty() || before.ends_with(": ")));
        let is_code = word.contains(['_', '.', '[', '/', '$']) || word.chars().skip(1).any(|c| c.is_ascii_uppercase());
        (!word.is_empty()).then_some(Word { text: word, is_marked: is_quoted || is_labelled || is_code })
    })
}

/// The steps of a path as a provider spells it, without positions in lists.
pub(super) fn steps(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(['.', '[', ']', '/'])
        .filter(|step| !step.is_empty() && *step != "*" && !step.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The letters and digits alone, in lower case.
pub(super) fn letters(text: &[u8]) -> String {
    let kept = text.iter().filter(|byte| byte.is_ascii_alphanumeric());
    kept.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// Providers write `topK` as `top_k`, and the reverse.
pub(super) fn is_same_name(a: &str, b: &str) -> bool {
    let letters = |name: &'_ str| {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase()).collect::<Vec<_>>()
    };
    a.len().abs_diff(b.len()) < 8 && letters(a) == letters(b)
}

/// The request's field that a provider's path means. Such paths have steps of their own, such as a union's variant.
fn locate<'s>(spelled: &str, sent: &'s Sent<'_>) -> Option<&'s str> {
    let last = steps(spelled).next_back()?;
    let fields = sent.fields.iter().filter(|(_, field)| {
        field.key.as_bytes()[..field.key.len().min(1)].eq_ignore_ascii_case(&last.as_bytes()[..1])
    });
    let ranked = fields.filter(|(_, field)| is_same_name(field.key, last)).map(|(path, field)| {
        let found =
            |these, those| steps(these).filter(|step| steps(those).any(|other| is_same_name(step, other))).count();
        let shared = found(path, spelled).min(found(spelled, path));
        ((shared, field.key == last, Reverse(steps(path).count())), path.as_str())
    });
    let ((shared, ..), path) = ranked.max_by_key(|(rank, _)| *rank)?;
    // A long path that shares only its last step leads somewhere that we do not list, such as into a schema.
    let is_elsewhere = shared == 1 && steps(spelled).filter(|step| *step != "body").count() > 2;
    (!is_elsewhere).then_some(path)
}
