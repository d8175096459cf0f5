"""A large Pod and a long Session, each beside a small one."""

import asyncio
import functools
import statistics
import time
from datetime import UTC, datetime, timedelta

import linx
from benchmarks.harness import Figure, compare, main, measure, sandbox
from linx._util.timestamps import file_stamp
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.thread import Author, Message, Role
from linx.services.session.writer import thread_of
from tests.support.fake_sessions import configured_agent
from tests.support.raw_server import DONE, Answer, chunk, serving

THREADS, MESSAGES_EACH, TURNS = 10_000, 20, 2_000
# Enough that both Pods fill the same lists.
FEW_THREADS = 50
WORDS = [
    "the",
    "build",
    "fails",
    "on",
    "the",
    "checkout",
    "test",
    "帮我总结一下今天的工作",
    "please",
    "look",
    "again",
]
COMMANDS = {
    "chat --continue": (["chat", "--continue", "Hi"], b""),
    "the resume list": (["--resume"], b"\n"),
    "/threads TEXT": ([], "/threads checkout 总结\n".encode()),
}


def run():
    with sandbox(from_wheel=True) as small, sandbox(from_wheel=True) as large, serving() as server:
        server.answer(Answer((chunk(content="ok"), chunk("stop"), DONE)))
        for cli, threads in ((small, FEW_THREADS), (large, THREADS)):
            cli.connect(server)
            asyncio.run(_fill(cli, threads))
        for work, (words, typed) in COMMANDS.items():
            few, many = compare(*(_job(cli, words, typed) for cli in (small, large)))
            note = f"wall {many.wall * 1000:.0f} ms; {FEW_THREADS} Threads {few.wall * 1000:.0f} ms"
            yield Figure(f"{work}, 10,000 Threads", many.wall / few.wall, limit=1.3, note=note)
        for backend in ("fake", "linx"):
            yield _long_session(backend, small)


def _job(cli, words, typed):
    return functools.partial(
        measure, [cli.bin / "linx", *words], env=cli.env, cwd=cli.cwd, input=typed
    )


async def _fill(cli, threads):
    store, start = SqliteStore(cli.home / "pod.sqlite"), datetime(2025, 1, 1, tzinfo=UTC)
    journals = cli.home / "agent" / "sessions"
    journals.mkdir(parents=True)
    async with store.transaction():
        for number in range(threads):
            id, created = f"thread-{number:05d}", start + timedelta(minutes=number)
            record = SessionRecord(
                id=id,
                thread_id=id,
                created=created,
                workspace=str(cli.cwd),
                title=f"Thread {number}",
                status=SessionStatus.COMPLETED,
            )
            messages = (_message(record, place) for place in range(MESSAGES_EACH))
            await store.put(thread_of(record), record, *messages)
            # The resume list looks through this folder for archives that the Pod lacks.
            (journals / f"{file_stamp(created)}_{id}.jsonl").touch()
    await store.close()


def _message(record, place):
    role, author = (Role.ASSISTANT, Author.AGENT) if place % 2 else (Role.USER, Author.USER)
    return Message(
        id=f"{record.id}-{place}",
        created=record.created + timedelta(seconds=place),
        thread_id=record.id,
        role=role,
        author=author,
        text=" ".join([*WORDS[place % 4 :], record.id] * 3),
    )


def _long_session(backend, cli):
    """CPU of this process alone. The agent and the model server are in others, or in a thread."""
    configured_agent(cli)
    costs = asyncio.run(_turn_costs(backend, cli))
    early, late = statistics.median(costs[5:15]), statistics.median(costs[-10:])
    name = "the built-in agent" if backend == "linx" else "a backend"
    note = f"CPU {late * 1000:.2f} ms; turn 10 {early * 1000:.2f} ms"
    return Figure(f"turn 2,000 with {name}", late / early, limit=1.5, note=note)


async def _turn_costs(backend, cli):
    costs = []
    async with linx.open(env=cli.env) as client, client.session(backend, cwd=cli.cwd) as session:
        for number in range(TURNS):
            before = time.thread_time()
            await session.prompt(f"Message {number}")
            costs.append(time.thread_time() - before)
    return costs


if __name__ == "__main__":
    main(run)
