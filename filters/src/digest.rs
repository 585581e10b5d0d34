//! Short, stable names derived from longer ones.

use sha2::{Digest, Sha256};

/// Up to 32 lower-case letters and digits. Prompt caches depend on these never changing.
pub(crate) fn token(pieces: &[&(impl AsRef<[u8]> + ?Sized)], length: usize) -> String {
    letters(&hash(pieces.iter().map(|piece| piece.as_ref()))[..length])
}

/// Proxies of different releases agree on a pool's member only if these never change. A checksum is enough: two
/// conversations with the same number merely share a member.
pub(crate) fn number<'p>(pieces: impl IntoIterator<Item = &'p [u8]>) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    for piece in pieces {
        hasher.update(piece);
        hasher.update(&[0]);
    }
    hasher.finalize().into()
}

fn hash<'p>(pieces: impl IntoIterator<Item = &'p [u8]>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for piece in pieces {
        hasher.update(piece);
        hasher.update([0]);
    }
    hasher.finalize().into()
}

/// Five bits of each byte.
pub(crate) fn letters(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| char::from(b"0123456789abcdefghijklmnopqrstuv"[usize::from(byte % 32)])).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_the_same_in_every_release() {
        assert_eq!(super::number([&b"Rules"[..], b"Hello"]), 3_146_856_320);
    }
}
