"""What surrounds a run of the loop. The parts, in the order of their use:

1. `discovery` finds the repo and its docs from the arguments and the current folder.
   `docs` reads them, and with them the plans that were written for other tools.
2. `moves` recognises a repo that was moved, so that it keeps its records.
3. `engines` says which agents could do the work, recommends one, and remembers the user's choice.

`doctor` checks the engine, the repo's files, the mail settings and the plugins before a run.

Nothing here asks a question or starts a run: front-ends ask, and `services/loop` plans and runs.
"""
