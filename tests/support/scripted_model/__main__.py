import argparse
import contextlib
import json
from pathlib import Path

from tests.support import scripted_model


def main():
    parser = argparse.ArgumentParser(
        description=scripted_model.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("script", type=Path, help="JSON file with the rules")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--log", type=Path, help="append each request to this JSONL file")
    options = parser.parse_args()
    try:
        script = json.loads(options.script.read_text(encoding="utf-8"))
        server = scripted_model.ScriptedModel(script, options.port, options.log)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        parser.exit(2, f"{parser.prog}: {options.script}: {error}\n")
    with server:
        print(server.url, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


main()
