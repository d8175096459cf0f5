"""What well-known commands do, as tables. A command that is in none of them is ordinary."""

import functools
from enum import Enum

from linx.domain.rules.acts import BETWEEN_WORDS, Act, Acts
from linx.domain.rules.rules import may_be_command
from linx.domain.tools import ToolKind


class Effect(Enum):
    """What a command may do. The value completes a sentence that starts with the command."""

    PRIVILEGE = "runs with another user's rights"
    PUBLISH = "pushes or publishes"
    DISCARD = "can discard work in git"
    SYSTEM = "changes this machine, outside the workspace"
    DESTROY = "deletes data or ends processes"
    INSTALL = "installs packages"
    NETWORK = "reaches the network"
    SECRETS = "can show secrets"
    CHANGE_FILES = "changes files"


# An entry is the first words of a command, as globs. `a|b` is either word, `...` any words or none.
_COMMANDS = {
    Effect.PRIVILEGE: "sudo|doas|su|pkexec|run0|sudoedit",
    Effect.PUBLISH: """
        git push|send-pack|send-email|http-push; git subtree|lfs push; git svn dcommit
        npm|pnpm|yarn|bun|lerna|cargo|poetry|uv|hatch|flit|pdm|vsce|deno|changeset publish
        yarn npm publish; npm unpublish|deprecate|dist-tag; cargo yank; twine upload
        npm|pnpm|yarn|bun run deploy|publish|release; make deploy|publish|release
        gem|docker|podman|helm|nuget push; docker|podman image|compose|manifest push
        docker ... --push; dotnet nuget push; mvn ... deploy; gradle|gradlew ... publish*
        gh pr|issue create|merge|close|comment|edit|review|reopen|delete|ready
        gh release|repo|gist|secret create|delete|edit|upload|set|sync|fork|rename|archive
        gh workflow run; gh api ... -X*|--method*|-f|-F|--field|--raw-field|--input
        kubectl apply|create|delete|patch|replace|rollout|scale; helm install|upgrade|uninstall
        terraform|tofu|pulumi apply|destroy|up; vercel; aws s3 cp|mv|rm|sync|rb
        netlify|firebase|fly|flyctl|wrangler|serverless|cdk deploy|publish; scp|sftp
        rsync ... *:*""",
    Effect.DISCARD: """
        git reset ... --h*|--merge|--keep; git clean|restore|rebase|filter-branch|filter-repo|prune
        git checkout ... --|.|./*|-f*|--f*|-B|-p|--ours|--theirs|*.[a-z]*; git checkout [!-]* ?*
        git switch ... -f|--force*|--discard*|-C; git branch ... -D|-M|-f|--force
        git stash drop|clear|push|save|-*; git stash $; git reflog expire|delete; git update-ref
        git worktree remove|prune; git gc ... --prune*; git rm ... -f|-rf|-fr|--force
        git checkout-index|read-tree; git commit ... --amend; git submodule deinit""",
    Effect.SYSTEM: """
        shutdown|reboot|halt|poweroff|mkfs*|fdisk|parted|mount|umount|crontab|launchctl|diskutil
        systemctl start|stop|restart|enable|disable; git config ... --global|--system
        apt|apt-get|dnf|yum|zypper|apk|brew|snap|port install|add|remove|purge|upgrade|uninstall
        npm|pnpm|bun ... -g|--global; yarn global; pip install ... --user; pipx|cargo|go install
        uv tool install""",
    Effect.DESTROY: """
        rm|rmdir|unlink|shred|truncate|dd|kill|pkill|killall|dropdb|rimraf; find ... -delete; git rm
        chmod|chown|chgrp ... -R*|--recursive; rsync ... --delete*
        docker|podman rm|rmi|kill; docker|podman ... prune|rm|down""",
    Effect.INSTALL: """
        npm|pnpm|yarn|bun install|i|ci|add|update|up|upgrade|uninstall|remove|dlx|exec|x|create
        yarn $; npx|bunx|uvx|pipx|pacman|dpkg|rpm; uv pip install|sync|uninstall
        pip|uv|poetry|pdm|pipenv|conda|mamba|micromamba install|add|sync|update|uninstall|remove
        gem|bundle|composer|cargo|go|rustup install|add|get|require|update""",
    Effect.NETWORK: """
        curl|wget|ssh|nc|ncat|netcat|socat|telnet|ftp|http|https|mail|sendmail|gh|aws|gcloud|az
        kubectl|psql|mysql|redis-cli|mongosh; git clone|pull|fetch|submodule
        docker|podman pull|run|login""",
    Effect.SECRETS: """
        printenv; env|set|export $; export|declare -p|-x; security|pass|op|vault|gpg|secret-tool
        git credential*; linx|helloloop""",
    Effect.CHANGE_FILES: """
        git add|am|apply|checkout|cherry-pick|commit|init|merge|mv|pull|reset|revert|rm|switch
        git stash pop|apply; patch; ruff|eslint ... --fix; prettier ... --write|-w; gofmt ... -w""",
}
# No risk where a person works with the agent, but not for a worker to do unasked.
_GIT_RECORDS = """
    git add|stage|commit|merge|cherry-pick|revert|am|pull|checkout|switch|reset|rm|mv|update-index
    git stash pop|apply|branch|store; git apply ... --cached|--index|-3|--3way"""


def first_with(acts: Acts, *effects: Effect) -> str | None:
    """Describe the first command that may have one of these effects, or return None.

    The effects are tried in the order given.
    """
    found = (_first_in(acts, _COMMANDS[effect], effect.value) for effect in effects)
    return next(filter(None, found), None)


def first_changing_git(acts: Acts) -> str | None:
    """Say which command may change what git keeps for the user."""
    return _first_in(acts, _GIT_RECORDS, "changes the user's branch, index or stash")


def _first_in(acts: Acts, table: str, doing: str) -> str | None:
    commands = acts.of(ToolKind.COMMAND)
    return next((f"`{each.shown}` {doing}" for each in commands if _may_be_in(each, table)), None)


def _may_be_in(command: Act, table: str) -> bool:
    program = command.words[0]
    text = command.target + BETWEEN_WORDS
    return any(
        may_be_command(pattern, text)
        for name, patterns in _patterns(table).items()
        if name == program or (name.endswith("*") and program.startswith(name[:-1]))
        for pattern in patterns
    )


@functools.cache
def _patterns(table: str) -> dict[str, list[str]]:
    """Compile a table to each program's globs.

    The globs are for words that all end in a separator. `$` means no more words.
    """
    by_program: dict[str, list[str]] = {}
    for entry in table.strip().replace("\n", ";").split(";"):
        programs, *words = entry.split()
        tails = [""]
        for word in words:
            choices = [choice + BETWEEN_WORDS for choice in word.split("|")]
            choices = {"...": ["", "*" + BETWEEN_WORDS], "$": [""]}.get(word, choices)
            tails = [tail + choice for tail in tails for choice in choices]
        end = "" if words[-1:] == ["$"] else "*"
        for program in programs.split("|"):
            globs = [program + BETWEEN_WORDS + tail + end for tail in tails]
            by_program.setdefault(program, []).extend(globs)
    return by_program
