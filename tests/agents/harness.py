"""Runs a program under `tolmach run`, in a fresh home and a cleared environment, and reports on many such runs."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from standin import aws
from standin.form import API_KEY
from standin.server import StandIn

HERE = Path(__file__).resolve().parent
TARGET = HERE.parents[1] / "target"
TOLMACH = Path(os.environ.get("TOLMACH") or TARGET / "debug/tolmach").resolve()
FAILURES = TARGET / "agents/failures"

UPSTREAMS = {
    "invoke": "aws/us.anthropic.claude-sonnet-5-5",
    "converse": "aws/openai.gpt-oss-120b-1:0",
    "gemini": "google/gemini-3-flash-preview",
    "responses": "mantle/openai.gpt-5.5",
    "chat": "deepseek/deepseek-reasoner",
    "messages": "anthropic/claude-opus-5-5",
    "invoke-4.5": "aws/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "vertex": "vertex/gemini-3.8-flash",
    "vertex-claude": "vertex/claude-sonnet-5-5",
    # Tolmach has to choose the path: this model's Chat refuses tools.
    "openai": "openai/gpt-5.6-terra",
    "openai-chat": "openai-chat/gpt-5.2",
}
# Chat refuses these models altogether, which matters only to an agent that speaks it.
RESPONSES_ONLY = {"openai-codex": "openai/gpt-5.3-codex", "openai-pro": "openai/gpt-5.5-pro"}
CONFIG = """
[providers]
aws = {{ kind = "bedrock", region = "us-east-1", base_url = "{url}" }}
mantle = {{ kind = "mantle", region = "us-east-2", base_url = "{url}" }}
google = {{ kind = "gemini", base_url = "{url}", api_key = {{ env = "STAND_IN_KEY" }} }}
anthropic = {{ kind = "anthropic", base_url = "{url}", api_key = {{ env = "STAND_IN_KEY" }} }}
deepseek = {{ kind = "openai", api = "chat", base_url = "{url}/v1", api_key = {{ env = "STAND_IN_KEY" }} }}
vertex = {{ kind = "vertex", project = "stand-in", base_url = "{url}", api_key = {{ env = "STAND_IN_KEY" }} }}
openai = {{ kind = "openai", server = "openai", base_url = "{url}/platform/v1", api_key = {{ env = "STAND_IN_KEY" }} }}

[providers.openai-chat]
kind = "openai"
server = "openai"
api = "chat"
base_url = "{url}/platform/v1"
api_key = {{ env = "STAND_IN_KEY" }}

[[routes]]
match = "{name}"
to = ["{target}"]
"""


class Failed(Exception):
    pass


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise Failed(complaint)


@dataclass
class Sandbox:
    root: Path

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def project(self) -> Path:
        return self.root / "project"

    def environment(self) -> dict[str, str]:
        return {
            "PATH": f"{TARGET / 'agents/cli/node_modules/.bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": aws.KEY_ID,
            "AWS_SECRET_ACCESS_KEY": aws.SECRET,
            "STAND_IN_KEY": API_KEY,
        }

    def run(
        self, config: Path, model: str, command: Sequence[str], env: Mapping[str, str], options: Sequence[str] = ()
    ) -> tuple[str, str]:
        """What the program printed, and the summary that Tolmach printed after it."""
        with subprocess.Popen(
            [str(TOLMACH), "run", "--config", str(config), "--model", model, *options, "--", *command],
            cwd=self.project,
            env=self.environment() | dict(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                out, err = process.communicate(timeout=180)
            except subprocess.TimeoutExpired:
                process.terminate()
                out, err = process.communicate()
        (self.root / "output.txt").write_text(out + err)
        expect(process.returncode == 0, f"exit status {process.returncode}: {out[-600:]}{err[-600:]}")
        return out, err[err.rfind("tolmach:") :]

    def run_against(
        self, stand_in: StandIn, upstream: str, model: str, command: Sequence[str], env: Mapping[str, str]
    ) -> str:
        """Routes `model` to the stand-in, and fails if a request was refused, repeated or never got there."""
        config = self.root / "tolmach.toml"
        config.write_text(CONFIG.format(url=stand_in.url, name=model, target=(UPSTREAMS | RESPONSES_ONLY)[upstream]))
        earlier = len(stand_in.visits)
        with self.watching(stand_in, upstream):
            out, summary = self.run(config, model, command, env)
        visits = stand_in.visits[earlier:]
        expect(len({visit.request.raw for visit in visits}) == len(visits), "a request was sent twice")
        expect(f"requests: {len(visits)} (0 failed)" in summary, f"{len(visits)} requests arrived, but: {summary}")
        return out

    @contextmanager
    def watching(self, stand_in: StandIn, upstream: str) -> Iterator[None]:
        """Saves the requests that arrive meanwhile, and fails if one was refused."""
        earlier = len(stand_in.visits)
        try:
            yield
        finally:
            visits = stand_in.visits[earlier:]
            for number, visit in enumerate(visits, earlier):
                (self.root / f"request-{number}.json").write_bytes(visit.request.raw)
            # A refusal explains whatever else went wrong, so it is reported in its place.
            for number, visit in enumerate(visits, earlier):
                expect(not visit.refusal, f"{upstream} refused request {number}: {visit.refusal}")


@contextmanager
def sandbox(name: str) -> Iterator[Sandbox]:
    # Outside the checkout, or the agents would read this repository's state into their prompts.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        root = Path(directory).resolve()
        for folder in ("home", "project", "tmp"):
            (root / folder).mkdir()
        kept = FAILURES / name.replace(" ", "-")
        shutil.rmtree(kept, ignore_errors=True)
        try:
            yield Sandbox(root)
        except Failed:
            shutil.copytree(root, kept, ignore=shutil.ignore_patterns("home", "tmp"))
            raise


def run_cases(cases: Mapping[tuple[str, str], Callable[[Sandbox], None]]) -> None:
    """Runs the cases, or those in the rows and columns that the command line names, and exits."""
    wanted = set(sys.argv[1:])
    rows, columns = {row for row, _ in cases}, {column for _, column in cases}
    if unknown := wanted - rows - columns:
        sys.exit(f"unknown: {sorted(unknown)}; choose from {sorted(rows)} and {sorted(columns)}")
    rows, columns = rows & wanted or rows, columns & wanted or columns
    chosen = {f"{row} {column}": case for (row, column), case in cases.items() if row in rows and column in columns}
    failed = 0
    for name, case in chosen.items():
        started, verdict = time.monotonic(), "ok"
        try:
            with sandbox(name) as box:
                case(box)
        except Failed as failure:
            failed, verdict = failed + 1, f"FAILED: {failure}"
        print(f"{name:30} {time.monotonic() - started:5.1f} s  {verdict}", flush=True)
    print(f"{len(chosen) - failed} of {len(chosen)} passed")
    sys.exit(f"The requests and output of each failure are in {FAILURES}" if failed else 0)
