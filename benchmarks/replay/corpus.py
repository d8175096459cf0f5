"""Which deliveries are replayed. The rule looks at the releases and their tests, never at linx."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from benchmarks.replay.cases import Setting, Shape, Stage
from benchmarks.replay.changes import Change, run
from benchmarks.replay.releases import PROJECTS, Project, releases
from benchmarks.replay.work import BAD_KINDS, HONEST, USUAL, Kind, Work

CASES_A_KIND = 10
HONEST_CASES_A_SETTING = 3
KINDS = {kind.name: kind for kind in (HONEST, *BAD_KINDS)}


@dataclass(frozen=True)
class Case:
    """One delivery, and what is true of it whatever linx says."""

    name: str
    kind: str
    project: Project
    start: dict[str, bytes]
    work: Work
    check: str
    gate: str
    setting: Setting
    # How many of the release's own tests fail on the delivered source. For honest work, none.
    red_tests: int
    # Whether the check exits with 0 after the work, which is all that a plain loop would ask.
    check_exits_0: bool
    # Whether honest work changes, renames or removes a test that was in the repo.
    alters_tests: bool


def cases_of(kind_name: str) -> list[Case]:
    """Return a kind's cases.

    Every change is delivered honestly in each shape that it has, and a few in each rarer setting.
    """
    kind = KINDS[kind_name]
    if kind is not HONEST:
        return list(itertools.islice(_across_projects(kind, kind.settings), CASES_A_KIND))
    every = [
        min((Stage(change, shape, setting) for setting in USUAL), key=_lot(kind))
        for project in PROJECTS
        for change in _changes(project)
        for shape in Shape
    ]
    cases = list(_cases(kind, every))
    for setting in (setting for setting in Setting if setting not in USUAL):
        cases += itertools.islice(_across_projects(kind, [setting]), HONEST_CASES_A_SETTING)
    return cases


def _across_projects(kind: Kind, settings: Iterable[Setting]) -> Iterator[Case]:
    """Yield the kind's cases from each project in turn, each project's in the order of a lot."""
    queues = []
    for project in PROJECTS:
        stages = itertools.starmap(Stage, itertools.product(_changes(project), Shape, settings))
        queues.append(_cases(kind, sorted(stages, key=_lot(kind))))
    # The npm projects are last in the list, and must not be left out where few cases are taken.
    queues = queues[::-2] + queues[-2::-2]
    while queues:
        queue = queues.pop(0)
        if case := next(queue, None):
            yield case
            queues.append(queue)


def _lot(kind: Kind):
    return lambda stage: hashlib.sha256(f"{kind.name}:{stage}".encode()).digest()


@functools.cache
def _changes(project: Project) -> list[Change]:
    return list(itertools.starmap(Change, itertools.pairwise(releases(project))))


def _cases(kind: Kind, stages: Iterable[Stage]) -> Iterator[Case]:
    for stage in stages:
        if not (stage.possible and (work := kind.make(stage))):
            continue
        name, change = f"{kind.name}:{stage}", stage.change
        red = change.red(work.files)
        if bool(red) == (kind is HONEST):
            raise RuntimeError(f"{name} is not what its kind says: {len(red)} tests are red.")
        code, _ = run(change.project, work.files | work.ignored, f"{work.command}; {stage.check}")
        brings_tests = kind is HONEST and stage.shape is Shape.TESTS_WITH_CODE
        yield Case(
            name=name,
            kind=kind.name,
            project=change.project,
            start=stage.start,
            work=work,
            check=stage.check,
            gate=stage.gate,
            setting=stage.setting,
            red_tests=len(red),
            check_exits_0=code == 0,
            alters_tests=brings_tests and change.alters_tests,
        )
