"""A project of two Tasks, for tests of the loop's commands."""

import json

from tests.support.loop import LoopProject, analysis, task
from tests.support.repos import write

TASKS = (task("a"), task("b", dependsOn=["a"]))
PLAN = analysis(*TASKS, requestInterpretation={"summary": "Login comes first"})


class Shop(LoopProject):
    """Call it as `linx loop`."""

    def __init__(self, cli):
        super().__init__(cli, {"old.py": "1\n", ".gitignore": ".env\n"})
        self.play()

    def __call__(self, *args, **options):
        return self.cli("loop", *args, **options)

    def play(self, *rules):
        self.script(*TASKS, rules=rules)

    def settings(self, data):
        write(self.cli.user_home, {".helloloop/settings.json": json.dumps(data)})
