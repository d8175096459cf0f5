"""The real CheckRunner on a throw-away project and home."""

import os
import sys
import textwrap
from pathlib import Path

from linx.adapters.checks.shell import ShellChecks
from linx.adapters.environment.machine import Machine
from linx.adapters.system.children import Children, ProcessRunner
from linx.adapters.system.config import find_homes
from linx.domain.masking import Secrets
from linx.domain.sandbox import EnvironmentPolicy
from tests.support.folders import lay_out


class CheckedProject:
    """Change `env` and `options` before the first `run`."""

    def __init__(self, root):
        self.root, self.folder, self.home = root, root / "my project", root / "home"
        self.folder.mkdir()
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(self.home)}
        # The plugins of linx's own tests would double the time of each run.
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        # Else a pytest in here would, as it ends, clear out what whole earlier test runs left.
        self.env["PYTEST_DEBUG_TEMPROOT"] = str(root)
        self.options, self._checks = {}, None

    def write(self, files):
        lay_out(self.folder, **{name: textwrap.dedent(text) for name, text in files.items()})

    def profile(self, text):
        lay_out(self.home, **{".bash_profile": text + "\n"})

    async def run(self, command, **options):
        if not self._checks:
            secrets = Secrets()
            secrets.add_from(self.env)
            children = Children(self.root / "children")
            homes = find_homes(self.env, None)
            self._parts = {"children": children, "env": self.env, "homes": homes}
            self._parts["secrets"] = secrets
            runner = ProcessRunner(children, self.env, secrets)
            self._checks = ShellChecks(runner, self.env, secrets, **self.options)
        policy = EnvironmentPolicy(folder=options.pop("cwd", str(self.folder)))
        defaults = {"timeout": 120, "output_limit": 20_000}
        return await self._checks.run(command, Machine(policy, **self._parts), **defaults | options)
