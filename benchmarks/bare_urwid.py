"""The least that an urwid program on asyncio does before its first frame."""

import asyncio

import urwid


async def show():
    screen = urwid.Filler(urwid.Edit("Type a message "))
    with urwid.MainLoop(screen, event_loop=urwid.AsyncioEventLoop()).start():
        await asyncio.Event().wait()


asyncio.run(show())
