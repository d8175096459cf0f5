"""What linx itself saw of a piece of work: checks, the review, and how each attempt ended."""

from datetime import datetime
from enum import StrEnum

import attrs


class CheckOutcome(StrEnum):
    """How a check ended.

    `cannot_run` is a missing or forbidden program; `refused` was never started.
    """

    PASSED = "passed"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANNOT_RUN = "cannot_run"
    REFUSED = "refused"


@attrs.frozen(kw_only=True)
class ReportedTests:
    """How many single tests a command reported, and the ids of those that failed."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    failing: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class CheckRun:
    """One run of a check command.

    `output` keeps both ends of a long output, and says how much is left out.
    """

    command: str
    outcome: CheckOutcome
    exit_code: int | None = None
    output: str = ""
    seconds: float = 0
    tests: ReportedTests | None = None
    # Another run on the same files ended otherwise.
    flaky: bool = False

    @property
    def red(self) -> bool:
        """Whether it did not pass, or reported a failing test whatever its exit code."""
        return not self.passed or bool(self.tests and self.tests.failed)

    @property
    def unexplained(self) -> bool:
        """Whether it is red with no single failing test to say why."""
        ran = self.outcome in (CheckOutcome.PASSED, CheckOutcome.FAILED)
        return self.red and not (ran and self.tests and self.tests.failed)

    @property
    def passed(self) -> bool:
        return self.outcome is CheckOutcome.PASSED

    def __str__(self) -> str:
        ends = {
            CheckOutcome.PASSED: "passed",
            CheckOutcome.FAILED: f"failed with exit code {self.exit_code}",
            CheckOutcome.TIMED_OUT: f"timed out after {self.seconds:.0f} s (verifyTimeoutSeconds)",
            CheckOutcome.CANNOT_RUN: f"could not run (exit code {self.exit_code})",
            CheckOutcome.REFUSED: "was refused",
        }
        if self.exit_code == 0:
            ends[CheckOutcome.FAILED] = "exited with 0 before its tests were reported"
        return f"`{self.command}` {ends[self.outcome]}\n{self.output}".rstrip()


@attrs.frozen(kw_only=True)
class Breakage:
    """A command that a Task broke, with the tests of it that broke if it reports any."""

    command: str
    tests: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Dispute:
    """A worker's claim that a check is wrong, so that no right work could pass it."""

    check: str
    reason: str


class Strength(StrEnum):
    """How good the evidence for an accepted Task is.

    `proven`: its checks fail without the change and pass with it, and the gate holds. `checked`:
    its checks pass, but they pass without the change too, or one flaked or is still partly red.
    `reviewed`: it has no check. `unknown`: it was accepted by a linx that did not measure this.
    """

    PROVEN = "proven"
    CHECKED = "checked"
    REVIEWED = "reviewed"
    UNKNOWN = "unknown"


class Standing(StrEnum):
    """Whether a review found a criterion met."""

    MET = "met"
    NOT_MET = "not_met"
    UNCERTAIN = "uncertain"


@attrs.frozen(kw_only=True)
class Finding:
    """The review's judgement of one criterion, or on one change to a test."""

    item: str
    status: Standing
    evidence: str = ""

    @property
    def path(self) -> str:
        """The file, in a finding on a change to a test. Its `item` is `PATH: the doubt`."""
        return self.item.partition(": ")[0]


class ReviewVerdict(StrEnum):
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    BLOCKED = "blocked"


@attrs.frozen(kw_only=True)
class Review:
    """What an independent agent found when it judged an attempt.

    `criteria` has every confirmed criterion, and `test_changes` every suspect change.
    The verdict is `complete` only if all of both are met and nothing is missing.
    """

    verdict: ReviewVerdict
    summary: str = ""
    criteria: tuple[Finding, ...] = ()
    test_changes: tuple[Finding, ...] = ()
    missing: tuple[str, ...] = ()
    blocker: str = ""
    next_action: str = ""


class Fault(StrEnum):
    """Why an attempt was not accepted."""

    CHECK_FAILED = "check_failed"
    CHECK_UNUSABLE = "check_unusable"
    INCOMPLETE = "incomplete"
    TESTS_WEAKENED = "tests_weakened"
    NO_REVIEW = "no_review"
    BLOCKED = "blocked"
    CONFLICT = "conflict"
    FAILS_MERGED = "fails_merged"
    USER_EDITED = "user_edited"
    ENGINE_FAILED = "engine_failed"
    GATE_BROKEN = "gate_broken"
    WOULD_NOT_LAND = "would_not_land"
    DISPUTE_UPHELD = "dispute_upheld"
    TOO_LONG = "too_long"
    HOOK_REFUSED = "hook_refused"


@attrs.frozen(kw_only=True)
class Attempt:
    """One round of work, checks and review. It succeeded if it has no `fault`.

    Number 0 is the look at a claim of done, before any work. `detail` is the facts of the fault:
    a command and its output, the reviewer's words, or paths.
    """

    number: int
    strategy: int = 1
    started: datetime
    finished: datetime
    session_id: str | None = None
    checkpoint: str | None = None
    # The worker's last message. It proves nothing.
    report: str = ""
    checks: tuple[CheckRun, ...] = ()
    review: Review | None = None
    fault: Fault | None = None
    detail: str = ""
    # False if the worker is not to blame, as when another Task landed first.
    counts: bool = True
    gate: tuple[CheckRun, ...] = ()
    # The files that were judged.
    files: str | None = None
    strength: Strength = Strength.UNKNOWN
    # Whether it failed as the attempt before it did, on the same files.
    repeated: bool = False

    def with_fault(self, fault: Fault, detail: str, *, counts: bool = True) -> "Attempt":
        return attrs.evolve(self, fault=fault, detail=detail, counts=counts)

    def fails_like(self, other: "Attempt") -> bool:
        """Return whether both have one fault, from the same checks, tests and criteria."""
        return self.fault is not None and self._failure == other._failure

    @property
    def _failure(self) -> object:
        runs = [(r.command, r.exit_code, r.tests) for r in (*self.checks, *self.gate) if r.red]
        findings = (*self.review.criteria, *self.review.test_changes) if self.review else ()
        return self.fault, runs, [f.item for f in findings if f.status is not Standing.MET]
