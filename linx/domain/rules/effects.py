"""What well-known commands do, and to which files. One that is in no table is ordinary."""

import functools
import re
from enum import Enum

import attrs

from linx.domain.rules.acts import BETWEEN_WORDS, UNKNOWN, Act, Acts
from linx.domain.rules.flags import parse_flags
from linx.domain.rules.programs import (
    Argv,
    find_is_narrow,
    find_roots,
    names,
    operands,
    option_values,
    plain_forms,
    program_name,
    wrapped,
)
from linx.domain.rules.rules import may_be_command, wider_rules
from linx.domain.tools import ToolKind


class Effect(Enum):
    """What a command may do. The value completes a sentence that starts with the command."""

    PRIVILEGE = "runs with another user's rights"
    PUBLISH = "pushes or publishes"
    DISCARD = "can discard work in git"
    SYSTEM = "changes this machine, outside the workspace"
    REMOTE = "acts on another machine, or opens this one to others"
    KILL = "can end processes that it did not start"
    CREDENTIALS = "shows or changes your credentials"
    DESTROY = "deletes data or ends processes"
    INSTALL = "installs packages"
    NETWORK = "reaches the network"
    SECRETS = "can show secrets"
    CHANGE_FILES = "changes files"


# What cannot be taken back. No grant for more than one such command is offered.
_IRREVERSIBLE = (
    *(Effect.PRIVILEGE, Effect.PUBLISH, Effect.DISCARD, Effect.SYSTEM),
    *(Effect.REMOTE, Effect.KILL, Effect.CREDENTIALS, Effect.DESTROY),
)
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
        rsync ... *:*; npm|pnpm|yarn|bun run deploy:*|publish:*|release:*; npm owner|access
        pnpm|yarn|just|task|rake deploy|publish|release; maturin publish|upload; cargo release|owner
        semantic-release|release-it|np|gh-pages; goreleaser release; mkdocs gh-deploy
        gh|glab label|variable|cache|project|ssh-key|mr create|delete|edit|set|add|merge|close
        gh run cancel|rerun|delete; gh workflow enable|disable; glab issue|release create|delete""",
    Effect.REMOTE: """
        ssh|mosh|ansible|ansible-playbook|heroku|ngrok|cloudflared; gsutil cp|mv|rm|rsync|rb
        aws ... create-*|delete-*|put-*|update-*|terminate-*|start-*|stop-*|run-*|modify-*|invoke
        aws ... deploy; gcloud|az|doctl ... create|delete|deploy|update|start|stop|ssh|rm|cp
        kubectl exec|cp|edit|drain|cordon|taint|label|annotate|set|run|expose; helm rollback|delete
        terraform|tofu import|taint; terraform|tofu state rm|mv|push; cdk|fly|flyctl destroy
        rclone sync|copy|move|delete|purge""",
    Effect.KILL: """
        pkill|killall|killall5|skill|kill-port|fkill; fuser ... -k*|--kill
        tmux kill-*; pm2 kill""",
    Effect.CREDENTIALS: """
        gh|glab auth token|login|logout|refresh|switch|setup-git|git-credential
        gh|glab auth status ... -t|--show-token; git credential*; docker-credential-*
        security|pass|op|bw|vault|secret-tool|keyring|ssh-add; gpg ... --export-secret*|-d|--decrypt
        gcloud auth|secrets; az login|logout|keyvault; az account get-access-token
        aws configure|secretsmanager|sso; aws ... get-login*|get-*-token|get-token|assume-role*
        aws ... --with-decryption; kubectl get|describe secret*; kubectl config view ... --raw
        npm|pnpm|yarn token|login|logout|adduser; docker|podman|cargo|helm login|logout
        gh config get *token; npm|pnpm|yarn config get *_auth*|*npmAuth*
        fly|flyctl|hf|huggingface-cli auth|login; linx|helloloop [!-]*""",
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
        uv tool install; gem install; npm|pnpm|yarn link; pip ... --break-system-packages
        uv pip ... --system|--break-system-packages
        npm|pnpm|yarn|pip config set|delete|unset; go env ... -w|-u; rustup default|self|update
        pyenv|asdf global; service|iptables|nft|ufw|modprobe|swapoff|chsh|passwd|at|systemd-run
        useradd|userdel|usermod|groupadd; sysctl ... -w|*=*; systemctl kill|mask|reload|reboot
        tmux new*|send*; screen; dropdb; redis-cli ... [Ff][Ll][Uu][Ss][Hh]*|shutdown|SHUTDOWN
        docker|podman system|volume|image|container|network|builder prune; docker|podman volume rm
        docker|podman compose ... down ... -v|--volumes
        docker|podman run|create ... --privileged|--pid=host|/:*|~:*|~/*:*|*docker.sock*""",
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
        printenv; env|set|export $; export|declare -p|-x; gpg; linx|helloloop""",
    Effect.CHANGE_FILES: """
        git add|am|apply|checkout|cherry-pick|commit|init|merge|mv|pull|reset|revert|rm|switch
        git stash pop|apply; patch; ruff|eslint ... --fix; prettier ... --write|-w; gofmt ... -w""",
}
# No risk where a person works with the agent, but not for a worker to do unasked.
_GIT_RECORDS = """
    git add|stage|commit|merge|cherry-pick|revert|am|pull|checkout|switch|reset|rm|mv|update-index
    git stash pop|apply|branch|store; git apply ... --cached|--index|-3|--3way
    git branch|tag [!-]*; git branch ... -[dmcu]|--delete|--move|--copy|--set-upstream*
    git tag -[adfsm]*|--delete|--force|--annotate; git notes add|append|edit|remove; git replace
    git remote add|remove|rm|rename|set-*|prune; git symbolic-ref HEAD refs*; git bisect
    git worktree|submodule add; git sparse-checkout set|add|init|disable; gh pr checkout
    npm|pnpm version [!-]*; pre-commit|lefthook|husky install"""
# These can replace whichever file their arguments name.
_OVERWRITERS = names("cp mv ln install rsync tee truncate sed dd")
# These list processes, so that a `kill` beside them gets ids that are not the agent's own.
_PROCESS_FINDERS = names("pgrep pidof ps lsof fuser")
_LOOPBACK = re.compile(r"(\w+://)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])(:[^/@]*)?([/?].*)?")
_SENDING = re.compile(r"--(data|form|json|upload-file|post-|body-|(request|method)=(?!GET|HEAD))")
_CURL_VALUED = names(
    "-X -d -F -T -o -u -H -w -b -c -A -m -e -D --request --data --data-raw --data-binary --json "
    "--data-urlencode --form --upload-file --output --user --header --write-out --max-time --retry"
)


def first_change(acts: Acts) -> str | None:
    """Describe the first edit or command that is known to change files, or return None."""
    edits = (f"it changes {edit.shown or 'files'}" for edit in acts.of(ToolKind.EDIT))
    return next(edits, None) or first_with(acts, Effect.DISCARD, Effect.CHANGE_FILES)


def first_with(acts: Acts, *effects: Effect) -> str | None:
    """Describe the first command that may have one of these effects, or return None.

    The effects are tried in the order given.
    """
    commands = acts.of(ToolKind.COMMAND)
    found = (
        f"`{command.shown}` {effect.value}"
        for effect in effects
        for command in commands
        if _may_be_in(command, _COMMANDS[effect])
        or (effect is Effect.KILL and _kills_others(command.words, commands))
        or (effect is Effect.PUBLISH and _uploads(command.words))
    )
    return next(found, None)


def rules_to_offer(acts: Acts) -> tuple[str, ...]:
    """Return the wider rules that a person may be offered: none that leave grave harm unasked.

    `rm -rf dist` has none, and nor has `git -C web status`, as `git *` covers a push too. Nor has
    `cp`, as it would write over any file.
    """
    rules = wider_rules(acts)
    commands = [rule.removeprefix("command:") for rule in rules if rule.startswith("command:")]
    if any(program_name(each.split()[0]) in _OVERWRITERS for each in commands if each[-1] == "*"):
        return ()
    with_any_arguments = tuple(
        Act(kind=ToolKind.COMMAND, target=program_name(found[1]) + BETWEEN_WORDS + UNKNOWN)
        for command in commands
        if (found := re.fullmatch(r"(\S+) \*", command))
    )
    covered = attrs.evolve(acts, parts=acts.parts + with_any_arguments)
    return () if first_with(covered, *_IRREVERSIBLE) else rules


def first_changing_git(acts: Acts) -> str | None:
    """Say which command may change what git keeps for the user."""
    found = (each for each in acts.of(ToolKind.COMMAND) if _may_be_in(each, _GIT_RECORDS))
    return next(
        (f"`{each.shown}` changes the user's branch, index or stash" for each in found), None
    )


def _kills_others(words: list[str], commands: list[Act]) -> bool:
    """Return whether a `kill` is for a whole group, or for ids from a listing of processes."""
    name, *rest = words
    if name != "kill" or not rest or rest[0] in ("-0", "-l"):
        return False
    # The first word with a dash is the signal. A later one is a group, and `-1` is all.
    targets = rest[1:] if rest[0].startswith("-") else rest
    if any(re.fullmatch(r"-\d+|[01]", target) for target in targets):
        return True
    is_listed = any(command.words[0] in _PROCESS_FINDERS for command in commands)
    return is_listed and UNKNOWN in targets


def _uploads(words: list[str]) -> bool:
    """Return whether `curl` or `wget` sends data to a host that is surely not this machine."""
    if words[0] not in ("curl", "wget"):
        return False
    if not any(map(_SENDING.match, parse_flags(tuple(words)).flags)):
        return False
    urls = operands(tuple(words[1:]), _CURL_VALUED)
    return any(re.match(r"[\w:/-]+\.\w", url) and not _LOOPBACK.fullmatch(url) for url in urls)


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
    **dict.fromkeys(
        names("rm rmdir unlink tee rimraf venv virtualenv gzip gunzip xz bzip2"), names("")
    ),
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
_GREP_VALUED = "-A -B -C -m -d --include --exclude --exclude-dir --context --max-count"
# Programs whose first operand is a pattern or a script, each with its options that take a value.
_SEARCHERS = {
    **dict.fromkeys(names("grep egrep fgrep"), names(_GREP_VALUED)),
    "rg": names(f"{_GREP_VALUED} -g --glob --iglob -t --type -T -r --replace -j -M --max-depth"),
    "awk": names("-F -v"),
    **dict.fromkeys(names("sed perl jq yq"), names("--indent")),
}
# These look at a file's name or size, and not into it.
_NAMES_ONLY = names("ls stat test [ [[ du")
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
    if name in _SEARCHERS and name != "perl":
        return _script_and_files(name, rest)[1]
    if name == "find" and wrapped(words):
        return find_roots(rest)
    return operands(rest) if name in _READERS or name in _COPIERS else []


def unopened_words(words: Argv) -> list[str]:
    """Return the arguments that may look like files, and that the program does not open."""
    name, *rest = plain_forms(words)[-1]
    if name in _SEARCHERS:
        scripts, files = _script_and_files(name, words[1:])
        left_out = option_values(words, names("--exclude --exclude-dir"))
        texts = [*scripts, *left_out, *(word for word in words if word.startswith("--exclude"))]
        return list(set(texts) - set(files))
    if name == "git" and rest[:1] == ["grep"]:
        return unopened_words(tuple(rest))
    only_finds = name == "find" and not wrapped(words) and "-delete" not in words
    if name in _NAMES_ONLY or only_finds or (name, *rest[:1]) == ("git", "check-ignore"):
        return list(words[1:])
    return []


def changes_all_below(words: Argv) -> bool:
    """Return whether a command deletes or changes all that is in the folders that it changes."""
    name, flags = program_name(words[0]), parse_flags(words).flags
    if name == "find":
        return not find_is_narrow(words[1:])
    if name == "rsync":
        return any(flag.startswith("--delete") for flag in flags)
    return name in ("rm", "rimraf") or (name in _CHANGE_AFTER_MODE and "--recursive" in flags)


def is_read_only(words: Argv) -> bool:
    """Return whether the program changes nothing, wherever it runs."""
    name = program_name(words[0])
    if name == "git":
        return bool(_GIT_READ_ONLY.intersection(plain_forms(words)[-1][1:2]))
    return name in _READ_ONLY or name in _READERS - {"source", "."}


def _changed_in_its_own_way(name: str, rest: Argv) -> list[str]:
    if name in ("sed", "perl") and any(map(_IN_PLACE.match, rest)):
        return _script_and_files(name, rest)[1]
    if name == "dd":
        return [word[3:] for word in rest if word.startswith("of=")]
    if name == "find" and "-delete" in rest:
        return find_roots(rest)
    if name == "tar" and rest:
        return _changed_by_tar(("-" + rest[0].removeprefix("-"), *rest[1:]))
    if name == "git":
        return _changed_by_git(plain_forms((name, *rest))[-1][1:])
    return operands(rest)[:1] if name == "zip" else []


def _script_and_files(name: str, arguments: Argv) -> tuple[list[str], list[str]]:
    """Return a searcher's scripts or patterns, and its files.

    The first operand is the script, unless an option gave one.
    """
    inline, from_file = names("-e --expression --regexp"), names("-f --file --from-file")
    if name in ("jq", "yq"):
        # Their `-e` takes no value, and `--arg NAME VALUE` takes two.
        inline = frozenset()
        named = [at for at, word in enumerate(arguments) if word in ("--arg", "--argjson")]
        skipped = {at + step for at in named for step in range(3)}
        arguments = tuple(word for at, word in enumerate(arguments) if at not in skipped)
    # An empty word is the backup suffix in macOS's `sed -i ''`, or a pattern that matches all.
    found = operands(arguments, inline | from_file | _SEARCHERS[name])
    found = [word for word in found if word or name != "sed"]
    if option_values(arguments, inline | from_file):
        return option_values(arguments, inline), found
    return found[:1], found[1:]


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
