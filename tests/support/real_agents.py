"""The real agents of tests/parts.txt, set up to talk to a scripted model and to nothing else.

    @pytest.mark.real
    @pytest.mark.parametrize("agent", REAL_AGENTS.values(), ids=REAL_AGENTS)
    async def test_it(agent, cli, scripted):
        model = scripted({"match": "build", "steps": [shell("touch built"), {"text": "Built."}]})
        await agent.prepare(cli, model)      # or agent.prepare_now(...) in a plain test
        cli("--backend", agent.backend, "--print", "--allow", "*", "build")
        async with linx.open(env=cli.env) as client: ...

`prepare` puts the agent on `cli.env`'s PATH, turns off its retries and telemetry, and stores KEY
as the gateway `gw`. Several agents can be prepared in one home, but only one for each backend.
`agent.reads`, `agent.edits` and `agent.writes` give the steps that call its own file tools.
"""

import asyncio
import json
import os
import shlex

import attrs

import linx
from tests.support.cli import KEY, ROOT, part

NODE = ROOT / ".parts" / "node" / "bin"
_CODEX_SETTINGS = """\
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.linx]
name = "linx"
request_max_retries = 0
stream_max_retries = 0
"""
_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "maxAttempts": 1},
    "privacy": {"usageStatisticsEnabled": False},
}


def shell(command):
    """The step that runs a command, and that every agent asks about."""
    return {"shell": command, "escalate": True}


def _tool(name, **args):
    return {"tool": name, "args": args}


@attrs.frozen(kw_only=True)
class RealAgent:
    part: str
    backend: str
    model: str
    env: dict = attrs.field(factory=dict)
    files: dict = attrs.field(factory=dict)

    def reads(self, path, near_line):
        # Codex reads with the shell, and cuts the middle out of a long output.
        lines = f"{max(1, near_line - 30)},{near_line + 30}p"
        return {
            "claude": _tool("Read", file_path=str(path)),
            "codex": {"shell": f"sed -n {lines} {shlex.quote(str(path))}"},
            "gemini": _tool("read_file", file_path=str(path)),
            "opencode": _tool("read", filePath=str(path)),
        }[self.backend]

    def edits(self, path, old, new):
        """The step that replaces the line `old` by `new`."""
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        change = {"file_path": str(path), "old_string": old, "new_string": new}
        return {
            "claude": _tool("Edit", **change),
            "codex": {"shell": f"apply_patch <<'PATCH'\n{patch}\nPATCH"},
            "gemini": _tool("replace", instruction="Change the line.", **change),
            "opencode": _tool("edit", filePath=str(path), oldString=old, newString=new),
        }[self.backend]

    def writes(self, path, content):
        if self.backend == "opencode":
            return _tool("write", filePath=str(path), content=content)
        return {"write": str(path), "content": content}

    def install(self, cli):
        """Put it on PATH with its settings, and store no key."""
        assert (NODE / "node").exists(), f"{NODE} is missing: run scripts/install-parts"
        folders = [part(self.part, ".bin"), NODE, cli.env["PATH"]]
        cli.env |= {"PATH": os.pathsep.join(map(str, folders)), "NO_BROWSER": "1", **self.env}
        for name, text in self.files.items():
            (cli.user_home / name).parent.mkdir(exist_ok=True)
            (cli.user_home / name).write_text(text)

    async def prepare(self, cli, server):
        self.install(cli)
        async with linx.open(env=cli.env) as client:
            await client.providers.connect(
                "gw",
                api_key=KEY,
                base_url=f"{server.url}/v1",
                model=self.model,
                backends=[self.backend],
            )

    def prepare_now(self, cli, server):
        asyncio.run(self.prepare(cli, server))


_CODEX = RealAgent(
    part="codex", backend="codex", model="m", files={".codex/config.toml": _CODEX_SETTINGS}
)
_CLAUDE = RealAgent(
    part="claude",
    backend="claude",
    model="m",
    env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"},
)
REAL_AGENTS = {
    "codex": _CODEX,
    "codex-zed": attrs.evolve(_CODEX, part="codex-zed"),
    "claude": _CLAUDE,
    "claude-zed": attrs.evolve(_CLAUDE, part="claude-zed"),
    "gemini": RealAgent(
        part="gemini",
        backend="gemini",
        model="gemini-2.5-pro",
        files={".gemini/settings.json": json.dumps(_GEMINI_SETTINGS)},
    ),
    "opencode": RealAgent(
        part="opencode",
        backend="opencode",
        model="m",
        env={"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"},
    ),
}


def agent_names(*usual, among=tuple(REAL_AGENTS)):
    """The agents to run a test with: the `usual` ones, and under `scripts/test --long` all."""
    return among if os.environ.get("LINX_LONG") else usual
