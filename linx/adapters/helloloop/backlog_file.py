"""`backlog.json`, which a run writes twice for every Task while people edit it too."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from linx._util.json_data import Fields, KeyAliases
from linx._util.timestamps import timestamp
from linx.adapters.system.config import parse_settings, render, replace_text
from linx.adapters.system.files import decode, read_bytes
from linx.domain.delivery.backlog import MAX_TASKS, Backlog
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import GATE_KEYS
from linx.protocols.task_entries import read_task, task_entry

_TASKS_HERE = "\0tasks"
_VOCABULARY = KeyAliases(tasks=())
# What HelloLoop writes beside `tasks`.
_HEAD = ("version", "project", "updatedAt", "workflow", "docAnalysis")


class BacklogFile:
    """Reads and writes `backlog.json`, keeping all that linx does not know in it.

    It parses only what someone else wrote, and renders only the entries that changed. That keeps a
    Task cheap in a large backlog.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes: bytes | None = None
        self._head: dict[str, Any] = {}
        self._entries: dict[str, Mapping[str, Any]] = {}
        self._tasks: dict[str, Task] = {}
        self._rendered: dict[str, str] = {}
        self._unread = True

    def read(self) -> Backlog:
        self._load()
        self._unread = False
        return Backlog(self._tasks.values())

    def edited(self) -> bool:
        return self._unread or self._on_disk() != self._bytes

    def replace(self, change: Callable[[Backlog], Backlog], project: str) -> None:
        self._load()
        tasks = {task.id: task for task in change(Backlog(self._tasks.values()))}
        self._entries = {
            id: self._entries[id]
            if task == self._tasks.get(id)
            else task_entry(task, self._entries.get(id))
            for id, task in tasks.items()
        }
        self._tasks, self._rendered, self._unread = tasks, {}, True
        name = project or self._head.get("project") or self._path.parents[1].name
        self._head = {"version": 1} | self._head | {"project": name}
        self._write()

    def mark(self, task: Task, facts: Mapping[str, object]) -> None:
        self._load()
        if (written := self._tasks.get(task.id)) is None:
            return
        marked = attrs.evolve(written, status=task.status, last_failure=task.last_failure)
        self._tasks[task.id] = marked
        self._entries[task.id] = task_entry(marked, self._entries[task.id]) | dict(facts)
        self._rendered.pop(task.id, None)
        self._write()

    def _on_disk(self) -> bytes:
        return read_bytes(self._path) if self._path.exists() else b""

    def _load(self) -> None:
        if (data := self._on_disk()) == self._bytes:
            return
        text = decode(data, self._path)
        head, entries, tasks = parse_settings(text, self._path, _parse, list_as="tasks")
        self._tasks, self._entries = tasks, dict(zip(tasks, entries, strict=True))
        self._bytes, self._head, self._rendered, self._unread = data, head, {}, True

    def _write(self) -> None:
        for id in self._entries.keys() - self._rendered.keys():
            self._rendered[id] = "\n    " + render(self._entries[id]).replace("\n", "\n    ")
        entries = ",".join(map(self._rendered.__getitem__, self._entries))
        head = self._head | {"updatedAt": timestamp(datetime.now(UTC)), "tasks": _TASKS_HERE}
        tasks = f"[{entries}\n  ]" if entries else "[]"
        text = render(head).replace(f'"tasks": {render(_TASKS_HERE)}', f'"tasks": {tasks}') + "\n"
        # If the write fails, what is held here is not what the file says.
        self._bytes = None
        replace_text(self._path, text)
        self._bytes = text.encode(errors="backslashreplace")


def _parse(data: dict[str, Any]) -> tuple[dict[str, Any], list[Mapping[str, Any]], dict[str, Task]]:
    """Return a backlog's other keys, its entries as they are written, and its Tasks by id."""
    top = Fields(data).with_aliases(_VOCABULARY)
    top.refuse(GATE_KEYS, "Move it to gate in project.json, or to the verify of a Task.")
    lists = (data[name] for name in top.spellings("tasks"))
    if sum(len(each) for each in lists if isinstance(each, list)) > MAX_TASKS:
        raise top.error("tasks", f"may hold at most {MAX_TASKS:,} Tasks", "Split the backlog.")
    entries, tasks = top.children("tasks"), {}
    for entry in entries:
        task = read_task(entry)
        if task.id in tasks:
            remedy = f"Duplicate Task id: {task.id}. Give each Task its own id."
            raise entry.error("id", "was used before", remedy)
        tasks[task.id] = task
    if not tasks:
        _refuse_other_work(top)
    return top.updated({"tasks": _TASKS_HERE}), [entry.data for entry in entries], tasks


def _refuse_other_work(top: Fields) -> None:
    """Raise if a file with no Tasks has work in another form, which is not the same as none."""
    for key, value in top.without(*_HEAD, "tasks").data.items():
        holds_objects = isinstance(value, list) and any(isinstance(each, dict) for each in value)
        is_tag = isinstance(value, dict) and value.get("tasks")
        unexplained = not top.has("tasks") and (key == "id" or isinstance(value, list | dict))
        if value and (holds_objects or is_tag or unexplained):
            remedy = (
                'List the work as {"tasks": [{"id": …}]}. '
                "Keep another tool's plan elsewhere, and name it with --docs."
            )
            raise top.error((key,), "is not read, and there are no tasks", remedy)
