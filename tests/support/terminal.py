"""A command in a real pseudo-terminal, and the screen that a person would see."""

import codecs
import contextlib
import os
import re
import select
import shlex
import termios
import time

import pexpect
import pyte

from tests.support.raw_server import closed_url
from tests.support.waiting import PATIENCE

ENTER, ESC, TAB, UP, DOWN = "\r", "\x1b", "\t", "\x1b[A", "\x1b[B"
ALT_ENTER, ALT_UP, PAGE_UP, PAGE_DOWN = "\x1b\r", "\x1b[1;3A", "\x1b[5~", "\x1b[6~"
BACKGROUNDS = {"dark": "1616/1818/1d1d", "light": "ffff/ffff/ffff"}

# Questions to the terminal that pyte would draw as text, and the start of one that is cut off.
_QUERY = re.compile(r"\x1b[P_].*?\x1b\\|\x1b\[[>=<?][\d;]*[mnqu]", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(\[[\d;<=>?]*|[P_][^\x1b]*\x1b?|\][\d;?]*)?\Z")
_MODE = re.compile(r"\x1b\[\?([\d;]+)([hl])")
_FRAME_START, _FRAME_END = "\x1b[?2026h", "\x1b[?2026l"
_ALTERNATE, _CURSOR = "1049", "25"


def ctrl(letter):
    return chr(ord(letter.upper()) - 64)


class Window:
    """`background` is what the terminal answers when asked for its colour; None answers nothing."""

    def __init__(self, argv, *, env, cwd, size=(100, 30), background=None):
        self.screen = pyte.Screen(*size)
        self.raw = ""
        self._lines = {}
        self._background, self._held = background, ""
        self._stream = pyte.Stream(self.screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        program, *args = map(str, argv)
        # With no arguments, pexpect would split the program's path at its spaces.
        self.child = pexpect.spawn(
            program if args else shlex.quote(program), args, env=env, cwd=cwd, dimensions=size[::-1]
        )

    @classmethod
    def of(cls, cli, *args, command="linx", env=None, **options):
        # The first run looks for Ollama, and must not find the developer's.
        env = {"OLLAMA_HOST": closed_url()} | cli.env | (env or {})
        return cls([cli.bin / command, *args], env=env, cwd=cli.cwd, **options)

    @property
    def lines(self):
        screen = self.screen
        while screen.dirty:
            row = screen.buffer[y := screen.dirty.pop()]
            self._lines[y] = "".join(row[x].data for x in range(screen.columns)).rstrip()
        return [self._lines[y] for y in range(screen.lines)]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def bells(self):
        return re.sub(r"\x1b\].*?(\x07|\x1b\\)", "", self.raw).count("\x07")

    @property
    def titles(self):
        """Each window title that was set, and None where the one from before was put back."""
        found = re.finditer(r"\x1b\][02];(.*?)\x07|\x1b\[23;\dt", self.raw)
        return [title[1] for title in found if title[1] != ""]

    @property
    def printed_last(self):
        """What was written after the full screen was left."""
        return self.raw.rpartition(f"\x1b[?{_ALTERNATE}l")[2]

    def cell(self, text):
        """The first character of that text, with its colours."""
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        return self.screen.buffer[y][line.index(text)]

    def read(self, timeout=0.05):
        """Take in what has arrived. False once the program has closed the terminal."""
        if not select.select([self.child.child_fd], [], [], timeout)[0]:
            return True
        try:
            data = os.read(self.child.child_fd, 1 << 16)
        except OSError:
            return False
        self._show(self._decoder.decode(data))
        return bool(data)

    def _show(self, text):
        self.raw += text
        text = self._held + text
        cut = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        # Synchronized output, as real terminals have it, so that no test sees half a frame.
        if (frame := text.rfind(_FRAME_START)) > text.rfind(_FRAME_END):
            cut = frame
        text, self._held = text[:cut], text[cut:]
        if "\x1b[?2026$p" in text:
            self.send("\x1b[?2026;2$y")
        if self._background and "\x1b]11;?" in text:
            self.send(f"\x1b]11;rgb:{BACKGROUNDS[self._background]}\x1b\\")
        self._stream.feed(_QUERY.sub("", text))

    def until(self, condition, what="the condition"):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            running = self.read()
            assert running or condition(), f"it ended before {what}:\n{self.text}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{self.text}"
        return result

    def see(self, *texts, without=()):
        """Wait until the screen shows all of `texts` and none of `without`."""

        def shown():
            screen = self.text
            return all(text in screen for text in texts) and not any(t in screen for t in without)

        self.until(shown, f"{texts} without {without}")

    def send(self, *keys):
        data = "".join(keys).encode()
        while data:
            # The program may be writing too, and would wait for us as we wait for it.
            if select.select([], [self.child.child_fd], [], 0)[1]:
                data = data[os.write(self.child.child_fd, data[:256]) :]
            else:
                self.read()

    def say(self, text):
        self.send(text, ENTER)

    def paste(self, text):
        self.send("\x1b[200~", text, "\x1b[201~")

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self.child.setwinsize(lines, columns)

    @property
    def restored(self):
        """Whether the terminal is as a shell wants it: no mode left on, the cursor in sight."""
        modes = {n: on for numbers, on in _MODE.findall(self.raw) for n in numbers.split(";")}
        left_on = [n for n in (_ALTERNATE, "1000", "1002", "1006", "2004") if modes.get(n) == "h"]
        inputs, _, _, local, _, _, keys = termios.tcgetattr(self.child.child_fd)
        cooked = local & termios.ICANON and local & termios.ECHO and inputs & termios.ICRNL
        interrupts = keys[termios.VINTR] == ctrl("c").encode()
        return bool(cooked and interrupts and not left_on and modes.get(_CURSOR) != "l")

    def ended(self):
        """Wait for the end, and return the exit code, or minus the signal."""
        deadline = time.monotonic() + PATIENCE
        while self.read():
            assert time.monotonic() < deadline, f"it did not end:\n{self.text}"
        self.child.wait()
        return -self.child.signalstatus if self.child.signalstatus else self.child.exitstatus

    def close(self):
        if self.child.isalive():
            self.child.kill(15)
            with contextlib.suppress(AssertionError):
                self.ended()
        self.child.delayafterclose = 0
        self.child.ptyproc.delayafterclose = 0
        self.child.close(force=True)
