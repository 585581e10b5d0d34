#!/bin/sh
# Usage: run.sh SECONDS TARGET... Fuzzes each target in turn, on stable Rust. Needs a C++ compiler.
# Corpora and failing inputs are kept in target/fuzz.
set -eu
cd "$(dirname "$0")/.."

seconds=$1
shift

# The translator has no unsafe code, so coverage is the only instrumentation that it needs.
flags=-Cpasses=sancov-module
for option in level=3 inline-8bit-counters pc-table trace-compares; do
    flags="$flags -Cllvm-args=-sanitizer-coverage-$option"
done
host=$(rustc --print host-tuple)
RUSTFLAGS=$flags cargo build --locked --release --manifest-path fuzz/Cargo.toml --target "$host" --target-dir target/fuzz

# The dictionary is every word that the translator quotes, and JSON's own oddities.
{
    grep -rhoE '"[A-Za-z_$:][A-Za-z0-9_.:/-]+"' filters/src | sort -u
    cat fuzz/json.dict
} >target/fuzz/words.dict

for target in "$@"; do
    corpus=target/fuzz/corpus/$target
    mkdir -p "$corpus"
    FUZZ_TARGET=$target FUZZ_CORPUS=$corpus "target/fuzz/$host/release/tolmach-fuzz" "$corpus" \
        -dict=target/fuzz/words.dict -max_len=4096 -max_total_time="$seconds" -timeout=10 \
        -artifact_prefix="target/fuzz/$target-" -verbosity=0 -print_funcs=0 -print_final_stats=1
done
