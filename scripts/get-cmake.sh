#!/bin/sh
# Usage: get-cmake.sh TOOLS. If cmake is missing, puts one in TOOLS/bin; only as a last resort installs it system-wide.
set -eu

tools=$1
version=4.4.4
PATH="$PATH:$tools/bin"

works() {
    cmake --version >/dev/null 2>&1
}

link() {
    mkdir -p "$tools/bin" && ln -sf "$1" "$tools/bin/cmake" && works
}

from_pip() {
    python3 -m pip install --quiet --disable-pip-version-check --only-binary :all: --upgrade \
        --target "$tools/cmake-wheel" "cmake==$version" &&
        link "$(find "$tools/cmake-wheel/cmake/data" -type f -name cmake -path '*/bin/*' | head -n 1)"
}

from_kitware() {
    case $(uname -s) in
    Darwin) name=cmake-$version-macos-universal binary=CMake.app/Contents/bin/cmake ;;
    *) name=cmake-$version-linux-$(uname -m) binary=bin/cmake ;;
    esac
    mkdir -p "$tools" &&
        curl --fail --silent --show-error --location --connect-timeout 10 --output "$tools/$name.tar.gz" \
            "https://github.com/Kitware/CMake/releases/download/v$version/$name.tar.gz" &&
        tar -xzf "$tools/$name.tar.gz" -C "$tools" &&
        link "$tools/$name/$binary"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

from_system() {
    if command -v brew >/dev/null; then
        brew install cmake
    elif command -v apt-get >/dev/null; then
        as_root apt-get update -qq && as_root apt-get install -qq --yes --no-install-recommends cmake
    elif command -v dnf >/dev/null; then
        as_root dnf install --assumeyes cmake
    elif command -v apk >/dev/null; then
        as_root apk add cmake
    fi && works
}

works && exit 0
echo "Pingora needs cmake, which is missing; fetching it." >&2
from_pip || from_kitware || from_system || {
    echo "Could not get cmake from pip, from Kitware or from the system's packages. Install it and run make again." >&2
    exit 1
}
