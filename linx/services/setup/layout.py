"""Telling projects, workspaces and docs folders apart."""

from pathlib import PurePath

from linx.domain.loop.discovery import (
    DOCS_FOLDER_NAMES,
    NOT_A_TARGET,
    has_source_folders,
    is_marked_project,
)
from linx.domain.loop.docs import is_doc
from linx.ports.folders import Folders


class FolderClassifier:
    def __init__(self, folders: Folders, home: PurePath) -> None:
        self._folders = folders
        self._home = home

    def git_root(self, path: PurePath) -> PurePath | None:
        for folder in (path, *path.parents):
            # A home under git holds dotfiles. It is not the project of everything inside it.
            if folder == self._home:
                break
            if self._folders.is_folder(folder / ".git") or self._folders.is_file(folder / ".git"):
                return folder
        return None

    def is_too_wide(self, folder: PurePath) -> bool:
        """Whether it is the home folder or holds it."""
        return self._home.is_relative_to(folder)

    def is_project(self, folder: PurePath) -> bool:
        listing = self._folders.list(folder)
        return not self.is_too_wide(folder) and (
            is_marked_project(listing.files + listing.folders)
            or has_source_folders(listing.folders)
            or ".helloloop" in listing.folders
        )

    def is_workspace(self, folder: PurePath) -> bool:
        if self.is_project(folder):
            return False
        projects = len(self.projects_in(folder))
        has_docs = bool(self.loose_docs(folder) or self._named_docs_folders(folder))
        return self.is_too_wide(folder) or projects > 1 or (projects == 1 and has_docs)

    def is_docs_folder(self, folder: PurePath) -> bool:
        if folder.name.lower() in DOCS_FOLDER_NAMES:
            return True
        return (
            bool(self.loose_docs(folder))
            and not self._named_docs_folders(folder)
            and not (self.is_project(folder) or self.is_workspace(folder))
        )

    def projects_in(self, folder: PurePath) -> list[PurePath]:
        return [child for child in self._children(folder) if self.is_project(child)]

    def docs_folders_in(self, folder: PurePath) -> list[PurePath]:
        """Those named so; failing any, those that hold mostly docs."""
        return self._named_docs_folders(folder) or [
            child
            for child in self._children(folder)
            if self.is_docs_folder(child) and self._mostly_docs(child)
        ]

    def loose_docs(self, folder: PurePath) -> list[PurePath]:
        names = self._visible_files(folder)
        return [folder / n for n in names if is_doc(n) and n.lower() not in NOT_A_TARGET]

    def _mostly_docs(self, folder: PurePath) -> bool:
        return 2 * len(self.loose_docs(folder)) > len(self._visible_files(folder))

    def _visible_files(self, folder: PurePath) -> list[str]:
        return [name for name in self._folders.list(folder).files if not name.startswith(".")]

    def _named_docs_folders(self, folder: PurePath) -> list[PurePath]:
        return [c for c in self._children(folder) if c.name.lower() in DOCS_FOLDER_NAMES]

    def _children(self, folder: PurePath) -> list[PurePath]:
        names = self._folders.list(folder).folders
        return [folder / name for name in names if name[0] != "." and name != "node_modules"]
