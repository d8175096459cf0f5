"""The real inspector, in a throw-away home and workspace."""

from linx.adapters.inspector import ShellInspector
from linx.domain.approval import Request
from linx.domain.config import Homes
from linx.domain.rules.boundary import Boundary
from linx.domain.rules.rules import Rules
from linx.domain.tools import ToolKind

# A Task's boundary, and that of an analysis or a review.
WORKING = Boundary(may_change_files=True)
READ_ONLY = Boundary(may_change_files=False)


def request(text):
    """`edit:PATH`, `read:PATH`, `fetch:URL`, `other:TITLE`, or else a command."""
    kind, _, subject = text.partition(":")
    if kind in ("edit", "read"):
        return Request(kind=ToolKind(kind), title=text, paths=(subject,))
    if kind == "fetch":
        return Request(kind=ToolKind.FETCH, title=text, url=subject)
    if kind == "other":
        return Request(kind=ToolKind.OTHER, title=subject)
    return Request(kind=ToolKind.COMMAND, title="Run a command", command=text)


class Workspace:
    def __init__(self, root):
        self.home = root.resolve() / "home"
        self.path = self.home / "my 项目"
        (self.path / "src").mkdir(parents=True)
        solid = self.home / ".solid"
        self.homes = Homes(user=self.home, solid=solid, linx=solid / "apps" / "linx")

    def acts(self, asked):
        asked = request(asked) if isinstance(asked, str) else asked
        return ShellInspector(self.homes).inspect(asked, str(self.path))

    def ruling(self, asked, *, allow=(), deny=()):
        """`allow`, `deny`, or `ask`."""
        rules, acts = Rules.parse(allow=allow, deny=deny), self.acts(asked)
        return "deny" if rules.denies(acts) else "allow" if rules.allows(acts) else "ask"
