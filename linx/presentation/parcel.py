"""The lists that say where a run goes, what goes with it, and what stays on this machine."""

from collections.abc import Sequence

import attrs

from linx.domain.loop.handover import Parcel
from linx.domain.loop.plan import Plan
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import short_list


def parcel_lists(parcel: Parcel, translator: Translator) -> dict[str, list[str]]:
    """Return the lines of each list, by the end of its label's key."""

    def listed(key: str, names: Sequence[str]) -> list[str]:
        return [translator(f"parcel.{key}", names=short_list(names, translator))] if names else []

    def said(key: str, applies: bool) -> list[str]:
        return [translator(f"parcel.{key}", cluster=parcel.cluster)] if applies else []

    return {
        "cluster": [
            translator("parcel.cluster", cluster=parcel.cluster, remote=parcel.remote),
            *listed("workers", parcel.workers),
            *listed("unfit", parcel.unfit_workers),
            *said("no_worker", parcel.workers == parcel.unfit_workers),
            translator("parcel.jobs", jobs=parcel.options.jobs),
            translator(
                "parcel.setup" if parcel.setup else "parcel.own_setup", command=parcel.setup
            ),
        ],
        "leaves": [
            translator("parcel.files", count=parcel.files),
            *listed("uncommitted", parcel.uncommitted),
            *listed("not_secret", parcel.not_secret),
            *listed("docs", parcel.docs),
            *said("history", parcel.history),
            translator("parcel.terms"),
            translator("parcel.readers"),
        ],
        "stays": [
            translator("parcel.never"),
            *listed("secrets", parcel.secrets_files),
            *said("shallow", parcel.shallow),
            *listed("secret_history", parcel.secrets_in_history),
            *listed("left_out", parcel.left_out),
        ],
    }


def handoff_sheet(plan: Plan, parcel: Parcel, translator: Translator) -> str:
    """Format what `/handoff` would send, and on what terms the agent goes on."""
    # The usual line about secrets files names an option that only the loop has.
    lists = parcel_lists(attrs.evolve(parcel, secrets_files=()), translator)
    agent = f"{plan.engine} ({plan.model})" if plan.model else plan.engine
    lists["cluster"][-1] = translator("away.work", agent=agent)
    if plan.gate.commands:
        lists["cluster"].append(translator("away.gate", commands="; ".join(plan.gate.commands)))
    if parcel.setup:
        lists["cluster"].append(translator("away.setup", command=parcel.setup))
    lists["leaves"][lists["leaves"].index(translator("parcel.terms"))] = translator(
        "away.conversation"
    )
    if parcel.secrets_files:
        lists["stays"].append(
            translator("away.secrets", names=short_list(parcel.secrets_files, translator))
        )
    lists["stays"].append(translator("away.settings"))
    lines = []
    for key, items in lists.items():
        lines.append(translator("row", label=translator(f"label.{key}"), text="").rstrip())
        # Indented, so that a file's name or a command cannot pass for a line of the sheet.
        lines += ["  - " + "\n    ".join(item.splitlines()) for item in items]
    return "\n".join(lines)
