"""Python projects that are installed as editable, in real virtual environments."""

import json
import shlex
import subprocess
import sys

from tests.support.repos import write

FINDER = """\
import sys
from importlib.machinery import PathFinder
MAPPING = {{'shop': {source!r}}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [MAPPING[name][:-5]]) if name in MAPPING else None
sys.meta_path.append(Finder)
"""

# A build backend that needs no download. It installs the `shop` in `src`, with a script.
BACKEND = r"""
import os, pathlib, tomllib, zipfile

def build(folder, files):
    needs = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]
    about = "Metadata-Version: 2.1\nName: shop\nVersion: 1\n"
    info = {
        "METADATA": about + "".join(f"Requires-Dist: {each}\n" for each in needs),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nshop = shop:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/shop-1-py3-none-any.whl", "w") as wheel:
        for name, text in (files | {f"shop-1.dist-info/{n}": t for n, t in info.items()}).items():
            wheel.writestr(name, text)
    return "shop-1-py3-none-any.whl"

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build(folder, {"_shop.pth": os.path.abspath("src") + "\n"})

def build_wheel(folder, config_settings=None, metadata_directory=None):
    return build(folder, {"shop/__init__.py": pathlib.Path("src/shop/__init__.py").read_text()})
"""


def pyproject(*dependencies):
    return (
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        f'[project]\nname = "shop"\nversion = "1"\ndependencies = {json.dumps(dependencies)}\n'
    )


SHOP = {
    "src/shop/__init__.py": "def main():\n    print(__file__)\n",
    "pyproject.toml": pyproject(),
    "backend.py": BACKEND,
    ".gitignore": ".venv\nvenv\nnode_modules\n*.local\n",
}


def make_venv(folder, *, pip=False):
    options = [] if pip else ["--without-pip"]
    subprocess.run([sys.executable, "-m", "venv", *options, folder], check=True)
    return folder


def site_of(venv):
    return next(venv.glob("lib/*/site-packages"))


def installed(venv, name, version="1"):
    write(site_of(venv), {f"{name}-{version}.dist-info/RECORD": ""})


def install_editable(venv, project, kind="pth"):
    """Write what an installer would for `shop`, and a script that prints its path."""
    source = project / "src"
    files = {
        "pth": {"__editable__.shop-1.pth": f"{source}\n"},
        "finder": {
            "__editable__.shop-1.pth": "import __editable___shop_finder\n",
            "__editable___shop_finder.py": FINDER.format(source=str(source / "shop")),
        },
        "egg-link": {"shop.egg-link": f"{source}\n../", "easy-install.pth": f"{source}\n"},
    }[kind]
    start = f"#!/bin/sh\n'''exec' \"{venv}/bin/python\" \"$0\" \"$@\"\n' '''\n"
    start = start if " " in str(venv) else f"#!{venv}/bin/python\n"
    write(venv, {"bin/shop": f"{start}import shop\nshop.main()\n"})
    (venv / "bin/shop").chmod(0o755)
    if kind != "egg-link":
        origin = {"dir_info": {"editable": True}, "url": project.as_uri()}
        files["shop-1.dist-info/direct_url.json"] = json.dumps(origin)
        listed = (*files, "../../../bin/shop", "shop-1.dist-info/RECORD")
        files["shop-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in listed)
    write(site_of(venv), files)


def activated(venv, env):
    return env | {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{env['PATH']}"}


def output_of(command, cwd, env):
    done = subprocess.run(command, shell=True, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def point_at_worktree(venv):
    """A command that does to the user's install what `pip install -e .` in a worktree would."""
    return f'echo "$PWD/src" > {shlex.quote(str(site_of(venv) / "__editable__.shop-1.pth"))}'
