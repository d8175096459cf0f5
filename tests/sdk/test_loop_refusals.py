"""What a worker is told after a refusal."""

from linx.domain.approval import Decider
from linx.domain.delivery.briefs import after_refusals
from linx.domain.events import Refusal
from tests.support.loop import LoopProject, do, task, work

FINAL = "Do not try that again, by any route."


async def test_only_a_deny_rule_or_a_person_rules_out_every_route(cli):
    project = LoopProject(cli)
    asked = [[{"run": command, "denied": []}] for command in ("make clean", "git mv a b")]
    project.script(task("a"), rules=[work("a", *asked, do("a"))])

    await project.run(deny=("command:make clean",))

    denied, unanswered = (brief.splitlines()[1] for brief in project.briefs("task")[1:])
    assert denied.endswith(FINAL)
    assert unanswered.startswith("- git mv a b: ")
    assert FINAL not in unanswered


def test_a_persons_no_rules_out_every_route():
    refusal = Refusal(message="git push", by=Decider.PERSON, reason="", rules=("*",))

    assert f"git push: A person said no. {FINAL}" in after_refusals([refusal])
