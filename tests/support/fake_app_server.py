"""A stand-in for `codex app-server`: it writes what `say` asks for, and echoes all else."""

import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") == "exit":
        sys.exit("\x1b[31mgoing\x1b[0m down")
    said = (
        message["params"]
        if message.get("method") == "say"
        else {"method": "heard", "params": message}
    )
    print(json.dumps(said), flush=True)
