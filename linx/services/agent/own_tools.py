"""linx's own tools, with what they keep for one Session."""

from linx.services.agent.briefing import Briefing
from linx.services.agent.file_tools import EDIT, READ, WRITE
from linx.services.agent.search_tool import SEARCH
from linx.services.agent.shell_tools import Shell
from linx.services.agent.skills import Skills
from linx.services.agent.tool import Tool, ToolServices


class OwnTools:
    def __init__(self, services: ToolServices) -> None:
        self._shell, self._skills = Shell(), Skills()
        self.briefing = Briefing(services, self._skills)

    def offered(self) -> list[Tool]:
        """Return the tools. `skill` is among them if the last briefing found a skill."""
        shell = self._shell
        return [READ, WRITE, EDIT, shell.bash, SEARCH, shell.process, *self._skills.tools()]

    async def close(self) -> None:
        """End the commands in the background."""
        await self._shell.close()
