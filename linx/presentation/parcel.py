"""The lists that say where a run goes, what goes with it, and what stays on this machine."""

from collections.abc import Sequence

from linx.domain.loop.handover import Parcel
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import some


def parcel_lists(parcel: Parcel, words: Translator) -> dict[str, list[str]]:
    """Return the lines of each list, by the end of its label's key."""

    def listed(key: str, names: Sequence[str]) -> list[str]:
        return [words(f"parcel.{key}", names=some(names, words))] if names else []

    def said(key: str, applies: bool) -> list[str]:
        return [words(f"parcel.{key}", cluster=parcel.cluster)] if applies else []

    return {
        "cluster": [
            words("parcel.cluster", cluster=parcel.cluster, remote=parcel.remote),
            *listed("workers", parcel.workers),
            *listed("unfit", parcel.unfit_workers),
            *said("no_worker", parcel.workers == parcel.unfit_workers),
            words("parcel.jobs", jobs=parcel.options.jobs),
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
