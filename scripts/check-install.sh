#!/bin/sh
# Usage: check-install.sh TARGET_DIR. Installs the last commit outside the checkout, from the packaged crates and
# from git, and runs the tests of all pairs against each binary. Debug builds, so TARGET_DIR's dependencies are reused.
set -eu

export CARGO_TARGET_DIR="$1"
checkout=$(pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone --quiet "$checkout" "$scratch/clone"
cd "$scratch/clone"
cargo package --locked --no-verify --package tolmach-filters --package tolmach
version=$(cargo pkgid --package tolmach | sed 's/.*[#@]//')

cd "$scratch"
for crate in tolmach-filters tolmach; do
    tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate"
done
# The packaged library stands in for the registry's copy.
patch="patch.crates-io.tolmach-filters.path='$scratch/tolmach-filters-$version'"
cargo update --config "$patch" --manifest-path "tolmach-$version/Cargo.toml" --workspace
cargo install --config "$patch" --debug --locked --root from-crates --path "tolmach-$version"

# Cargo would take the checkout's builds of the two crates for those from git, and the other way round.
cd "$checkout"
cargo clean --package tolmach-filters --package tolmach
cargo install --debug --locked --root "$scratch/from-git" --git "file://$scratch/clone" tolmach
cargo clean --package tolmach-filters --package tolmach

for root in from-crates from-git; do
    TOLMACH_TEST_BINARY="$scratch/$root/bin/tolmach" cargo test --locked --workspace --test proxy -- pairs::every_pair
done
