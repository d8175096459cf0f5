"""Checks that the code still offers each line of tests/public_api.txt.

A class is found by its public import path, or through the type hints of a member that the file
lists, so internal modules may move freely. The file's own comments explain each kind of line.
"""

import argparse
import ast
import contextlib
import enum
import functools
import gc
import inspect
import io
import pkgutil
import re
import sys
import typing
from datetime import UTC, datetime

import attrs

from linx.frontends.cli.parser import parse
from linx.frontends.web.guard import SIGN_IN
from linx.frontends.web.routes import ROUTES
from linx.presentation.commands import COMMANDS
from linx.protocols.codec import to_json
from tests.support.cli import ROOT
from tests.support.reference import commands

# Classes that have no public import path may be renamed: {name in the file: name in the code}.
RENAMED = {
    name: f"{name}Api"
    for name in (
        "Account",
        "Approvals",
        "Backends",
        "Forges",
        "Loop",
        "Models",
        "Providers",
        "Sessions",
    )
}

_TEXT = (ROOT / "tests/public_api.txt").read_text(encoding="utf-8")
LINES = [line for line in _TEXT.splitlines() if line and not line.startswith("#")]

_IMPORT = r"(?:async )?(linx\.[\w.]+)(\(.*\))?"
_MEMBER = r"(async )?([A-Z]\w*)\.(\w+)(\(.*\))?"
_FIELDS = r"([A-Z]\w*): ?(.*)"
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Incompatible(Exception):
    """A program written against the line would break."""


def check(line, among=LINES):
    """Raise Incompatible unless the code offers what the line promises.

    A command gets the positional arguments that the lines `among` which it stands give it.
    """
    if match := re.fullmatch(_COMMAND, line):
        return _check_command(*match.groups(), among)
    for pattern, checker in _CHECKERS.items():
        if match := re.fullmatch(pattern, line):
            return checker(*match.groups())
    raise Incompatible("the line has none of the known forms")


def broken(lines):
    """Each line that the code does not offer, with the reason."""
    found = []
    for line in lines:
        try:
            check(line, lines)
        except Incompatible as problem:
            found.append(f"{line}\n    {problem}")
    return found


def _require(holds, problem):
    if not holds:
        raise Incompatible(problem)


def _names(text):
    return re.findall(r"\w+", text or "")


def _matches(pattern):
    return [match.groups() for line in LINES if (match := re.fullmatch(pattern, line))]


# Finding classes


def listed_name(cls):
    """The name that the file knows a class by."""
    return {new: old for old, new in RENAMED.items()}.get(cls.__name__, cls.__name__)


def listed_members(name):
    """The names of the fields, properties and methods that the file lists for a class."""
    return _members_by_class().get(name, [])


@functools.cache
def _members_by_class():
    members = {}
    for _, owner, member, _ in _matches(_MEMBER):
        members.setdefault(owner, []).append(member)
    for owner, fields in _matches(_FIELDS):
        members.setdefault(owner, []).extend(_names(fields))
    return members


@functools.cache
def _namespace(module_name):
    """A module's globals, with what it imports only under `if TYPE_CHECKING`."""
    module = sys.modules[module_name]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            exec(compile(ast.Module(node.body, []), module.__file__, "exec"), names)
    return names


def _hints(value):
    """The resolved type hints of a function, a property or a class's fields."""
    if inspect.isclass(value):
        hints = {}
        for base in reversed(value.__mro__):
            if base.__module__.startswith("linx"):
                own = type("Own", (), {"__annotations__": inspect.get_annotations(base)})
                hints |= typing.get_type_hints(own, None, _namespace(base.__module__))
        return hints
    for wrapper in ("fget", "func", "__func__"):
        value = getattr(value, wrapper, value)
    value = inspect.unwrap(value)
    if inspect.isfunction(value) and value.__module__.startswith("linx"):
        return typing.get_type_hints(value, _namespace(value.__module__))
    return {}


def classes_in(hint):
    """Every class of linx that a type hint, or a list of them, mentions."""
    inner = hint if isinstance(hint, list) else [typing.get_origin(hint), *typing.get_args(hint)]
    if inspect.isclass(hint) and hint.__module__.startswith("linx"):
        yield hint
    for each in inner:
        if each is not None and each is not hint:
            yield from classes_in(each)


def _mentioned_by(cls):
    fields = _hints(cls)
    for member in listed_members(listed_name(cls)):
        if member in fields:
            yield from classes_in(fields[member])
        elif member != "__init__":
            yield from classes_in([*_hints(inspect.getattr_static(cls, member, None)).values()])
    yield from classes_in(list(cls.__bases__))
    if listed_name(cls) in ("Event", "LoopEvent"):
        yield from classes_in(cls.__subclasses__())


def reachable_from(start):
    """Every class that the listed members of a class lead to, step by step."""
    found, queue = set(), [start]
    while queue:
        if (cls := queue.pop()) not in found:
            found.add(cls)
            queue += [each for each in _mentioned_by(cls) if listed_members(listed_name(each))]
    return found


@functools.cache
def classes():
    """Each class that a program can reach, by its listed name. The nearest of a name wins."""
    found, queue = {}, []
    for path, _ in _matches(_IMPORT):
        with contextlib.suppress(Incompatible):  # That line's own check reports it.
            value = _imported(path)
            if inspect.isclass(value):
                found.setdefault(path.rpartition(".")[2], value)
            queue += classes_in([value] if inspect.isclass(value) else [*_hints(value).values()])
    seen = set()
    while queue:
        # Events go last, once the modules that define their subclasses have been imported.
        queue.sort(key=lambda cls: listed_name(cls) in ("Event", "LoopEvent"))
        if (cls := queue.pop(0)) in seen:
            continue
        seen.add(cls)
        if listed_name(cls) in ("Event", "LoopEvent"):
            gc.collect()  # attrs replaces each class, and the original lingers as a subclass.
        if found.setdefault(listed_name(cls), cls) is cls:
            queue += _mentioned_by(cls)
    return found


def _imported(path):
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise Incompatible(f"it cannot be imported: {error}") from None


def _class(name):
    _require(name in classes(), f"no public type hint leads to {name}. Is it in RENAMED?")
    return classes()[name]


def _event(kind):
    events = [cls for cls in classes().values() if getattr(cls, "type", None) == kind]
    _require(events, f"no event has the type {kind}")
    return events[0]


# Calls


def check_call(released, current):
    """Require that every call that bound to the `released` signature means the same now."""
    old, new = released.parameters, current.parameters
    positional = [name for name, each in old.items() if each.kind in _POSITIONAL]
    now_positional = [name for name, each in new.items() if each.kind in _POSITIONAL]
    for name, was in old.items():
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            _require(any(now.kind is was.kind for now in new.values()), f"{was} is gone")
            moved = was.kind is was.VAR_POSITIONAL and now_positional != positional
            _require(not moved, f"the arguments before {was} changed")
            continue
        _require(name in new, f"{name} is gone")
        now = new[name]
        _require(now.kind in (was.kind, was.POSITIONAL_OR_KEYWORD), f"{name} is {now.kind.name}")
        if was.default is not was.empty:
            _require(now.default is not now.empty, f"{name} is now required")
            same = was.default is ... or was.default == now.default
            _require(same, f"the default of {name} is now {now.default!r}")
    _require(now_positional[: len(positional)] == positional, "the arguments changed order")
    for name, now in new.items():
        variadic = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        _require(name in old or variadic or now.default is not now.empty, f"{name} is required")


def _released(parameters):
    return inspect.signature(eval(f"lambda {parameters[1:-1]}: None"))


def signature(cls, member):
    """A method's signature as its caller sees it, without `self`."""
    whole = inspect.signature(getattr(cls, member))
    if isinstance(inspect.getattr_static(cls, member), classmethod | staticmethod):
        return whole
    return whole.replace(parameters=list(whole.parameters.values())[1:])


def _required(function):
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.default is each.empty]


def _check_async(is_async, function):
    _require(inspect.iscoroutinefunction(function) == bool(is_async), "its async-ness changed")


# One checker for each form of line


def _check_import(is_async, path, brackets):
    value = _imported(path)
    if inspect.isclass(value):
        bases = {listed_name(base) for base in value.__mro__[1:]}
        lost = set(_names(brackets)) - bases
        _require(not lost, f"it is no longer a subclass of {', '.join(lost)}")
    elif brackets:
        _check_async(is_async, value)
        check_call(_released(brackets), inspect.signature(value))


def _check_member(is_async, owner, member, parameters):
    cls = _class(owner)
    _require(hasattr(cls, member) or member in _hints(cls), f"{member} is gone")
    is_method = inspect.isroutine(value := getattr(cls, member, None))
    if parameters is None:
        _require(not is_method or isinstance(value, functools.cached_property), "it is a method")
        return
    _require(is_method, "it is not a method")
    _check_async(is_async, value)
    check_call(_released(parameters), signature(cls, member))


def _check_fields(owner, names):
    cls = _class(owner)
    if issubclass(cls, enum.Enum):
        present = [member.value for member in cls]
    elif issubclass(cls, Exception):
        present = dir(cls(*("" for each in _required(cls))))
    else:
        present = [*dir(cls), *_hints(cls)]
    lost = [name for name in _names(names) if name not in present]
    _require(not lost, f"it lost {', '.join(lost)}")


def _check_enum(owner, pairs):
    members = _class(owner).__members__
    for name, value in re.findall(r"(\w+)=(\w+)", pairs):
        _require(name in members, f"{name} is gone")
        _require(members[name] == value, f"{name} is no longer {value!r}")


def _check_port(owner, names):
    """linx calls a port, so an adapter that someone has written must need nothing new."""
    cls = _class(owner)
    added = {name for name in (*dir(cls), *_hints(cls)) if name[0] != "_"} - set(_names(names))
    _require(not added, f"an adapter would have to add {', '.join(sorted(added))}")
    inherited = {listed_name(base) for base in cls.__mro__}
    for _, port, member, parameters in _matches(_MEMBER):
        if port in inherited and parameters and hasattr(cls, member):
            added = set(signature(cls, member).parameters) - set(_released(parameters).parameters)
            _require(not added, f"an adapter's {member} would have to take {', '.join(added)}")


def sample(hint):
    """Some value of a type, good enough to be written as JSON."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if type(None) in arguments:
        return None
    if origin is not None:
        return sample(arguments[0]) if "Union" in repr(origin) else {}
    if attrs.has(hint):
        value, hints = object.__new__(hint), _hints(hint)
        for field in attrs.fields(hint):
            object.__setattr__(value, field.name, sample(hints[field.name]))
        return value
    if issubclass(hint, enum.Enum):
        return next(iter(hint))
    if hint is classes()["Event"]:
        return sample(_event("assistant.delta"))
    return datetime.now(UTC) if hint is datetime else ""


def _check_json(name, keys):
    written = to_json(sample(_class(name) if name[0].isupper() else _event(name)))
    lost = [key for key in _names(keys) if key not in written]
    _require(not lost, f"its JSON lost {', '.join(lost)}")


@functools.cache
def _command_names():
    return {words for words, _, _ in commands()}


def _ways_to_write(argument):
    """Each way to write an argument such as `-m, --model M`, `[PATH]...` or `--lang zh|en`."""
    flags = re.findall(r"(?:^| )(-[\w-]+)", argument)
    value = re.sub(r"(^| )-[\w-]+,?", "", argument).strip()
    choices = [] if not value else value.strip("[].").split("|")
    choices = [choice if choice.islower() or "=" in choice else "1" for choice in choices]
    for flag in flags or [None]:
        if not value or value.startswith("["):
            yield [flag] if flag else []
        for choice in choices:
            if flag is None:
                yield [choice] * (2 if value.endswith("...") else 1)
            else:
                # Joined, the value cannot be mistaken for a positional argument.
                yield [f"{flag}={choice}" if flag.startswith("--") else flag + choice]


def _positionals(words, lines):
    found = (re.fullmatch(_COMMAND, line) for line in lines if line.startswith(f"{words} "))
    return [each[2] for each in found if each[1] == words and each[2] and each[2][0] != "-"]


def _check_command(words, argument, among):
    _require(words in _command_names(), "the command is gone")
    if argument is None and any(name.startswith(f"{words} ") for name in _command_names()):
        return
    positional = _positionals(words, among)
    required = [each for each in positional if each[0] != "[" and each != argument]
    for way in _ways_to_write(argument or ""):
        argv = [*words.split()[1:], *(next(_ways_to_write(each))[0] for each in required), *way]
        if needed := re.search(r"so it needs (--[\w-]+)", problem := _refusal(argv)):
            problem = _refusal([*argv, f"{needed[1]}=1"])
        _require(not problem, f"{' '.join(argv)}: {problem}")


def _refusal(argv):
    """What the parser says against the arguments, or "" if it takes them."""
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(said):
        try:
            parse(argv)
        except SystemExit as stop:
            return (said.getvalue().strip() or "refused") if stop.code else ""
    return ""


def _routes():
    return [f"GET {SIGN_IN}", *(f"{method} {path}" for method, path, _ in ROUTES)]


def _check_route(route):
    def shape(text):
        return re.sub(r"{\w+}", "{}", text)

    _require(shape(route) in map(shape, _routes()), "the address is gone")


def _slash_commands():
    return [f"/{name}" for each in COMMANDS for name in (each.name, *each.aliases)]


def _check_slash_command(name):
    _require(name in _slash_commands(), "the command is gone")


_COMMAND = r"(linx(?: [a-z][a-z-]*(?= |$))*)(?: (.+))?"
_CHECKERS = {
    r"(async )?(linx\.[\w.]+)(\(.*\))?": _check_import,
    _MEMBER: _check_member,
    _FIELDS: _check_fields,
    r"enum (\w+): (.+)": _check_enum,
    r"port (\w+): (.+)": _check_port,
    r"event ([\w.]+)": _event,
    r"json ([\w.]+): (.+)": _check_json,
    r"((?:GET|POST) /\S*)": _check_route,
    r"(/[\w-]+)": _check_slash_command,
}


# Freezing a version


def frozen():
    """The text of a version's api.txt: the listed lines, and what the code says beyond them."""
    lines = dict.fromkeys([*LINES, *_signatures(), *_json_keys(), *_flags()])
    lines |= dict.fromkeys([*_slash_commands(), *_routes()])
    _require(not (problems := broken(lines)), "\n".join(problems))
    head = "# What this version offered, in the forms of tests/public_api.txt."
    return "\n".join([head, *lines, ""])


def _signatures():
    """Every listed function and method, with all the arguments that it has now."""
    for is_async, owner, member, parameters in _matches(_MEMBER):
        if parameters:
            whole = _bare(signature(_class(owner), member))
            yield f"{is_async or ''}{owner}.{member}{whole}"
    for path, _ in _matches(_IMPORT):
        if inspect.isfunction(function := _imported(path)):
            prefix = "async " if inspect.iscoroutinefunction(function) else ""
            yield f"{prefix}{path}{_bare(inspect.signature(function))}"


def _bare(whole):
    """A signature without its types, and with `...` for each default that is not a plain value."""
    plain = (type(None), bool, int, float, str)
    parameters = [
        each.replace(annotation=each.empty)
        if each.default is each.empty or type(each.default) in plain or each.default == ()
        else each.replace(annotation=each.empty, default=...)
        for each in whole.parameters.values()
    ]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def _json_keys():
    """The keys of every listed event, and of every value whose JSON is listed."""
    names = [name for (name,) in _matches(r"(?:event|json) ([\w.]+)(?::.+)?")]
    for name in dict.fromkeys(names):
        keys = to_json(sample(_class(name) if name[0].isupper() else _event(name)))
        yield f"json {name}: {', '.join(keys)}"


def _flags():
    """Every command, and every argument that its help shows."""
    for words, command, _ in commands():
        yield words
        for action in command._actions:
            if action.dest in ("help", "debug") or action.help == argparse.SUPPRESS:
                continue
            is_listed = not action.option_strings and _positionals(words, LINES)
            if not (is_listed or isinstance(action, argparse._SubParsersAction)):
                value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
                forms = {0: "", "?": f"[{value}]", "*": f"[{value}]...", "+": f"{value}..."}
                parts = (words, ", ".join(action.option_strings), forms.get(action.nargs, value))
                yield " ".join(filter(None, parts))
