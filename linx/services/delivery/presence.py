"""Comparing accepted work with the present files, and with the user's last commit."""

from collections.abc import Iterable, Sequence

import attrs

from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.presence import LaterEdits, shares_lines
from linx.domain.delivery.tree import Snapshot
from linx.ports.tree import Repository, WorkingTree

_LANDED = (DeliveryState.ACCEPTED, DeliveryState.REOPENED)


@attrs.frozen
class _LandedWork:
    delivery_id: str
    base: Snapshot
    result: Snapshot


async def missing_work(
    tree: WorkingTree, deliveries: Iterable[Delivery]
) -> dict[str, tuple[str, ...]]:
    """Return the files that lack each landed Delivery's work, by its id. Raise TreeError.

    Only an edit between two Deliveries, or after the last, can take work away. So this goes back
    through those edits, and reads only the Deliveries that changed a file that was edited later.
    """
    landed = [
        _LandedWork(each.id, each.base, each.result)
        for each in sorted(deliveries, key=lambda each: each.finished or each.modified)
        if each.state in _LANDED and each.base and each.result
    ]
    if not landed:
        return {}
    edits, missing = LaterEdits(), dict[str, tuple[str, ...]]()
    later = now = await tree.snapshot()

    async def look_at(series: Sequence[_LandedWork]) -> None:
        first, last = series[0], series[-1]
        if len(series) > 1:
            if not edits.paths.isdisjoint(await tree.changed_paths(first.base, last.result)):
                await look_at(series[len(series) // 2 :])
                await look_at(series[: len(series) // 2])
            return
        changes = [c for c in await tree.changes(first.base, first.result) if c.path in edits.paths]
        verdicts = {change.path: edits.took_away(change) for change in changes}
        if None in verdicts.values():
            # With no lines to go by, the work is gone if the file is as it was before.
            differing = set(await tree.changed_paths(first.base, now))
            verdicts |= {p: p not in differing for p, gone in verdicts.items() if gone is None}
        if paths := tuple(path for path, gone in verdicts.items() if gone):
            missing[first.delivery_id] = paths
        for change in changes:
            edits.pass_over(change)

    for series in reversed(_unbroken_series(landed)):
        if series[-1].result != later:
            edits.add(await tree.changes(series[-1].result, later))
        if edits.paths:
            await look_at(series)
        later = series[0].base
    return missing


async def uncommitted_work(repository: Repository, deliveries: Sequence[Delivery]) -> set[str]:
    """Return the ids of the Deliveries that have a line among the uncommitted changes."""
    commit, now = (await repository.head()).commit, await repository.snapshot()
    # As checked out, or a file behind a filter such as Git LFS would differ for ever.
    committed = await repository.as_committed(
        now, commit, await repository.changed_paths(commit, now)
    )
    changes = await repository.changes(committed, now)
    pending, found = {change.path: change for change in changes}, set[str]()
    for each in deliveries:
        if pending and each.base and each.result:
            own = await repository.changes(each.base, each.result)
            if any(c.path in pending and shares_lines(c, pending[c.path]) for c in own):
                found.add(each.id)
    return found


def _unbroken_series(landed: Iterable[_LandedWork]) -> list[list[_LandedWork]]:
    """Split the work wherever the files changed between one Delivery and the next."""
    series: list[list[_LandedWork]] = []
    for work in landed:
        if not series or series[-1][-1].result != work.base:
            series.append([])
        series[-1].append(work)
    return series
