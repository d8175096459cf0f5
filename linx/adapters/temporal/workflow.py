"""The workflow of a job. A later linx replays it for runs in flight, so it must not change."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY, SIGNAL = "linx-job", "linx-work", "command"


@workflow.defn(name=WORKFLOW, sandboxed=False, failure_exception_types=[Exception])
class JobWorkflow:
    @workflow.run
    async def run(self, ticket: dict[str, Any]) -> str:
        # Only a worker that is lost or leaves the job causes a retry. The job counts those itself.
        progress: str = await workflow.execute_activity(
            ACTIVITY,
            ticket["job"],
            task_queue=ticket["queue"],
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=ticket["lostAfter"]),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=2)),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        return progress

    @workflow.signal(name=SIGNAL)
    def command(self, text: str) -> None:
        """Do nothing: the activity reads it from the history."""
