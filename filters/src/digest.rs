//! Short, stable names derived from longer ones.

use sha2::{Digest, Sha256};

/// Up to 32 lower-case letters and digits. Prompt caches depend on these never changing.
pub(crate) fn token(pieces: &[&(impl AsRef<[u8]> + ?Sized)], length: usize) -> String {
    let mut hasher = Sha256::new();
    for piece in pieces {
        hasher.update(piece.as_ref());
        hasher.update([0]);
    }
    letters(&hasher.finalize()[..length])
}

/// Five bits of each byte.
pub(crate) fn letters(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| char::from(b"0123456789abcdefghijklmnopqrstuv"[usize::from(byte % 32)])).collect()
}
