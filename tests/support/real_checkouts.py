"""Real projects as their developers have them: in git, with the dependencies installed.

    checkout = PythonCheckout(cli)      # cachetools at cli.cwd, with an activated editable .venv
    checkout = NpmCheckout(cli)         # minimist, with a lockfile and node_modules
    checkout.run(checkout.suite)        # as the user would, in the same environment as `cli`

They are for tests marked `real`. pip and npm are set to use only what
scripts/install-night-projects fetched: from the disk, or with `registry`, from the URL of a
`local_registry()`. Each class also writes a small feature in its language.
"""

import json
import os
import subprocess
import sys
import tarfile

from tests.support.cli import ROOT
from tests.support.real_agents import NODE
from tests.support.repos import make_repo, write

INSTALLED = ROOT / ".parts" / "nights"


class _Checkout:
    def __init__(self, cli, archive):
        assert (INSTALLED / "installed").exists(), "the projects are missing: scripts/install-parts"
        self.cli, self.folder = cli, cli.cwd
        with tarfile.open(INSTALLED / archive) as packed:
            files = {
                member.name.partition("/")[2]: packed.extractfile(member).read()
                for member in packed
                if member.isfile() and ".egg-info/" not in member.name
            }
        write(self.folder, files)

    def run(self, command, cwd=None):
        """Return the output of a shell command, which must succeed."""
        options = {"cwd": cwd or self.folder, "env": self.cli.env, "text": True}
        done = subprocess.run(command, shell=True, capture_output=True, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def _put_on_path(self, folder):
        self.cli.env["PATH"] = f"{folder}{os.pathsep}{self.cli.env['PATH']}"


class PythonCheckout(_Checkout):
    suite = "pytest -q"
    # What agents run in a new folder. Codex uses a login shell, which may drop .venv from PATH.
    install = ".venv/bin/pip install -q -e ."

    def __init__(self, cli, registry=None):
        super().__init__(cli, "cachetools-6.1.0.tar.gz")
        wheels = f"{registry}/wheels/" if registry else INSTALLED / "wheels"
        settings = f"[global]\nno-index = true\nfind-links = {wheels}\n"
        write(cli.user_home, {".config/pip/pip.conf": settings})
        make_repo(self.folder, {".gitignore": "__pycache__/\n*.egg-info/\n.venv/\n"})
        subprocess.run([sys.executable, "-m", "venv", ".venv"], cwd=self.folder, check=True)
        cli.env["VIRTUAL_ENV"] = str(self.folder / ".venv")
        self._put_on_path(self.folder / ".venv" / "bin")
        self.run("pip install -q --no-compile pytest -e .")

    def feature(self, name, unit):
        """Return the files of a function that shows a number with a unit, and of its test."""
        return {
            f"src/cachetools/{name}.py": f'def show(number):\n    return f"{{number}} {unit}"\n',
            f"tests/test_{name}.py": (
                f"from cachetools.{name} import show\n\n\n"
                f'def test_show():\n    assert show(300) == "300 {unit}"\n'
            ),
        }

    def check(self, name):
        return f"pytest -q tests/test_{name}.py"

    def showing(self, name):
        """Return a command that prints what the feature makes of 300."""
        return f"python -c 'from cachetools.{name} import show; print(show(300))'"

    def imported_from(self):
        """Return the project folder whose code the user's environment runs."""
        code = "import cachetools, pathlib; print(pathlib.Path(cachetools.__file__).parents[2])"
        return self.run(f"python -c '{code}'", cwd=self.cli.user_home)

    def assert_dependencies_are_whole(self):
        self.run("pip check")


class NpmCheckout(_Checkout):
    suite = "npm test"
    install = "npm install --save-exact ms@2.1.3"

    def __init__(self, cli, registry=None):
        super().__init__(cli, "minimist-1.2.6.tgz")
        settings = {"cache": INSTALLED / "npm-cache", "offline": "true", "logs-max": 0}
        settings = {"registry": f"{registry}/npm/"} if registry else settings
        settings |= dict.fromkeys(("audit", "fund", "update-notifier"), "false")
        write(cli.user_home, {".npmrc": "".join(f"{k}={v}\n" for k, v in settings.items())})
        self._put_on_path(NODE)
        # Its tests are written for tape, so the old tap that it runs them with is left out. This
        # tape may start before it has loaded every argument, so it is given one pattern.
        package = json.loads((self.folder / "package.json").read_text())
        package |= {"devDependencies": {"tape": "3.6.1"}, "scripts": {"test": "tape 'test/*.js'"}}
        write(self.folder, {"package.json": json.dumps(package, indent=2) + "\n"})
        self.run("npm install")
        make_repo(self.folder, {".gitignore": "node_modules/\n"})

    def feature(self, name, unit):
        """Return the files of a function that shows a number with a unit, and of its test."""
        # The Task `age` is the one that runs `install`, and it needs what that adds.
        number = "require('ms')(String(number))" if name == "age" else "number"
        return {
            f"{name}.js": f"module.exports = (number) => {number} + ' {unit}';\n",
            f"test/{name}.js": (
                f"require('tape')('{name}', function (t) {{\n"
                f"    t.equal(require('../{name}')(300), '300 {unit}');\n    t.end();\n}});\n"
            ),
        }

    def check(self, name):
        return f"npx tape test/{name}.js"

    def showing(self, name):
        """Return a command that prints what the feature makes of 300."""
        return f"""node -p 'require("./{name}")(300)'"""

    def imported_from(self):
        """Return the project folder in which the user's test runner is installed."""
        return self.run("""node -p 'require.resolve("tape")'""").partition("/node_modules/")[0]

    def assert_dependencies_are_whole(self):
        self.run("npm ls --all")
