"""The real Gitea on loopback, for tests marked `real`.

`server.new_repo()` gives a repo with the same methods as `github.py`'s, by which a test acts as the
people around linx. OWNER owns the repo, linx has the token of USER, USER and WRITER may write, and
READER may only read.
"""

import contextlib
import itertools
import os
import pwd
import socket
import subprocess

import httpx

from tests.support.cli import ROOT
from tests.support.ntfy import unused_port
from tests.support.waiting import wait_until

PROGRAM = ROOT / ".parts" / "gitea" / "bin" / "gitea"
PEOPLE = OWNER, USER, WRITER, READER = "olga", "ada", "bob", "eve"
PASSWORD = "only-on-loopback"
# What docs/pull-requests.md tells people to give a token.
SCOPES = ["write:repository", "write:issue", "read:user", "read:organization"]
WORKFLOW = {
    ".gitea/workflows/ci.yml": "on: push\njobs: {test: {runs-on: any, steps: [{run: make}]}}\n"
}

# The cheap hash saves seconds. Small pages make every list span several.
SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$50
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = 5
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class GiteaServer:
    kind = "gitea"

    def __init__(self, url, http):
        self.url, self.http, self._count = url, http, itertools.count(1)
        for name in PEOPLE[1:]:
            details = {"username": name, "email": f"{name}@example.invalid", "password": PASSWORD}
            self.call("POST", "/admin/users", details | {"must_change_password": False})
        self.token = self.new_token(SCOPES)

    def call(self, method, path, data=None, by=OWNER):
        reply = self.http.request(method, f"/api/v1{path}", json=data, auth=(by, PASSWORD))
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def new_token(self, scopes, by=USER):
        details = {"name": f"token-{next(self._count)}", "scopes": scopes}
        return self.call("POST", f"/users/{by}/tokens", details, by)["sha1"]

    def new_repo(self):
        """Return an empty private repo. The first branch that is pushed must be `main`."""
        details = {"name": f"shop{next(self._count)}", "private": True, "default_branch": "main"}
        repo = GiteaRepo(self, self.call("POST", "/user/repos", details)["full_name"])
        for name, permission in ((USER, "write"), (WRITER, "write"), (READER, "read")):
            repo.call("PUT", f"/collaborators/{name}", {"permission": permission})
        return repo


class GiteaRepo:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = f"{server.url}/{name}"
        # For the test's own pushes and clones. A remote that linx sees should be `url`.
        self.git_url = self.url.replace("//", f"//{OWNER}:{PASSWORD}@") + ".git"

    def call(self, method, path, data=None, by=OWNER):
        return self.server.call(method, f"/repos/{self.name}{path}", data, by)

    def add_issue(self, title, body, by=OWNER):
        return self.call("POST", "/issues", {"title": title, "body": body}, by)["number"]

    def edit_issue(self, number, body):
        self.call("PATCH", f"/issues/{number}", {"body": body})

    def add_comment(self, number, body, by=OWNER):
        self.call("POST", f"/issues/{number}/comments", {"body": body}, by)

    def add_review(self, number, body="", *, lines=(), event="COMMENT", by=OWNER):
        """`lines` are (path, line, text). `event` may be APPROVE, REQUEST_CHANGES or PENDING."""
        comments = [{"path": path, "new_position": n, "body": text} for path, n, text in lines]
        review = {"body": body, "event": event.replace("APPROVE", "APPROVED"), "comments": comments}
        self.call("POST", f"/pulls/{number}/reviews", review, by)

    def resolve(self, number, text):
        """Resolve the thread that starts with this comment on a line. Only the web page can."""
        (id,) = (each["id"] for each in self._comments(number) if each["body"] == text)
        with httpx.Client(base_url=self.server.url, trust_env=False, timeout=60) as browser:
            browser.post("/user/login", data={"user_name": OWNER, "password": PASSWORD})
            browser.get(f"/{self.name}/settings")
            form = {"origin": "diff", "action": "Resolve", "comment_id": id}
            form["_csrf"] = browser.cookies["_csrf"]
            browser.post(f"/{self.name}/issues/resolve_conversation", data=form).raise_for_status()

    def fail_job(self, commit, log):
        """Act as a runner of Gitea Actions, and fail the job that WORKFLOW in `commit` asks for."""
        headers = {}

        def call(name, /, **data):
            path = f"/api/actions/runner.v1.RunnerService/{name}"
            return self.server.http.post(path, json=data, headers=headers).raise_for_status().json()

        token = self.call("POST", "/actions/runners/registration-token")["token"]
        runner = call("Register", name="runner", token=token, labels=["any"])["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task, time = wait_until(lambda: call("FetchTask").get("task")), "2026-01-01T00:00:00Z"
        assert task["context"]["sha"] == commit
        rows = [{"time": time, "content": line} for line in log.splitlines()]
        call("UpdateLog", taskId=task["id"], rows=rows, noMore=True)
        call("UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": time})

    def set_status(self, commit, state, name="ci", description=""):
        """`state` is pending, success, failure or error."""
        status = {"state": state, "context": name, "description": description}
        self.call("POST", f"/statuses/{commit}", status)

    def close(self, number):
        self.call("PATCH", f"/issues/{number}", {"state": "closed"})

    def merge(self, number):
        def merged():
            # Refused until Gitea has looked for conflicts, which it does in the background.
            path = f"/api/v1/repos/{self.name}/pulls/{number}/merge"
            reply = self.server.http.post(path, json={"Do": "merge"}, auth=(OWNER, PASSWORD))
            assert reply.is_success or "later" in reply.text, reply.text
            return reply.is_success

        wait_until(merged, "the merge")

    def is_open(self, number):
        return self.call("GET", f"/issues/{number}")["state"] == "open"

    def pulls(self):
        """Return the forge's JSON of the pull requests, oldest first."""
        return self.call("GET", "/pulls?state=all&sort=oldest")

    def comments(self, number):
        """Return the texts of the user's comments: in the conversation, and then on lines."""
        return [each["body"] for each in self._comments(number) if each["user"]["login"] == USER]

    def _comments(self, number):
        found = self.call("GET", f"/issues/{number}/comments")
        for page in itertools.count(1):
            if not (reviews := self.call("GET", f"/pulls/{number}/reviews?page={page}")):
                break
            for review in reviews:
                found += self.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments")
        return found


@contextlib.contextmanager
def running(folder):
    """Run the server until the block ends. All that it keeps is in `folder`."""
    assert PROGRAM.exists(), f"{PROGRAM} is missing: run scripts/install-conda gitea"
    port, settings = unused_port(), folder / "app.ini"
    user = pwd.getpwuid(os.getuid()).pw_name
    settings.write_text(SETTINGS.format(user=user, folder=folder, port=port))
    env = {"HOME": str(folder), "PATH": f"{PROGRAM.parent}:{os.defpath}"}
    gitea = [PROGRAM, "--config", settings, "--work-path", folder]

    def listens():
        assert server.poll() is None, (folder / "gitea.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    url = f"http://127.0.0.1:{port}"
    with (
        (folder / "gitea.log").open("w") as log,
        subprocess.Popen([*gitea, "web"], stdout=log, stderr=log, env=env) as server,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
    ):
        try:
            wait_until(listens, "Gitea")
            admin = [
                "--admin",
                "--username",
                OWNER,
                "--password",
                PASSWORD,
                "--email",
                "o@x.invalid",
            ]
            create = [*gitea, "admin", "user", "create", *admin, "--must-change-password=false"]
            subprocess.run(create, env=env, stdout=log, stderr=log, check=True)
            yield GiteaServer(url, http)
        finally:
            server.kill()
