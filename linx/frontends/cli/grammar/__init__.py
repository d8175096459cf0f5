"""The arguments of each command. Nothing costly is imported here, so `--help` is quick.

`commands` describes all but the loop, and `loop` describes `linx loop` and `helloloop`. A command
sets `run` to "module:function", which names its handler without importing it.
"""
