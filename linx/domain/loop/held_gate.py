"""The gate of a run that follows another: what the settings say now, held to what was confirmed."""

from collections.abc import Iterable

import attrs

from linx.domain.delivery.evidence import CheckOutcome
from linx.domain.delivery.issue import Issue
from linx.domain.delivery.policy import Gate


@attrs.frozen(kw_only=True)
class HeldGate:
    """A run's gate, and how it differs from the one that was confirmed before.

    `options` are the commands that `--gate` gave. Confirmed commands that the settings now lack
    are `held`, and so still in the gate, or else `removed`.
    """

    gate: Gate
    options: tuple[str, ...]
    held: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def hold_gate(
    asked: Gate,
    options: tuple[str, ...],
    *,
    continued: Issue | None,
    issues: Iterable[Issue],
    unread: bool,
) -> HeldGate:
    """Return the gate for a run, from the one that its settings and `--gate` options ask for.

    The gate of the unfinished Issue that is `continued` binds it, and so do commands that went
    from the settings during a run of any of the repo's `issues`. Only a person who reads the sheet
    can drop one, so an `unread` plan keeps them all. Leaving out `--gate` drops nothing.
    """
    confirmed = [command for issue in issues for command in issue.held_gate]
    earlier = continued.gate if continued else Gate()
    mistakes = _mistakes(continued, replaced=bool(options)) if continued else set()
    if continued and (unread or not options):
        kept = (command for command in continued.gate_options if command not in mistakes)
        options = tuple(dict.fromkeys((*kept, *options)))
    gate = asked.adding(options)
    if continued and (gate.commands or not earlier.proposed):
        confirmed += _in_force(continued)
    missing = tuple(c for c in dict.fromkeys(confirmed) if c not in {*gate.commands, *mistakes})
    if unread:
        reports = tuple(dict.fromkeys(gate.reports + earlier.reports))
        gate = attrs.evolve(gate, reports=reports).adding(missing)
    if earlier.proposed:
        gate = gate.or_proposed(earlier.commands)
    held, removed = (missing, ()) if unread else ((), missing)
    return HeldGate(gate=gate, options=options, held=held, removed=removed)


def _in_force(issue: Issue) -> list[str]:
    """Return the commands of an Issue's gate, less proposed ones that were no use at the start."""
    useless = {run.command for run in issue.gate_at_start if run.unexplained}
    return [c for c in issue.gate.commands if not (issue.gate.proposed and c in useless)]


def _mistakes(issue: Issue, *, replaced: bool) -> set[str]:
    """Return the commands of an Issue's gate that may be taken back with no sheet being read.

    They are those that a rule refused, and mistyped `--gate` options once others have `replaced`
    them. No agent can bring about either.
    """
    return {
        run.command
        for run in issue.gate_at_start
        if run.outcome is CheckOutcome.REFUSED
        or (
            replaced
            and run.outcome is CheckOutcome.CANNOT_RUN
            and run.command in issue.gate_options
        )
    }
