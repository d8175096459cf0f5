"""A strict stand-in for a GitHub Enterprise server on loopback, with real git behind it.

`server.new_repo()` gives a repo with the same methods and people as `gitea.py`'s. Give `running` a
`GitHubSchema`, and every REST request and reply is also held to GitHub's published description.
"""

import base64
import contextlib
import hashlib
import itertools
import json
import re
import subprocess
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support import github_shapes as shapes
from tests.support import raw_server
from tests.support.gitea import OWNER, PASSWORD, READER, USER, WRITER
from tests.support.repos import ENV, git

TOKEN = "ghp_planted0123456789abcdefghijklmnopqrst"
PERMISSIONS = {OWNER: "admin", USER: "write", WRITER: "write", READER: "read"}
REPO = "/repos/{owner}/{repo}"
ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, *errors, **headers):
        self.status, self.headers = status, headers
        self.body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        if errors:
            self.body["errors"] = [{"code": "custom", "message": each} for each in errors]


def route(method, path):
    """Serve a path below a repo, written as GitHub's description writes it."""

    def register(handler):
        pattern = re.sub(r"{\w+}", "([^/]+)", path)
        ROUTES.append((method, path, pattern, handler))
        return handler

    return register


def checked(text, field="body", limit=65_536):
    if len(text) > limit:
        too_long = f"{field} is too long (maximum is {limit} characters)"
        raise Refusal(422, "Validation Failed", too_long)
    return text


class GitHubRepo:
    def __init__(self, server, name):
        self.server, self.name, self.id = server, name, next(server.ids)
        self.url = f"{server.url}/{name}"
        self.git_url = self.url.replace("//", f"//{OWNER}:{PASSWORD}@") + ".git"
        self.folder = server.folder / f"{name}.git"
        self.folder.mkdir(parents=True)
        git(self.folder, "init", "-q", "--bare", "-b", "main")
        # A private repo on a free plan has none.
        self.has_drafts = True
        self.can_push = True
        self._issues, self._statuses, self._runs, self._logs = {}, {}, {}, {}
        self._resolved = set()

    # What the people around linx do.

    def add_issue(self, title, body, by=OWNER):
        number = len(self._issues) + 1
        self._issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "by": by,
            "state": "open",
            "comments": [],
            "reviews": [],
            "lines": [],
        }
        return number

    def edit_issue(self, number, body):
        self._issues[number]["body"] = body

    def add_comment(self, number, body, by=OWNER):
        comment = shapes.comment(self, number, next(self.server.ids), body, by)
        self._issues[number]["comments"].append(comment)
        return comment

    def add_review(self, number, body="", *, lines=(), event="COMMENT", by=OWNER):
        """`lines` are (path, line, text). `event` may be APPROVE, REQUEST_CHANGES or PENDING."""
        pull, id = self._issues[number], next(self.server.ids)
        pull["reviews"].append(shapes.review(self, number, id, body, event, by))
        for path, line, text in lines:
            comment = shapes.line_comment(self, number, next(self.server.ids), text, by)
            pull["lines"].append(
                comment | {"path": path, "line": line, "pull_request_review_id": id}
            )

    def resolve(self, number, text):
        """Resolve the thread that starts with this comment on a line."""
        self._resolved |= {c["id"] for c in self._issues[number]["lines"] if c["body"] == text}

    def fail_job(self, commit, log):
        """Fail a job of the forge's own CI."""
        self.set_check_run(commit, "failure", log=log)

    def set_status(self, commit, state, name="ci", description=""):
        """`state` is pending, success, failure or error."""
        status = shapes.status(self, next(self.server.ids), state, name, description)
        self._statuses.setdefault(commit, {})[name] = status

    def set_check_run(self, commit, conclusion, name="test", *, summary=None, log=None):
        """With no `conclusion` it is in progress. With a `log` it is a job of GitHub Actions."""
        id, app = next(self.server.ids), "other-ci" if log is None else "github-actions"
        run = shapes.check_run(self, id, commit, name, conclusion, summary, app)
        self._runs.setdefault(commit, {})[name], self._logs[str(id)] = run, log

    def add_fork_pull(self, branch):
        number = self.add_issue("From a fork", "", READER)
        self._issues[number] |= {"head": branch, "base": "main", "draft": False, "fork": True}

    def close(self, number):
        self._issues[number]["state"] = "closed"

    def merge(self, number):
        self._issues[number] |= {"state": "closed", "merged": True}

    def is_open(self, number):
        return self._issues[number]["state"] == "open"

    def pulls(self):
        """Return the forge's JSON of the pull requests, oldest first."""
        return [self._pull(each) for each in self._issues.values() if "head" in each]

    def comments(self, number):
        """Return the texts of the user's comments: in the conversation, and then on lines."""
        found = self._issues[number]["comments"] + self._issues[number]["lines"]
        return [each["body"] for each in found if each["user"]["login"] == USER]

    # The API.

    def _tip(self, branch):
        return git(self.folder, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def _pull(self, pull, *, whole=False):
        # A closed pull request stays at the commit where it was.
        if pull["state"] == "open" or "commit" not in pull:
            pull["commit"] = self._tip(pull["head"])
        return shapes.pull(self, pull, whole=whole)

    def _find(self, number, *, pull=False):
        found = self._issues.get(int(number))
        if found is None or (pull and "head" not in found):
            raise Refusal(404, "Not Found")
        return found

    @route("GET", "")
    def _get(self, _):
        return shapes.repository(self, whole=True)

    @route("GET", "/collaborators/{username}/permission")
    def _get_permission(self, _, name):
        if name not in PERMISSIONS:
            raise Refusal(404, f"{name} is not a user")
        role = PERMISSIONS[name]
        return {"permission": role, "role_name": role, "user": None}

    @route("GET", "/issues/{issue_number}")
    def _get_issue(self, _, number):
        return shapes.issue(self, self._find(number))

    @route("GET", "/issues/{issue_number}/comments")
    def _list_comments(self, _, number):
        return self._find(number)["comments"]

    @route("POST", "/issues/{issue_number}/comments")
    def _post_comment(self, data, number):
        return self.add_comment(self._find(number)["number"], checked(data["body"]), USER)

    @route("GET", "/pulls")
    def _list_pulls(self, query):
        # As on GitHub, a `head` with no owner filters nothing.
        head, state = query.get("head", ""), query.get("state", "open")
        return [
            each
            for each in reversed(self.pulls())
            if state in ("all", each["state"])
            and (":" not in head or each["head"]["label"] == head)
        ]

    @route("POST", "/pulls")
    def _post_pull(self, data):
        label = f"{OWNER}:{data['head']}"
        if not self._tip(data["head"]):
            raise Refusal(422, "Validation Failed", "head is invalid")
        if self._tip(data["head"]) == self._tip(data["base"]):
            raise Refusal(
                422, "Validation Failed", f"No commits between {data['base']} and {label}"
            )
        if any(each["base"]["ref"] == data["base"] for each in self._list_pulls({"head": label})):
            raise Refusal(422, "Validation Failed", f"A pull request already exists for {label}.")
        if data.get("draft") and not self.has_drafts:
            refusal = "Draft pull requests are not supported in this repository."
            raise Refusal(422, "Validation Failed", refusal)
        number = self.add_issue(checked(data["title"], "title", 256), checked(data["body"]), USER)
        self._issues[number] |= {key: data.get(key, False) for key in ("head", "base", "draft")}
        return self._get_pull({}, number)

    @route("GET", "/pulls/{pull_number}")
    def _get_pull(self, _, number):
        return self._pull(self._find(number, pull=True), whole=True)

    @route("PATCH", "/pulls/{pull_number}")
    def _patch_pull(self, data, number):
        pull = self._find(number, pull=True)
        title, body = data.get("title", pull["title"]), data.get("body", pull["body"])
        pull |= {"title": checked(title, "title", 256), "body": checked(body)}
        return self._get_pull({}, number)

    @route("GET", "/pulls/{pull_number}/reviews")
    def _list_reviews(self, _, number):
        reviews = self._find(number, pull=True)["reviews"]
        return [r for r in reviews if r["state"] != "PENDING" or r["user"]["login"] == USER]

    @route("GET", "/pulls/{pull_number}/comments")
    def _list_lines(self, _, number):
        shown = {review["id"] for review in self._list_reviews({}, number)}
        return [c for c in self._find(number)["lines"] if c["pull_request_review_id"] in shown]

    @route("POST", "/pulls/{pull_number}/comments/{comment_id}/replies")
    def _post_reply(self, data, number, id):
        lines = self._find(number, pull=True)["lines"]
        # Replies to replies are not supported.
        first = [each for each in lines if str(each["id"]) == id and "in_reply_to_id" not in each]
        if not first:
            raise Refusal(404, "Parent comment not found")
        place = (first[0]["path"], first[0]["line"], checked(data["body"]))
        self.add_review(int(number), lines=[place], by=USER)
        lines[-1]["in_reply_to_id"] = int(id)
        return lines[-1]

    @route("GET", "/commits/{ref}/status")
    def _get_status(self, _, commit):
        return shapes.combined_status(self, commit, [*self._statuses.get(commit, {}).values()])

    @route("GET", "/commits/{ref}/check-runs")
    def _list_runs(self, _, commit):
        runs = [*self._runs.get(commit, {}).values()]
        return {"total_count": len(runs), "check_runs": runs}

    @route("GET", "/actions/jobs/{job_id}/logs")
    def _get_log(self, _, id):
        if self._logs.get(id) is None:
            raise Refusal(404, "Not Found")
        text = {"Content-Type": "text/plain"}
        self.server.storage.answer(raw_server.Answer((self._logs[id].encode(),), headers=text))
        raise Refusal(302, "", location=f"{self.server.storage.url}/logs/{id}?signature=s")

    def threads(self, number, after):
        firsts = [c["id"] for c in self._find(number)["lines"] if "in_reply_to_id" not in c]
        start = int(after or 0)
        end = start + self.server.page_size
        nodes = [
            {
                "isResolved": id in self._resolved,
                "comments": {"nodes": [{"fullDatabaseId": str(id)}]},
            }
            for id in firsts[start:end]
        ]
        page = {
            "nodes": nodes,
            "pageInfo": {"hasNextPage": end < len(firsts), "endCursor": str(end)},
        }
        return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}

    def mutate(self, name, number):
        draft = {"markPullRequestReadyForReview": False, "convertPullRequestToDraft": True}[name]
        if draft and not self.has_drafts:
            refusal = "Draft pull requests are not supported in this repository."
            return {"data": {name: None}, "errors": [{"type": "UNPROCESSABLE", "message": refusal}]}
        self._find(number, pull=True)["draft"] = draft
        return {"data": {name: {"clientMutationId": None}}}


class GitHubServer(ThreadingHTTPServer):
    """`requests` holds (method, path, status) for each call of the API."""

    kind, token = "github", TOKEN

    def __init__(self, folder, storage, schema):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Logs are on another host, as they are on github.com.
        self.folder, self.storage, self.schema = folder, storage, schema
        self.ids, self.repos, self.lock = itertools.count(1), {}, threading.Lock()
        self.page_size, self.requests, self.refusals, self.faults = 100, [], [], []

    def new_repo(self):
        """Return an empty private repo, whose default branch is `main`."""
        repo = GitHubRepo(self, f"{OWNER}/shop{len(self.repos) + 1}")
        self.repos[repo.name] = repo
        return repo

    def hit_primary_limit(self, reset):
        """Refuse the next request, until the Unix time `reset`."""
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(reset)}
        self.refusals.append(Refusal(403, "API rate limit exceeded for user ID 1.", **headers))

    def hit_secondary_limit(self, retry_after=None):
        headers = {"retry-after": str(retry_after)} if retry_after else {}
        message = "You have exceeded a secondary rate limit. Please wait a few minutes."
        self.refusals.append(Refusal(429 if retry_after else 403, message, **headers))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, body = urlsplit(self.path), self._read()
        try:
            if not url.path.startswith("/api/"):
                return self._send(*self._git(url, body))
            with self.server.lock:
                status, headers, reply = self._api(url.path, dict(parse_qsl(url.query)), body)
                self.server.requests.append((self.command, url.path, status))
        except Exception:
            self.server.faults.append(f"{self.command} {self.path}\n{traceback.format_exc()}")
            status, headers, reply = 400, {}, b"The stand-in found a fault."
        return self._send(status, headers, reply)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def _read(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, status, headers, body):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _git(self, url, body):
        basic = base64.b64decode(self.headers.get("Authorization", "Basic ").split(" ")[1])
        if basic.decode().partition(":")[2] not in (TOKEN, PASSWORD):
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        env = ENV | {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": USER,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": re.sub(r"^(/[^/]+/[^/]+?)(\.git)?/", r"\1.git/", url.path),
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, reply = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), headers, reply

    def _api(self, path, query, body):
        headers = {"Content-Type": "application/json", "x-ratelimit-remaining": "4999"}
        headers["x-ratelimit-reset"] = str(int(time.time()) + 3600)
        try:
            if not path.startswith(("/api/v3/", "/api/graphql")):
                raise Refusal(404, "Not Found")
            assert self.headers["User-Agent"], "GitHub refuses a request with no User-Agent"
            if self.headers["Authorization"] not in (f"Bearer {TOKEN}", f"token {TOKEN}"):
                raise Refusal(401, "Bad credentials")
            if self.server.refusals:
                raise self.server.refusals.pop(0)
            data = json.loads(body) if body else None
            if path == "/api/graphql":
                return 200, headers, json.dumps(self._graphql(data)).encode()
            reply = json.dumps(self._rest(path.removeprefix("/api/v3"), query, data, headers))
        except Refusal as refusal:
            return refusal.status, headers | refusal.headers, json.dumps(refusal.body).encode()
        if self.command == "GET":
            headers["ETag"] = f'W/"{hashlib.sha256(reply.encode()).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                return 304, {"ETag": headers["ETag"]}, b""
        return 201 if self.command == "POST" else 200, headers, reply.encode()

    def _graphql(self, data):
        if "reviewThreads" in data["query"]:
            given = data["variables"]
            repo = self.server.repos[f"{given['owner']}/{given['name']}"]
            return repo.threads(given["number"], given["after"])
        one_mutation = (
            r"mutation\(\$id: ID!\) \{ (\w+)\(input: \{pullRequestId: \$id\}\) "
            r"\{ clientMutationId \} \}"
        )
        name = re.fullmatch(one_mutation, data["query"])[1]
        _, repo, number = data["variables"]["id"].split(":")
        return self.server.repos[repo].mutate(name, number)

    def _rest(self, path, query, data, headers):
        template, answer = self._route(path)
        schema, status = self.server.schema, 201 if self.command == "POST" else 200
        if schema:
            schema.check_request(self.command, template, query, data)
        try:
            reply = self._page(answer(query if data is None else data), path, query, headers)
        except Refusal as refusal:
            if schema:
                schema.check_reply(self.command, template, refusal.status, refusal.body)
            raise
        if schema:
            schema.check_reply(self.command, template, status, reply)
        return reply

    def _route(self, path):
        if path == "/user":
            return path, lambda _: shapes.user(self.server.url, USER, whole=True)
        for repo in self.server.repos.values():
            for method, template, pattern, handler in ROUTES:
                found = re.fullmatch(
                    f"(?i:/repos/{repo.name}|/repositories/{repo.id}){pattern}", path
                )
                if found and method == self.command:
                    self.repo, parts = repo, [*map(unquote, found.groups())]
                    return REPO + template, lambda given: handler(repo, given, *parts)  # noqa: B023
        raise Refusal(404, "Not Found")

    def _page(self, reply, path, query, headers):
        key = next((key for key in ("statuses", "check_runs") if key in reply), None)
        if not (key or isinstance(reply, list)):
            return reply
        items, page = reply[key] if key else reply, int(query.get("page", 1))
        size = min(int(query.get("per_page", 30)), self.server.page_size)
        if len(items) > page * size:
            # GitHub's links name the repo by its id.
            path = path.replace(f"/repos/{self.repo.name}", f"/repositories/{self.repo.id}")
            following = f"{self.server.url}/api/v3{path}?{urlencode(query | {'page': page + 1})}"
            headers["Link"] = f'<{following}>; rel="next"'
        items = items[(page - 1) * size : page * size]
        return reply | {key: items} if key else items


@contextlib.contextmanager
def running(folder, schema=None):
    """Run the stand-in until the block ends, and then fail if it was sent anything wrong."""
    with raw_server.serving() as storage, GitHubServer(folder, storage, schema) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            assert not server.faults, "\n".join(server.faults)
