"""Finding the repo and the development docs from as little as the current folder."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath

from linx._util.paths import SKIPPED_FOLDERS
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import (
    DOCS_FOLDER_NAMES,
    NOT_A_TARGET,
    PLAN_FILES,
    TASK_MASTER_FOLDER,
    USUAL_PLANS,
    DiscoveredPath,
    DiscoveryFailed,
    DiscoverySource,
    Docs,
    Target,
    has_file_suffix,
    has_source_folders,
    is_doc,
    is_marked_project,
)
from linx.ports.folders import Folders, repo_root
from linx.services.setup.docs import read_docs

_ABSOLUTE_PATH = re.compile(r"`(/[^`\n]+)`|(?<![\w/:.])(/[^\s`'\"<>()，。；、）]+)")
_IN_BACKTICKS = re.compile(r"`([^`/\n]+)/?`")


class Discovery:
    """Finds the repo and its docs. It changes no file, and takes relative paths from `cwd`."""

    def __init__(
        self, folders: Folders, home: PurePath, saved_docs: Callable[[str], Sequence[str]]
    ) -> None:
        self._folders = folders
        self._classifier = FolderClassifier(folders, folders.resolve(".", home))
        self._saved_docs = saved_docs

    def find(
        self,
        cwd: str,
        paths: Sequence[str] = (),
        *,
        repo: str | None = None,
        docs: str | None = None,
    ) -> Target:
        """Return the repo and the docs, or raise DiscoveryFailed for the one to be named.

        Each of `paths` may be the repo or the docs.
        """
        here = self._folders.resolve(cwd, PurePath())
        named_repo, named_docs = self._named_paths(here, paths, repo, docs)
        found = self._repo(here, named_repo, named_docs)
        root = PurePath(found.path)
        return Target(
            repo=found,
            docs=(_found(named_docs, DiscoverySource.ARGUMENT),)
            if named_docs
            else self._docs(here, root),
        )

    def find_repo(
        self,
        cwd: str,
        paths: Sequence[str] = (),
        *,
        repo: str | None = None,
        docs: str | None = None,
    ) -> DiscoveredPath:
        """Return the repo alone, for work on a backlog that is already there."""
        here = self._folders.resolve(cwd, PurePath())
        return self._repo(here, *self._named_paths(here, paths, repo, docs))

    def named_docs(
        self, cwd: str, paths: Sequence[str], *, repo: str | None, docs: str | None
    ) -> tuple[str, ...]:
        """Return the docs that the arguments name, without looking for any."""
        _, named = self._named_paths(self._folders.resolve(cwd, PurePath()), paths, repo, docs)
        return (str(named),) if named else ()

    def read_docs(self, repo: str, paths: Sequence[str]) -> Docs:
        """Read files and folders of docs. Relative paths are taken from the repo."""
        return read_docs(self._folders, PurePath(repo), paths)

    def exists(self, cwd: str, path: str) -> bool:
        whole = self._folders.resolve(path, PurePath(cwd))
        return self._folders.is_file(whole) or self._folders.is_folder(whole)

    def is_file(self, cwd: str, path: str) -> bool:
        return self._folders.is_file(self._folders.resolve(path, PurePath(cwd)))

    def _named_paths(
        self, here: PurePath, paths: Sequence[str], repo: str | None, docs: str | None
    ) -> tuple[PurePath | None, PurePath | None]:
        """Return the repo and the docs that the arguments name, each or None."""
        repos = {self._folders.resolve(repo, here)} if repo else set()
        all_docs = {self._folders.resolve(docs, here)} if docs else set()
        for path in {self._folders.resolve(path, here) for path in paths} - repos - all_docs:
            (all_docs if self._means_docs(path) else repos).add(path)
        for path in all_docs:
            if not self.exists(str(here), str(path)):
                raise BadInput(f"The docs {path} do not exist. Check the path.")
        return _at_most_one(repos, "repo"), _at_most_one(all_docs, "docs")

    def _means_docs(self, path: PurePath) -> bool:
        if self._folders.is_folder(path):
            return self._classifier.is_docs_folder(path)
        return self._folders.is_file(path) or has_file_suffix(path.name)

    def _repo(
        self, here: PurePath, named: PurePath | None, docs: PurePath | None
    ) -> DiscoveredPath:
        if named:
            return self._named_repo(named)
        if docs and (found := self._repo_of_docs(docs)):
            return found
        if root := self._classifier.git_root(here):
            return _found(root, DiscoverySource.GIT_ROOT)
        if self._classifier.holds_projects(here):
            projects = self._classifier.projects_in(here)
            if len(projects) != 1:
                raise DiscoveryFailed("repo", list(map(str, projects)))
            return _found(projects[0], DiscoverySource.ONLY_PROJECT)
        if not self._classifier.is_docs_folder(here):
            return _found(here, DiscoverySource.CURRENT_FOLDER)
        if found := self._repo_of_docs(here):
            return found
        raise DiscoveryFailed("repo")

    def _named_repo(self, path: PurePath) -> DiscoveredPath:
        if self._classifier.contains_home(path):
            raise BadInput(f"{path} is too wide to be a repo. Name the project's own folder.")
        if self._folders.is_folder(path):
            return _found(self._classifier.git_root(path) or path, DiscoverySource.ARGUMENT)
        if not self._folders.is_file(path):
            return _found(path, DiscoverySource.NEW_PROJECT)
        if root := self._project_around(path.parent):
            return _found(root, DiscoverySource.ARGUMENT)
        raise BadInput(f"{path} is a file, and in no project. Name a folder, or use --docs.")

    def _project_around(self, folder: PurePath) -> PurePath | None:
        near = (place for place in (folder, folder.parent) if self._classifier.is_project(place))
        return self._classifier.git_root(folder) or next(near, None)

    def _repo_of_docs(self, docs: PurePath) -> DiscoveredPath | None:
        """Return the project around the docs, or else the only one that their text names."""
        folder = docs if self._folders.is_folder(docs) else docs.parent
        if root := self._project_around(folder):
            return _found(root, DiscoverySource.AROUND_DOCS)
        text = self.read_docs(str(folder), [str(docs)]).as_prompt()
        paths = (quoted or bare.rstrip(".,;:") for quoted, bare in _ABSOLUTE_PATH.findall(text))
        by_path = {self._folders.resolve(path, folder) for path in set(paths)}
        neighbours = self._classifier.projects_in(folder) + self._classifier.projects_in(
            folder.parent
        )
        names = set(_IN_BACKTICKS.findall(text))
        for source, places in (
            (DiscoverySource.PATH_IN_DOCS, filter(self._classifier.is_project, by_path)),
            (DiscoverySource.NAME_IN_DOCS, (place for place in neighbours if place.name in names)),
        ):
            roots = {self._classifier.git_root(place) or place for place in places}
            if len(roots) == 1:
                return _found(roots.pop(), source)
        return None

    def _docs(self, here: PurePath, repo: PurePath) -> tuple[DiscoveredPath, ...]:
        saved = [self._folders.resolve(path, repo) for path in self._saved_docs(str(repo))]
        for path in saved:
            if not self.exists(str(repo), str(path)):
                raise BadInput(
                    f"The docs {path} do not exist, and requiredDocs in project.json names them. "
                    "Correct that, or name other docs with --docs."
                )
        if saved:
            return tuple(_found(path, DiscoverySource.SAVED) for path in saved)
        if here != repo and self._classifier.is_docs_folder(here):
            return (_found(here, DiscoverySource.CURRENT_FOLDER),)
        # Docs beside the repo count, unless they are another project's.
        outside = self._classifier.git_root(here) != repo and not self._classifier.is_project(here)
        for place in (repo, here) if outside else (repo,):
            for source, candidates in (
                (DiscoverySource.DOCS_FOLDER, self._classifier.docs_folders_in(place)),
                (DiscoverySource.ONLY_DOC, self._classifier.loose_docs(place)),
                (DiscoverySource.ONLY_DOC, self._classifier.plans_in(place)),
            ):
                if len(candidates) > 1:
                    raise DiscoveryFailed("docs", list(map(str, candidates)))
                if candidates:
                    return (_found(candidates[0], source),)
        raise DiscoveryFailed("docs")


def _found(path: PurePath, source: DiscoverySource) -> DiscoveredPath:
    return DiscoveredPath(str(path), source)


def _at_most_one(paths: set[PurePath], item: str) -> PurePath | None:
    if len(paths) > 1:
        names = " and ".join(sorted(map(str, paths)))
        raise BadInput(f"Two paths name the {item}: {names}. Give one, with --repo or --docs.")
    return next(iter(paths), None)


class FolderClassifier:
    """Tells projects, docs folders and folders of several projects apart."""

    def __init__(self, folders: Folders, home: PurePath) -> None:
        self._folders = folders
        self._home = home

    def git_root(self, path: PurePath) -> PurePath | None:
        root, home = repo_root(self._folders, path), self._home
        # A home under git holds dotfiles. It is not the project of everything inside it.
        return None if root and path.is_relative_to(home) and self.contains_home(root) else root

    def contains_home(self, folder: PurePath) -> bool:
        """Return whether the folder is the home folder or holds it."""
        return self._home.is_relative_to(folder)

    def is_project(self, folder: PurePath) -> bool:
        listing = self._folders.list(folder)
        return not self.contains_home(folder) and (
            is_marked_project(listing.files + listing.folders)
            or has_source_folders(listing.folders)
            or ".helloloop" in listing.folders
        )

    def holds_projects(self, folder: PurePath) -> bool:
        """Return whether the folder holds projects, and is not one itself."""
        if self.is_project(folder):
            return False
        projects = len(self.projects_in(folder))
        has_docs = bool(self.loose_docs(folder) or self._named_docs_folders(folder))
        return self.contains_home(folder) or projects > 1 or (projects == 1 and has_docs)

    def is_docs_folder(self, folder: PurePath) -> bool:
        if folder.name.lower() in (*DOCS_FOLDER_NAMES, TASK_MASTER_FOLDER):
            return True
        has_plan = any(name.lower() in PLAN_FILES for name in self._visible_files(folder))
        return (
            (has_plan or bool(self.loose_docs(folder)))
            and not self._named_docs_folders(folder)
            and not (self.is_project(folder) or self.holds_projects(folder))
        )

    def projects_in(self, folder: PurePath) -> list[PurePath]:
        return [child for child in self._children(folder) if self.is_project(child)]

    def docs_folders_in(self, folder: PurePath) -> list[PurePath]:
        """Return the subfolders named like docs, or else those that hold mostly docs."""
        return self._named_docs_folders(folder) or [
            child
            for child in self._children(folder)
            if self.is_docs_folder(child) and self._mostly_docs(child)
        ]

    def loose_docs(self, folder: PurePath) -> list[PurePath]:
        names = self._visible_files(folder)
        return [folder / n for n in names if is_doc(n) and n.lower() not in NOT_A_TARGET]

    def plans_in(self, folder: PurePath) -> list[PurePath]:
        """Return the plans of other tools that are where those tools keep them."""
        return [folder / name for name in USUAL_PLANS if self._folders.is_file(folder / name)]

    def _mostly_docs(self, folder: PurePath) -> bool:
        return 2 * len(self.loose_docs(folder)) > len(self._visible_files(folder))

    def _visible_files(self, folder: PurePath) -> list[str]:
        return [name for name in self._folders.list(folder).files if not name.startswith(".")]

    def _named_docs_folders(self, folder: PurePath) -> list[PurePath]:
        return [c for c in self._children(folder) if c.name.lower() in DOCS_FOLDER_NAMES]

    def _children(self, folder: PurePath) -> list[PurePath]:
        names = self._folders.list(folder).folders
        return [folder / name for name in names if name[0] != "." and name not in SKIPPED_FOLDERS]
