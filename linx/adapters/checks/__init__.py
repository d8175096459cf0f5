"""The CheckRunner: a check in a fresh bash, and the single tests that it reports.

`shell.ShellChecks.run` reads from top to bottom:

1. The user's login profile runs once, in a shell of its own, for its variables and functions.
   So nothing that a profile does can change a verdict.
2. `injection` sets the environment up, so that pytest and node load the files in `hooks/`. Those
   run in the project's own Python and node, and import nothing of linx.
3. The command runs. Each outermost test runner writes a journal to a temporary folder, which
   `results` reads.
4. `junit` reads the reports that other runners wrote meanwhile. It is loaded only if there are
   globs to look for.

`results.ResultCollector` names the tests of all these sources in one way.
"""
