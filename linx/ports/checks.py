"""Running a check, and learning what its single tests did."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import attrs

from linx.domain.delivery.test_results import ResultsByTest
from linx.ports.commands import CommandResult
from linx.ports.environment import Environment


@attrs.frozen(kw_only=True)
class CheckOutput(CommandResult):
    """How a check ended, what it printed without colour codes, and the tests that it reported.

    `cut_short` says that a test runner started and never reported its end, as after
    `os._exit(0)` in the code under test, or that its report cannot be read. `report_files` are
    the reports that it wrote in its folder. `withheld` names the user's variables that it lacked.
    """

    tests: ResultsByTest = attrs.field(factory=dict)
    cut_short: bool = False
    report_files: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()


class CheckRunner(Protocol):
    async def run(
        self,
        command: str,
        environment: Environment,
        *,
        timeout: float,
        output_limit: int,
        reports: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> CheckOutput:
        """Run a bash command in the workspace, with the user's PATH and profile but no keys.

        The exit code is the command's own, whatever the profile does. pytest and `node --test`
        report their tests with no setting, and pytest runs past `-x` and collection errors. For
        other runners, `reports` are globs of JUnit XML, of which only files written now count.
        Ids are the same in any copy of the folder.

        `env` replaces variables of the user's, whatever the profile sets. Its PATH comes first.
        """
