"""How the web page words a Task's events, a sentence with code in it, and a file's path."""

from datetime import UTC, datetime

import pytest

from linx.domain.delivery import briefs, events
from linx.domain.delivery.activity import WorkerTurn
from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import CheckOutcome, CheckRun
from linx.domain.thread import Author, Message, Role
from linx.frontends.web.activity import steps_of
from linx.frontends.web.rendering import path_in
from linx.presentation.report.page import with_code
from linx.presentation.wording import Language
from linx.presentation.wording.web import PageTranslator

WORDS = PageTranslator(Language.EN)
NOW = datetime.now(UTC)


def started(phase):
    return events.PhaseStarted(task_id="t", phase=phase)


def checked(phase, command, outcome=CheckOutcome.FAILED):
    check = CheckRun(command=command, outcome=outcome)
    return events.CheckEnded(task_id="t", phase=phase, check=check)


def commands(step):
    return [check.command for check in step.checks]


def test_checks_stand_under_their_phase_and_a_repeat_is_left_out():
    before = [checked(Phase.BASELINE, command) for command in "abab"]
    after = checked(Phase.CHECKS, "a")

    first, second = steps_of(
        [started(Phase.BASELINE), *before, started(Phase.CHECKS), after], WORDS
    )

    assert first.text == "running the checks before the work"
    assert commands(first) == ["a", "b"]
    assert first.may_fail
    assert commands(second) == ["a"]
    assert not second.may_fail


def test_a_flaky_check_keeps_both_outcomes():
    runs = [checked(Phase.CHECKS, "a"), checked(Phase.CHECKS, "a", CheckOutcome.PASSED)]

    (step,) = steps_of(runs, WORDS)

    assert [check.outcome for check in step.checks] == ["failed", "passed"]


def test_a_counter_check_is_one_step_and_not_the_gates():
    phase = Phase.COUNTER_CHECK
    entries = [started(Phase.GATE), checked(Phase.GATE, "gate", CheckOutcome.PASSED)]
    entries += [started(phase), checked(phase, "new"), checked(phase, "old")]

    gate, counter_check = steps_of(entries, WORDS)

    assert commands(gate) == ["gate"]
    assert commands(counter_check) == ["new", "old"]
    assert counter_check.may_fail


@pytest.mark.parametrize(
    ("prompt", "kind", "shown"),
    [
        (briefs.steering(["Round down.\n向下"]), "message", "Round down.\n向下"),
        (briefs.steering(["One.", "Two."]), "message", "- One.\n- Two."),
        ("## Goal\n- Add tax.", "brief", "## Goal\n- Add tax."),
    ],
)
def test_a_steer_reads_as_it_was_typed(prompt, kind, shown):
    message = Message(
        id="m", created=NOW, thread_id="t", role=Role.USER, author=Author.SECRETARY, text=prompt
    )

    (step,) = steps_of([WorkerTurn(phase=Phase.TASK, prompt=message, replies=[])], WORDS)

    assert step.kind == kind
    assert step.message.text == shown


def test_backticks_become_code_and_all_else_stays_text():
    assert with_code("<b> `a <i>` `") == "&lt;b&gt; <code>a &lt;i&gt;</code> `"


@pytest.mark.parametrize(
    ("path", "folder", "shown"),
    [
        ("/code/shop/src/a.py", "/code/shop", "src/a.py"),
        ("/code/shop/../.ssh/config", "/code/shop", "/code/shop/../.ssh/config"),
        ("/code/shop-old/a.py", "/code/shop", "/code/shop-old/a.py"),
        ("/code/shop/a.py", "", "/code/shop/a.py"),
    ],
)
def test_only_a_path_inside_the_repo_is_shortened(path, folder, shown):
    assert path_in(path, folder) == shown
