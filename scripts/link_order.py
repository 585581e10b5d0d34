"""Usage: link_order.py BINARY DRIVER. Prints the functions that the benchmark runs, the most used first.

BINARY is a release build with its symbols, and DRIVER is the benchmark. It needs valgrind and nm.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

# The commonest work comes first, since a function stays where it is first listed.
SECTIONS = [
    "1 KB request, whole",
    "500 text events",
    "400 KB conversation",
    "Transports",
    "Client keys",
    "search round",
]
# The driver kills the proxy, so callgrind has to write as it goes.
CALLGRIND = "valgrind --quiet --tool=callgrind --demangle=no --dump-every-bb=1000000"
FUNCTION = re.compile(r"c?fn=(\(\d+\))(?: ([^']+))?")


def functions_of(binary: str) -> set[str]:
    symbols = subprocess.run(["nm", "--defined-only", binary], check=True, capture_output=True, text=True)
    # A name with a version is a shared library's.
    return {line.split()[-1] for line in symbols.stdout.splitlines() if "@" not in line}


def calls_in(dump: Path) -> Counter[str]:
    """Each function that ran in one of callgrind's periods, and how often it was called."""
    calls: Counter[str] = Counter()
    names: dict[str, str] = {}
    current = ""
    for line in dump.read_text().splitlines():
        if found := FUNCTION.match(line):
            current = names.setdefault(found[1], found[2])
            calls[current] += 0
        elif line.startswith("calls="):
            calls[current] += int(line.removeprefix("calls=").split()[0])
    return calls


def trace(binary: str, driver: str, section: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        traced = folder / "tolmach"
        traced.write_text(
            f'#!/bin/sh\nexec {CALLGRIND} --callgrind-out-file={folder}/dump.%p {shlex.quote(binary)} "$@"\n'
        )
        traced.chmod(0o755)
        # Its limits on time are not meant for a traced binary, so its verdict is left aside.
        subprocess.run([driver, traced, f"only={section}", "cpu_ms=400"], check=False, stdout=subprocess.DEVNULL)
        periods = [calls_in(dump) for dump in folder.glob("dump.*")]
    if not any(periods):
        sys.exit(f"nothing was traced for '{section}'; is valgrind installed?")
    # Start-up calls some functions very often, but only in its own periods.
    presence = Counter(function for period in periods for function in period)
    calls: Counter[str] = Counter()
    for period in periods:
        calls.update(period)
    return sorted(presence, key=lambda function: (-presence[function], -calls[function], function))


def main() -> None:
    binary, driver = (str(Path(argument).resolve()) for argument in sys.argv[1:])
    own = functions_of(binary)
    used = [function for section in SECTIONS for function in trace(binary, driver, section) if function in own]
    print(*dict.fromkeys(used), sep="\n")


if __name__ == "__main__":
    main()
