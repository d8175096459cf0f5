"""Notifications through Apprise, which runs in a child process for each one.

Loading Apprise takes a second of processor time, its requests block and cannot be cancelled, and
it logs parts of its URLs. In a process of its own it holds up no event loop, can be ended at any
moment, and writes to no log of a program that uses linx as a library.

`pusher.py` starts that process, and `program.py` is what runs in it. The URLs go to it on stdin.
"""
