//! The SHA-256 of bodies that each begin much as the last one did, such as those of a search's rounds.

use bytes::Bytes;
use sha2::{Digest, Sha256};

const STEP: usize = 4 << 10;

/// Comparing bytes is over ten times as fast as hashing them.
#[derive(Default)]
pub struct BodyHasher {
    last: Bytes,
    /// After each whole step of `last`.
    states: Vec<Sha256>,
}

impl BodyHasher {
    pub fn hash(&mut self, body: &Bytes) -> [u8; 32] {
        let (steps, rest) = body.as_chunks::<STEP>();
        let same = steps.iter().zip(self.last.as_chunks().0).take_while(|(new, old)| new == old).count();
        self.states.truncate(same);
        let mut state = self.states.last().cloned().unwrap_or_default();
        for step in &steps[same..] {
            state.update(step);
            self.states.push(state.clone());
        }
        self.last = body.clone();
        state.chain_update(rest).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_does_not_depend_on_the_bodies_before_it() {
        let (mut hasher, mut random, mut body) = (BodyHasher::default(), fastrand::Rng::with_seed(1), Vec::new());
        for _ in 0..200 {
            body.resize(random.usize(..8) * STEP + random.usize(..3), 0);
            if let Some(byte) = body.get_mut(random.usize(..16 * STEP)) {
                *byte = random.u8(..);
            }
            assert_eq!(hasher.hash(&body.clone().into()), *Sha256::digest(&body));
        }
    }
}
