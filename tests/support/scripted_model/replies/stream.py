"""What the streams of all APIs share."""

import enum


class Pause(enum.Enum):
    MIDWAY = enum.auto()  # Where a step cuts, fails or stalls the stream.
    DRIP = enum.auto()  # Between two fragments of a call's arguments.


def halves(text):
    middle = len(text) // 2
    return text[:middle], text[middle:]


def text_events(text, event):
    first, second = halves(text)
    return [event(first), Pause.MIDWAY, event(second)]


def argument_events(call, event):
    for number, fragment in enumerate(call.fragments()):
        if number:
            yield Pause.DRIP
        yield event(fragment)
