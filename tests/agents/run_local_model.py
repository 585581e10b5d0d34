"""`make local-model`: a real model answers the vendors' SDKs through Tolmach, as it answers when asked directly."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from harness import HERE, TARGET, Sandbox, expect, run_cases
from openai import OpenAI

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = HERE.parents[1] / "conf/local-model.toml"
SERVER = TARGET / "local-model"


@contextmanager
def model_server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(SERVER / "venv/bin/transformers"), "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    log = SERVER / "server.log"
    # PyTorch's threads spin while they wait for each other, which is very slow on a busy machine.
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as server:
        try:
            while not listens(port):
                if server.poll() is not None:
                    sys.exit(f"The model server did not start: see {log}")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def ask_directly(url: str) -> tuple[str, int]:
    reply = OpenAI(base_url=url, api_key="unused").chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": "What is the capital of France?"}], max_tokens=40
    )
    assert reply.choices[0].message.content and reply.usage
    return reply.choices[0].message.content, reply.usage.completion_tokens


def case(url: str, direct: tuple[str, int], protocol: str, manner: str, box: Sandbox) -> None:
    config = box.root / "tolmach.toml"
    config.write_text(CONFIG.read_text().replace("http://127.0.0.1:8000/v1", url))
    command = [sys.executable, str(HERE / "apps/with_sdks.py"), protocol, manner]
    printed, _ = box.run(config, f"local/{MODEL}", command, {})
    expect(tuple(json.loads(printed)) == direct, f"the SDK read {printed.strip()}")


def main() -> None:
    with model_server() as url:
        # The model decodes greedily, so the same question always gets the same answer.
        direct = ask_directly(url)
        print(f"Asked directly, {MODEL} says {direct[0]!r} in {direct[1]} tokens.")
        run_cases(
            {
                (protocol, manner): partial(case, url, direct, protocol, manner)
                for protocol in ("chat", "responses", "messages", "gemini")
                for manner in ("whole", "streamed")
            }
        )


if __name__ == "__main__":
    main()
