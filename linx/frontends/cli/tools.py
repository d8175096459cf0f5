"""`linx doctor` and `linx completion`."""

import argparse
from collections.abc import Sequence

from linx.client import Client
from linx.domain.codec import to_json
from linx.frontends.cli import output
from linx.frontends.text import one_line
from linx.services.diagnosis import Diagnosis


async def doctor(client: Client, args: argparse.Namespace) -> int:
    return show_findings(await client.doctor(), as_json=args.json)


def show_findings(findings: Sequence[Diagnosis], *, as_json: bool) -> int:
    healthy = all(finding.ok for finding in findings)
    if as_json:
        output.document({"ok": healthy, "checks": [to_json(finding) for finding in findings]})
    else:
        for finding in findings:
            output.write(*(("OK   ", "green") if finding.ok else ("FAIL ", "red")))
            output.line(one_line(f"{finding.name}: {finding.detail}"))
    return 0 if healthy else 1


async def completion(client: Client, args: argparse.Namespace) -> int:
    import shtab

    from linx.frontends.cli import parser
    from linx.frontends.cli.grammar import loop

    grammar = parser.parser() if args.program == "linx" else loop.parser()
    output.line(shtab.complete(grammar, args.shell))
    return 0
