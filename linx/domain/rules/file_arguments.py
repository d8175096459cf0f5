"""Which arguments of well-known programs are files that they change or read."""

import re

from linx.domain.rules.programs import (
    Argv,
    find_roots,
    names,
    operands,
    option_values,
    plain_forms,
    program_name,
)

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
