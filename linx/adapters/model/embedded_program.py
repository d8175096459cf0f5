"""The embedded model's process: a line of messages comes in, and lines of JSON reports go out."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

REPLY_TOKENS = 2048
_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja"]

_Report = Callable[..., None]


class _Failure(Exception):
    def __init__(self, kind: str, cause: object) -> None:
        self.report = {kind: str(cause)[:2000]}


def _reporter() -> _Report:
    """Return the function that writes a report.

    stdout is moved aside, so that no library's printing is taken for one.
    """
    out, lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)

    def report(**fields: object) -> None:
        with lock:
            try:
                print(json.dumps(fields), file=out, flush=True)
            except BrokenPipeError:
                # linx was killed. A plain exit would wait for the download's threads.
                os._exit(1)

    return report


def _folder(model: str, report: _Report) -> Path:
    path = Path(os.path.expanduser(model))
    if os.path.isdir(path):
        return path.resolve()
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model):
        raise _Failure("missing", "it is neither a folder nor OWNER/NAME")

    from huggingface_hub import constants, errors, snapshot_download

    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(model, allow_patterns=_FILES, local_files_only=True))
        if any(cached.glob("*.safetensors")):
            return cached
    report(progress=f"Downloading {model}")
    try:
        _keep_only_proxy_for(constants.ENDPOINT)
        return Path(snapshot_download(model, allow_patterns=_FILES, tqdm_class=_bar(model, report)))
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise _Failure("missing", "Hugging Face has no such repo that is open to you") from error
    except Exception as error:
        raise _Failure("download", error.__cause__ or error) from error


def _keep_only_proxy_for(url: str) -> None:
    """Leave the hub's clients one proxy variable, since they fail on any that they cannot read."""
    from linx.adapters.system.network import proxy_for

    proxy = proxy_for(url)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update({"all_proxy": proxy.url} if proxy else {"no_proxy": "*"})


def _bar(model: str, report: _Report) -> Any:
    """A progress bar that reports and never draws. The hub makes several, for the same bytes."""
    from tqdm import tqdm

    percent, due = 0, 0.0

    def display(bar: Any, *_: object, **__: object) -> None:
        nonlocal percent, due
        # The total grows as files are found, and means little until the weights are among them.
        if bar.unit != "B" or (bar.total or 0) < 20e6:
            return
        now = int(100 * bar.n / bar.total)
        if now > percent and (now == 100 or time.monotonic() >= due):
            percent, due = now, time.monotonic() + 0.5
            report(progress=f"Downloading {model}: {now}% of {bar.total / 1e6:.0f} MB")

    return type("Bar", (tqdm,), {"display": display})


def _load(model: str, report: _Report) -> Any:
    from mistralrs import Runner, Which

    folder = _folder(model, report)
    if not (folder / "config.json").is_file() or not any(folder.glob("*.safetensors")):
        raise _Failure("missing", "it holds no config.json and *.safetensors")
    report(progress=f"Loading {model}")
    return Runner(which=Which.Plain(model_id=str(folder)), token_source="none")


def _answer(runner: Any, messages: list[dict[str, str]], report: _Report) -> None:
    from mistralrs import ChatCompletionRequest

    request = ChatCompletionRequest(
        model="default",
        messages=messages,
        stream=True,
        max_tokens=REPLY_TOKENS,
        # Left to pick the likeliest word, a small model soon says one sentence for ever.
        temperature=0.2,
        top_p=0.9,
        repetition_penalty=1.1,
    )
    for chunk in runner.send_chat_completion_request(request):
        choice, usage = chunk.choices[0], chunk.usage
        if choice.delta.reasoning_content:
            report(thought=choice.delta.reasoning_content)
        if choice.delta.content:
            report(text=choice.delta.content)
        if choice.finish_reason in ("stop", "length"):
            tokens = [usage.prompt_tokens, usage.completion_tokens] if usage else [0, 0]
            return report(finished=choice.finish_reason, usage=tokens)
    raise _Failure("failed", "its reply broke off")


def main(model: str) -> None:
    report = _reporter()
    try:
        runner = _load(model, report)
        for line in sys.stdin:
            try:
                _answer(runner, json.loads(line), report)
            except ValueError as error:
                if not re.search(r"too long|longer than|greater than|exceeds", str(error)):
                    raise
                report(overflow=str(error))
    except _Failure as failure:
        report(**failure.report)
    except Exception as error:
        report(**_Failure("failed", error).report)


if __name__ == "__main__":
    main(sys.argv[1])
