"""The lists that say where a run goes, what goes with it, and what stays on this machine."""

from collections.abc import Sequence

import attrs

from linx.domain.loop.handover import Parcel
from linx.domain.loop.plan import Plan
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import short_list


def parcel_lists(parcel: Parcel, words: Translator) -> dict[str, list[str]]:
    """Return the lines of each list, by the end of its label's key."""

    def listed(key: str, names: Sequence[str]) -> list[str]:
        return [words(f"parcel.{key}", names=short_list(names, words))] if names else []

    def said(key: str, applies: bool) -> list[str]:
        return [words(f"parcel.{key}", cluster=parcel.cluster)] if applies else []

    return {
        "cluster": [
            words("parcel.cluster", cluster=parcel.cluster, remote=parcel.remote),
            *listed("workers", parcel.workers),
            *listed("unfit", parcel.unfit_workers),
            *said("no_worker", parcel.workers == parcel.unfit_workers),
            words("parcel.jobs", jobs=parcel.options.jobs),
            words("parcel.setup" if parcel.setup else "parcel.own_setup", command=parcel.setup),
        ],
        "leaves": [
            words("parcel.files", count=parcel.files),
            *listed("uncommitted", parcel.uncommitted),
            *listed("not_secret", parcel.not_secret),
            *listed("docs", parcel.docs),
            *said("history", parcel.history),
            words("parcel.terms"),
            words("parcel.readers"),
        ],
        "stays": [
            words("parcel.never"),
            *listed("secrets", parcel.secrets_files),
            *said("shallow", parcel.shallow),
            *listed("secret_history", parcel.secrets_in_history),
            *listed("left_out", parcel.left_out),
        ],
    }


def handoff_sheet(plan: Plan, parcel: Parcel, words: Translator) -> str:
    """Format what `/handoff` would send, and on what terms the agent goes on."""
    # The usual line about secrets files names an option that only the loop has.
    lists = parcel_lists(attrs.evolve(parcel, secrets_files=()), words)
    agent = f"{plan.engine} ({plan.model})" if plan.model else plan.engine
    lists["cluster"][-1] = words("away.work", agent=agent)
    if plan.gate.commands:
        lists["cluster"].append(words("away.gate", commands="; ".join(plan.gate.commands)))
    if parcel.setup:
        lists["cluster"].append(words("away.setup", command=parcel.setup))
    lists["leaves"][lists["leaves"].index(words("parcel.terms"))] = words("away.conversation")
    if parcel.secrets_files:
        lists["stays"].append(words("away.secrets", names=short_list(parcel.secrets_files, words)))
    lists["stays"].append(words("away.settings"))
    lines = []
    for key, items in lists.items():
        lines.append(words("row", label=words(f"label.{key}"), text="").rstrip())
        # Indented, so that a file's name or a command cannot pass for a line of the sheet.
        lines += ["  - " + "\n    ".join(item.splitlines()) for item in items]
    return "\n".join(lines)
