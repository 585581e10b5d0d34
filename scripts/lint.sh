#!/bin/sh
# Usage: lint.sh TOOLS. Runs every static check, installing the missing linters under TOOLS. Needs python3.
set -eu

tools=$1
PATH="$tools/lint/bin:$PATH:$tools/bin:$tools/conda/bin"

# The project's files that match the patterns.
files() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

# Runs a command on the files that match a pattern, if there are any.
on_files() {
    list=$(files "$1")
    shift
    [ -z "$list" ] || echo "$list" | xargs "$@"
}

install_programs() {
    if command -v shellcheck >/dev/null && command -v cargo-deny >/dev/null; then
        return
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$tools/conda" --channel conda-forge shellcheck cargo-deny
    elif command -v shellcheck >/dev/null; then
        cargo install --locked --root "$tools" cargo-deny
    else
        echo "Install shellcheck, or micromamba, which lets this script fetch it." >&2
        exit 1
    fi
}

# mypy needs the packages that the scripts import.
install_python() {
    wanted=$(on_files '*requirements.txt' cat | sort -u)
    [ "$wanted" != "$(cat "$tools/lint/installed.txt" 2>/dev/null)" ] || return 0
    python3 -m venv "$tools/lint"
    echo "$wanted" >"$tools/lint/wanted.txt"
    "$tools/lint/bin/pip" install --quiet --no-compile --disable-pip-version-check --requirement "$tools/lint/wanted.txt"
    mv "$tools/lint/wanted.txt" "$tools/lint/installed.txt"
}

install_programs
install_python

cargo fmt --all --check
on_files '*.sh' shellcheck .ci/run
on_files '*.py' ruff check
on_files '*.py' ruff format --check
on_files '*.py' mypy --strict --cache-dir "$tools/mypy"
python3 scripts/check_imports.py filters/src src
python3 scripts/settings_page.py conf/tolmach.schema.json | diff docs/settings.md - || {
    echo "docs/settings.md is stale. Run make schema." >&2
    exit 1
}
cargo deny --locked check licenses sources bans
cargo clippy --locked --workspace --all-targets -- --deny warnings

# The fuzzer is a workspace of its own. Nothing is linked here, so libFuzzer need not be built.
cargo fmt --manifest-path fuzz/Cargo.toml --check
CUSTOM_LIBFUZZER_PATH=./libunused.a cargo clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target -- --deny warnings
