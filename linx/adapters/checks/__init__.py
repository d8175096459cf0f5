"""The CheckRunner: a check in the user's own shell, and the single tests that it reports.

`shell.ShellChecks` runs the command.
"""
