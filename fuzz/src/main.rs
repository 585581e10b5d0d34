//! Runs the target that `FUZZ_TARGET` names. `fuzz/run.sh` builds and starts it.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use tolmach_oracle::fuzz::{FUZZ_TARGETS, FuzzTarget, mutate};

static TARGET: LazyLock<&FuzzTarget> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET");
    FUZZ_TARGETS.iter().find(|target| target.name == name).expect("the name of a target")
});

fn plant_seeds() {
    let corpus = PathBuf::from(env::var("FUZZ_CORPUS").expect("FUZZ_CORPUS"));
    for (number, seed) in TARGET.seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("a corpus folder");
    }
}

fuzz_target!(init: plant_seeds(), |input: &[u8]| TARGET.run(input));

// Half the changes keep the JSON well formed, and half are libFuzzer's own.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    match rng.bool().then(|| mutate(&data[..size], &mut rng)) {
        Some(changed) if changed.len() <= max_size => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => fuzzer_mutate(data, size, max_size),
    }
});
