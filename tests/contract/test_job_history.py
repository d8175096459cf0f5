"""Workflow histories that a real server recorded still replay, so a run in flight can go on.

Never change one of them. `done` has a command and a worker that gave the job up. `withdrawn` was
cancelled at work, and `unstarted` before any worker had it.
"""

import pytest

from tests.support.cli import ROOT


@pytest.mark.parametrize("name", ["done", "withdrawn", "unstarted"])
async def test_a_recorded_job_replays(name):
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer

    from linx.adapters.temporal.workflow import JobWorkflow

    recorded = (ROOT / "tests" / "fixtures" / "job-histories" / f"{name}.json").read_text()

    replay = await Replayer(workflows=[JobWorkflow]).replay_workflow(
        WorkflowHistory.from_json(name, recorded), raise_on_replay_failure=False
    )

    assert replay.replay_failure is None
