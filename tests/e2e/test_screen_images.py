"""Images from the clipboard and from a dropped path, on the full screen and line by line."""

import base64
import io
import os

import pytest
from PIL import Image

import linx
from linx.domain.errors import BadInput
from linx.frontends.dropped_files import dropped_images
from tests.support.screens import IDLE, agent, chat, windows
from tests.support.sdk import app_of
from tests.support.terminal import ALT_UP, ENTER, Window, ctrl

__all__ = ["agent", "chat", "windows"]

SEES = {"capabilities": {"promptCapabilities": {"image": True}}}
NAME = "it's 截图 1.PNG"


def png(colour):
    Image.new("RGB", (8, 8), colour).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def images_sent(agent):
    """The images of each prompt."""
    return [
        [base64.b64decode(block["data"]) for block in sent["prompt"] if block["type"] == "image"]
        for sent in agent.received("session/prompt")
    ]


@pytest.fixture
def shot(tmp_path):
    (path := tmp_path / NAME).write_bytes(png("red"))
    return path


@pytest.fixture
def clipboard(cli, tmp_path):
    """Install a clipboard program that prints `data` when it gets the arguments of the real one."""
    (folder := tmp_path / "bin").mkdir()
    cli.env["PATH"] = f"{folder}{os.pathsep}{cli.env['PATH']}"
    arguments = {
        "xclip": "-selection clipboard -target image/png -out",
        "wl-paste": "--no-newline --type image/png",
        "pngpaste": "-",
        "osascript": "-e the clipboard as «class PNGf»",
    }

    def install(program, data, **env):
        (folder / "data").write_bytes(data)
        script = f'#!/bin/sh\n[ "$*" = "{arguments[program]}" ] && exec cat "{folder}/data"\n'
        (folder / program).write_text(script, encoding="utf-8")
        (folder / program).chmod(0o755)
        cli.env |= env

    return install


@pytest.mark.parametrize(
    "pasted",
    [
        "{}/it's 截图 1.PNG",
        "{}/it\\'s\\ 截图\\ 1.PNG ",
        "'{}/it'\\''s 截图 1.PNG' ",
        '"{}/it\'s 截图 1.PNG"',
        "file://{}/it%27s%20%E6%88%AA%E5%9B%BE%201.PNG\n",
    ],
)
def test_a_drop_as_each_terminal_pastes_it(shot, pasted):
    assert dropped_images(pasted.format(shot.parent)) == ([str(shot)], "")


@pytest.mark.parametrize(
    "text", ["/no/such.png", "a.png", "'/open.png", '/a"b\\"c.png', "file://host/a.png"]
)
def test_other_text_is_no_drop(text):
    assert dropped_images(text) == ([], text)


@pytest.mark.parametrize(
    ("program", "env"),
    [("wl-paste", {"WAYLAND_DISPLAY": "w"}), ("pngpaste", {}), ("osascript", {})],
)
async def test_each_clipboard_program(cli, clipboard, program, env):
    as_text = f"«data PNGf{png('blue').hex().upper()}»\n".encode()
    clipboard(program, as_text if program == "osascript" else png("blue"), **env)
    async with linx.open(env=cli.env) as client:
        image = await app_of(client).editor.clipboard_image()

    assert base64.b64decode(image.data) == png("blue")


@pytest.mark.parametrize(
    ("size", "env", "said"),
    [
        (4, {}, "no clipboard to read"),
        (4, {"DISPLAY": ":9"}, "holds no image"),
        (21 * 2**20, {"DISPLAY": ":9"}, "over 20 MiB"),
    ],
)
async def test_a_clipboard_without_a_usable_image_says_why(cli, clipboard, size, env, said):
    clipboard("xclip", b"x" * size, **env)
    async with linx.open(env=cli.env) as client:
        with pytest.raises(BadInput, match=said):
            await app_of(client).editor.clipboard_image()


def test_images_are_chips_until_they_are_sent_and_come_back_with_their_message(
    chat, agent, clipboard, shot, tmp_path
):
    clipboard("xclip", png("blue"), DISPLAY=":9")
    window = chat({"text": "Busy."}, {"wait_for": str(tmp_path / "gate")}, offers=SEES)
    window.paste(f'"{shot}" ')
    window.send(ctrl("v"))
    window.see(f"▣ {NAME}", "▣ clipboard.png")
    window.send("\x7f")
    window.see(f"▣ {NAME}", without=["clipboard.png"])
    window.say("go")
    window.see(f"attached {NAME}", "Busy.", without=["▣"])

    window.say("/paste")
    window.say("and this")
    window.see("1 queued", without=["▣"])
    window.send(ALT_UP)
    window.see("▣ clipboard.png", "› and this", without=["queued"])
    (tmp_path / "gate").touch()
    window.see(without=["Esc stops"])
    window.send(ENTER)
    window.see("  ok", IDLE)
    assert images_sent(agent) == [[png("red")], [png("blue")]]

    window.say("/rewind 1")
    window.see("Went back", "▣ clipboard.png", "› and this")
    window.send(ctrl("c"))
    window.see(IDLE, without=["▣"])

    clipboard("xclip", b"text")
    window.send(ctrl("v"), "look", ENTER)
    window.see("The clipboard holds no image.", "─\n› look\n─")
    assert len(agent.prompts()) == 2


def test_line_by_line(cli, agent, windows, clipboard, shot):
    clipboard("xclip", png("blue"), DISPLAY=":9")
    agent.script(**SEES)
    window = windows(Window.of(cli, "--backend", "fake", "--plain"))
    window.see("\n>")
    window.say("/paste")
    window.see("Attached clipboard.png. It goes with your next message")
    window.say(f'"{shot}" compare them')
    window.see(f"Attached {NAME}.", "\nok")

    assert images_sent(agent) == [[png("blue"), png("red")]]
