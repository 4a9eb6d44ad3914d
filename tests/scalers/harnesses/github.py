"""A stand-in for GitHub's REST API, at the path that GitHub Enterprise Server gives it."""

import functools
import hashlib
import json
import re
import time
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn


@functools.cache
def app_key(app):
    """The private key as GitHub hands it out, and the public key."""
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return pem.decode(), key.public_key()


PAGES = "jobtide reads every page, of 100 each, where KEDA counts only a run's first 100 jobs."
LISTS = {
    (
        "only jobtide sends ?per_page=100 in GET */repos",
        "only jobtide sends ?page=* in GET */jobs",
    ): PAGES,
    (
        "only jobtide sends ?exclude_pull_requests=true",
        "sends ?per_page=* in GET */runs",
        "only the other sends ?status=",
    ): "One request for a repository's newest runs takes the place of one for each status.",
}


class Github(StandIn):
    type = "github-runner"
    tells_held = True
    wrong_password: ClassVar = {"personalAccessToken": "not-the-token"}
    parity_differences: ClassVar = LISTS | {
        (
            "many jobs: count is 154 in jobtide and 104",
            "many repositories: only the other sends ?page=2",
        ): PAGES,
        (
            "a run that waits: count is 1",
            "a run that waits: active",
            "a run that waits: only jobtide asks",
        ): "Queued jobs also count in a run that waits.",
        (
            "private: count is 3",
            "private: active",
            "private: only jobtide asks",
        ): "A user's private repositories are read.",
    }

    async def start(self):
        await super().start()
        self.repos = {"api": [], "web": []}
        """Each repository's runs, and each run's jobs."""
        self.tokens = {"the-token"}
        self.private = set()
        self.owner = "acme"
        self.charged = 0
        self.limit = 5000
        self.headers = {}

    async def answer(self, request):
        token = re.sub(r"^(Bearer|token) ", "", request.headers.get("Authorization", ""))
        path = request.path.removeprefix("/api/v3/").split("/")
        if (request.method, *path) == ("POST", "app", "installations", "34", "access_tokens"):
            return self.grant(token)
        if token not in self.tokens:
            raise web.HTTPUnauthorized
        if (request.method, *path) == ("DELETE", "installation", "token"):
            self.tokens.remove(token)
            return web.Response(status=204)
        reset = str(int(time.time()) + 3600)
        if self.charged >= self.limit:
            used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}
            return web.Response(status=403, headers=used_up, text="API rate limit exceeded")
        field, items = self.items(path, request.query, token)
        size = min(int(request.query.get("per_page", 30)), 100)
        page = items[(int(request.query.get("page", 1)) - 1) * size :][:size]
        body = json.dumps({"total_count": len(items), field: page} if field else page)
        # An ETag holds only for the token that it was given to.
        etag = f'W/"{hashlib.sha256((token + body).encode()).hexdigest()}"'
        unchanged = request.headers.get("If-None-Match") == etag
        self.charged += not unchanged
        left = {"X-RateLimit-Remaining": str(self.limit - self.charged), "X-RateLimit-Reset": reset}
        headers = self.headers | left | {"ETag": etag}
        if unchanged:
            return web.Response(status=304, headers=headers)
        return web.json_response(text=body, headers=headers)

    def grant(self, assertion):
        try:
            claims = jwt.decode(assertion, app_key(12)[1], ["RS256"], issuer="12")
        except jwt.InvalidTokenError:
            raise web.HTTPUnauthorized from None
        assert claims["exp"] - claims["iat"] <= 600
        self.tokens.add(token := f"ghs_{len(self.seen)}")
        expires_at = f"{datetime.now(UTC) + timedelta(hours=1):%FT%TZ}"
        return web.json_response({"token": token, "expires_at": expires_at}, status=201)

    def items(self, path, query, token):
        is_app = token.startswith("ghs_")
        match path:
            case ["orgs", "acme", "repos"]:
                return None, self.listed(self.repos)
            case ["users", "acme" | "someone", "repos"]:
                return None, self.listed(name for name in self.repos if name not in self.private)
            case ["user", "repos"] if not is_app:
                return None, [*self.listed(self.repos), {"name": "theirs", "owner": {"login": "x"}}]
            case ["installation", "repositories"] if is_app:
                return "repositories", self.listed(self.repos)
            case ["user", "repos"] | ["installation", "repositories"]:
                raise web.HTTPForbidden
            case ["repos", _, repo, "actions", "runs"] if repo in self.repos:
                runs = [shown(n, run) for n, run in enumerate(self.repos[repo])][::-1]
                runs = [run | {"repository": self.listed([repo])[0]} for run in runs]
                if "status" in query:
                    runs = [run for run in runs if run["status"] == query["status"]][:1000]
                return "workflow_runs", runs
            case ["repos", _, repo, "actions", "runs", run, "jobs"] if repo in self.repos:
                return "jobs", self.repos[repo][int(run)]
        raise web.HTTPNotFound

    def listed(self, names):
        owner = {"login": self.owner}
        return [{"name": name, "owner": owner, "archived": name == "old"} for name in names]

    def metadata(self, port):
        api = f"http://127.0.0.1:{port}/api/v3"
        return {"githubApiURL": api, "owner": "acme", "runnerScope": "org"}

    def parameters(self, port):
        return {"personalAccessToken": "the-token"}

    async def add(self, n, repo="api", labels=("self-hosted",), status="queued"):
        run = [{"status": status, "labels": labels, "runner_name": None} for _ in range(n)]
        self.repos.setdefault(repo, []).append(run)

    async def take(self, n):
        for number, job in enumerate(self.repos["api"][0][:n]):
            job |= {"status": "in_progress", "runner_name": f"runner-{number}"}

    async def parity_cases(self):
        yield Case("a target", {"targetWorkflowQueueLength": 4})
        yield Case("named", {"repos": "api,gone", "runnerScope": "repo"})
        yield Case("an enterprise", {"runnerScope": "ent", "enableEtags": True})
        await self.add(2, "web", ["GPU", "linux"])
        await self.add(1, "web", [])
        yield Case("labels", {"labelsFromEnv": "LABELS"}, env={"LABELS": "gpu,large"})
        yield Case("no default labels", {"labels": "gpu,linux", "noDefaultLabels": True})
        unlabeled = {"labels": "gpu", "matchUnlabeledJobsWithUnlabeledRunners": True}
        yield Case("unlabeled", unlabeled)
        await self.add(150)
        yield Case("many jobs")
        self.repos = {"api": [Run([{"status": "queued", "labels": []}], status="waiting")]}
        yield Case("a run that waits")
        self.repos, self.private = {}, {"api"}
        await self.add(3)
        yield Case("private", {"runnerScope": "repo"})
        self.repos = {f"quiet-{number}": [] for number in range(31)}
        await self.add(3)
        yield Case("many repositories")
        self.limit = 0
        yield Case("throttled", fails=True)

    def parity_normalise(self, text):
        return re.sub(r"/acme/[\w-]+/", "/acme/REPO/", re.sub(r"/runs/\d+", "/runs/RUN", text))


class Run(list):
    """Jobs, with a status or an age that they do not imply."""

    def __init__(self, jobs=(), *, status=None, days_old=0):
        super().__init__(jobs)
        self.status = status
        self.created_at = f"{datetime.now(UTC) - timedelta(days=days_old):%FT%TZ}"


def shown(number, jobs):
    run = jobs if isinstance(jobs, Run) else USUAL
    statuses = {job["status"] for job in jobs}
    status = run.status or (statuses.pop() if len(statuses) == 1 else "in_progress")
    return {"id": number, "status": status, "created_at": run.created_at}


USUAL = Run()


class GithubApp(Github):
    wrong_password: ClassVar = {"appKey": "made on first use"}
    parity_differences: ClassVar = LISTS | {
        (
            "only jobtide sends signs in with bearer",
            "only the other sends signs in with token",
            "only the other sends body=null",
        ): "GitHub takes an App's token under either scheme, and needs no body to issue it.",
    }

    async def start(self):
        await super().start()
        self.tokens.clear()
        self.wrong_password = {"appKey": app_key("another")[0]}

    def metadata(self, port):
        return super().metadata(port) | {"applicationID": 12, "installationID": 34}

    def parameters(self, port):
        return {"appKey": app_key(12)[0]}

    async def parity_cases(self):
        from_env = {"applicationID": None, "applicationIDFromEnv": "APP"}
        yield Case("a variable", from_env, env={"APP": 12})
