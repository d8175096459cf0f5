"""The files and entries that make up the plugin for each host."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from linx.adapters.hosts.entries import Entry, JsonEntry, TomlSwitch
from linx.adapters.system.config import read_object
from linx.domain.errors import BadInput

NAME = "helloloop"
_ABOUT = "Work through a repo's development docs, unattended, until each task is done and verified."
_WHEN = (
    "Runs the HelloLoop backlog loop. Use only when the user invokes it with $helloloop, "
    "#helloloop or helloloop:helloloop, never when it is merely mentioned."
)


@attrs.frozen(kw_only=True)
class Plugin:
    """The plugin's content. `skill` is the text that tells the host how to call the command."""

    skill: str
    version: str
    now: str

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
    root = home.parent if home.name == ".codex" else home
    listing = root / ".agents/plugins/marketplace.json"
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
        folders={root / "plugins" / NAME: files, home / "plugins/cache" / market / NAME: cached},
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


def _json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


LAYOUTS: Mapping[str, Callable[[Path, Plugin], HostLayout]] = {
    "codex": _codex,
    "claude": _claude,
    "gemini": _gemini,
}
