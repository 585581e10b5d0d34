//! Takes out of an error's message whatever it may quote of a prompt or a reply.
//!
//! Providers quote with and without quotation marks, escaped in any way, and cut anywhere. So a piece of a message,
//! from one space to the next, is kept only if it passes every test here.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use memchr::{memchr, memchr2, memmem};

const GAP: &str = "…";
/// So many bytes of letters and digits in a row, shared with the request, are a quotation even if each word is common.
const LONG_RUN: usize = 16;
/// A shorter word says nothing alone, and occurs in any long prompt.
const SHORT_WORD: usize = 3;
/// A longer word is a key, an id or encoded data.
const LONG_WORD: usize = 19;
/// No name in a message of ours is this long, and every id that we give out is longer.
const ID_LETTERS: usize = 24;
/// A longer string of ASCII with no space is a file. A piece of one is caught as a long word.
const FILE_BYTES: usize = 4096;
/// A request with more text takes too long to search.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A message with one of these may quote what the model wrote, which no request holds.
const ABOUT_OUTPUT: [&str; 6] = ["parse", "parsing", "generated", "generation", "produced", "model output"];
/// Top-level objects in which a protocol keeps what others have as top-level settings.
const SETTING_GROUPS: [&[u8]; 3] = [b"generationConfig", b"inferenceConfig", b"thinking"];
/// Top-level fields that are no settings, even if a client puts a bare number there.
const PROMPTS: [&[u8]; 6] = [b"input", b"prompt", b"messages", b"contents", b"system", b"instructions"];

static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("../../catalogue/error_words.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
});

/// The letters and digits of a request's strings and numbers, in lower case. Its keys, its model's name and the numbers
/// of its settings are left out.
pub(super) struct RequestText(String);

impl RequestText {
    pub fn of(mut json: &[u8]) -> Option<Self> {
        let (mut text, mut searched, mut key) = (String::new(), 0, &b""[..]);
        let mut cursor = Cursor::default();
        loop {
            let quote = memchr(b'"', json);
            searched +=
                cursor.push_numbers(&json[..quote.unwrap_or(json.len())], &mut text, MAX_TEXT_BYTES - searched)?;
            let Some(quote) = quote else { return Some(Self(text)) };
            let (string, rest) = split_string(&json[quote + 1..])?;
            json = rest;
            if rest.trim_ascii_start().starts_with(b":") {
                key = string;
                if cursor.depth == 1 {
                    cursor.field = string;
                }
            } else if key != b"model" && !is_file(string) {
                searched += string.len();
                if searched > MAX_TEXT_BYTES {
                    return None;
                }
                push_unescaped(str::from_utf8(string).ok()?, &mut text);
            }
        }
    }

    fn has(&self, folded: &str) -> bool {
        memmem::find(self.0.as_bytes(), folded.as_bytes()).is_some()
    }

    /// For each byte of `folded`, whether it lies in a long run that the request has too.
    fn shared_runs(&self, folded: &[u8]) -> Vec<bool> {
        let mut offsets: HashMap<&[u8], Vec<usize>> = HashMap::new();
        // Spares most of the request's runs the hash.
        let mut starts = vec![false; 1 << 16];
        let start = |run: &[u8]| usize::from(run[0] ^ run[2] << 3) << 8 | usize::from(run[1] ^ run[3] << 3);
        for (offset, run) in folded.windows(LONG_RUN).enumerate() {
            offsets.entry(run).or_default().push(offset);
            starts[start(run)] = true;
        }
        let mut shared = vec![false; folded.len()];
        for run in self.0.as_bytes().windows(LONG_RUN).filter(|run| starts[start(run)]) {
            for offset in offsets.remove(run).unwrap_or_default() {
                shared[offset..offset + LONG_RUN].fill(true);
            }
        }
        shared
    }
}

/// Where in a request the reading is.
#[derive(Default)]
struct Cursor<'j> {
    depth: usize,
    /// The top-level key.
    field: &'j [u8],
}

impl Cursor<'_> {
    /// Reads what lies between two strings. Returns how many bytes it has added, or `None` if they pass `room`.
    fn push_numbers(&mut self, between: &[u8], text: &mut String, room: usize) -> Option<usize> {
        let (mut added, mut is_in_number) = (0, false);
        for &byte in between {
            is_in_number = byte.is_ascii_digit() || (is_in_number && matches!(byte, b'e' | b'E'));
            match byte {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ if !is_in_number || self.is_setting() => {}
                _ if added == room => return None,
                _ => {
                    text.push(byte.to_ascii_lowercase().into());
                    added += 1;
                }
            }
        }
        Some(added)
    }

    fn is_setting(&self) -> bool {
        match self.depth {
            1 => !PROMPTS.contains(&self.field),
            2 => SETTING_GROUPS.contains(&self.field),
            _ => false,
        }
    }
}

/// Splits at the quote that closes a JSON string.
fn split_string(json: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut end = 0;
    loop {
        end += memchr2(b'"', b'\\', json.get(end..)?)?;
        if json[end] == b'"' {
            return Some((&json[..end], &json[end + 1..]));
        }
        end += 2;
    }
}

fn is_file(string: &[u8]) -> bool {
    string.len() > FILE_BYTES && memchr2(b' ', b'\\', string).is_none() && string.is_ascii()
}

/// A tool's arguments are JSON inside a string, so any number of backslashes begins one escape.
fn push_unescaped(string: &str, text: &mut String) {
    let mut pieces = string.split('\\');
    push_folded(pieces.next().unwrap_or_default(), text);
    let mut units = Vec::new();
    for piece in pieces {
        let unit = piece.strip_prefix('u').and_then(|hex| u16::from_str_radix(hex.get(..4)?, 16).ok());
        units.extend(unit);
        let rest = match unit {
            Some(_) => &piece[5..],
            None => piece.strip_prefix(['n', 'r', 't']).unwrap_or(piece),
        };
        if !rest.is_empty() {
            push_folded(&String::from_utf16_lossy(&std::mem::take(&mut units)), text);
            push_folded(rest, text);
        }
    }
    push_folded(&String::from_utf16_lossy(&units), text);
}

fn push_folded(words: &str, text: &mut String) {
    for letter in words.chars() {
        if letter.is_ascii_alphanumeric() {
            text.push(letter.to_ascii_lowercase());
        } else if !letter.is_ascii() && letter.is_alphanumeric() {
            text.extend(letter.to_lowercase());
        }
    }
}

fn folded(words: &str) -> String {
    let mut text = String::new();
    push_folded(words, &mut text);
    text
}

fn words(piece: &str) -> impl Iterator<Item = &str> {
    piece.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_common(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let is_stem = |ending| word.strip_suffix(ending).is_some_and(|stem| COMMON.contains(stem));
    (word.len() < SHORT_WORD && word.is_ascii()) || ["", "s", "d", "ed", "ing"].into_iter().any(is_stem)
}

fn is_data(word: &str) -> bool {
    word.len() > LONG_WORD && word.is_ascii() && !word.ends_with("Exception") && !word.ends_with("Error")
}

/// Escaped or cut text no longer looks like the request's.
fn is_disguised(piece: &str) -> bool {
    let is_escape = |three: &[u8]| match three {
        [b'%', high, low] => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
        [b'&', next, _] => *next == b'#' || (next.is_ascii_alphabetic() && piece.contains(';')),
        _ => three == b"..." || three == b"***",
    };
    let is_unreadable = |letter: char| letter.is_control() || matches!(letter, '\\' | '…' | '\u{fffd}');
    piece.contains(is_unreadable) || piece.as_bytes().windows(3).any(is_escape)
}

fn is_own(piece: &str, sent: Option<&RequestText>) -> bool {
    let is_unsent = |word: &str| sent.is_some_and(|sent| !sent.has(&folded(word)));
    // A script without spaces runs its own words and a quotation together.
    let is_unsent_in_part = |word: &str| {
        let letters = Vec::from_iter(word.chars());
        word.is_ascii() || letters.windows(4).all(|part| is_unsent(&String::from_iter(part)))
    };
    let is_safe = |word| is_common(word) || (!is_data(word) && is_unsent(word) && is_unsent_in_part(word));
    !is_disguised(piece) && words(piece).all(is_safe)
}

/// The name of a setting, such as `max_tokens`, is worth keeping even in quotation marks.
fn is_field_name(quoted: &str, sent: Option<&RequestText>) -> bool {
    quoted.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.[]".contains(letter))
        && words(quoted).all(is_common)
        && sent.is_some_and(|sent| !sent.has(&folded(quoted)))
}

fn closing_mark(opening: char) -> Option<char> {
    let pairs = ["\"\"", "''", "``", "“”", "‘’", "„“", "«»", "「」", "『』", "{}"];
    pairs.iter().find_map(|pair| pair.strip_prefix(opening)?.chars().next())
}

/// Puts a gap in place of each quotation. One that is never closed runs to the end.
fn without_quotations(message: &str, sent: Option<&RequestText>) -> String {
    let (mut kept, mut rest) = (String::new(), message);
    while let Some(mark) = rest.chars().next() {
        rest = &rest[mark.len_utf8()..];
        let is_apostrophe = mark == '\'' && kept.ends_with(|letter: char| letter.is_ascii_alphanumeric());
        let Some(closing) = closing_mark(mark).filter(|_| !is_apostrophe) else {
            kept.push(mark);
            continue;
        };
        let closes = |at: &usize| {
            let is_in_word = rest[at + closing.len_utf8()..].starts_with(|letter: char| letter.is_ascii_alphanumeric());
            !is_in_word && !rest[..*at].ends_with('\\')
        };
        let end =
            if mark == '{' { rest.rfind(closing) } else { rest.match_indices(closing).map(|it| it.0).find(closes) };
        match end.map(|end| &rest[..end]).filter(|quoted| is_field_name(quoted, sent)) {
            Some(name) => kept.extend([mark].into_iter().chain(name.chars()).chain([closing])),
            None => kept.extend([" ", GAP, " "]),
        }
        rest = end.map_or("", |end| &rest[end + closing.len_utf8()..]);
    }
    kept
}

/// Joins the pieces that are kept, with one gap for each stretch of the others.
fn join<'m>(pieces: impl Iterator<Item = (&'m str, bool)>, max_bytes: usize) -> String {
    let mut line = String::new();
    for (piece, is_kept) in pieces {
        let is_full = line.len() + piece.len() > max_bytes;
        let piece = if is_kept && !is_full { piece } else { GAP };
        let is_punctuation = piece.chars().all(|letter| ".,:;)".contains(letter));
        if piece != GAP || !line.ends_with(GAP) {
            line.extend([if line.is_empty() || is_punctuation { "" } else { " " }, piece]);
        }
        if is_full && is_kept {
            break;
        }
    }
    line
}

/// What a provider's message says of itself.
pub(super) fn of_provider(message: &str, sent: Option<&RequestText>, max_bytes: usize) -> String {
    let in_lower_case = message.to_ascii_lowercase();
    let may_quote_output = ABOUT_OUTPUT.iter().any(|word| in_lower_case.contains(word));
    let message = without_quotations(message, sent);
    let message = &message[..message.floor_char_boundary(4 * max_bytes)];
    let shared = sent.map(|sent| sent.shared_runs(folded(message).as_bytes())).unwrap_or_default();
    let mut end = 0;
    let judge = |piece| {
        let start = end;
        end += folded(piece).len();
        // A run may reach a letter or two into its neighbours by chance.
        let in_run = shared.get(start..end).unwrap_or_default().iter().filter(|is_shared| **is_shared).count();
        let is_in_run = in_run > 0 && in_run >= SHORT_WORD.min(end - start);
        (piece, !is_in_run && is_own(piece, sent.filter(|_| !may_quote_output)))
    };
    join(message.split_whitespace().map(judge), max_bytes)
}

/// Our own messages name fields, models and tools. Beside those they may quote a value of the wrong type, the address
/// of an attachment, or an id that opens stored content.
pub(super) fn of_proxy(message: &str) -> String {
    let (said, found) = message.split_once(", found ").unwrap_or((message, ""));
    let is_kept = |piece: &str| {
        !piece.contains("://") && !piece.contains(char::is_control) && words(piece).all(|word| word.len() < ID_LETTERS)
    };
    let said = join(said.split_whitespace().map(|piece| (piece, is_kept(piece))), usize::MAX);
    if matches!(found, "an array" | "an object" | "null") { format!("{said}, found {found}") } else { said }
}

/// Whether this has the shape of an error's code, and is no quotation.
pub(super) fn is_code(code: &str, sent: Option<&RequestText>) -> bool {
    let is_name = code.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.-".contains(&byte));
    let is_number = code.len() <= 6 && code.bytes().all(|byte| byte.is_ascii_digit());
    let is_quoted = !words(code).all(is_common) && sent.is_some_and(|sent| sent.has(&folded(code)));
    (is_name || is_number) && !is_quoted
}
