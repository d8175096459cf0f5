"""A repo's `.helloloop/` folder on disk, and the repo's id.

A file whose name is nearly right, such as `backlog.yaml`, is refused and not passed over. Known
secrets are masked in all that linx adds to the folder.
"""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import attrs

from linx._util.json_data import Fields
from linx._util.paths import path_digest
from linx._util.timestamps import timestamp
from linx.adapters.git.branches import branches_in, record_at, state_dir_of
from linx.adapters.helloloop.backlog_file import BacklogFile
from linx.adapters.helloloop.verify_file import read_commands
from linx.adapters.masked import KEPT_WHOLE, masked_for_storage
from linx.adapters.system.config import (
    read_object,
    read_settings,
    render,
    replace_text,
    update_object,
)
from linx.adapters.system.files import (
    key_of,
    private_folder,
    read_bytes,
    read_text,
    write_atomically,
    writing,
)
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import PROJECT_KEYS, Policy, Project
from linx.domain.errors import BadInput
from linx.domain.loop.plan import SavedPlan
from linx.domain.masking import Secrets
from linx.ports.loop_files import LoopFiles
from linx.protocols.codec import from_json, to_json

T = TypeVar("T")

FOLDER = ".helloloop"
# By name, not `*`: the folder may hold files of the user's, above all with `--config-dir`.
_STATE_FILES = (
    ".gitignore",
    "backlog.json",
    "plan.json",
    "status.json",
    "STATE.md",
    "rebuild-manifest.json",
    "runs/",
    "run.lock",
    ".*.tmp",
)
# The keys of `status.json` that masking would break.
_READ_BACK = ("runDir", "taskId")
_START = "# linx keeps the lines from here"
_END = "# to here. Yours go below, such as !/backlog.json"
_BLOCK = re.compile(rf"{_START}.*?{re.escape(_END)}\r?\n?".encode(), re.S)

_SETTINGS_SUFFIX = r"\.(json[c5l]?|ya?ml|toml)(\.txt|\.json)?"
_STEMS = {
    "backlog.json": "backlogs?",
    "policy.json": "polic(y|ies)",
    "project.json": "projects?",
    "verify.yaml": "verify",
}


class HelloLoopFolders:
    """Opens the `.helloloop/` folder of any repo."""

    def __init__(self, linx_home: Path, secrets: Secrets) -> None:
        self._secrets = secrets
        self._drafts = linx_home / "loop" / "drafts"
        self._branches = branches_in(linx_home)
        self._name = FOLDER
        self._name_in: dict[str, str] = {}
        self._ids = linx_home / "loop" / "repo-ids"

    def of(self, repo: str) -> "HelloLoopFiles":
        if state_dir_of(self._branches, repo):
            # Runs on several branches must not share a folder that `--config-dir` names.
            record = record_at(self._branches, repo)
            user_folder = Path(record.project) if record else None
            return HelloLoopFiles(Path(repo), FOLDER, self.repo_id, self._secrets, user_folder)
        name = self._name_in.get(repo, self._name)
        return HelloLoopFiles(Path(repo), name, self.repo_id, self._secrets)

    def repo_id(self, repo: str) -> str:
        """Return the repo's id, which is made from its first path and then moves with it.

        Only a path that a repo has moved to or from has a file. That is in the linx home, so
        nothing in a repo can choose an id.
        """
        file = self._ids / path_digest(repo)
        return read_text(file).strip() if file.exists() else _id(repo, path_digest(repo))

    def assign_id(self, repo: str, id: str | None) -> None:
        """Give the repo at this path an id, or with None, one that was never used."""
        id = id or _id(repo, os.urandom(4).hex())
        write_atomically(private_folder(self._ids) / path_digest(repo), id + "\n")

    def move_to(self, folder: str, repo: str | None = None) -> None:
        name = os.path.expanduser(folder)
        if repo is None:
            self._name = name
        else:
            self._name_in[repo] = self._name_in[self.resolve(str(self._draft_of(repo)))] = name

    def draft(self, repo: str) -> str:
        return self.resolve(str(private_folder(self._draft_of(repo))))

    def is_folder(self, repo: str) -> bool:
        return os.path.isdir(repo)

    def resolve(self, repo: str) -> str:
        return os.path.realpath(os.path.expanduser(repo))

    def _draft_of(self, repo: str) -> Path:
        return self._drafts / key_of(repo) / Path(repo).name


class HelloLoopFiles:
    """One repo's `.helloloop/` folder. `ports.loop_files.LoopFiles` has the promises."""

    def __init__(
        self,
        repo: Path,
        name: str,
        id_of: Callable[[str], str],
        secrets: Secrets,
        user_folder: Path | None = None,
    ) -> None:
        """Open the folder `name` in `repo`. If that is a branch's, `user_folder` is the user's."""
        self._repo, self._id_of, self._secrets, self._user_folder = (
            repo,
            id_of,
            secrets,
            user_folder,
        )
        self._folder = Path(os.path.normpath(repo / name))
        if repo.is_relative_to(self._folder):
            raise BadInput(f"--config-dir {name} holds the repo itself. Name a folder of its own.")
        self._backlog = BacklogFile(self._folder / "backlog.json")

    @property
    def folder(self) -> str:
        return str(self._folder)

    @property
    def repo_id(self) -> str:
        return self._id_of(str(self._repo))

    @property
    def repo_exists(self) -> bool:
        return self._repo.exists()

    def init(self) -> list[str]:
        now = {"updatedAt": timestamp(datetime.now(UTC))}
        texts = {
            "backlog.json": render({"version": 1, "project": self._repo.name, **now, "tasks": []}),
            "policy.json": render(Policy().written() | now),
            "project.json": render(Project().written()),
            "status.json": render({"ok": True, "stage": "idle", "taskId": None, **now}),
            "STATE.md": "- No run yet",
        }
        missing = [name for name in (*texts, ".gitignore") if not (self._folder / name).exists()]
        for name in missing:
            _refuse_lookalike(self._folder / name)
        self._make(self._folder)
        for name in texts.keys() & missing:
            replace_text(self._folder / name, texts[name] + "\n")
        # Whoever asks for new settings files means to edit them, and then to commit them.
        _ignore_state(self._folder, [name for name in self._untouched() if name not in missing])
        return missing

    def backlog(self) -> Backlog:
        if not (backlog := self._backlog.read()):
            _refuse_lookalike(self._folder / "backlog.json")
        return backlog

    def edited(self) -> bool:
        return self._backlog.edited()

    def write_tasks(self, change: Callable[[Backlog], Backlog], *, project: str = "") -> None:
        def masked(written: Backlog) -> Backlog:
            return Backlog(self._masked(task, written) for task in change(written))

        self._make(self._folder)
        self._backlog.replace(masked, self._secrets.mask(project))

    def mark(self, task: Task, **facts: object) -> None:
        self._backlog.mark(masked_for_storage(self._secrets, task), facts)

    def policy(self) -> Policy:
        if (policy := self._read("policy.json", Policy.read)) == Policy():
            _refuse_lookalike(self._folder / "policy.json")
        return policy

    def project(self) -> Project:
        if (project := self._read("project.json", Project.read)).untouched:
            _refuse_lookalike(self._folder / "project.json")
        return project

    def update_project(self, **keys: object) -> None:
        project = self._read("project.json", lambda fields: fields.with_aliases(PROJECT_KEYS))
        text = render(project.updated(keys)) + "\n"
        replace_text(self._make(self._folder) / "project.json", text)
        _ignore_state(self._folder, self._untouched())

    def take_settings(self, other: LoopFiles) -> None:
        docs = self.project().required_docs
        # Read there first, so that an error names the file that the user wrote.
        other.policy(), other.project()
        for name in ("policy.json", "project.json"):
            if (source := Path(other.folder, name)).exists():
                with writing(target := self._make(self._folder) / name):
                    target.write_bytes(read_bytes(source))
            else:
                (self._folder / name).unlink(missing_ok=True)
        self.update_project(requiredDocs=list(docs))

    def default_checks(self) -> tuple[str, ...]:
        repos = filter(None, (self._user_folder, self._repo))
        folders = [each for repo in repos for each in _named_like(repo, r"\.helloagents?")]
        paths = [path for folder in folders for path in _named_like(folder, r"verify\.ya?ml")]
        commands = [command for path in paths for command in read_commands(path)]
        if not commands:
            wanted = paths[0] if paths else self._repo / ".helloagents" / "verify.yaml"
            for folder in (self._folder,) if paths else (*folders, self._folder):
                _refuse_lookalike(wanted, within=folder)
        return tuple(dict.fromkeys(commands))

    def saved_plan(self) -> SavedPlan | None:
        return self._read_generated("plan.json", SavedPlan)

    def save_plan(self, plan: SavedPlan) -> None:
        plan = masked_for_storage(self._secrets, plan)
        replace_text(self._make(self._folder) / "plan.json", render(to_json(plan)) + "\n")

    def status(self) -> Mapping[str, Any]:
        return self._read_generated("status.json", dict) or {}

    def write_status(self, status: Mapping[str, Any], state: str) -> None:
        masked = {k: v if k in _READ_BACK else self._secrets.mask_all(v) for k, v in status.items()}
        text = render({**self.status(), **masked}) + "\n"
        replace_text(self._make(self._folder) / "status.json", text, durable=False)
        replace_text(self._folder / "STATE.md", self._secrets.mask(state), durable=False)
        _ignore_state(self._folder, self._untouched())

    def last_ran_in(self, repo: str) -> bool:
        if not self._folder.is_relative_to(self._repo):
            return False
        runs = Path(repo, self._folder.relative_to(self._repo), "runs")
        return self.status().get("runDir") == str(runs)

    def record_move(self) -> None:
        if "runDir" in self.status():
            update_object(self._folder / "status.json", {"runDir": str(self._folder / "runs")})

    def log(self, folder: str, files: Mapping[str, str]) -> None:
        place = self._make(self._folder / "runs" / folder)
        for name, text in files.items():
            with writing(place / name), (place / name).open("ab") as file:
                file.write(self._secrets.mask(text).encode(errors="backslashreplace"))

    def _masked(self, task: Task, backlog: Backlog) -> Task:
        """Return the Task with its changed fields masked. What the user wrote stays as it is."""
        if task.id not in backlog:
            return masked_for_storage(self._secrets, task)
        if task == (written := backlog[task.id]):
            return task
        names = attrs.fields_dict(Task)
        same = {name for name in names if getattr(task, name) == getattr(written, name)}
        return self._secrets.mask_all(task, except_fields=KEPT_WHOLE | same)

    def _make(self, folder: Path) -> Path:
        """Make a folder to write in. If the loop's own was deleted, it comes back ignored."""
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        if not (self._folder / ".gitignore").exists():
            _ignore_state(self._folder, self._untouched())
        return folder

    def _untouched(self) -> list[str]:
        """Return the settings files that hold nothing but what linx wrote into them."""
        tests: dict[str, Callable[[Fields], bool]] = {
            "policy.json": lambda fields: Policy.read(fields) == Policy(),
            "project.json": lambda fields: Project.read(fields).untouched,
        }
        names = []
        for name, is_untouched in tests.items():
            # linx never writes a file that it would refuse, so that one is the user's.
            with contextlib.suppress(BadInput):
                if (self._folder / name).exists() and self._read(name, is_untouched):
                    names.append(name)
        return names

    def _read(self, name: str, read: Callable[[Fields], T]) -> T:
        return read_settings(self._folder / name, lambda keys: read(Fields(keys)))

    def _read_generated(self, name: str, cls: type[T]) -> T | None:
        """Read a file that linx writes again when it is needed. Return None if it is damaged."""
        try:
            return from_json(read_object(self._folder / name), cls)
        except (BadInput, KeyError, TypeError, ValueError):
            return None


def _id(repo: str, digits: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", Path(repo).name.lower()).strip("-")[:40] or "repo"
    return f"{name}-{digits[:8]}-"


def _ignore_state(folder: Path, also: Sequence[str]) -> None:
    """Have git ignore the state files in `folder`, and those that `also` names.

    The lines that were there are kept, after linx's own, so that they have the last word.
    """
    path = folder / ".gitignore"
    # Git does not follow such a link, and a cloned one must not choose a file for linx to write.
    is_link = path.is_symlink()
    found = read_bytes(path) if path.exists() and not is_link else b""
    block = "\n".join([_START, *(f"/{name}" for name in (*_STATE_FILES, *also)), _END, ""])
    wanted = block.encode() + _BLOCK.sub(b"", found.removeprefix(codecs.BOM_UTF8))
    if wanted != found.replace(b"\r\n", b"\n", block.count("\n")):
        with writing(path):
            if is_link:
                path.unlink()
            path.write_bytes(wanted)


def _named_like(folder: Path, pattern: str) -> list[Path]:
    """Return what a folder has under a name that matches, in any letter case."""
    _, folders, files = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(folders + files) if re.fullmatch(pattern, name, re.I)]


def _refuse_lookalike(wanted: Path, *, within: Path | None = None) -> None:
    """Raise if a file beside `wanted`, or `within` another folder, was meant to be it.

    Call it when `wanted` is missing or says nothing. Otherwise the other may be a source or a copy.
    """
    if wanted.name not in _STEMS:
        return
    if wanted.is_symlink() and not wanted.exists():
        raise BadInput(f"{wanted} is a link that leads nowhere. Repair or remove it.")
    for found in _named_like(within or wanted.parent, _STEMS[wanted.name] + _SETTINGS_SUFFIX):
        if found.is_file() and not (wanted.exists() and found.samefile(wanted)):
            form = "JSON" if wanted.suffix == ".json" else "`- command` lines"
            raise BadInput(f"{found} is not read. Save it as {form} in {wanted}, or remove it.")
