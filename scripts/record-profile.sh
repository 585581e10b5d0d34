#!/bin/sh
# Usage: record-profile.sh TOOLS. Counts which branches the benchmark's and the soak's traffic takes, and rewrites the
# profile that guides release builds. Linux only; run it from the root.
set -eu

tools=$1
cargo=${CARGO:-cargo}
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/guided

# It must be of the compiler's own LLVM version.
find_profdata() {
    profdata=$(rustc --print target-libdir)/../bin/llvm-profdata
    [ -x "$profdata" ] && return
    rustup component add llvm-tools 2>/dev/null && return
    version=$(rustc --version --verbose | sed -n 's/^LLVM version: //p')
    profdata=$tools/llvm-$version/bin/llvm-profdata
    [ -x "$profdata" ] && return
    micromamba create --quiet --yes --prefix "$tools/llvm-$version" --channel conda-forge "llvm-tools=$version"
}

# The drivers' limits on time and memory are not meant for a counting binary, so their verdicts are left aside.
train() {
    driver=$1
    shift
    $cargo build --locked --profile driver --package "$driver"
    LLVM_PROFILE_FILE=$work/counts/%m.profraw \
        "$target/driver/$driver" "$work/release/tolmach" "$@" >>"$work/counts/training.log" || true
}

find_profdata || {
    echo "llvm-profdata is missing. Install it with: rustup component add llvm-tools" >&2
    exit 1
}
rm -rf "$work/counts"
mkdir -p "$work/counts"

# Cargo does not see the flags change, so the counting build has a folder of its own.
TOLMACH_PROFILE_GENERATE=1 $cargo build --locked --release --target-dir "$work"

train tolmach-bench cpu_ms=20
# A small request runs most of its code once, so it takes many to count beside the loops of large ones.
train tolmach-bench cpu_ms=600 "only=1 KB request, whole"
train tolmach-soak mixed=50000
"$profdata" merge --sparse --output link/tolmach.profdata "$work"/counts/*.profraw
