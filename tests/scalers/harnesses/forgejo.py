"""Forgejo's lists of Actions jobs, after its API's routes and their shared handler."""

from typing import ClassVar

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

TOKEN = "0123456789abcdef"
# Each path's part, and the repositories whose jobs it lists. The token is that of the user ann.
SCOPES = {
    "admin": ("acme/app", "acme/lib", "ann/notes"),
    "orgs/acme/actions": ("acme/app", "acme/lib"),
    "repos/acme/app/actions": ("acme/app",),
    "user/actions": ("ann/notes",),
}


class Forgejo(StandIn):
    type = "forgejo-runner"
    tells_held = True
    parity_differences: ClassVar = {
        "odd label: ": "Labels are escaped in the query.",
    }
    wrong_password: ClassVar = {"token": "fedcba9876543210"}

    async def start(self):
        await super().start()
        self.jobs = []

    def metadata(self, port):
        return {"address": f"http://127.0.0.1:{port}/", "labels": "docker,arm", "global": "true"}

    def parameters(self, port):
        return {"token": TOKEN}

    async def add(self, n, repo="acme/app", runs_on=("docker",), status="waiting"):
        self.jobs += [{"repo": repo, "runs_on": runs_on, "status": status} for _ in range(n)]

    async def take(self, n):
        for job in [job for job in self.jobs if job["status"] == "waiting"][:n]:
            job["status"] = "running"

    async def parity_cases(self):
        await self.add(2, "acme/lib")
        await self.add(1, "ann/notes")
        yield Case("user", {"global": None})
        yield Case("organization", {"org": "acme"})
        yield Case("repository", {"owner": "acme", "repo": "app"})
        yield Case("from env", {"tokenFromEnv": "T"}, {"token": None}, env={"T": TOKEN})
        await self.add(1, runs_on=("c++",))
        yield Case("odd label", {"labels": "c++"})

    async def answer(self, request):
        if request.headers.get("Authorization") != f"token {TOKEN}":
            return web.json_response({"message": "access token does not exist"}, status=401)
        paths = {f"/api/v1/{scope}/runners/jobs": repos for scope, repos in SCOPES.items()}
        if request.method != "GET" or request.path not in paths:
            return web.json_response({"message": "The target couldn't be found."}, status=404)
        labels = set(request.query.get("labels", "").strip().split(","))
        jobs = [
            {"id": n, "name": "build", "needs": None, "runs_on": job["runs_on"], "task_id": 0}
            | {"status": job["status"]}
            for n, job in enumerate(self.jobs)
            if job["status"] in ("waiting", "running")
            and job["repo"] in paths[request.path]
            and labels >= set(job["runs_on"])
        ]
        # Go writes a slice that was never added to as null.
        return jobs or web.Response(text="null\n", content_type="application/json")
