"""A stored key, echoed wherever it can be, is in no output and no file but the Pod's own."""

import asyncio
import json

import psutil
import pytest

from tests.support.fake_agent import FakeAgent
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.mailbox import mailbox
from tests.support.raw_server import DONE, calls, chunk, error, says, stream
from tests.support.repos import make_repo, write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


KEY = "sk-strain-4f9a1c77e2b05d38"
MASK = "[secret]"


class Watched:
    """Runs linx with --debug, and keeps all that it prints."""

    def __init__(self, cli, folder):
        self.cli, self.printed = cli, []
        # What an agent or a check can print, although linx has never put it there.
        self.leak = folder / "leak"
        self.leak.write_text(KEY)

    def __call__(self, *args, **options):
        done = self.cli("--debug", *args, **options)
        self.printed.append(done.stdout + done.stderr)
        return self.printed[-1]

    def assert_unseen(self, *more, but=()):
        self("pod", "export", self.cli.cwd / "export")
        assert [text for text in (*self.printed, *more) if KEY in text] == []
        files = [*self.cli.user_home.rglob("*"), *self.cli.cwd.rglob("*")]
        holders = {
            file.name for file in files if file.is_file() and KEY.encode() in file.read_bytes()
        }
        assert holders == {"pod.sqlite", "keys.sqlite", *but}
        assert (self.cli.home / "pod.sqlite").read_bytes().count(KEY.encode()) == 1


@pytest.fixture
def linx(cli, server, tmp_path):
    watched = Watched(cli, tmp_path)
    words = ["--base-url", f"{server.url}/v1", "--model", "m", "--backend", "claude"]
    watched("ai", "connect", "gw", "--api-key-stdin", *words, input=KEY)
    return watched


def test_chat(linx, cli, server):
    halves = [chunk(**{kind: p}) for kind in ("reasoning", "content") for p in (KEY[:9], KEY[9:])]
    server.answer(stream(*halves, DONE), error(401, f"Bad key {KEY}"))

    assert MASK in linx("chat", "-f", linx.leak, "--json", input=f"Is {KEY} valid?")
    assert MASK in linx("chat", "--continue", "Again", code=3)
    linx("ai", "status", "--json")

    linx.assert_unseen()


def test_a_message_that_could_not_be_sent(linx, cli):
    linx("chat", "--continue", input=f"Is {KEY} valid?", code=2)
    cli.configure("model = ")
    linx("chat", input=f"Is {KEY} valid?", code=2)

    assert [file.read_text() for file in cli.home.glob("unsent/*")] == [f"Is {MASK} valid?"] * 2
    linx.assert_unseen()


def test_a_backend_that_holds_it(linx, cli, tmp_path):
    gate, waiting = tmp_path / "gate", tmp_path / "waiting"
    steps = [
        *({kind: half} for kind in ("thought", "text") for half in (KEY[:9], KEY[9:])),
        {"plan": [[f"Use {KEY}", "pending"]]},
        {"stderr": f"{KEY}\n"},
        {"rubbish": KEY},
        {"run": "env"},
        {"touch": str(waiting)},
        {"wait_for": str(gate)},
        {"run": f"curl -H 'x-api-key: {KEY}'", "denied": [{"error": f"No use for {KEY}"}]},
    ]
    agent = FakeAgent(tmp_path / "agent", fallback=steps)
    agent.install(tmp_path / "bin", "claude-code-acp")
    path = {"PATH": f"{tmp_path / 'bin'}:{cli.env['PATH']}"}
    with cli.start("--debug", "--backend", "claude", "--allow", "command:env", env=path) as process:
        print("/debug on\nGo\nn\n/session", file=process.stdin, flush=True)
        wait_until(waiting.exists)
        listing = [" ".join(each.cmdline()) for each in psutil.Process(process.pid).children(True)]
        gate.touch()
        shown = "".join(process.communicate())

    assert KEY in agent.starts()[0]["env"].values() and listing
    assert f"No use for {MASK}" in shown and f"x-api-key: {MASK}" in shown
    linx.assert_unseen(shown, *listing)


def test_the_built_in_agents_tools(linx, server):
    commands = ["env", f"cat {linx.leak}", f"cat {linx.leak} >&2; false"]
    tools = [("bash", {"command": each}) for each in commands] + [
        ("read", {"path": str(linx.leak)})
    ]
    server.answer(calls(*tools), says("Done."))

    linx("--json", "--allow", "*", "Look around", env={"ANY_NAME": KEY})

    assert [MASK in text for role, text in server.sent() if role == "tool"] == [False, *[True] * 3]
    linx.assert_unseen(json.dumps(server.bodies))


async def test_the_loop_with_its_mail_and_report(linx, cli, tmp_path):
    project = LoopProject(cli)
    a = task("a", goal=f"Use {KEY}", verify=[f"cat {linx.leak}; test -f a.txt"])
    b = task("b", dependsOn=["a"])
    leaks = [{"write": "a.txt", "content": KEY}, {"stderr": f"{KEY}\n"}, {"text": f"Used {KEY}"}]
    failing = [{"stderr": f"{KEY}\n"}, {"error": f"401 Unauthorized: {KEY}"}]
    rules = [
        answers("analysis", analysis(a, b, requestInterpretation={"summary": KEY})),
        work("a", leaks),
        answers("review", verdict(a, summary=f"It has {KEY}"), task="a"),
        work("b", failing),
        {"phase": "probe", "steps": failing},
    ]
    project.script(a, b, rules=rules)
    async with mailbox(tmp_path) as box:
        write(cli.user_home, {".helloloop/settings.json": json.dumps(box.settings())})
        await asyncio.to_thread(linx, "loop", *project.arguments, f"Use {KEY}", "-y", code=4)
    for query in (["status", "--json"], ["report"], ["report", "--json"]):
        linx("loop", *query)
    linx("loop", "report", "--html", "report.html")

    [mail] = (mail.get_content() for mail in box.mails)
    assert MASK in mail and MASK in (cli.cwd / "report.html").read_text()
    linx.assert_unseen(mail, but=["a.txt"])


def test_symphony(linx, cli, server, tmp_path):
    a = task("a", goal=f"Use {KEY}", verify=[f"cat {linx.leak}; test -f a.txt"])
    review = answers("review", verdict(a, summary=f"It has {KEY}"))
    agent = FakeAgent(tmp_path / "agent", work("a", [*do("a"), {"text": KEY}]), review)
    cli.configure(agent.toml())
    make_repo(cli.cwd, {"README.md": "demo\n"})
    server.answer(calls(("dispatch", {"title": f"Try {KEY}", "tasks": [a]})), says("On it."))

    assert "Resolved" in linx(input=f"/symphony on\nBuild it with {KEY}\n")

    linx.assert_unseen()
