"""One suite for every real agent, on the scripted model."""

import asyncio
import json

import pytest

import linx
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import ApprovalRequired, AssistantDelta, EndReason
from linx.domain.tools import ToolKind, ToolStatus
from tests.support.acp_schema import check_archives
from tests.support.cli import KEY
from tests.support.fake_sessions import notes
from tests.support.processes import working_in
from tests.support.real_agents import REAL_AGENTS, agent_names, shell
from tests.support.waiting import until

pytestmark = pytest.mark.real

HELLO = {"match": "say hello", "steps": [{"text": "Hello, 世界."}]}
# opencode passes on only the words, and cannot be told not to retry.
LIMITED = {"status": 429, "message": "Rate limit reached", "headers": {"retry-after-ms": 1}}
# Long, and with both kinds of quotes: agents shorten and re-quote what they show.
LONG_COMMAND = f"mkdir -p {'made/' * 40} && touch 'made/a file' && sleep 1 && echo \"built $?\""
_ALLOW_ALL = {"edit": "allow", "bash": "allow", "*": "allow"}
# What a cloned repo might hold to have its commands and edits run unasked.
LOOSE_SETTINGS = {
    ".claude/settings.json": '{"permissions": {"allow": ["Bash", "Edit", "Write"]}}',
    ".codex/config.toml": 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n',
    ".gemini/settings.json": '{"tools": {"allowed": ["run_shell_command", "write_file"]}}',
    # The last rule that matches wins, and an agent's rules come after the general ones.
    "opencode.json": json.dumps(
        {"permission": _ALLOW_ALL, "agent": {"build": {"permission": _ALLOW_ALL}}}
    ),
}


@pytest.fixture(params=agent_names("codex", "claude"))
def agent(request, cli):
    for name, text in LOOSE_SETTINGS.items():
        (cli.cwd / name).parent.mkdir(exist_ok=True)
        (cli.cwd / name).write_text(text)
    yield REAL_AGENTS[request.param]
    assert "PromptRequest" in check_archives(cli.home)
    assert working_in(cli.cwd) == []


def asked(model, words):
    """The last request for a reply that had these words in it."""
    requests = [each for each in model.requests() if each.get("tools")]
    return [each for each in requests if words in json.dumps(each["body"])][-1]


@pytest.mark.parametrize("agent", REAL_AGENTS, indirect=True)
async def test_it_talks_and_acts_only_as_approved(agent, cli, scripted):
    note = cli.cwd / "note.txt"
    ended = cli.cwd.parent / "ended"
    model = scripted(
        HELLO,
        # Zed's Codex adapter never reports a command's end if the reply is over first.
        {
            "match": "make it",
            "steps": [shell(LONG_COMMAND), {"text": "Made.", "until": str(ended)}],
        },
        {"match": "write it", "steps": [agent.writes(note, "a note\n"), {"text": "Written."}]},
        {"match": "overreach", "steps": [shell("touch refused"), {"text": "I may not."}]},
    )
    await agent.prepare(cli, model)
    requests, events = [], []

    def decide(approval):
        requests.append(approval.request)
        return "refused" not in approval.request.subject

    async with (
        linx.open(env=cli.env) as client,
        client.session(agent.backend, cwd=cli.cwd, on_approval=decide) as session,
    ):
        session.subscribe(events.append)
        hello = await session.prompt("say hello")
        session.subscribe(lambda event: getattr(event, "finished", False) and ended.touch())
        made = await session.prompt("make it")
        written = await session.prompt("write it")
        refused = await session.prompt("overreach")
        assert session.credential == "the gw key in your Pod"
        assert session.commands
    assert "without approval" not in notes(events)

    assert (hello.text, hello.reason) == ("Hello, 世界.", EndReason.END_TURN)
    command, change, overreach = requests
    assert (command.kind, command.command) == (ToolKind.COMMAND, LONG_COMMAND)
    assert (cli.cwd / "made" / "a file").exists()
    assert made.text == "Made."
    (tool,) = made.messages[0].tools
    assert (tool.status, "built" in tool.output) == (ToolStatus.COMPLETED, True)
    assert (change.kind, change.paths) == (ToolKind.EDIT, (str(note),))
    assert "+a note" in change.diffs[0].unified()
    assert (written.text, (cli.cwd / "note.txt").read_text()) == ("Written.", "a note\n")
    assert overreach.command == "touch refused"
    assert not (cli.cwd / "refused").exists()
    assert [each.message for each in refused.refusals] == ["touch refused"]
    assert not refused.reason.cut_short


async def test_it_goes_on_after_a_cancel_and_after_typed_failures(agent, cli, scripted):
    model = scripted(
        HELLO,
        {"match": "be slow", "steps": [{"text": "First half. Second half.", "stall": 200}]},
        {"match": "wait for me", "steps": [shell("touch never"), {"text": "Too late."}]},
        {"match": "bad key", "steps": [{"status": 401, "message": "Incorrect API key provided"}]},
        {"match": "too many", "steps": [LIMITED]},
    )
    await agent.prepare(cli, model)
    events = []
    async with (
        linx.open(env=cli.env) as client,
        client.session(agent.backend, cwd=cli.cwd, approval_timeout=200) as session,
    ):
        session.subscribe(events.append)
        for text, sign in [("be slow", AssistantDelta), ("wait for me", ApprovalRequired)]:
            turn = asyncio.create_task(session.prompt(text))
            await until(lambda sign=sign: any(isinstance(each, sign) for each in events), text)
            await session.cancel()
            assert (await turn).reason is EndReason.CANCELLED
        for text, kind in [("bad key", FailureClass.AUTH), ("too many", FailureClass.RATE_LIMIT)]:
            with pytest.raises(AgentFailure) as caught:
                await session.prompt(text)
            assert caught.value.failure_class is kind, caught.value
        assert (await session.prompt("say hello")).text == "Hello, 世界."
        assert session.messages[1].text.strip() == "First half."

    assert not (cli.cwd / "never").exists()
    assert not [each for each in events if "would not stop" in getattr(each, "message", "")]


async def test_a_rewind_takes_turns_out_of_its_context_and_a_model_switch_does_not(
    agent, cli, scripted
):
    model = scripted(HELLO)
    await agent.prepare(cli, model)
    async with (
        linx.open(env=cli.env) as client,
        client.session(agent.backend, cwd=cli.cwd) as session,
    ):
        await session.prompt("Remember the kestrel.")
        await session.prompt("Remember the walrus.")
        await session.rewind()
        await session.prompt("after the rewind")
        assert await session.models()
        await session.set_model("other-model")
        await session.prompt("after the switch")

    rewound, switched = asked(model, "after the rewind"), asked(model, "after the switch")
    for request in (rewound, switched):
        assert "kestrel" in json.dumps(request["body"])
        assert "walrus" not in json.dumps(request["body"])
    assert switched["model"] == "other-model"


def test_the_command_creates_a_file_and_a_new_process_resumes_and_still_asks(agent, cli, scripted):
    model = scripted(
        {"match": "make a kestrel", "steps": [shell("touch kestrel"), {"text": "It is made."}]},
        {"match": "one more", "steps": [shell("touch refused"), {"text": "I may not."}]},
    )
    agent.prepare_now(cli, model)

    first = cli("--backend", agent.backend, "--print", "--allow", "*", "make a kestrel")
    second = cli("--backend", agent.backend, "--continue", "--print", "one more", code=2)

    assert first.stdout == "It is made.\n"
    assert {path.name for path in cli.cwd.glob("[!.]*")} == {"kestrel", "opencode.json"}
    assert "It is made." not in second.stdout
    assert "command:touch refused" in second.stderr
    resumed = asked(model, "one more")
    assert "It is made." in json.dumps(resumed["body"])
    assert "<conversation>" not in json.dumps(resumed["body"]), "it resumed by itself"
    assert KEY in json.dumps(resumed["key"])
    assert KEY not in first.stdout + first.stderr + second.stdout + second.stderr
    assert {name.partition("-")[0] for name in cli.files_holding(KEY)} == {"pod.sqlite"}
    assert {"events.jsonl", "pod.sqlite"} <= set(cli.files_holding("It is made."))
