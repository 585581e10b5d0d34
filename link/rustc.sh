#!/bin/sh
# Cargo runs the compiler through this, so that a release build is guided by the profile beside it. Cargo's own
# `rustflags` can neither name a file of the checkout nor apply to release builds alone.
set -eu

profile=$(dirname "$0")/tolmach.profdata

for argument; do
    case $argument in
    linker-plugin-lto | lto=fat)
        [ -z "${TOLMACH_PROFILE_GENERATE-}" ] || exec "$@" -Cprofile-generate -Cllvm-args=-vp-counters-per-site=4
        # A function that the profile does not fit is compiled without it. Given a large profile, LLVM would by default
        # make every such function small and slow, which on another platform is all of them.
        [ ! -f "$profile" ] ||
            exec "$@" -Cprofile-use="$profile" -Cllvm-args=-no-pgo-warn-mismatch -Cllvm-args=-pgso-cold-code-only
        ;;
    esac
done
exec "$@"
