#!/bin/sh
# Usage: guided-build.sh TOOLS. Builds the release binary twice: first to count which branches real traffic takes, and
# then laid out for those. A small request runs most of its code once, so it gains most. Linux only; run it from the root.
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

# The flags go to our own crates alone. Those hold most of the hot code, since Pingora's is generic or async.
# Value profiles are off, since a mapped file cannot hold them. Cargo's wrapper for a workspace's crates would change
# the names of their functions, which link/functions.txt lists.
build() {
    output=$1
    cat >"$work/rustc" <<END
#!/bin/sh
case \${CARGO_CRATE_NAME-} in tolmach*) exec "\$@" -Cllvm-args=-disable-vp $2 ;; esac
exec "\$@"
END
    chmod +x "$work/rustc"
    forget
    RUSTC_WRAPPER=$work/rustc $cargo build --locked --release
    cp "$target/release/tolmach" "$output"
}

# Cargo does not see the flags change, so no other build may find what these have left.
forget() {
    $cargo clean --quiet --release --package tolmach --package tolmach-filters
}

# The drivers' limits on time and memory are not meant for a counting binary, so their verdicts are left aside.
train() {
    driver=$1
    shift
    $cargo build --locked --profile driver --package "$driver"
    "$target/driver/$driver" "$work/tolmach" "$@" >>"$work/training.log" || true
}

find_profdata || {
    echo "llvm-profdata is missing. Install it with: rustup component add llvm-tools" >&2
    exit 1
}
rm -rf "$work"
mkdir -p "$work"
trap forget EXIT

# The counters live in a mapped file (%c), since the drivers kill the proxy.
build "$work/counting" "-Cprofile-generate -Cllvm-args=-runtime-counter-relocation"
printf '#!/bin/sh\nLLVM_PROFILE_FILE="%s" exec "%s" "$@"\n' "$work/%m%c.profraw" "$work/counting" >"$work/tolmach"
chmod +x "$work/tolmach"

train tolmach-bench cpu_ms=20
train tolmach-bench cpu_ms=300 "only=1 KB request, whole"
train tolmach-bench "only=paced events"
train tolmach-soak mixed=50000
"$profdata" merge --output "$work/profile" "$work"/*.profraw

# Code that never ran is linked apart, so that its pages stay on disk.
build "$work/guided" "-Cprofile-use='$work/profile' -Clink-arg=-Wl,-z,keep-text-section-prefix"
trap - EXIT
forget
cp "$work/guided" "$target/release/tolmach"
