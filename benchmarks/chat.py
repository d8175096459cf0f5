"""`linx chat`, beside a bare httpx script, `llm` and `aichat`."""

import functools
import shutil

from benchmarks.harness import ROOT, Figure, compare, main, measure, peer, sandbox
from tests.support.cli import KEY
from tests.support.raw_server import DONE, Answer, chunk, serving

# The number of chunks in the reply, and the most CPU that linx may take beside the baseline.
REPLIES = {"short chat": (20, 1.5), "50,000-chunk chat": (50_000, 0.75)}
MEMORY_LIMIT = 60


def run():
    with sandbox(from_wheel=True) as cli, serving() as server:
        cli.connect(server)

        def job(*argv):
            return functools.partial(measure, argv, env=cli.env, cwd=cli.cwd)

        url = f"{server.url}/v1"
        jobs = {
            "linx": job(cli.bin / "linx", "chat", "Hi"),
            **{name: job(*argv) for name, argv in _peers(cli, url)},
        }
        bare = job(cli.bin / "python", ROOT / "benchmarks" / "bare_chat.py", url)
        for work, (chunks, limit) in REPLIES.items():
            server.answer(_reply(chunks))
            baseline, *costs = compare(bare, *jobs.values(), rounds=15 if chunks < 1000 else 5)
            for name, cost in zip(jobs, costs, strict=True):
                ours = name == "linx"
                label = f"{work}: {name}"
                yield _ratio(label, cost, baseline, limit=limit if ours else None)
                yield Figure(f"{label}, memory", cost.memory, "MiB", MEMORY_LIMIT if ours else None)


def _ratio(work, cost, baseline, *, limit):
    note = f"CPU {cost.cpu * 1000:.0f} ms; bare httpx {baseline.cpu * 1000:.0f} ms"
    return Figure(work, cost.cpu / baseline.cpu, limit=limit, note=note)


def _reply(chunks):
    """Each event is an HTTP chunk of its own, as real servers send them."""
    word, *ending = (
        b"%x\r\n%b\r\n" % (len(data), data)
        for data in (chunk(content="word "), chunk("stop"), DONE, b"")
    )
    headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
    return Answer((*[word] * chunks, *ending), headers=headers)


def _peers(cli, url):
    """Each peer that is installed, set up in the sandbox for the same server."""
    folder = cli.user_home
    if llm := peer("llm") or shutil.which("llm"):
        cli.env["LLM_USER_PATH"] = str(folder)
        model = f"- {{model_id: m, model_name: m, api_base: '{url}'}}"
        (folder / "extra-openai-models.yaml").write_text(model)
        # The script names its Python by a path, which is wrong once the checkout has moved.
        command = (llm.with_name("python"), llm) if peer("llm") else (llm,)
        yield "llm", (*command, "-m", "m", "Hi")
    if aichat := peer("aichat") or shutil.which("aichat"):
        cli.env["AICHAT_CONFIG_DIR"] = str(folder)
        client = f"{{type: openai-compatible, name: gw, api_base: '{url}', api_key: {KEY}}}"
        (folder / "config.yaml").write_text(f"model: gw:m\nclients: [{client}]\n")
        yield "aichat", (aichat, "Hi")


if __name__ == "__main__":
    main(run)
