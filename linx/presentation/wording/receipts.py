"""What a person is told after a steer, a retry, a skip or an undo."""

from linx.domain.delivery.steering import Outlook, Receipt, TaskAction
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import some, why_not


def what_next(receipt: Receipt, words: Translator, command: str) -> list[str]:
    """Return the sentences: first what was done, and then what will happen."""
    done = "undo.taken_back" if receipt.action is TaskAction.UNDO else f"{receipt.action}.done"
    docs = ", ".join(receipt.docs) or "-"
    said = [
        words(done, task=f"[{receipt.task_id}] {receipt.title}"),
        words(f"outlook.{receipt.next}", command=command, id=receipt.task_id, docs=docs),
    ]
    if receipt.text and receipt.next is not Outlook.AFTER_TURN:
        said.append(words("receipt.brief"))
    if receipt.obstacle:
        said.append(why_not(receipt.obstacle, words))
    if receipt.details:
        said += receipt.details
    elif receipt.shelf:
        said.append(words("receipt.shelf", ref=receipt.shelf))
    if receipt.dependants:
        said.append(words("receipt.dependants", names=some(receipt.dependants, words)))
    if receipt.action is TaskAction.SKIP and receipt.during_run:
        said.append(words("receipt.goes_on"))
    return said
