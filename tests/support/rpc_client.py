"""The other end of a bridge: a program that talks JSON-RPC lines with a child process."""

import itertools
import json


class RpcClient:
    def __init__(self, process):
        self.process, self.received, self._numbers = process, [], itertools.count(1000)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.hang_up()

    def hang_up(self):
        """Close the bridge's stdin, and return its exit code."""
        if not self.process.stdin.closed:
            self.stderr = self.process.communicate(timeout=60)[1]
            assert "Traceback" not in self.stderr, self.stderr
        return self.process.returncode

    def write(self, data):
        self.process.stdin.buffer.write(data + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def ask(self, method, **params):
        number = next(self._numbers)
        self.send(id=number, method=method, params=params)
        return number

    def until(self, wanted):
        while True:
            line = self.process.stdout.readline()
            assert line, f"The bridge ended: {self.process.stderr.read()}"
            self.received.append(message := json.loads(line))
            if wanted(message):
                return message

    def next(self, method):
        return self.until(lambda message: message.get("method") == method)

    def reply_to(self, number):
        return self.until(lambda message: message.get("id") == number and "method" not in message)

    def call(self, method, **params):
        reply = self.reply_to(self.ask(method, **params))
        assert "result" in reply, reply
        return reply["result"]
