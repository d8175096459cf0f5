"""A scriptable ACP agent, for use as a configured backend.

    agent = FakeAgent(
        tmp_path / "agent",
        {"match": "build", "steps": [{"run": "touch built"}, {"text": "Built."}]},
        {"phase": "task", "task": "t1", "turns": [[{"crash": 1}], [{"text": "second time"}]]},
        fallback=[{"text": "ok"}],
    )
    cli.configure(agent.toml("fake"))       # then: linx --backend fake, or client.session("fake")
    agent.prompts()                         # the text of each prompt; also received(), starts()

The first rule whose keys all fit is played: `match` is in the prompt's last text block, and `phase`
and `task` equal `_meta.linx.phase` and `.taskId`. A rule has `steps`, or `turns`: a list of steps
for each time that it fits, the last repeated. The count is kept in FOLDER, across processes.
`agent.script(...)` replaces the rules, also for a running process, and starts the counts again.

Steps (each has one of these keys first):
    text: T [id: messageId]      chunks: N [each: T]       thought: T       json: VALUE (as text)
    plan: [[content, status]]    update: RAW_UPDATE        usage: [input, output]
    run: COMMAND                 asks, then really runs it in the session's folder
    write: PATH, content: T      asks, then really writes it; with content None, deletes it
        both take: ask: False (do not ask), denied: [steps] (played instead of the rest if refused),
        options: [kinds offered], call: {fields to lay over the request's toolCall}
    together: [steps]            plays them at the same time
    question: MESSAGE [schema: S]    asks, then says the reply as JSON
    request: METHOD, params: P   any request to the client; says the reply as JSON
    sleep: SECONDS               wait_for: PATH (until it exists)       touch: PATH
    cpu: PATH                    writes the CPU seconds that it has used, for a benchmark
    keepalive: SECONDS           sends empty updates at that interval until cancelled
    hang: True                   silent until cancelled; "deaf" also ignores the cancel
    error: MESSAGE [code: N] [data: D]       stop: REASON       crash: EXIT_CODE
    stderr: T                    rubbish: T [times: N] [end: "\\n"] (raw, on stdout)
    late: [steps]                plays them after the prompt's response
    daemon: PATH                 leaves a process outside its group, and writes its pid to PATH

Options: load, resume (True to offer it, "fail" to offer and refuse it), modes (ids, the first is
current), models (ids; with model_config=True as a config option), commands (names), name,
capabilities, banner (a plain line before any message), refuse ({method: error}), ignore (methods
never answered), require_env ({name: value}, else prompts fail for auth), linger (outlive stdin and
SIGTERM), version, agent_version, auth_methods (ids), needs_auth (the id that `authenticate` must be
called with before any session opens), efforts (levels, as a config option; the first is current).

With steering=True it takes `_session/steering` as Codex does. It answers at once, and its model
gets the steer only after the next tool call or at the end of the steps. A turn that is cancelled
before that drops it in silence. `heard()` lists the steers that reached the model.
"""

import json
import shlex
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("fake_agent_program.py")


class FakeAgent:
    def __init__(self, folder, *rules, **options):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.command = [sys.executable, "-S", "-E", str(PROGRAM), str(folder)]
        self.script(*rules, **options)

    def script(self, *rules, fallback=({"text": "ok"},), **options):
        for counter in self.folder.glob("count-*"):
            counter.unlink()
        draft = self.folder / "draft.json"
        draft.write_text(json.dumps({"rules": [*rules, {"steps": fallback}], **options}))
        draft.replace(self.folder / "script.json")

    def toml(self, name="fake"):
        return f"[backends.{name}]\ncommand = {json.dumps(self.command, ensure_ascii=False)}\n"

    def install(self, folder, command):
        """Put it in `folder` under a real agent's command name, for a test's PATH."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / command).write_text(f'#!/bin/sh\nexec {shlex.join(self.command)} "$@"\n')
        (folder / command).chmod(0o755)

    def received(self, method=None):
        """Every message from the client, or the params of those with one method."""
        messages = self._lines("received.jsonl")
        return [m["params"] for m in messages if m.get("method") == method] if method else messages

    def prompts(self):
        prompts = (params["prompt"] for params in self.received("session/prompt"))
        return ["\n".join(block["text"] for block in p if "text" in block) for p in prompts]

    def heard(self):
        return self._lines("heard.jsonl")

    def starts(self):
        """For each process: its `pid`, `args`, `cwd` and `env`."""
        return self._lines("starts.jsonl")

    def _lines(self, name):
        path = self.folder / name
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]
