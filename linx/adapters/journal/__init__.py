"""Journals: each Session's raw history, appended to a JSONL file as it happens.

`FileJournals` (`folders.py`) implements `ports/journal.py`, and picks one of two layouts, both of
which the LinX CLI also uses:

    pi.py       the built-in agent and chat: one file in Pi's session format
    archive.py  a backend: a folder with `session.json` and `events.jsonl`

Each layout has a class that finds the files, one that writes them, and one that reads them back
into turns, whether linx or the LinX CLI wrote them.

`lines.py` is the file underneath. Its writer holds a lock, so an unlocked journal of an active
Session means a crash. A torn or damaged line is reported and skipped.
"""
