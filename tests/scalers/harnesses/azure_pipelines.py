"""A stand-in for the agent pool API of Azure DevOps."""

import base64
from typing import ClassVar

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

POOLS = "/org/_apis/distributedtask/pools"
TOKENS = (f"Basic {base64.b64encode(b':the-token').decode()}", "Bearer a-token")


class Pipelines(StandIn):
    type = "azure-pipelines"
    tells_held = True
    wrong_password: ClassVar = {"personalAccessToken": "not-the-token"}
    pool = "Linux & friends"
    parity_differences: ClassVar = {
        "metric is s0-azure-pipelines-Linux": "The metric is named after poolName if that is given,"
        " so that its name needs no request.",
        ("sends ?completedRequestCount=0", "sends ?$top=250"): "All unfinished requests are listed"
        " unless jobsToFetch is set.",
        ("held: count is 5", "scaleOnInFlight True: count is 6"): "Held requests count unless"
        " scaleOnInFlight is false, as they did up to KEDA 2.19.",
        ("poolID: only * asks GET */pools",): "The pool is looked up by its own path.",
    }

    async def start(self):
        await super().start()
        self.requests = []
        await self.add(1, receiveTime="2025-01-01T00:00:00Z", result="succeeded")

    async def answer(self, request):
        if request.headers["Authorization"] not in TOKENS:
            return web.Response(status=203, text="<html>Sign in</html>")
        pool, query = {"id": 7, "name": self.pool}, request.query
        if request.path == f"{POOLS}/7" or (request.path, query.get("poolID")) == (POOLS, "7"):
            return pool
        if request.path == POOLS:
            found = [pool] * (query["poolName"] == self.pool)
        elif request.path != f"{POOLS}/7/jobrequests":
            raise web.HTTPNotFound
        elif "$top" in query:
            newest = self.requests[-min(int(query["$top"]), 200) :]
            found = [{k: v for k, v in each.items() if k != "matchedAgents"} for each in newest]
        else:
            finished_too = "completedRequestCount" not in query
            found = [each for each in self.requests if finished_too or "result" not in each]
        return {"count": len(found), "value": found}

    def metadata(self, port):
        return {"organizationURL": f"http://127.0.0.1:{port}/org", "poolName": self.pool}

    def parameters(self, port):
        return {"personalAccessToken": "the-token"}

    async def add(self, n, **fields):
        for _ in range(n):
            queued = {"requestId": len(self.requests), "queueTime": "2025-01-01T00:00:00Z"}
            self.requests.append(queued | fields)

    async def parity_cases(self):
        await self.add(2, demands=["java", "Agent.Version -gtVersion 2"])
        await self.add(1, demands=["java", "gpu"], matchedAgents=[{"id": 1, "name": "big"}])
        yield Case("activation", {"activationTargetPipelinesQueueLength": 6})
        yield Case("poolID", {"poolName": None, "poolID": 7})
        yield Case("demands", {"demands": "java"})
        yield Case("all demands", {"demands": "java,gpu", "requireAllDemands": True})
        yield Case("parent", {"parent": "big"})
        yield Case("jobsToFetch", {"jobsToFetch": 2})
        yield Case("pod identity", {}, {"personalAccessToken": None}, identity="azure-workload")
        await self.take(2)
        for counts in (True, False):
            yield Case(f"scaleOnInFlight {counts}", {"scaleOnInFlight": counts})

    async def take(self, n):
        for request in [each for each in self.requests if "receiveTime" not in each][:n]:
            request["receiveTime"] = "2025-01-01T00:00:05.1234567Z"
            request["reservedAgent"] = {"id": 1, "name": f"agent-{request['requestId']}"}
