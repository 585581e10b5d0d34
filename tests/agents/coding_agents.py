"""How to run each coding agent headless, and the calls by which it reads and edits a file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from standin.exchange import Call

# Where the users' own settings point. Nothing listens there, so a run fails unless `tolmach run` overrides them.
ELSEWHERE = "http://127.0.0.1:1"


@dataclass
class Agent:
    command: str
    resume: str
    """Goes on with the last conversation. The prompt follows either command."""
    read: Callable[[Path], Call]
    edit: Callable[[Path, str, str], Call]
    settings: dict[str, str]
    """The user's own files, by their path under the home folder."""
    env: dict[str, str] = field(default_factory=dict)
    model: str = "house-model"

    def install_settings(self, home: Path) -> None:
        for name, text in self.settings.items():
            (home / name).parent.mkdir(parents=True)
            (home / name).write_text(text)


def patch(path: Path, old: str, new: str) -> str:
    return f"*** Begin Patch\n*** Update File: {path.name}\n@@\n-{old}\n+{new}\n*** End Patch\n"


CLAUDE = Agent(
    command="claude --permission-mode acceptEdits -p",
    resume="claude --permission-mode acceptEdits --continue -p",
    read=lambda path: Call("Read", {"file_path": str(path)}),
    edit=lambda path, old, new: Call("Edit", {"file_path": str(path), "old_string": old, "new_string": new}),
    settings={".claude/settings.json": json.dumps({"model": "opus", "env": {"ANTHROPIC_BASE_URL": ELSEWHERE}})},
    env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
)

CODEX = Agent(
    command="codex exec --skip-git-repo-check -c check_for_update_on_startup=false",
    resume="codex exec resume --last --skip-git-repo-check",
    read=lambda path: Call("exec_command", {"cmd": f"cat {path.name}", "login": False}),
    edit=lambda path, old, new: Call("exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch(path, old, new)}EOF"}),
    settings={
        ".codex/config.toml": f"""
model = "other"
model_provider = "other"
model_providers.other = {{ name = "other", base_url = "{ELSEWHERE}" }}
sandbox_mode = "workspace-write"
sandbox_workspace_write.exclude_slash_tmp = true
analytics.enabled = false
features.plugins = false
"""
    },
)

GEMINI = Agent(
    command="gemini --skip-trust --approval-mode auto_edit -p",
    resume="gemini --skip-trust --approval-mode auto_edit --resume latest -p",
    read=lambda path: Call("read_file", {"file_path": path.name}),
    edit=lambda path, old, new: Call(
        "replace", {"file_path": path.name, "instruction": "Change the word.", "old_string": old, "new_string": new}
    ),
    settings={
        ".gemini/settings.json": json.dumps(
            {
                "security": {"auth": {"selectedType": "oauth-personal"}},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            }
        )
    },
)

OPENCODE = Agent(
    command="opencode run --pure",
    resume="opencode run --pure --continue",
    read=lambda path: Call("read", {"filePath": str(path)}),
    edit=lambda path, old, new: Call("edit", {"filePath": str(path), "oldString": old, "newString": new}),
    settings={
        ".config/opencode/opencode.json": json.dumps(
            {"$schema": "https://opencode.ai/config.json", "model": "other/other", "share": "disabled"}
        )
    },
    env={f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")},
)

AGENTS = {
    "claude-code": CLAUDE,
    "codex": CODEX,
    "gemini-cli": GEMINI,
    "opencode": OPENCODE,
    # Codex picks its tools by the model's name: a free-form `apply_patch`, or one free-form tool that runs JavaScript.
    "codex-patch": replace(CODEX, model="gpt-5.5", edit=lambda *change: Call("apply_patch", patch(*change))),
    "codex-exec": replace(
        CODEX,
        model="gpt-6.3-astra",
        read=lambda path: Call("exec", f'text(await tools.exec_command({{cmd: "cat {path.name}", login: false}}))'),
        edit=lambda *change: Call("exec", f"text(await tools.apply_patch({json.dumps(patch(*change))}))"),
    ),
}
