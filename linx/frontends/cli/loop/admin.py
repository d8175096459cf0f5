"""The commands around a run: `init`, `doctor`, `restore`, `install` and `uninstall`.

`resume-host` is here too, for those who come from HelloLoop 0.11.
"""

from argparse import Namespace
from typing import TYPE_CHECKING

from linx.domain.delivery.result import RunState
from linx.domain.loop.discovery import DiscoveryFailed
from linx.frontends.cli import output
from linx.frontends.cli.installation import show_findings
from linx.frontends.cli.loop.arguments import command_of, engine_of, repo_of, rows, translator_for
from linx.ports.hosts import HOSTS
from linx.presentation.wording.sentences import counts
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App


async def init(app: "App", args: Namespace) -> int:
    translator, repo = translator_for(args), repo_of(app, args, may_be_new=True)
    added, folder = app.loop.init(repo), app.loop.files(repo).folder
    key = "init.added" if added else "init.complete"
    output.line(translator(key, folder=folder, names=", ".join(added)))
    return 0


async def resume_host(app: "App", args: Namespace) -> int:
    """Print what a host's agent needs to pick a repo's loop up again. This starts nothing."""
    translator, status = translator_for(args), await app.loop.status(repo_of(app, args))
    state = "finished" if status.state is RunState.FINISHED else "unfinished"
    key = "resume.running" if status.holder or status.cluster else f"resume.{state}"
    advice = translator(key, repo=status.repo, command=command_of(args))
    prompt = f"{advice}\n{rows(translator, ('tasks', counts(status.summary, translator)))}"
    if args.json:
        output.document({"prompt": prompt, "status": to_json(status)})
    else:
        output.line(prompt)
    return 0


async def doctor(app: "App", args: Namespace) -> int:
    try:
        repo = repo_of(app, args)
    except DiscoveryFailed:
        repo = None
        output.notice(
            "There is no repo here, so no repo's files are checked. Name one with --repo."
        )
    findings = await app.loop.setup.doctor.examine(
        repo,
        engine=engine_of(app, args),
        homes=_homes(args, usual=None),
        test_mail=translator_for(args).language if args.test_mail else None,
        test_notify=translator_for(args).language if args.test_notify else None,
    )
    return show_findings(findings, as_json=args.json)


async def restore(app: "App", args: Namespace) -> int:
    translator, repo = translator_for(args), repo_of(app, args)
    replaced = await app.loop.restore(repo)
    output.line(translator("restored", repo=repo))
    if replaced and replaced.entries:
        output.line(translator("restored.replaced", folder=replaced.folder))
    return 0


async def install(app: "App", args: Namespace) -> int:
    translator = translator_for(args)
    for change in app.loop.setup.hosts.install(_homes(args, usual="codex"), force=args.force):
        output.line(translator("host.installed", host=change.host, folder=change.folder))
    return 0


async def uninstall(app: "App", args: Namespace) -> int:
    translator = translator_for(args)
    for change in app.loop.setup.hosts.uninstall(_homes(args, usual="codex")):
        key = "host.removed" if change.changed else "host.absent"
        output.line(translator(key, host=change.host, folder=change.folder))
    return 0


def _homes(args: Namespace, *, usual: str | None) -> dict[str, str | None]:
    """Return the hosts to act on, each with the home folder that was given for it.

    They are those that `--host` names, else those whose home is given, else the usual one.
    """
    homes = {host: getattr(args, f"{host}_home") for host in HOSTS}
    named = HOSTS if args.host == "all" else [args.host] if args.host else []
    chosen = named or [host for host in HOSTS if homes[host]] or [usual]
    return {host: homes[host] for host in HOSTS if host in chosen}
