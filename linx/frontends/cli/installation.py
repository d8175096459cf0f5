"""`linx doctor` and `linx completion`."""

import argparse
from collections.abc import Iterator, Sequence

from linx.app import App
from linx.domain.diagnosis import Diagnosis
from linx.frontends.cli import output
from linx.frontends.text import one_line
from linx.protocols.codec import to_json


async def doctor(app: App, args: argparse.Namespace) -> int:
    findings = await app.doctor(test_notify=args.test_notify, restore=args.restore)
    return show_findings(findings, as_json=args.json)


def show_findings(findings: Sequence[Diagnosis], *, as_json: bool) -> int:
    """Print a doctor's findings, and return 1 if any failed."""
    healthy = all(finding.ok for finding in findings)
    if as_json:
        output.document({"ok": healthy, "checks": [to_json(finding) for finding in findings]})
    else:
        for finding in findings:
            output.write(*(("OK   ", "green") if finding.ok else ("FAIL ", "red")))
            output.line(one_line(f"{finding.name}: {finding.detail}"))
    return 0 if healthy else 1


async def completion(app: App, args: argparse.Namespace) -> int:
    """Print a shell's completion script, made from the parser."""
    import shtab

    from linx.frontends.cli import parser
    from linx.frontends.cli.grammar import loop
    from linx.protocols.backends import BUILT_IN_BACKENDS

    grammar = parser.parser() if args.program == "linx" else loop.parser()
    paths = {"DIR": shtab.DIRECTORY, **dict.fromkeys(("FILE", "PATH", "WORD"), shtab.FILE)}
    for argument in list(_arguments(grammar)):
        if argument.metavar in paths:
            vars(argument)["complete"] = paths[argument.metavar]
        elif {"--backend", "--engine"} & {*argument.option_strings}:
            argument.choices = list(BUILT_IN_BACKENDS)
        elif isinstance(argument, argparse._SubParsersAction) and "analyze" in argument.choices:
            # An engine may stand where the loop's default command is left out.
            default = [argument.choices["analyze"]]
            for engine in BUILT_IN_BACKENDS:
                argument.add_parser(engine, help="an engine", parents=default, add_help=False)
    output.line(shtab.complete(grammar, args.shell))
    return 0


def _arguments(grammar: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    """Yield the arguments of every command, at any depth."""
    for argument in grammar._actions:
        yield argument
        for command in argument.choices.values() if isinstance(argument.choices, dict) else ():
            yield from _arguments(command)
