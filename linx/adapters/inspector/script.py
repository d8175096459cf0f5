"""A shell script as a flat row of simple commands and the operators between them."""

import functools
import re
import time

import attrs
import tree_sitter
import tree_sitter_bash

from linx.adapters.inspector.words import AmbiguousSyntax, Command, WordReader
from linx.domain.rules.acts import BETWEEN_WORDS, UNKNOWN
from linx.domain.rules.programs import names

# The parser takes quadratic time over a broken pipeline, and over a long run of errors.
MAX_PIPES = 4000
MAX_CPU_SECONDS = 2

_COMMAND_TEXT = names(
    "command variable_assignment variable_assignments declaration_command unset_command "
    "test_command file_redirect herestring_redirect"
)
_STRUCTURE = names(
    "program list pipeline subshell compound_statement redirected_statement negated_command "
    "if_statement elif_clause else_clause while_statement do_group"
)
_OPERATORS = names("; & && || | |& ( )")
_KEYWORDS = names("{ } ! if then elif else fi while until do done")
_GAP = re.compile(r"(?:[ \t\n]|(?<=[ \t\n&|;])\\\n)*")
_DELIMITER = re.compile(r"""<<(-?)[ \t]*(['"]?)(\\?)([\w.-]+)\2(?=[ \t\n;&|<>])""", re.A)
# The name of a loop's variable that no shell or program takes for a setting, as it does PATH.
_OWN_VARIABLE = re.compile(r"(?!.?.?path\Z|.*proxy\Z)[a-z][a-z0-9_]*")

Step = Command | str


@attrs.frozen
class Script:
    """A parsed script. When it is not `understood`, `steps` is what could be made out."""

    steps: list[Step]
    understood: bool


def parse(text: str) -> Script:
    root = _tree(text) if text.count("|") <= MAX_PIPES else None
    return Script([], understood=False) if root is None else _Flattener(text, root).script()


def _tree(text: str) -> tree_sitter.Node | None:
    # One byte for each character, so that the tree's offsets hold in the text.
    source = re.sub(r"[^\x02-\x7f]", "_", text).encode()
    deadline = time.thread_time() + MAX_CPU_SECONDS

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + 1024] if time.thread_time() < deadline else b""

    root = tree_sitter.Parser(_language()).parse(read).root_node
    return root if time.thread_time() < deadline else None


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


class _Flattener:
    """Turns a syntax tree into a row of steps.

    It accounts for every character: what the tree skips, or linx does not know, is not understood.
    """

    def __init__(self, text: str, root: tree_sitter.Node) -> None:
        self._text, self._root = text, root
        self._understood = not (self._root.has_error or UNKNOWN in text or BETWEEN_WORDS in text)
        self._steps: list[Step] = []
        self._at = 0
        # Where the command that is being gathered starts.
        self._start: int | None = None

    def script(self) -> Script:
        self._walk([self._root])
        self._advance(len(self._text), len(self._text))
        return Script(self._steps, self._understood)

    def _walk(self, nodes: list[tree_sitter.Node]) -> None:
        waiting = nodes[::-1]
        while waiting:
            waiting += reversed(self._visit(waiting.pop()))

    def _visit(self, node: tree_sitter.Node) -> list[tree_sitter.Node]:
        """Add the node to the steps, or return the children to visit in its place."""
        if node.type in _COMMAND_TEXT:
            self._gather(node.start_byte, node.end_byte)
        elif node.type == "heredoc_redirect":
            self._here_document(node)
        elif node.type == "for_statement":
            return self._loop_head(node)
        elif node.type == "comment":
            self._comment(node)
        elif node.type in _OPERATORS or node.type in _KEYWORDS:
            self._operator(node)
        else:
            self._understood &= node.type in _STRUCTURE
            return node.children
        return []

    def _gather(self, start: int, end: int) -> None:
        """Add a stretch of text to the open command, or start a command with it.

        The tree hangs redirections, and the words after them, beside their command.
        """
        if self._start is None or "\n" in self._text[self._at : start].replace("\\\n", ""):
            self._advance(start, end)
            self._start = start
        self._at = end

    def _advance(self, start: int, end: int) -> None:
        """Finish the open command, and step over the gap and the token after it."""
        gap = self._text[self._at : start].replace("\\\n", "")
        if self._start is not None:
            self._steps.append(self._read(self._start, self._at))
            self._start = None
        self._understood &= self._at <= start and bool(_GAP.fullmatch(self._text, self._at, start))
        if "\n" in gap and self._steps and self._steps[-1] not in ("&&", "||", "|", "|&"):
            self._steps.append(";")
        self._at = end

    def _operator(self, node: tree_sitter.Node) -> None:
        self._advance(node.start_byte, node.end_byte)
        token, following = node.type, self._text[node.end_byte : node.end_byte + 1]
        after_command = bool(self._steps) and isinstance(self._steps[-1], Command)
        if token in _KEYWORDS:
            self._understood &= not after_command and following in " \t\n;&|)<>"
        elif token == "(":
            self._understood &= not after_command and following != "("
        self._steps.append(token)

    def _comment(self, node: tree_sitter.Node) -> None:
        start = node.start_byte
        apart = start == 0 or start > self._at or self._text[start - 1] == ";"
        self._understood &= apart and "\n" not in self._text[start : node.end_byte]
        self._advance(start, node.end_byte)

    def _loop_head(self, node: tree_sitter.Node) -> list[tree_sitter.Node]:
        head = [child for child in node.children if child.type not in (";", "do_group")]
        self._advance(node.start_byte, head[-1].end_byte)
        command = self._read(node.start_byte, head[-1].end_byte)
        keyword, name, *_ = [*command.words, "", ""]
        self._understood &= keyword == "for" and not command.redirections
        command.words = [] if _OWN_VARIABLE.fullmatch(name) else [f"{name}={UNKNOWN}"]
        self._steps += [";", command]
        return [child for child in node.children if child.start_byte >= self._at]

    def _here_document(self, node: tree_sitter.Node) -> None:
        """Read a here-document, and the rest of its first line, which the tree puts inside it."""
        text, end = self._text, node.end_byte
        opening = _DELIMITER.match(text, text.find("<<", node.start_byte))
        line_end = text.find("\n", node.start_byte, end)
        if not opening or line_end < 0:
            self._understood = False
            return
        self._gather(node.start_byte, opening.end())
        for child in node.children:
            if opening.end() <= child.start_byte < line_end:
                self._rest_of_line(child)
        self._advance(line_end, end)

        tabs, quote, backslash, name = opening.groups()
        last = re.compile(rf"^[ \t]*{re.escape(name)}.*", re.M).search(text, line_end + 1)
        ends = last and last.end() == end and last[0].lstrip("\t" * len(tabs)) == name
        self._understood &= bool(ends) and not (quote and backslash)
        if not (quote or backslash):
            self._understood &= "\\\n" not in text[line_end:end]
            self._steps += [";", self._read(line_end, end, document=True)]
        self._steps.append(";")

    def _rest_of_line(self, node: tree_sitter.Node) -> None:
        if node.type in _STRUCTURE or node.type in _OPERATORS or node.type == "comment":
            self._walk([node])
        else:
            self._gather(node.start_byte, node.end_byte)

    def _read(self, start: int, end: int, *, document: bool = False) -> Command:
        command = Command()
        reader = WordReader(self._text, self._closing, command)
        try:
            (reader.read_document if document else reader.read_command)(start, end)
        except AmbiguousSyntax:
            self._understood = False
        return command

    def _closing(self, start: int) -> int:
        opening = self._root.descendant_for_byte_range(start, start + 2)
        if not (opening and opening.parent and opening.type in ("$(", "<(", ">(")):
            raise AmbiguousSyntax("a substitution that the tree does not have")
        return opening.parent.end_byte
