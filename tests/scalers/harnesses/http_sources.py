from typing import ClassVar

from aiohttp import web

from tests.scalers.harness import Harness
from tests.triggers.web import serving


class PrometheusReplies(Harness):
    """Prometheus's replies behind a bearer token; test_prometheus.py has the real server."""

    type = "prometheus"
    wrong_password: ClassVar = {"bearerToken": "not-the-token"}
    count = 0

    async def start(self):
        self.port = await self.stack.enter_async_context(serving(self.answer))

    async def answer(self, request):
        if request.headers.get("Authorization") != "Bearer the-token":
            raise web.HTTPUnauthorized
        return web.json_response(self.document())

    def document(self):
        series = {"metric": {}, "value": [1.7e9, str(self.count)]}
        return {"status": "success", "data": {"resultType": "vector", "result": [series]}}

    def metadata(self, port):
        return {"serverAddress": f"http://127.0.0.1:{port}", "query": "backlog", "threshold": 1}

    def parameters(self, port):
        return {"authModes": "bearer", "bearerToken": "the-token"}

    async def add(self, n):
        self.count += n


class MetricsApi(PrometheusReplies):
    type = "metrics-api"

    def document(self):
        return {"queues": [{"name": "work", "size": self.count}]}

    def metadata(self, port):
        location = 'queues.#(name=="work").size'
        return {"url": f"http://127.0.0.1:{port}/", "valueLocation": location, "targetValue": 1}
