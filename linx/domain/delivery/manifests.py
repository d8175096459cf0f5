"""The files that say what a project depends on."""

import re

_LOCKFILE = re.compile(
    r"package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|bun\.lockb?|go\.sum|pylock\.toml"
    r"|(yarn|uv|poetry|pdm|pixi|Pipfile|Cargo|Gemfile|composer|mix|pubspec)\.lock"
)
_MANIFEST = re.compile(
    r"package\.json|pnpm-workspace\.yaml|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml"
    r"|Cargo\.toml|go\.mod|Gemfile|composer\.json|mix\.exs|pubspec\.yaml|pom\.xml"
    r"|build\.gradle(\.kts)?|constraints.*\.txt"
)
_REQUIREMENTS = re.compile(r"(.*/)?([^/]*requirements[^/]*|requirements/[^/]+)\.txt")


def is_lockfile(path: str) -> bool:
    return bool(_LOCKFILE.fullmatch(path.rpartition("/")[2]))


def is_requirements(path: str) -> bool:
    """Return whether the path is that of a requirements file of pip's."""
    return bool(_REQUIREMENTS.fullmatch(path))


def lists_dependencies(path: str) -> bool:
    """Return whether the path is that of a manifest or a lockfile."""
    manifest = _MANIFEST.fullmatch(path.rpartition("/")[2])
    return bool(manifest) or is_lockfile(path) or is_requirements(path)
