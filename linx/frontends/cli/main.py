"""The entry points of `linx` and `helloloop`. Little is imported until the arguments are parsed."""

import sys


def main() -> int:
    return _process("linx")


def helloloop() -> int:
    return _process("helloloop")


def _process(program: str) -> int:
    """Run the command as all that this process does, and have the process end quickly after it.

    Python's last step, taking every module apart, would be a twentieth of a short command. It is
    left out. Threads are still joined and exit handlers run: the first one registered runs last.
    """
    import atexit
    import os

    code = None

    @atexit.register
    def leave() -> None:
        if code is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(code)

    code = _command(program)
    return code


def _command(program: str) -> int:
    """Parse the command line, run the command, and return its exit code."""
    import gc
    import io
    import os

    from linx.frontends.cli.parser import parse

    # Start-up makes many objects and no garbage, so looking for it that often is wasted time.
    gc.set_threshold(100_000)
    # httpx would load its own command line, with three more libraries, if they are installed.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        args = parse(sys.argv[1:], program)
        from linx.frontends.cli import lazy_attrs

        lazy_attrs.install()
        from linx.frontends.cli.running import run

        # What is loaded by now lasts, and need not count towards the first search for garbage.
        gc.freeze()
        return run(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Otherwise Python's own last flush would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1
    finally:
        gc.freeze()
