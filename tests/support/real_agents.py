"""The real agents of tests/parts.txt, set up to talk to a scripted model and to nothing else.

    @pytest.mark.real
    @pytest.mark.parametrize("agent", REAL_AGENTS.values(), ids=REAL_AGENTS)
    async def test_it(agent, cli, scripted):
        model = scripted({"match": "build", "steps": [shell("touch built"), {"text": "Built."}]})
        await agent.prepare(cli, model)      # or agent.prepare_now(...) in a plain test
        cli("--backend", agent.backend, "--print", "--allow", "*", "build")
        async with linx.open(env=cli.env) as client: ...

`prepare` puts the agent on `cli.env`'s PATH, turns off its retries and telemetry, and stores KEY
as the gateway `gw`. Several agents can be prepared in one home, but only one of the two Codexes.
Edits are `{"write": ABSOLUTE_PATH, "content": TEXT}` steps.
"""

import asyncio
import json
import os
import shutil
from pathlib import Path

import attrs

import linx
from tests.support.cli import KEY, part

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


@attrs.frozen(kw_only=True)
class RealAgent:
    part: str
    backend: str
    model: str
    env: dict = attrs.field(factory=dict)
    files: dict = attrs.field(factory=dict)

    async def prepare(self, cli, server):
        folders = [part(self.part, ".bin"), cli.env["PATH"], Path(shutil.which("node")).parent]
        cli.env |= {"PATH": os.pathsep.join(map(str, folders)), "NO_BROWSER": "1", **self.env}
        for name, text in self.files.items():
            (cli.user_home / name).parent.mkdir(exist_ok=True)
            (cli.user_home / name).write_text(text)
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
REAL_AGENTS = {
    "codex": _CODEX,
    "codex-zed": attrs.evolve(_CODEX, part="codex-zed"),
    "claude-zed": RealAgent(
        part="claude-zed",
        backend="claude",
        model="m",
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"},
    ),
    "gemini": RealAgent(
        part="gemini",
        backend="gemini",
        model="gemini-2.5-pro",
        files={".gemini/settings.json": json.dumps(_GEMINI_SETTINGS)},
    ),
}
