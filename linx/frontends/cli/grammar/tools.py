"""`linx doctor` and `linx completion`."""

import argparse


def add(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    doctor = commands.add_parser(
        "doctor",
        help="check this installation",
        description="Check Python, the home folders, the Pod, the login, providers, backends and "
        "git, and say how to mend what fails. No model is asked.",
    )
    doctor.add_argument("--json", action="store_true", help="print one JSON document")
    doctor.set_defaults(run="linx.frontends.cli.tools:doctor")

    completion = commands.add_parser(
        "completion",
        help="print a shell's completion script",
        description="Print the script that completes a command in a shell.",
    )
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), type=str.lower)
    completion.add_argument(
        "--program", choices=("linx", "helloloop"), default="linx", help="the command to complete"
    )
    completion.set_defaults(run="linx.frontends.cli.tools:completion")
