"""`-f` and `@PATH` on the command line of an agent."""

from tests.support.repos import write
from tests.support.screens import IDLE, agent, chat, windows
from tests.support.terminal import ENTER

__all__ = ["agent", "chat", "windows"]


def test_print_attaches_what_the_prompt_names_and_nothing_that_is_piped(cli, server):
    write(cli.cwd, {"a.txt": "APPLE", "b c.txt": "BERRY", "c.txt": "CHERRY"})
    write(cli.home, {"commands/look.md": "Compare $ARGUMENTS"})
    cli.connect(server)

    done = cli("--print", "-f", "a.txt", '/look @"b c.txt" @gone.txt', input="@c.txt")

    assert server.sent()[-1][1] == (
        'Compare @"b c.txt" @gone.txt\n\n@c.txt\n\n'
        '<file name="a.txt">\nAPPLE\n</file>\n\n<file name="b c.txt">\nBERRY\n</file>'
    )
    assert "@gone.txt is not attached" in done.stderr


def test_plain_lines_attach_too(cli, server):
    write(cli.cwd, {"a.txt": "APPLE", "b.txt": "BERRY"})
    write(cli.home, {"commands/see.md": "See $1"})
    cli.connect(server)

    done = cli("--plain", "-f", "a.txt", input="/session\n/see @b.txt\n")

    assert "APPLE" in server.sent()[-1][1]
    assert "BERRY" in server.sent()[-1][1]
    assert "attached b.txt" in done.stderr


def test_the_full_screen_attaches_and_completes_an_own_command(cli, chat, agent):
    write(cli.cwd, {"a.txt": "APPLE"})
    write(cli.home, {"commands/lookup.md": "---\ndescription: Looks it up\n---\nFind the pear"})

    window = chat(args=("-f", "a.txt", "Hello"))
    window.see("attached a.txt", "  ok", IDLE)
    window.send("/look")
    window.see("Looks it up")
    window.send(ENTER)
    window.see("› Find the pear")

    assert "APPLE" in str(agent.received("session/prompt")[0])


def test_waiting_files_go_with_an_own_command_and_outlast_any_other(cli, chat, agent):
    write(cli.cwd, {"a.txt": "APPLE"})
    write(cli.home, {"commands/lookup.md": "Find the $1"})

    window = chat(args=("-f", "a.txt", "/mode edits"))
    window.see("▣ a.txt", "edits mode")
    window.say("/lookup pear")
    window.see("› Find the pear", "  ok", IDLE, without=["▣"])

    assert "APPLE" in str(agent.received("session/prompt")[0])
