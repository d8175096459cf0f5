"""The real llama-server with SmolLM2, on loopback, for tests marked `real`.

    def test_it(llama):
        server = llama()            # SmolLM2's own template, which drops tools
        server = llama("tools")     # or another key of TEMPLATES; `context=N` sets its context
        server.url, server.model

A server is started once for each module that asks for it. The model is tiny: assert that it
answers, not what. It takes some ten seconds to read 1,000 tokens, so keep prompts short. A reply
ends after 120 characters, except when the "tools" template is offered tools: set a limit then.
"""

import contextlib
import os
import socket
import subprocess
import time

import attrs
import httpx
import pytest

from tests.support.cli import ROOT

PROGRAM = ROOT / ".parts" / "llama" / "bin" / "llama-server"
WEIGHTS = ROOT / ".parts" / "smollm2.gguf"

_WITH_TOOLS = """\
{%- if tools %}
{{- '<|im_start|>system\\nYou can call these tools:\\n' }}
{%- for tool in tools %}{{ (tool | tojson) + '\\n' }}{% endfor %}
{{- 'Call one like this:\\n<tool_call>\\n{"name": NAME, "arguments": OBJECT}\\n</tool_call>' }}
{{- '<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- (call.function.arguments | tojson) + '}\\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""
_ALTERNATING = """\
{%- for message in messages | rejectattr('role', 'equalto', 'system') | list %}
{%- if (message.role == 'user') != (loop.index0 % 2 == 0) %}
{{- raise_exception('Conversation roles must alternate user/assistant/user/assistant/...') }}
{%- endif %}
{%- endfor %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""
TEMPLATES = {"own": None, "tools": _WITH_TOOLS, "alternating": _ALTERNATING}


@attrs.frozen
class LlamaServer:
    url: str
    model: str = WEIGHTS.name


@contextlib.contextmanager
def running(log, template="own", context=8192):
    """Run the server until the block ends. Its output goes to the file `log`."""
    for path in (PROGRAM, WEIGHTS):
        assert path.exists(), f"{path} is missing: run scripts/install-llama"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {
        "--model": WEIGHTS,
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": context,
        # The model can ramble for minutes, and a request's own limit overrides --n-predict.
        "--grammar": "root ::= .{1,120}",
        "--parallel": 1,
        "--temp": 0,
        # Its threads wait for each other by spinning, which crawls on a busy machine.
        "--threads": 1,
    }
    if TEMPLATES[template]:
        options["--chat-template"] = TEMPLATES[template]
    command = [PROGRAM, "--offline", "--jinja"]
    command += [str(word) for option in options.items() for word in option]
    env = {"PATH": os.defpath, "HOME": str(log.parent)}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            server = LlamaServer(f"http://127.0.0.1:{port}")
            while not _is_ready(server):
                assert process.poll() is None, log.read_text(errors="replace")
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


def _is_ready(server):
    try:
        return httpx.get(f"{server.url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Return a function that gives a running server. It takes the options of `running`."""
    servers = {}
    with contextlib.ExitStack() as stack:

        def get(template="own", **options):
            key = (template, *sorted(options.items()))
            if key not in servers:
                log = tmp_path_factory.mktemp("llama") / "server.log"
                servers[key] = stack.enter_context(running(log, template, **options))
            return servers[key]

        yield get
