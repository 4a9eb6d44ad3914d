"""A stand-in for GitHub's REST API, at the path that GitHub Enterprise Server gives it."""

import functools
import hashlib
import json
from typing import ClassVar

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.triggers.hosted.stand_in import StandIn


@functools.cache
def app_key(app):
    """The private key as GitHub hands it out, and the public key."""
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return pem.decode(), key.public_key()


class Github(StandIn):
    type = "github-runner"
    tells_held = True
    wrong_password: ClassVar = {"personalAccessToken": "not-the-token"}

    async def start(self):
        await super().start()
        self.repos = {"api": [], "web": []}
        """Each repository's runs, and each run's jobs."""
        self.tokens = {"the-token"}
        self.charged = 0
        self.headers = {}

    async def answer(self, request):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        path = request.path.removeprefix("/api/v3/").split("/")
        if (request.method, *path) == ("POST", "app", "installations", "34", "access_tokens"):
            return self.grant(token)
        if token not in self.tokens:
            raise web.HTTPUnauthorized
        if (request.method, *path) == ("DELETE", "installation", "token"):
            self.tokens.remove(token)
            return web.Response(status=204)
        field, items = self.items(path, request.query)
        size = min(int(request.query.get("per_page", 30)), 100)
        page = items[(int(request.query.get("page", 1)) - 1) * size :][:size]
        body = json.dumps({"total_count": len(items), field: page} if field else page)
        headers = self.headers | {"ETag": f'W/"{hashlib.sha256(body.encode()).hexdigest()}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        self.charged += 1
        return web.json_response(text=body, headers=headers)

    def grant(self, assertion):
        try:
            claims = jwt.decode(assertion, app_key(12)[1], ["RS256"], issuer="12")
        except jwt.InvalidTokenError:
            raise web.HTTPUnauthorized from None
        assert claims["exp"] - claims["iat"] <= 600
        self.tokens.add(token := f"ghs_{len(self.seen)}")
        return web.json_response({"token": token}, status=201)

    def items(self, path, query):
        match path:
            case ["orgs", "acme", "repos"] | ["users", "someone", "repos"]:
                return None, [{"name": name, "archived": name == "old"} for name in self.repos]
            case ["repos", _, repo, "actions", "runs"] if repo in self.repos:
                runs = [
                    {"id": n, "status": status_of(jobs)} for n, jobs in enumerate(self.repos[repo])
                ]
                return "workflow_runs", [run for run in runs if run["status"] == query["status"]]
            case ["repos", _, repo, "actions", "runs", run, "jobs"]:
                return "jobs", self.repos[repo][int(run)]
        raise web.HTTPNotFound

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


def status_of(jobs):
    statuses = {job["status"] for job in jobs}
    return statuses.pop() if len(statuses) == 1 else "in_progress"


class GithubApp(Github):
    wrong_password: ClassVar = {"appKey": "made on first use"}

    async def start(self):
        await super().start()
        self.tokens.clear()
        self.wrong_password = {"appKey": app_key("another")[0]}

    def metadata(self, port):
        return super().metadata(port) | {"applicationID": 12, "installationID": 34}

    def parameters(self, port):
        return {"appKey": app_key(12)[0]}
