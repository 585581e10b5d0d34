//! The fuzz targets, on their seeds and on a fixed walk away from each.

use fastrand::Rng;
use tolmach_oracle::fuzz::{FUZZ_TARGETS, FuzzTarget, mutate};

use crate::Case;

const WALKS: u64 = 300;
const STEPS: usize = 8;

fn walk(target: &FuzzTarget) {
    let seeds = target.seeds();
    for (walk, seed) in (0..WALKS * crate::effort()).zip(seeds.iter().cycle()) {
        let (mut rng, mut input) = (Rng::with_seed(walk), seed.clone());
        for _ in 0..STEPS {
            let _case = Case(|| input.escape_ascii().to_string());
            target.run(&input);
            drop(_case);
            input = mutate(&input, &mut rng);
            if rng.u8(..16) == 0 {
                let at = rng.usize(..input.len());
                input[at] = rng.u8(..);
            }
        }
    }
}

#[test]
fn requests() {
    walk(&FUZZ_TARGETS[0]);
}

#[test]
fn sse() {
    walk(&FUZZ_TARGETS[1]);
}

#[test]
fn event_stream() {
    walk(&FUZZ_TARGETS[2]);
}

#[test]
fn side() {
    walk(&FUZZ_TARGETS[3]);
}

#[test]
fn tasks() {
    walk(&FUZZ_TARGETS[4]);
}

#[test]
fn chains() {
    walk(&FUZZ_TARGETS[5]);
}
