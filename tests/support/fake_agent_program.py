"""The process behind FakeAgent: `python fake_agent_program.py FOLDER [ARGS]`."""

import json
import os
import sys
import threading
import time

KINDS = ("allow_always", "allow_once", "reject_once")


class Stop(Exception):
    """Ends a turn with a `result` or an `error`."""

    def __init__(self, **reply):
        self.reply = reply


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.writing = threading.Lock()
        self.waiting, self.folders, self.turns = {}, {}, {}
        self.numbers = iter(range(sys.maxsize))
        self.authenticated = None

    def script(self):
        with open(f"{self.folder}/script.json") as file:
            return json.load(file)

    def log(self, name, line):
        with open(f"{self.folder}/{name}", "ab", buffering=0) as file:
            file.write(line)

    def write(self, text):
        with self.writing:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")) + "\n")

    def update(self, session, kind, /, **fields):
        update = {"sessionUpdate": kind, **fields}
        self.send(method="session/update", params={"sessionId": session, "update": update})

    def request(self, method, params):
        number, slot = next(self.numbers), [threading.Event(), None]
        self.waiting[number] = slot
        self.send(id=number, method=method, params=params)
        slot[0].wait()
        return slot[1]

    def serve(self):
        start = {
            "pid": os.getpid(),
            "args": sys.argv[2:],
            "cwd": os.getcwd(),
            "env": {**os.environ},
        }
        self.log("starts.jsonl", json.dumps(start).encode() + b"\n")
        options = self.script()
        if options.get("linger"):
            import signal

            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if "banner" in options:
            self.write(options["banner"] + "\n")
        for line in sys.stdin.buffer:
            self.log("received.jsonl", line)
            self.take(json.loads(line), self.script())
        time.sleep(300 if options.get("linger") else 0)
        os._exit(0)

    def take(self, message, script):
        method, params = message.get("method"), message.get("params")
        if method is None:
            slot = self.waiting.pop(message["id"])
            slot[1] = message.get("result", message.get("error"))
            slot[0].set()
        elif method in script.get("ignore", ()):
            pass
        elif method in script.get("refuse", {}):
            self.send(id=message["id"], error=script["refuse"][method])
        elif method == "session/cancel":
            self.turns[params["sessionId"]].cancelled.set()
        elif method == "session/prompt":
            turn = self.turns[params["sessionId"]] = Turn(self, params)
            threading.Thread(target=turn.run, args=(message["id"], script), daemon=True).start()
        elif "id" in message:
            self.send(id=message["id"], **self.answer(method, params, script))

    def answer(self, method, params, script):
        if method == "initialize":
            capabilities = {
                "loadSession": bool(script.get("load")),
                "sessionCapabilities": {"resume": {}} if script.get("resume") else {},
                "promptCapabilities": {"image": True, "embeddedContext": True},
                "mcpCapabilities": {"http": True},
            }
            result = {
                "protocolVersion": script.get("version", 1),
                "agentInfo": {
                    "name": script.get("name", "fake"),
                    "version": script.get("agent_version", "1"),
                },
                "authMethods": [{"id": id, "name": id} for id in script.get("auth_methods", ())],
                "agentCapabilities": capabilities | script.get("capabilities", {}),
            }
            if script.get("steering"):
                result["_meta"] = {"steering": {"supported": True}}
            return {"result": result}
        if method == "_session/steering" and script.get("steering"):
            turn = self.turns.get(params["sessionId"])
            taken = turn is not None and turn.take_steer(params["prompt"])
            return {"result": {"outcome": "injected" if taken else "promptRequired"}}
        if method == "authenticate":
            self.authenticated = params["methodId"]
            return {"result": {}}
        if script.get("needs_auth") not in (None, self.authenticated):
            return {"error": {"code": -32000, "message": "Authentication required"}}
        action = method.removeprefix("session/")
        if action == "new" or (action in ("load", "resume") and script.get(action) is True):
            return {"result": self.open_session(action, params, script)}
        if action in ("set_mode", "set_model", "set_config_option"):
            return {"result": {}}
        return {"error": {"code": -32601, "message": f"Cannot do {method}"}}

    def open_session(self, action, params, script):
        session = params.get("sessionId") or f"fake-{os.urandom(6).hex()}"
        self.folders[session] = params["cwd"]
        if action == "load":
            self.update(session, "agent_message_chunk", content=text_block("replayed"))
        if "commands" in script:
            commands = [
                {"name": name, "description": f"Does {name}"} for name in script["commands"]
            ]
            self.update(session, "available_commands_update", availableCommands=commands)
        result = {"sessionId": session} if action == "new" else {}
        if modes := script.get("modes"):
            available = [{"id": mode, "name": mode} for mode in modes]
            result["modes"] = {"currentModeId": modes[0], "availableModes": available}
        if (models := script.get("models")) and script.get("model_config"):
            option = {"id": "model", "name": "Model", "category": "model", "type": "select"}
            values = [{"value": model, "name": model} for model in models]
            result["configOptions"] = [option | {"currentValue": models[0], "options": values}]
        elif models:
            available = [{"modelId": model, "name": model} for model in models]
            result["models"] = {"currentModelId": models[0], "availableModels": available}
        if efforts := script.get("efforts"):
            option = {"id": "reasoning_effort", "name": "Effort", "category": "thought_level"}
            values = [{"value": level, "name": level} for level in efforts]
            option |= {"type": "select", "currentValue": efforts[0], "options": values}
            result["configOptions"] = [*result.get("configOptions", ()), option]
        return result


def text_block(text):
    return {"type": "text", "text": text}


class Turn:
    def __init__(self, server, params):
        self.server, self.params, self.session = server, params, params["sessionId"]
        self.cwd = server.folders[self.session]
        self.cancelled = threading.Event()
        self.result = {"stopReason": "end_turn"}
        self.late = []
        self.steers, self.steering, self.is_over = [], threading.Lock(), False

    def take_steer(self, blocks):
        with self.steering:
            self.steers += [] if self.is_over else [blocks[-1]["text"]]
            return not self.is_over

    def end_step(self, *, last=False):
        """Give the model the steers that wait, and return whether there were any."""
        with self.steering:
            steers, self.steers = self.steers, []
            self.is_over = last and not steers
        if steers and not self.cancelled.is_set():
            self.update("usage_update", used=15, size=1000)
            self.server.log("heard.jsonl", "".join(f"{json.dumps(s)}\n" for s in steers).encode())
        return bool(steers)

    def run(self, number, script):
        try:
            if any(os.environ.get(k) != v for k, v in script.get("require_env", {}).items()):
                raise Stop(error={"code": -32000, "message": "Authentication required"})
            self.play(self.steps(script["rules"]))
            while self.end_step(last=True):
                self.do_text("Noted.", id=os.urandom(4).hex())
            reply = {"result": self.result}
        except Stop as stop:
            reply = stop.reply
        except Exception as error:
            reply = {"error": {"code": -32603, "message": f"The fake's script failed: {error!r}"}}
        self.is_over = True
        self.server.send(id=number, **reply)
        self.play(self.late)

    def steps(self, rules):
        said = [block["text"] for block in self.params["prompt"] if "text" in block] or [""]
        meta = (self.params.get("_meta") or {}).get("linx", {})
        facts = {"phase": meta.get("phase"), "task": meta.get("taskId")}
        for index, rule in enumerate(rules):
            if rule.get("match", "") in said[-1] and all(
                rule.get(k, v) == v for k, v in facts.items()
            ):
                turns = rule.get("turns") or [rule["steps"]]
                with open(f"{self.server.folder}/count-{index}", "ab", buffering=0) as counter:
                    counter.write(b".")
                    return turns[min(counter.tell(), len(turns)) - 1]
        raise AssertionError("the fallback fits every prompt")

    def play(self, steps):
        # A cancel may come before the step that hangs has begun.
        is_deaf = {"hang": "deaf"} in steps
        for step in steps:
            (name, value), *options = step.items()
            getattr(self, f"do_{name}")(value, **dict(options))
            if self.cancelled.is_set() and not is_deaf:
                raise Stop(result=self.result | {"stopReason": "cancelled"})

    def update(self, kind, /, **fields):
        self.server.update(self.session, kind, **fields)

    def do_text(self, text, id=None):
        named = {"messageId": id} if id else {}
        self.update("agent_message_chunk", content=text_block(text), **named)

    def do_chunks(self, count, each="word "):
        for _ in range(count):
            self.do_text(each)

    def do_json(self, value):
        self.do_text(json.dumps(value, ensure_ascii=False))

    def do_thought(self, text):
        self.update("agent_thought_chunk", content=text_block(text))

    def do_plan(self, entries):
        plan = [{"content": text, "status": state, "priority": "medium"} for text, state in entries]
        self.update("plan", entries=plan)

    def do_update(self, update):
        self.update(update["sessionUpdate"], **update)

    def do_usage(self, used):
        usage = {"inputTokens": used[0], "outputTokens": used[1], "totalTokens": sum(used)}
        self.result["usage"] = usage

    def do_run(self, command, **options):
        def act():
            import subprocess

            pipes = {
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.STDOUT,
            }
            done = subprocess.run(command, shell=True, cwd=self.cwd, errors="replace", **pipes)
            return done.returncode == 0, done.stdout

        tool = {"kind": "execute", "title": command, "rawInput": {"command": command}}
        self.use(tool, act, **options)

    def do_write(self, path, content, **options):
        from pathlib import Path

        file = Path(self.cwd, path)

        def act():
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(content, encoding="utf-8")
            return True, ""

        old = file.read_text(encoding="utf-8") if file.exists() else None
        tool = {
            "kind": "delete" if content is None else "edit",
            "title": f"Write {path}",
            "locations": [{"path": str(file)}],
            "content": [
                {"type": "diff", "path": str(file), "oldText": old, "newText": content or ""}
            ],
        }
        self.use(tool, act, **options)

    def use(self, tool, act, ask=True, denied=None, options=KINDS, call=None):
        named = {"toolCallId": f"call-{os.urandom(4).hex()}"}
        self.update("tool_call", status="pending", **named, **tool)
        if ask and not self.allowed(named | (call or {}), options):
            self.update("tool_call_update", status="failed", **named)
            if denied is not None:
                self.play(denied)
                raise Stop(result=self.result)
            return
        worked, output = act()
        content = (
            {"content": [{"type": "content", "content": text_block(output)}]} if output else {}
        )
        self.update(
            "tool_call_update", status="completed" if worked else "failed", **named, **content
        )
        self.end_step()

    def allowed(self, call, kinds):
        options = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in kinds]
        params = {"sessionId": self.session, "toolCall": call, "options": options}
        reply = self.server.request("session/request_permission", params)
        return reply.get("outcome", {}).get("optionId", "").startswith("id-allow")

    def do_together(self, steps):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(steps)) as pool:
            list(pool.map(self.play, ([step] for step in steps)))

    def do_question(self, message, schema=None):
        schema = schema or {"type": "object", "properties": {"answer": {"type": "string"}}}
        params = {"mode": "form", "message": message, "requestedSchema": schema}
        self.do_request("elicitation/create", params)

    def do_request(self, method, params):
        self.do_json(self.server.request(method, {"sessionId": self.session, **params}))

    def do_sleep(self, seconds):
        self.cancelled.wait(seconds)

    def do_wait_for(self, path):
        while not os.path.exists(os.path.join(self.cwd, path)) and not self.cancelled.wait(0.02):
            pass

    def do_touch(self, path):
        open(os.path.join(self.cwd, path), "a").close()

    def do_cpu(self, path):
        with open(path, "w") as file:
            file.write(str(time.process_time()))

    def do_keepalive(self, seconds):
        while not self.cancelled.wait(seconds):
            self.update("usage_update", used=1, size=100)
            self.do_text("")
            self.server.send(method="_fake/ping", params={})

    def do_hang(self, how):
        (threading.Event() if how == "deaf" else self.cancelled).wait()

    def do_error(self, message, code=-32603, data=None):
        raise Stop(error={"code": code, "message": message, "data": data})

    def do_stop(self, reason):
        raise Stop(result=self.result | {"stopReason": reason})

    def do_crash(self, code):
        os._exit(code)

    def do_stderr(self, text):
        print(text, file=sys.stderr, flush=True)

    def do_rubbish(self, text, times=1, end="\n"):
        for _ in range(times):
            self.server.write(text + end)

    def do_late(self, steps):
        self.late = steps

    def do_daemon(self, path):
        import subprocess

        script = 'sleep 300 </dev/null >/dev/null 2>&1 & echo $! >"$0.new"; mv "$0.new" "$0"'
        subprocess.run(["sh", "-c", script, path], cwd=self.cwd, start_new_session=True)


if __name__ == "__main__":
    Server(sys.argv[1]).serve()
