"""Running one parsed command: the App, signals, and errors as exit codes."""

import argparse
import asyncio
import contextlib
import importlib
import logging
import signal
import traceback
from collections.abc import Callable, Iterator

from linx.app import App, open_app
from linx.domain.errors import (
    AgentFailure,
    BadInput,
    FailureClass,
    LinxError,
    NobodyToAsk,
    NotSignedIn,
)
from linx.frontends.cli import output
from linx.frontends.text import mask_with, masked

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_interrupt_handlers: dict[int, list[Callable[[], bool]]] = {each: [] for each in _ENDING_SIGNALS}


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masked(super().format(record))


def run(args: argparse.Namespace) -> int:
    """Run the command's handler with an open App, and return the exit code."""
    # This handler prints what asyncio and other libraries log, such as a task's lost error.
    if logging.lastResort:
        logging.lastResort.setFormatter(_MaskingFormatter())
    return asyncio.run(_until_signalled(args))


def exit_code(error: BaseException) -> int:
    """Return 3 for a missing or refused login, 2 for bad or missing input, and else 1."""
    refused = isinstance(error, AgentFailure) and error.failure_class is FailureClass.AUTH
    if refused or isinstance(error, NotSignedIn):
        return 3
    return 2 if isinstance(error, BadInput | NobodyToAsk) else 1


@contextlib.contextmanager
def on_interrupt(handler: Callable[[], bool], number: int = signal.SIGINT) -> Iterator[None]:
    """Let `handler` take Ctrl+C or another signal. The command ends only if it returns False."""
    _interrupt_handlers[number].append(handler)
    try:
        yield
    finally:
        _interrupt_handlers[number].remove(handler)


async def _until_signalled(args: argparse.Namespace) -> int:
    """Run the command, and cancel it at SIGINT, SIGTERM or SIGHUP."""
    opened: list[App] = []
    loop, command = asyncio.get_running_loop(), asyncio.create_task(_with_app(args, opened.append))
    received: list[int] = []

    def stop(number: int) -> None:
        for app in opened:
            app.stop_waiting()
        if (handlers := _interrupt_handlers[number]) and handlers[-1]():
            return
        received.append(number)
        # A second signal must not cut short the saving and the ending of agents.
        if len(received) == 1:
            command.cancel()

    for number in _ENDING_SIGNALS:
        # Under `nohup`, a closed terminal is no reason to stop.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            loop.add_signal_handler(number, stop, number)
    await asyncio.wait([command])
    return 128 + received[0] if command.cancelled() else command.result()


async def _with_app(args: argparse.Namespace, on_open: Callable[[App], None]) -> int:
    module, _, function = args.run.partition(":")
    handler = getattr(importlib.import_module(module), function)
    app = None
    try:
        async with open_app(on_notice=output.warning) as app:
            mask_with(app.mask)
            on_open(app)
            code: int = await handler(app, args)
            return code
    except BrokenPipeError:
        raise
    except Exception as error:
        _report(error, app, args)
        return exit_code(error)


def _report(error: Exception, app: App | None, args: argparse.Namespace) -> None:
    """Print the error, and log it unless it is the user's to correct."""
    if args.debug:
        output.notice("".join(traceback.format_exception(error)).rstrip())
    message = " ".join([str(error), *getattr(error, "__notes__", ())])
    where = "Run it again with --debug for the details."
    if app is not None and not isinstance(error, BadInput | NotSignedIn):
        # A log that cannot be written must not hide the error that it was for.
        with contextlib.suppress(LinxError):
            where = f"The details are in {app.log(error)}."
    if not isinstance(error, LinxError):
        message = f"Unexpected {type(error).__name__}: {message}\n{where}"
    if branch := getattr(args, "branch", None):
        from linx.presentation.wording import Language, Translator

        message = Translator(Language.EN, branch).naming_branch(message)
    output.error(message)
