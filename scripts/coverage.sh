#!/bin/sh
# Prints the line coverage of tolmach-filters under its own tests, and fails if it is not above 96%.
# Needs llvm-profdata and llvm-cov of the LLVM version that `rustc -vV` names.
set -eu
cd "$(dirname "$0")/.."

out=$PWD/target/coverage
rm -rf "$out/profiles"
export CARGO_TARGET_DIR="$out" RUSTFLAGS=-Cinstrument-coverage LLVM_PROFILE_FILE="$out/profiles/%m.profraw"
tests="cargo test --locked --package tolmach-filters --tests"
$tests --quiet
objects=$($tests --no-run 2>&1 | sed -n 's/.*Executable tests.*(\(.*\))/--object=\1/p')

llvm-profdata merge --sparse "$out"/profiles/*.profraw --output "$out/merged.profdata"
# shellcheck disable=SC2086 # one argument for each test binary
llvm-cov report $objects --instr-profile "$out/merged.profdata" --sources filters/src |
    awk '$10 ~ /%/ { printf "%-45s %s\n", $1, $10 } $1 == "TOTAL" { total = $10 + 0 } END { exit !(total > 96) }'
