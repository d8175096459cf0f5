"""The JSON that GitHub's REST API sends, and its published description to hold that to."""

import functools
import json
from datetime import UTC, datetime, timedelta

import jsonschema

from tests.support.cli import part

COMMIT = "0" * 40
REVIEW_STATES = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "PENDING": "PENDING"}
REVIEW_STATES["REQUEST_CHANGES"] = "CHANGES_REQUESTED"


def each(names, value):
    return dict.fromkeys(names.split(), value)


def links(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def stamps(id, names="created_at updated_at"):
    """Whatever has a higher id is later."""
    moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=id)
    return each(names, moment.strftime("%Y-%m-%dT%H:%M:%SZ"))


def thing(id, url):
    return {"id": id, "node_id": f"N_{id}", "url": url, "html_url": url}


def user(site, login, *, whole=False):
    if login is None:
        return None
    url = f"{site}/{login}"
    found = thing(1, url) | {"login": login, "type": "User", "site_admin": False, "gravatar_id": ""}
    found |= links(url, "avatar events followers following gists organizations received_events")
    found |= links(url, "repos starred subscriptions")
    if whole:
        found |= each("bio blog company email hireable location name", None) | stamps(0)
        found |= each("followers following public_gists public_repos", 0)
    return found


def repository(repo, *, whole=False):
    owner, name = repo.name.split("/")
    found = thing(repo.id, repo.url) | stamps(0, "created_at updated_at pushed_at")
    found |= {"name": name, "full_name": repo.name, "owner": user(repo.server.url, owner)}
    found |= {"private": True, "default_branch": "main"}
    found |= links(
        repo.url,
        "archive assignees blobs branches collaborators comments commits compare contents "
        "contributors deployments downloads events forks git_commits git_refs git_tags hooks "
        "issue_comment issue_events issues keys labels languages merges milestones notifications "
        "pulls releases stargazers statuses subscribers subscription tags teams trees clone git "
        "ssh svn",
    )
    found |= each("description homepage language mirror_url license", None)
    found |= each("fork archived disabled has_downloads has_issues has_projects has_wiki", False)
    found |= each("has_pages has_discussions", False)
    found |= each("forks forks_count open_issues open_issues_count size stargazers_count", 0)
    found |= each("watchers watchers_count", 0)
    if whole:
        found |= each("network_count subscribers_count", 0)
        found["permissions"] = {"admin": False, "push": repo.can_push, "pull": True}
    return found


def _written(repo, id, url, body, by):
    # A member of the organization need not have any access to the repo.
    author = {"user": user(repo.server.url, by), "author_association": "MEMBER"}
    return thing(id, url) | stamps(id) | author | {"body": body}


def _issue_or_pull(repo, kept, url):
    found = _written(repo, kept["number"], url, kept["body"] or None, kept["by"])
    found |= {key: kept[key] for key in ("number", "title", "state")}
    return found | each("assignee milestone closed_at", None) | {"labels": [], "locked": False}


def issue(repo, kept):
    url = f"{repo.url}/issues/{kept['number']}"
    found = _issue_or_pull(repo, kept, url) | {"comments": len(kept["comments"])}
    if "head" in kept:
        found["pull_request"] = links(url, "diff html patch") | {"url": url}
    return found | links(url, "comments events labels repository")


def pull(repo, kept, *, whole):
    def side(ref, commit, is_fork=False):
        source = repository(repo)
        if is_fork:
            owner = user(repo.server.url, kept["by"])
            source |= {"id": 0, "full_name": f"{kept['by']}/{source['name']}", "owner": owner}
        label = f"{source['owner']['login']}:{ref}"
        return {"label": label, "ref": ref, "sha": commit, "repo": source, "user": source["owner"]}

    url, merged = f"{repo.url}/pull/{kept['number']}", kept.get("merged", False)
    found = _issue_or_pull(repo, kept, url) | each("merged_at merge_commit_sha auto_merge", None)
    found |= {"node_id": f"PR:{repo.name}:{kept['number']}", "draft": kept["draft"]}
    found["head"] = side(kept["head"], kept["commit"], kept.get("fork", False))
    found["base"] = side(kept["base"], COMMIT)
    related = "comments commits issue review_comment review_comments statuses"
    found |= links(url, f"{related} diff patch")
    found["_links"] = each(f"{related} html self", {"href": url})
    if merged:
        found |= stamps(0, "merged_at")
    # A list of pull requests has none of these.
    if whole:
        found |= each("additions changed_files comments commits deletions review_comments", 0)
        found |= {"merged": merged, "mergeable_state": "unknown", "maintainer_can_modify": False}
        found |= each("mergeable merged_by", None)
    return found


def comment(repo, number, id, body, by):
    url = f"{repo.url}/issues/{number}"
    return _written(repo, id, f"{url}#issuecomment-{id}", body, by) | {"issue_url": url}


def review(repo, number, id, body, event, by):
    url = f"{repo.url}/pull/{number}"
    found = _written(repo, id, f"{url}#pullrequestreview-{id}", body, by)
    del found["url"], found["created_at"], found["updated_at"]
    found |= {"state": REVIEW_STATES[event], "commit_id": COMMIT, "pull_request_url": url}
    found["_links"] = each("html pull_request", {"href": url})
    return found if event == "PENDING" else found | stamps(id, "submitted_at")


def line_comment(repo, number, id, body, by):
    url = f"{repo.url}/pull/{number}"
    found = _written(repo, id, f"{url}#discussion_r{id}", body, by)
    found |= {"diff_hunk": "@@ -1 +1 @@\n-old\n+new", "pull_request_url": url}
    found["_links"] = each("self html pull_request", {"href": url})
    return found | each("commit_id original_commit_id", COMMIT)


def status(repo, id, state, name, description):
    found = {"id": id, "node_id": f"N_{id}", "url": repo.url, "state": state, "context": name}
    found |= {"description": description or None} | each("target_url avatar_url", None)
    return found | stamps(id)


def combined_status(repo, commit, statuses):
    states = {one["state"] for one in statuses}
    # A commit with no status at all is "pending".
    state = "success" if states == {"success"} else "pending"
    found = {"state": "failure" if states & {"failure", "error"} else state, "sha": commit}
    found |= {"total_count": len(statuses), "statuses": statuses, "repository": repository(repo)}
    return found | each("commit_url url", repo.url)


def check_run(repo, id, commit, name, conclusion, summary, app):
    url = f"{repo.url}/runs/{id}"
    found = thing(id, url) | each("details_url started_at completed_at external_id", None)
    found |= {"name": name, "head_sha": commit, "check_suite": {"id": 1}, "pull_requests": []}
    found |= {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
    found["output"] = {"title": None, "summary": summary, "text": None, "annotations_count": 0}
    found["output"] |= links(url, "annotations")
    found["app"] = {"id": 1, "node_id": "A_1", "slug": app, "name": app, "description": None}
    found["app"] |= {"owner": user(repo.server.url, "github"), "permissions": {}, "events": []}
    found["app"] |= links(url, "external html") | stamps(0)
    return found


@functools.cache
def _description():
    path = part("github-schema", "@octokit", "openapi", "generated", "api.github.com.json")
    return json.loads(path.read_bytes())


class GitHubSchema:
    """Holds requests and replies to `@octokit/openapi`."""

    def __init__(self):
        self._whole = _description()

    def check_request(self, method, path, query, data):
        operation = self._whole["paths"][path][method.lower()]
        parameters = map(self._resolved, operation.get("parameters", ()))
        known = {one["name"]: one["schema"] for one in parameters if one["in"] == "query"}
        for name, value in query.items():
            self._validate(int(value) if value.isdigit() else value, known[name])
        if data is not None or "requestBody" in operation:
            self._validate(data, operation["requestBody"]["content"]["application/json"]["schema"])

    def check_reply(self, method, path, status, data):
        replies = self._whole["paths"][path][method.lower()]["responses"]
        if content := self._resolved(replies[str(status)]).get("content"):
            self._validate(data, content["application/json"]["schema"])

    def _resolved(self, node):
        while "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            node = self._whole["components"][section][name]
        return node

    def _validate(self, value, schema):
        """Validate as OpenAPI 3.0 does, and also refuse a top-level field that it does not name."""
        schema = self._resolved(schema)
        for one in value if isinstance(value, list) else [value]:
            if known := self._resolved(schema.get("items", schema)).get("properties"):
                assert one.keys() <= known.keys(), f"GitHub has no {one.keys() - known.keys()}"
        _OpenApiValidator(schema | {"components": self._whole["components"]}).validate(value)


def _unless_nullable(keyword):
    def validate(validator, wanted, value, schema):
        if not (value is None and schema.get("nullable")):
            yield from jsonschema.Draft4Validator.VALIDATORS[keyword](
                validator, wanted, value, schema
            )

    return validate


_OpenApiValidator = jsonschema.validators.extend(
    jsonschema.Draft4Validator, {keyword: _unless_nullable(keyword) for keyword in ("type", "enum")}
)
