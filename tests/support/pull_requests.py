"""A loop project whose `origin` is on the stand-in for GitHub, and time that passes at once.

project = ForgeProject(cli, server)
await project.run()                      # as with --pr, in this process
project.forge.add_comment(1, "Rename it.", by=WRITER)
project.ci = lambda commit: "failure"    # what CI reports during each wait
"""

import asyncio
from datetime import timedelta

from linx.adapters.system.clock import SystemClock
from tests.support.loop import LoopProject, answers, task
from tests.support.repos import git, write

BRANCH = "linx/docs"
MET = {
    "verdict": "complete",
    "acceptanceChecks": [{"number": n, "status": "met", "evidence": "Seen."} for n in (1, 2)],
}


def changes(*names, saying="Changed it."):
    """A rule by which each further Task writes the next of these files."""
    turns = [[{"write": name, "content": f"{name}\n"}, {"text": saying}] for name in names]
    return {"phase": "task", "match": "comes from the forge", "turns": turns}


def is_write(method, path):
    return method != "GET" and not path.endswith(("/git-upload-pack", "/graphql"))


class SkippingClock(SystemClock):
    """A sleep of many seconds puts the date ahead instead, once `meanwhile` has been awaited."""

    def __init__(self, meanwhile):
        self.ahead, self._meanwhile = timedelta(), meanwhile

    def now(self):
        return super().now() + self.ahead

    async def sleep(self, seconds):
        if seconds < 2:
            await asyncio.sleep(seconds)
        else:
            await self._meanwhile()
            self.ahead += timedelta(seconds=seconds)


class ForgeProject(LoopProject):
    """`on_request(method, path)` is called before each reply of the forge, git's too.

    The request has had its effect by then. It may return a status to send in place of the reply.
    """

    def __init__(self, cli, server, files=None):
        super().__init__(cli, files)
        self.server, self.forge = server, server.new_repo()
        self.clock = SkippingClock(lambda: self.while_waiting())
        self.ci = self.on_request = lambda *_: None
        git(self.repo, "remote", "add", "origin", f"{self.forge.url}.git")
        git(self.repo, "push", "-q", str(self.forge.folder), "main")
        self.policy(maxReanalysisPasses=0)
        self.play()
        project = self

        class Handler(server.RequestHandlerClass):
            def _send(self, status, headers, body):
                instead = status != 401 and project.on_request(self.command, self.path)
                super()._send(*((instead, {}, b"{}") if instead else (status, headers, body)))

        server.RequestHandlerClass = Handler

    async def connect(self):
        async with self.open() as client:
            await client.forges.connect(self.server.url, kind="github", token=self.server.token)
        return self

    def play(self, *rules, tasks=None):
        reviews = answers("review", MET) | {"match": "comes from the forge"}
        self.script(*(tasks or [task("a")]), rules=[*rules, reviews])

    def open(self, **given):
        return super().open(clock=self.clock, **given)

    def planning(self, client, **options):
        return super().planning(client, **{"pull_request": True} | options)

    async def while_waiting(self):
        if (commit := self.pushed()) and (state := self.ci(commit)):
            self.forge.set_status(commit, state)

    def pushed(self):
        """The commit of the forge's branch, or "" if it has none."""
        return self.refs().get(f"refs/heads/{BRANCH}", "")

    def refs(self):
        listed = git(self.forge.folder, "for-each-ref", "--format=%(refname) %(objectname)")
        return dict(line.split() for line in listed.splitlines())

    def files(self, branch=BRANCH):
        return set(git(self.forge.folder, "ls-tree", "--name-only", branch).split()) - {"docs"}

    @property
    def pull(self):
        """The forge's JSON of the one pull request."""
        (pull,) = self.forge.pulls()
        return pull

    def someone_pushes(self, files, *, onto=BRANCH):
        """Commit in another clone, push that by force, and return the commit."""
        other = self.repo.parent / "other"
        if not other.exists():
            git(self.repo.parent, "init", "-q", "other")
        git(other, "fetch", "-q", str(self.forge.folder), onto)
        git(other, "checkout", "-q", "--detach", "FETCH_HEAD")
        write(other, files)
        git(other, "add", "-A")
        git(other, "-c", "user.name=Bob", "-c", "user.email=b@x.invalid", "commit", "-qm", "Mine")
        git(other, "push", "-qf", str(self.forge.folder), f"HEAD:refs/heads/{BRANCH}")
        return git(other, "rev-parse", "HEAD")
