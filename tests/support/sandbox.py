"""Environments as linx opens them, over a throw-away home, with a approver that takes notes."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from linx.domain.approval import Decider, Decision, Verdict
from linx.domain.sandbox import EnvironmentPolicy
from linx.wiring.core import CoreWiring, Overrides


class FakeHostApprover:
    """Allows the URLs in `allowed`, and has a deny rule for those in `denied`."""

    def __init__(self):
        self.allowed, self.denied, self.asked, self.notes = set(), set(), [], []

    async def approve(self, request):
        self.asked.append(request.url)
        verdict = Verdict.ACCEPT if request.url in self.allowed else Verdict.DECLINE
        return Decision(verdict=verdict, by=Decider.PERSON, at=datetime.now(UTC))

    def forbids(self, request):
        return request.url in self.denied

    def emit(self, event):
        self.notes.append(event.message)


class Bench:
    """A home with a project in it. `open` gives an Environment there, and `close` ends them all."""

    def __init__(self, root, *, sandbox):
        self.home, self.sandbox = root / "home", sandbox
        self.work = self.home / "my project"
        self.work.mkdir(parents=True)
        self.linx_home = self.home / ".solid/apps/linx"
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(self.home)}
        self.approver, self._cores = FakeHostApprover(), []

    def configure(self, text):
        self.linx_home.mkdir(parents=True, exist_ok=True)
        (self.linx_home / "config.toml").write_text(text)

    def open(self, **policy):
        core = CoreWiring(Overrides(env=self.env))
        self._cores.append(core)
        policy = {"folder": str(self.work), "sandbox": self.sandbox} | policy
        environment = core.environment(EnvironmentPolicy(**policy), self.approver)
        core.on_close(environment.close)
        return environment

    async def close(self):
        for core in self._cores:
            await core.close()


async def sh(environment, script, **options):
    defaults = {"cwd": environment.workspace, "timeout": 60, "output_limit": 20_000}
    return await environment.run(["bash", "-c", script], **defaults | options)
