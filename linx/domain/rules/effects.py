"""What well-known commands do, and to which files. One that is in no table is ordinary."""

import functools
import re
from enum import Enum

from linx.domain.rules.acts import BETWEEN_WORDS, Act, Acts
from linx.domain.rules.programs import (
    Argv,
    find_roots,
    names,
    operands,
    option_values,
    plain_forms,
    program_name,
)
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


# Each with its options that take a value.
_CHANGE_EVERY_OPERAND = {
    **dict.fromkeys(names("rm rmdir unlink tee rimraf gzip gunzip xz bzip2"), names("")),
    "mv": names("-S --suffix"),
    "shred": names("-n -s"),
    "mkdir": names("-m --mode"),
    "touch": names("-d -t -r --date --reference"),
    "truncate": names("-s --size -r --reference"),
    # A link's target counts too: a later write through the link lands there.
    "ln": names("-S --suffix"),
}
_CHANGE_LAST_OPERAND = names("cp install rsync")
_CHANGE_AFTER_MODE = names("chmod chown chgrp")
_OUTPUT_OPTIONS = {
    **dict.fromkeys(names("cp mv ln install"), names("-t --target-directory")),
    **dict.fromkeys(names("sort gcc g++ cc clang rustc go pandoc"), names("-o --output")),
    "curl": names("-o --output --output-dir -D --dump-header -c --cookie-jar"),
    "wget": names("-O --output-document -P --directory-prefix -o"),
    "unzip": names("-d"),
    "git": names("--output --output-directory"),
    "pip": names("--target --prefix --root"),
    "patch": names("-o --output -d --directory"),
    "find": names("-fprint -fprint0 -fprintf -fls"),
}
_READERS = names("cat head tail less more nl wc od xxd base64 strings cut diff cmp tac source .")
_SEARCHERS = names("grep egrep fgrep rg sed awk jq")
_COPIERS = names("cp rsync tar zip")
_READ_ONLY = names("cd pushd popd pwd ls echo printf stat file which test [ [[ true grep rg du")
_GIT_READ_ONLY = names("status log diff show ls-files rev-parse blame grep")
_IN_PLACE = re.compile(r"-[A-Za-z0]*i|--in-place")


def changed_files(words: Argv) -> list[str]:
    name, rest = program_name(words[0]), words[1:]
    outputs = option_values(rest, _OUTPUT_OPTIONS.get(name, frozenset()))
    if name in _CHANGE_EVERY_OPERAND:
        return outputs + operands(rest, _CHANGE_EVERY_OPERAND[name])
    if name in _CHANGE_LAST_OPERAND:
        return outputs or operands(rest, names("-m -o -g -S --exclude --include"))[-1:]
    if name in _CHANGE_AFTER_MODE:
        found = operands(rest)
        return found if any(re.match(r"-[rwx]|--ref", word) for word in rest) else found[1:]
    return outputs + _changed_in_its_own_way(name, rest)


def read_files(words: Argv) -> list[str]:
    name, rest = program_name(words[0]), words[1:]
    if name in _SEARCHERS:
        return _after_script(rest)
    return operands(rest) if name in _READERS or name in _COPIERS else []


def is_read_only(words: Argv) -> bool:
    """Return whether the program changes nothing, wherever it runs."""
    name = program_name(words[0])
    if name == "git":
        return bool(_GIT_READ_ONLY.intersection(plain_forms(words)[-1][1:2]))
    return name in _READ_ONLY or name in _READERS - {"source", "."}


def _changed_in_its_own_way(name: str, rest: Argv) -> list[str]:
    if name in ("sed", "perl") and any(map(_IN_PLACE.match, rest)):
        return _after_script(rest)
    if name == "dd":
        return [word[3:] for word in rest if word.startswith("of=")]
    if name == "find" and "-delete" in rest:
        return find_roots(rest)
    if name == "tar" and rest:
        return _changed_by_tar(("-" + rest[0].removeprefix("-"), *rest[1:]))
    if name == "git":
        return _changed_by_git(plain_forms((name, *rest))[-1][1:])
    return operands(rest)[:1] if name == "zip" else []


def _after_script(arguments: Argv) -> list[str]:
    """Return the files of a program whose first operand is a script, unless an option gave one."""
    scripts = names("-e --expression --regexp -f --file")
    # An empty word is the backup suffix in macOS's `sed -i ''`.
    found = [word for word in operands(arguments, scripts) if word]
    return found if option_values(arguments, scripts) else found[1:]


def _changed_by_tar(arguments: Argv) -> list[str]:
    if re.match(r"-[A-Za-z]*x", arguments[0]) or {"-x", "--extract"} & set(arguments):
        return option_values(arguments, names("-C --directory")) or ["."]
    if re.match(r"-[A-Za-z]*[cru]", arguments[0]) or "--create" in arguments:
        return option_values(arguments, names("-f --file"))
    return []


def _changed_by_git(arguments: Argv) -> list[str]:
    subcommand, *rest = operands(arguments, names("-b --branch --depth")) or [""]
    if subcommand == "config":
        sets = len(rest) > 1 and rest[0] not in ("get", "list")
        return [".git/config"] if sets or "--unset" in arguments else []
    if subcommand in ("clone", "worktree"):
        return rest[1:2]
    return rest if subcommand in ("init", "mv", "rm") else []
