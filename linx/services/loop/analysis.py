"""Asking an engine what is left to build."""

from linx._util.timestamps import file_stamp
from linx.domain.delivery import briefs
from linx.domain.delivery.answers import read_analysis
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import Phase
from linx.domain.delivery.policy import Project
from linx.domain.loop.docs import Docs
from linx.domain.loop.plan import Analysis
from linx.ports.tree import WorkingTree
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.spec import Step


async def analyse(
    crew: AgentRunner, tree: WorkingTree, docs: Docs, backlog: Backlog, project: Project | None
) -> tuple[Analysis, Backlog]:
    """The answer and its Tasks. Without a `project` to size them by, it is the closing analysis.

    An answer that is void is asked for once more, and then is NoAnswer.
    """
    phase = Phase.ANALYSIS if project else Phase.FINAL
    brief = briefs.analysis_brief(docs, crew.job.background, backlog, project)
    log = f"{file_stamp(crew.parts.clock.now())}-analysis"
    for _ in range(2):
        step = crew.announce(Step(phase=phase, folder=tree.path, log=log))
        before = await tree.snapshot()
        answer = await crew.ask(step, brief, read_analysis)
        if not (changed := await crew.voids(step, tree, before)):
            return answer
    raise NoAnswer(f"files changed while it ran: {changed}")
