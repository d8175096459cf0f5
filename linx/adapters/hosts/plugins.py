"""The plugin's files and entries for each host, installing them, and removing every trace."""

import codecs
import contextlib
import json
import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from linx._util.timestamps import timestamp
from linx.adapters.hosts.entries import Entry, JsonEntry, TomlSwitch
from linx.adapters.system.config import read_object
from linx.adapters.system.files import decode, read_bytes, read_text, write_atomically, writing
from linx.domain.config import claude_home, codex_home, gemini_home
from linx.domain.errors import BadInput, LinxError
from linx.ports.clock import Clock
from linx.ports.hosts import HostChange

NAME = "helloloop"
_ABOUT = "Work through a repo's development docs, unattended, until each task is done and verified."
_WHEN = (
    "Runs the HelloLoop backlog loop. Use only when the user invokes it with $helloloop, "
    "#helloloop or helloloop:helloloop, never when it is merely mentioned."
)

# Lists the folders, files and keys that did not exist before the install.
_RECEIPT = ".created.json"


@attrs.frozen(kw_only=True)
class Plugin:
    """The plugin's content. `skill` is the text that tells the host how to call the command."""

    skill: str
    version: str
    now: str
    # The folder in which Codex looks for `.agents/`.
    root: Path

    @property
    def manifest(self) -> dict[str, object]:
        return {"name": NAME, "version": self.version, "description": _ABOUT}

    @property
    def skill_file(self) -> dict[str, str]:
        head = f"---\nname: {NAME}\ndescription: {json.dumps(_WHEN)}\n---\n\n"
        return {f"skills/{NAME}/SKILL.md": head + self.skill}

    def command_text(self, placeholder: str) -> str:
        return f"{self.skill}\n## This invocation\n\nWORDS is: {placeholder}\n"


@attrs.frozen(kw_only=True)
class HostLayout:
    """Where one host wants the plugin.

    `folders` belong to the plugin alone, each with the text of its files.
    """

    folders: Mapping[Path, Mapping[str, str]]
    entries: tuple[Entry, ...] = ()

    @property
    def main(self) -> Path:
        return next(iter(self.folders))

    @property
    def files(self) -> dict[Path, str]:
        inside = self.folders.items()
        return {folder / name: text for folder, files in inside for name, text in files.items()}


def _codex(home: Path, plugin: Plugin) -> HostLayout:
    listing = plugin.root / ".agents/plugins/marketplace.json"
    market = str(read_object(listing).get("name", "local-plugins"))
    if not re.fullmatch(r"[\w-]+", market):
        raise BadInput(f"The name in {listing} must be letters, digits and dashes. Correct it.")
    files = {
        ".codex-plugin/plugin.json": _json(plugin.manifest | {"skills": "./skills/"}),
        **plugin.skill_file,
    }
    cached = {f"local/{name}": text for name, text in files.items()}
    offer = {
        "name": NAME,
        "source": {"source": "local", "path": f"./plugins/{NAME}"},
        "policy": {"installation": "AVAILABLE", "authentication": "ON_INSTALL"},
        "category": "Coding",
    }
    return HostLayout(
        folders={
            plugin.root / "plugins" / NAME: files,
            home / "plugins/cache" / market / NAME: cached,
        },
        entries=(
            JsonEntry(
                file=listing,
                container="plugins",
                key=NAME,
                value=offer,
                in_array=True,
                needs={"name": market},
            ),
            TomlSwitch(file=home / "config.toml", key=f"{NAME}@{market}"),
        ),
    )


def _claude(home: Path, plugin: Plugin) -> HostLayout:
    market, key = f"{NAME}-local", f"{NAME}@{NAME}-local"
    marketplace, cache = home / "plugins/marketplaces" / market, home / "plugins/cache" / market
    head = f"---\ndescription: {json.dumps(_ABOUT)}\ndisable-model-invocation: true\n---\n\n"
    files = {
        ".claude-plugin/plugin.json": _json(plugin.manifest),
        f"commands/{NAME}.md": head + plugin.command_text("$ARGUMENTS"),
        **plugin.skill_file,
    }
    offer = plugin.manifest | {"source": f"./plugins/{NAME}"}
    listing = {"name": market, "owner": {"name": "linx"}, "plugins": [offer]}
    source = {"source": {"source": "directory", "path": str(marketplace)}}
    installed = {
        "scope": "user",
        "installPath": str(cache / NAME / plugin.version),
        "version": plugin.version,
        "installedAt": plugin.now,
        "lastUpdated": plugin.now,
    }
    settings = home / "settings.json"
    return HostLayout(
        folders={
            marketplace: {".claude-plugin/marketplace.json": _json(listing)}
            | {f"plugins/{NAME}/{name}": text for name, text in files.items()},
            cache: {f"{NAME}/{plugin.version}/{name}": text for name, text in files.items()},
        },
        entries=(
            JsonEntry(file=settings, container="extraKnownMarketplaces", key=market, value=source),
            JsonEntry(file=settings, container="enabledPlugins", key=key, value=True),
            JsonEntry(
                file=home / "plugins/known_marketplaces.json",
                key=market,
                value={**source, "installLocation": str(marketplace), "lastUpdated": plugin.now},
            ),
            JsonEntry(
                file=home / "plugins/installed_plugins.json",
                container="plugins",
                key=key,
                value=[installed],
                needs={"version": 2},
            ),
        ),
    )


def _gemini(home: Path, plugin: Plugin) -> HostLayout:
    import tomlkit

    command = {"description": _ABOUT, "prompt": plugin.command_text("{{args}}")}
    files = {
        "gemini-extension.json": _json(plugin.manifest | {"contextFileName": "GEMINI.md"}),
        "GEMINI.md": plugin.skill,
        f"commands/{NAME}.toml": tomlkit.dumps(command),
    }
    return HostLayout(folders={home / "extensions" / NAME: files})


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


_HOMES = {"codex": codex_home, "claude": claude_home, "gemini": gemini_home}
LAYOUTS: Mapping[str, Callable[[Path, Plugin], HostLayout]] = {
    "codex": _codex,
    "claude": _claude,
    "gemini": _gemini,
}


class LocalHostPlugins:
    def __init__(self, user_home: Path, env: Mapping[str, str], version: str, clock: Clock) -> None:
        self._user_home, self._env = user_home, env
        self._version = version
        self._clock = clock

    def install(
        self, homes: Mapping[str, str | None], *, force: bool = False
    ) -> Sequence[HostChange]:
        plans = {host: _FileEdits(self._layout(host, home)) for host, home in homes.items()}
        for plan in plans.values():
            if os.path.lexists(plan.layout.main) and not force:
                raise BadInput(f"{plan.layout.main} exists already. Add --force to replace it.")
            plan.add_entries()
        for plan in plans.values():
            plan.install()
        return [
            HostChange(host=host, folder=str(plan.layout.main), changed=True)
            for host, plan in plans.items()
        ]

    def uninstall(self, homes: Mapping[str, str | None]) -> Sequence[HostChange]:
        plans = {host: _FileEdits(self._layout(host, home)) for host, home in homes.items()}
        for plan in plans.values():
            plan.remove_entries()
        return [
            HostChange(host=host, folder=str(plan.layout.main), changed=plan.uninstall())
            for host, plan in plans.items()
        ]

    def missing(self, host: str, home: str | None) -> Sequence[str]:
        layout = self._layout(host, home)
        files = [f for f, text in layout.files.items() if not f.exists() or read_text(f) != text]
        for entry in layout.entries:
            with _reporting_invalid(entry.file):
                if not entry.is_in(_HostFile(entry.file).text):
                    files.append(entry.file)
        return list(map(str, dict.fromkeys(files)))

    def command(self) -> str:
        schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
        places = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
        if found := shutil.which(NAME, path=places) or shutil.which(NAME):
            return os.path.abspath(found)
        raise LinxError(f"This installation has no `{NAME}` command. Install linx with pip.")

    def _layout(self, host: str, home: str | None) -> HostLayout:
        if host not in LAYOUTS:
            raise BadInput(f"There is no host {host}. Use one of {', '.join(LAYOUTS)}.")
        skill = read_text(Path(__file__).with_name("skill.md")).replace("@HOST@", host)
        usual = _absolute(_HOMES[host](self._env, str(self._user_home)))
        folder = _absolute(home) if home else usual
        beside = folder.parent if folder.name == ".codex" else folder
        is_beside = folder != usual or (home and (beside / "plugins" / NAME).exists())
        plugin = Plugin(
            root=beside if is_beside else self._user_home,
            skill=skill.replace("@COMMAND@", shlex.quote(self.command())),
            version=self._version,
            now=timestamp(self._clock.now()),
        )
        return LAYOUTS[host](folder, plugin)


class _HostFile:
    """One of the host's own files. Its owner, mode, links and byte order mark stay as they are."""

    def __init__(self, path: Path) -> None:
        self.path = path
        data = read_bytes(path) if path.exists() else b""
        self._bom = "\ufeff" if data.startswith(codecs.BOM_UTF8) else ""
        self.text = self._found = decode(data, path)

    @property
    def changed(self) -> bool:
        return self.text != self._found

    def save(self) -> None:
        if self.changed:
            _write(self.path, self._bom + self.text, 0o600)


class _FileEdits:
    """One host's changes, all worked out in memory before the first is made."""

    def __init__(self, layout: HostLayout) -> None:
        self.layout = layout
        self._made = set(read_object(layout.main / _RECEIPT).get("created", ()))
        if (layout.main / ".git").exists() and not layout.main.is_symlink():
            raise BadInput(f"{layout.main} is a git checkout, not an install. Move it away first.")
        self._files = {entry.file: _HostFile(entry.file) for entry in layout.entries}

    def add_entries(self) -> None:
        for entry in self.layout.entries:
            with _reporting_invalid(entry.file):
                self._files[entry.file].text = entry.add(self._files[entry.file].text, self._made)

    def remove_entries(self) -> None:
        for entry in reversed(self.layout.entries):
            file = self._files[entry.file]
            with _reporting_invalid(entry.file):
                file.text = entry.remove(file.text, self._made)

    def install(self) -> None:
        self._made |= {str(path) for path in self._enclosing_paths() if not os.path.lexists(path)}
        self._remove_folders()
        _write(self.layout.main / _RECEIPT, json.dumps({"created": sorted(self._made)}), 0o644)
        for path, text in self.layout.files.items():
            _write(path, text, 0o644)
        for file in self._files.values():
            file.save()

    def uninstall(self) -> bool:
        changed = any(file.changed for file in self._files.values())
        for file in self._files.values():
            file.save()
            if not file.text and str(file.path) in self._made:
                with writing(file.path):
                    file.path.unlink(missing_ok=True)
        changed |= self._remove_folders()
        for path in sorted(self._enclosing_paths(), reverse=True):
            if str(path) in self._made and path.is_dir() and not any(path.iterdir()):
                with writing(path):
                    path.rmdir()
        return changed

    def _enclosing_paths(self) -> set[Path]:
        inner = [*self.layout.folders, *self._files]
        return {parent for path in inner for parent in path.parents} | set(self._files)

    def _remove_folders(self) -> bool:
        present = [folder for folder in self.layout.folders if os.path.lexists(folder)]
        for folder in present:
            with writing(folder):
                if folder.is_symlink() or folder.is_file():
                    folder.unlink()
                else:
                    shutil.rmtree(folder)
        return bool(present)


@contextlib.contextmanager
def _reporting_invalid(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file} is not valid: {error}. Nothing was changed; correct it.") from error


def _write(path: Path, text: str, mode: int) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text, mode=mode, keep_mode=True)
