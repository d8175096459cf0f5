"""The fault run: `python -m tests.faults --count 2000 --jobs 2`.

It strikes real linx commands with `kill -9`, a full disk or a dropped connection. After each it
checks that nothing acknowledged is lost, nothing is doubled, and nothing unproven is called done.

- `__main__.py` plays rounds until enough faults have struck, and prints their table.
- `scenarios.py` has what a round does and checks. Each round has a new home, and many commands.
- `injection.py` starts a command, and strikes it at a seeded step of its work.

The run has mounts and a network of its own, so it needs Linux user namespaces. The seed and a
round's number fix all of its choices. They do not fix how processes interleave, so a failure may
take a few tries of its round to show again.
"""
