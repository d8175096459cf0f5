"""`linx doctor` and `linx completion`."""

from linx.frontends.cli.grammar import Commands


def describe(commands: Commands) -> None:
    doctor = commands["doctor"]
    doctor.description = (
        "Check Python, the home folders, the Pod, the login, providers, backends and "
        "git, and say how to mend what fails. No model is asked."
    )
    doctor.add_argument("--json", action="store_true", help="print one JSON document")
    doctor.set_defaults(run="linx.frontends.cli.tools:doctor")

    completion = commands["completion"]
    completion.description = "Print the script that completes a command in a shell."
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), type=str.lower)
    completion.add_argument(
        "--program", choices=("linx", "helloloop"), default="linx", help="the command to complete"
    )
    completion.set_defaults(run="linx.frontends.cli.tools:completion")
