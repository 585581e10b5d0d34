//! Finds the end of a JSON string. Most of a request's bytes pass through here.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

pub(super) enum StringEnd {
    Quote(usize),
    Invalid(usize, &'static str),
}

/// Scans from just after an opening quote. Lone surrogates and needlessly escaped letters are
/// noted in `odd_escapes`.
#[inline(always)]
pub(super) fn scan_string(bytes: &[u8], at: usize, odd_escapes: &mut Vec<u32>) -> StringEnd {
    // Keys and most event values end within one vector.
    if let Some(block) = bytes[at..].first_chunk::<16>() {
        let first = first_special(block);
        if first < 16 && bytes[at + first] == b'"' {
            return StringEnd::Quote(at + first);
        }
    }
    scan_long_string(bytes, at, odd_escapes)
}

/// Kept apart, so that a short string pays for none of its set-up.
#[inline(never)]
fn scan_long_string(bytes: &[u8], at: usize, odd_escapes: &mut Vec<u32>) -> StringEnd {
    dispatch!(Level::new(), simd => scan_blocks(simd, bytes, at, odd_escapes))
}

#[inline(always)]
fn scan_blocks<S: Simd>(simd: S, bytes: &[u8], mut at: usize, odd_escapes: &mut Vec<u32>) -> StringEnd {
    loop {
        if bytes.get(at) != Some(&b'\\') {
            at = skip_ordinary(simd, bytes, at);
        }
        at = match (bytes.get(at), bytes.get(at + 1)) {
            (Some(b'"'), _) => return StringEnd::Quote(at),
            (Some(b'\\'), Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't')) => at + 2,
            (Some(b'\\'), Some(_)) => match unicode_escape(bytes, at) {
                Some((found, length)) => {
                    if found.is_none_or(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')) {
                        odd_escapes.push(at as u32);
                    }
                    at + length
                }
                None => return StringEnd::Invalid(at, "a bad escape in a string"),
            },
            (None, _) | (Some(b'\\'), None) => {
                return StringEnd::Invalid(at, "the JSON ends inside a string");
            }
            (Some(_), _) => return StringEnd::Invalid(at, "an unescaped line break or control character"),
        };
    }
}

/// Passes over plain text and the common escapes, a block at a time and without a branch for each escape. Stops at
/// anything else, or at the end of `bytes`.
#[inline(always)]
fn skip_ordinary<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> usize {
    const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let mut carried = 0;
    loop {
        let block = match bytes[at..].first_chunk::<64>() {
            Some(block) => u8x64::from_slice(simd, block),
            None => u8x64::from_slice(simd, &padded(&bytes[at..])),
        };
        let quotes = block.simd_eq(b'"').to_bitmask();
        let slashes = block.simd_eq(b'\\').to_bitmask();
        let letters = (block.simd_eq(b'n') | block.simd_eq(b't') | block.simd_eq(b'r')).to_bitmask();
        let controls = (block & 0xE0).simd_eq(0).to_bitmask();

        // The subtraction's borrow runs through each series of backslashes, and leaves every
        // second one marked as escaped, together with the byte after an odd series.
        let starters = slashes & !carried;
        let marks = (starters << 1 | ODD_BITS).wrapping_sub(starters) ^ ODD_BITS;
        let escaped = marks ^ (slashes | carried);
        let stops = (quotes & !escaped) | controls | (escaped & !(quotes | slashes | letters));
        if stops != 0 {
            let first = stops.trailing_zeros();
            return at + first as usize - (escaped >> first & 1) as usize;
        }
        carried = (marks & slashes) >> 63;
        at += 64;
    }
}

/// The zeros are control characters, so a scan stops at the first.
fn padded(last_bytes: &[u8]) -> [u8; 64] {
    let mut block = [0; 64];
    block[..last_bytes.len()].copy_from_slice(last_bytes);
    block
}

/// Copies `bytes` up to the first one that a JSON string must escape, and returns how many that was. It is for text
/// such as code, whose escapes come too close together for a call to search and another to copy.
#[inline(always)]
pub(super) fn copy_ordinary(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    let mut at = 0;
    while let Some(block) = bytes[at..].first_chunk::<16>() {
        out.extend_from_slice(block);
        let run = first_special(block);
        if run < 16 {
            out.truncate(out.len() - 16 + run);
            return at + run;
        }
        at += 16;
    }
    let run = bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count();
    out.extend_from_slice(&bytes[at..at + run]);
    at + run
}

/// Where the first quote, backslash or control character is; 16 or more if there is none.
#[inline(always)]
fn first_special(block: &[u8; 16]) -> usize {
    dispatch!(Level::baseline(), simd => {
        let block = u8x16::from_slice(simd, block);
        let special = block.simd_eq(b'"') | block.simd_eq(b'\\') | (block & 0xE0).simd_eq(0);
        special.to_bitmask().trailing_zeros() as usize
    })
}

/// The character (none for a lone surrogate) and the length of the `\u` escape or pair at `at`.
#[inline]
pub(super) fn unicode_escape(bytes: &[u8], at: usize) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let [b'\\', b'u', digits @ ..] = bytes.get(at..)?.first_chunk::<6>()? else { return None };
        let values = digits.map(|digit| u32::from(HEX_VALUES[usize::from(digit)]));
        (values.iter().fold(0, |all, value| all | value) < 16).then(|| values.iter().fold(0, |sum, v| sum << 4 | v))
    };
    let high = unit(at)?;
    if (0xD800..0xDC00).contains(&high)
        && let Some(low @ 0xDC00..0xE000) = unit(at + 6)
    {
        return Some((char::from_u32(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)), 12));
    }
    Some((char::from_u32(high), 6))
}

/// A table, since Python clients escape every non-Latin character and branches on digits mispredict.
const HEX_VALUES: [u8; 256] = {
    let mut values = [0xFF; 256];
    let mut byte = 0;
    while byte < 256 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            values[byte] = value as u8;
        }
        byte += 1;
    }
    values
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_where_serde_json_says_with_or_without_wide_vectors() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "é", "some words", r"\\", r"\\\\", r#"\""#, r"\n", r"\/", r"\u00e9"];
        let endings = ["\"", "\", \"more\"", "", "\\", "\\x\"", "\n\""];
        for _ in 0..20_000 {
            let inside = String::from_iter((0..random.usize(..70)).map(|_| pieces[random.usize(..pieces.len())]));
            let text = format!("\"{inside}{}", endings[random.usize(..endings.len())]);
            let mut strings = serde_json::Deserializer::from_str(&text).into_iter::<String>();
            let expected = strings.next().unwrap().ok().map(|_| strings.byte_offset() - 1);
            for level in [Level::baseline(), Level::new()] {
                let found = match dispatch!(level, simd => scan_blocks(simd, text.as_bytes(), 1, &mut Vec::new())) {
                    StringEnd::Quote(at) => Some(at),
                    StringEnd::Invalid(..) => None,
                };
                assert_eq!(found, expected, "{text}");
            }
        }
    }
}
