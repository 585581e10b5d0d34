#!/bin/sh
# Usage: get-valkey.sh TOOLS. If there is neither valkey-server nor redis-server, installs one; in TOOLS/bin if it can.
set -eu

tools=$1
PATH="$PATH:$tools/bin"

if command -v valkey-server >/dev/null || command -v redis-server >/dev/null; then
    exit 0
elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$tools/valkey" --channel conda-forge valkey-server
    mkdir -p "$tools/bin"
    ln -sf "$tools/valkey/bin/valkey-server" "$tools/bin/valkey-server"
elif command -v brew >/dev/null; then
    brew install valkey
elif command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    apt-get install -qq --yes --no-install-recommends redis-server
else
    echo "Install valkey-server or redis-server, or micromamba, which lets this script fetch one." >&2
    exit 1
fi
