"""The user's toolchains, package registries and their settings, as seen from the sandbox."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from linx.adapters.environment.registries import Registries
from linx.adapters.system.children import Children, ProcessRunner
from linx.domain.masking import Secrets
from tests.support.environments import make_venv, site_of
from tests.support.real_agents import NODE
from tests.support.remote_hosts import hosts  # noqa: F401
from tests.support.repos import make_repo, write
from tests.support.sandbox import Bench, sh

TOKEN = "t0ken-planted-123"
SETTINGS = {
    ".npmrc": (
        f"\ufeffregistry=https://npm.test/\r\n//npm.test/:_authToken={TOKEN}\r\n; was {TOKEN}\r\n"
        f"@auth0:registry=https://me:{TOKEN}@scoped.test:8443/\r\n_auth = {TOKEN}\r\n"
        "init-author-url=https://blog.test\r\nhttps-proxy=http://proxy.test\r\n"
    ),
    ".yarnrc": f'registry "https://yarn.test"\n"//yarn.test/:_authToken" "{TOKEN}"\n',
    ".yarnrc.yml": (
        "npmScopes:\n  shop:\n    npmRegistryServer: https://berry.test\n"
        f"    npmAuthToken:\n      {TOKEN}\nnpmRegistries: {{a: {{npmAuthIdent: {TOKEN}}}}}\n"
    ),
    ".config/pip/pip.conf": (
        f"[global]\nindex-url = https://{TOKEN}@pip.test/simple\ncert = /certs/our ca.pem\n"
        f"extra-index-url =\n  https://extra.test/simple?token={TOKEN}\n  http://localhost:3141\n"
    ),
    ".config/uv/uv.toml": f'[[index]]\nurl = "https://a:{TOKEN}@uv.test/simple"\ndefault = true\n',
    ".cargo/config.toml": (
        '[registries]\nmy-auth = { index = "sparse+https://cargo.test/", '
        f'token = """\n{TOKEN}""" }}\n[build]\njobs = 2\n'
    ),
    ".config/go/env": f"GOPROXY=https://me:{TOKEN}@go.test,direct\n",
}


@pytest.fixture
async def registries(tmp_path):
    """Makes the Registries of a home in which `repo` is the work folder."""
    children, secrets, home = Children(tmp_path / "run"), Secrets(), tmp_path / "home"

    def make(**env):
        def is_trusted(path):
            return Path(path).resolve().is_relative_to(tmp_path) and "repo" not in Path(path).parts

        def runner(env):
            return ProcessRunner(children, env, secrets)

        return Registries(env, str(home), is_trusted, secrets, runner)

    yield make
    await children.close()


def script(path, text):
    write(path.parent, {path.name: text if text.startswith("#!") else f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_each_tools_settings_give_their_hosts_and_a_copy_with_no_token(registries, tmp_path):
    write(home := tmp_path / "home", SETTINGS)
    write(tmp_path / "repo", {"pip.conf": "[global]\nindex-url = https://repo.test\n"})
    address = f"https://me:{TOKEN}@variable.test/"
    env = {"UV_INDEX": f"name={address}", "PIP_CONFIG_FILE": str(tmp_path / "repo/pip.conf")}
    found = registries(**env)

    copies = found.copies(str(tmp_path / "repo"))

    usual = ("npm", "yarn", "berry", "pip", "extra", "uv", "cargo", "go", "variable")
    others = {"scoped.test:8443", "localhost:3141"}
    assert set(found.access.hosts) == {f"{name}.test:443" for name in usual} | others
    assert set(copies) == {str(home / name) for name in SETTINGS}
    assert TOKEN not in json.dumps([copies, found.without_logins(env)])
    assert tomllib.loads(copies[str(home / ".cargo/config.toml")]) == {
        "registries": {"my-auth": {"index": "sparse+https://cargo.test/"}},
        "build": {"jobs": 2},
    }


async def test_a_tool_is_asked_for_its_default_late_once_and_outside_the_repo(registries, tmp_path):
    log = tmp_path / "asked"
    script(tmp_path / "bin/npm", f'echo "$PWD$NODE_OPTIONS" >>{log}; echo https://default.test/')
    script(tmp_path / "repo/bin/npm", "echo https://repo.test/")
    env = {"PATH": f"{tmp_path}/repo/bin:{tmp_path}/bin", "NODE_OPTIONS": "--require repo/a.js"}
    first, second = registries(**env), registries(**env)
    assert first.access.hosts == ()
    assert not log.exists()

    assert await first.is_default("default.test", 443)
    assert not await first.is_default("repo.test", 443)
    assert await second.is_default("default.test", 443)
    assert log.read_text() == "/\n"
    mirrored = registries(**env, npm_config_registry="https://mirror.test")
    assert not await mirrored.is_default("default.test", 443)


async def test_pips_index_and_download_host_come_from_pip(tmp_path):
    from pip._internal.models.index import PyPI

    children, secrets = Children(tmp_path / "run"), Secrets()
    env = {"PATH": str(Path(sys.executable).parent)}

    def runner(env):
        return ProcessRunner(children, env, secrets)

    found = Registries(env, str(tmp_path), lambda path: "/etc/" not in path, secrets, runner)

    assert await found.is_default(PyPI.netloc, 443)
    assert await found.is_default(PyPI.file_storage_domain, 443)


@pytest.fixture
async def bench(tmp_path):
    made = Bench(tmp_path, sandbox=True)
    yield made
    await made.close()


def publish(folder, npm_url):
    """Put the package `left` for npm, and `right` for pip, into a folder that is served."""
    about = {"name": "left", "version": "1.0.0"}
    with tarfile.open(folder / "left.tgz", "w:gz") as package:
        manifest = tarfile.TarInfo("package/package.json")
        manifest.size = len(content := json.dumps(about).encode())
        package.addfile(manifest, io.BytesIO(content))
    versions = {"1.0.0": about | {"dist": {"tarball": f"{npm_url}/left.tgz"}}}
    write(folder, {"left": json.dumps({"name": "left", "versions": versions})})
    (folder / "right").mkdir()
    with zipfile.ZipFile(folder / "right/right-1-py3-none-any.whl", "w") as wheel:
        about = "Metadata-Version: 2.1\nName: right\nVersion: 1"
        wheel.writestr("right-1.dist-info/METADATA", about)
        wheel.writestr("right-1.dist-info/WHEEL", "Wheel-Version: 1.0")


@pytest.mark.real
async def test_npm_pip_and_git_work_as_the_user_set_them_up(hosts, bench):  # noqa: F811
    hosts.serve(80)
    hosts.serve(3141, "127.0.0.1")
    publish(hosts.folder, "http://npm.test")
    settings = {
        ".npmrc": f"registry=http://npm.test/\n//npm.test/:_authToken={TOKEN}\naudit=false\n",
        ".config/pip/pip.conf": f"[global]\nindex-url = http://me:{TOKEN}@127.0.0.1:3141/\n",
        ".gitconfig": (
            f'[user]\nname = "李 \\"Lee\\""\n[github]\ntoken = {TOKEN}\n'
            '[includeIf "gitdir:~/my project/"]\npath = .gitconfig-work\n'
        ),
        ".gitconfig-work": "[user]\nemail = lee@work.test\n",
    }
    write(bench.home, settings)
    subprocess.run(["git", "init", "-q", bench.work], check=True)
    write(bench.work, {"sub/.npmrc": "registry=http://repo.test/\n", "sub/package.json": "{}"})
    bench.env |= {"PATH": f"{NODE}:{bench.env['PATH']}", "npm_config_update_notifier": "false"}
    bench.env["PIP_EXTRA_INDEX_URL"] = f"http://me:{TOKEN}@npm.test/"
    commands = (
        "npm -s i left & python -m pip -q --disable-pip-version-check download right & "
        "(cd sub; npm -s i left --fetch-retries 0); wait; ls node_modules *.whl sub; "
        "git config user.name; git config user.email; "
        "(env; cat ~/.npmrc ~/.gitconfig ~/.config/pip/pip.conf) >seen"
    )
    write(bench.work, {"package.json": "{}"})

    result = await sh(bench.open(), commands)

    assert (bench.work / "node_modules/left").is_dir(), result
    assert (bench.work / "right-1-py3-none-any.whl").exists(), result
    assert result.stdout.endswith('李 "Lee"\nlee@work.test\n')
    assert bench.approver.asked == ["http://repo.test"]
    assert TOKEN not in (bench.work / "seen").read_text()
    assert not any("Authorization" in headers for _, _, headers in hosts.seen)

    bench.configure('[sandbox]\nread = ["~/.npmrc"]')
    assert (await sh(bench.open(), f"grep -c {TOKEN} ~/.npmrc")).stdout == "1\n"


@pytest.mark.real
async def test_toolchains_in_the_home_run_and_what_lies_beside_them_is_hidden(bench):
    home = bench.home
    # A Python of its own under a version manager, whose shim starts a helper.
    python = home / ".pyenv/versions/3/bin/python"
    make_venv(python.parents[1])
    script(home / ".pyenv/libexec/pyenv", 'exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/"$@"')
    script(home / ".pyenv/shims/python", 'exec ~/.pyenv/libexec/pyenv python "$@"')
    # pipx links to a virtual environment, and `pip install --user` names its interpreter.
    tool, other = make_venv(home / ".local/share/pipx/venvs/tool"), make_venv(home / "envs/other")
    write(site_of(tool), {"tool.py": "print('pipx')"})
    link(home / ".local/bin/tool", script(tool / "bin/tool", f"#!{tool}/bin/python\nimport tool"))
    script(home / ".local/bin/by-user", f"#!{other}/bin/python\nprint('user')")
    # nvm, and `npm -g --prefix`.
    nvm = home / ".nvm/versions/node/v22"
    script(nvm / "bin/node", f'exec {shutil.which("node", path=NODE)} "$@"')
    for prefix, name in ((nvm, "by-nvm"), (home / ".npm-global", "by-prefix")):
        package = prefix / "lib/node_modules" / name
        write(package, {"node_modules/word/index.js": f"module.exports = '{name}'"})
        script(package / "cli.js", "#!/usr/bin/env node\nconsole.log(require('word'))")
        link(prefix / "bin" / name, f"../lib/node_modules/{name}/cli.js")
    script(home / ".cargo/bin/rustup", 'exec "$RUSTUP_HOME"/toolchains/stable/bin/"${0##*/}"')
    link(home / ".cargo/bin/cargo", "rustup")
    script(home / "rust/toolchains/stable/bin/cargo", "echo cargo")
    beside = (".cargo/credentials.toml", ".npm-global/etc/npmrc", ".local/share/keys", ".nvm/a")
    write(home, {".pyenv/version": "3", **dict.fromkeys(beside, TOKEN)})
    folders = (".pyenv/shims", ".local/bin", ".npm-global/bin", ".cargo/bin", nvm / "bin", NODE)
    bench.env["PATH"] = ":".join([*(str(home / each) for each in folders), "/usr/bin:/bin"])
    # As after `npm link`, once an agent has made the script a link of its own.
    link(home / ".local/bin/linked", bench.work / "cli.js")
    link(bench.work / "cli.js", home / ".local/share/keys")
    bench.env["RUSTUP_HOME"] = str(home / "rust")
    make_repo(bench.work, {"a.py": "import sys; print(sys.prefix)"})

    result = await sh(
        bench.open(),
        f"python a.py; tool; by-user; by-nvm; by-prefix; cargo; grep -rs {TOKEN} ~/.[cnl]*",
    )

    said = [str(python.parents[1]), "pipx", "user", "by-nvm", "by-prefix", "cargo"]
    assert result.stdout.splitlines() == said, result.stderr
