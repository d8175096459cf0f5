"""What must hold of a home after `kill -9`."""

import contextlib
import sqlite3


def assert_sound(home):
    with contextlib.closing(sqlite3.connect(home / "pod.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        database.execute("INSERT INTO words (words) VALUES ('integrity-check')")
