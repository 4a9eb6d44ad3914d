import json
from typing import ClassVar

from aiohttp import web

from tests.scalers.harness import Case, Harness
from tests.triggers.web import serving


class PrometheusReplies(Harness):
    """Prometheus's replies behind a bearer token; test_prometheus.py has the real server."""

    type = "prometheus"
    wrong_password: ClassVar = {"bearerToken": "not-the-token"}
    parity_differences: ClassVar = {
        "only the other sends ?time=TIME": "The server's own clock decides what is now.",
        "partial: only jobtide fails": "An answer from part of the data is unknown.",
    }
    count = 0
    login = ("Authorization", "Bearer the-token")
    """The header, or the key in the query, that it requires, and the value."""
    reply = None
    """Arguments of a Response to send in place of the document."""

    async def start(self):
        self.port = await self.stack.enter_async_context(serving(self.answer))

    async def answer(self, request):
        name, value = self.login
        if value not in (request.headers.get(name), request.query.get(name)):
            raise web.HTTPUnauthorized
        return web.Response(**self.reply) if self.reply else web.json_response(self.document())

    def document(self):
        series = {"metric": {}, "value": [1.7e9, str(self.count)]}
        return {"status": "success", "data": {"resultType": "vector", "result": [series]}}

    def metadata(self, port):
        return {"serverAddress": f"http://127.0.0.1:{port}", "query": "backlog", "threshold": 1}

    def parameters(self, port):
        return {"authModes": "bearer", "bearerToken": "the-token"}

    async def add(self, n):
        self.count += n

    def parity_base(self):
        return Case("", {"authModes": "bearer"}, {"authModes": None})

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3, "threshold": 0.5})
        more = {"queryParameters": "a=b c,d=e", "customHeaders": "X-Scope-OrgID=team"}
        yield Case("more to send", more | {"namespace": "work", "query": 'sum(a{b=~"c+&d"})'})
        for case in self.failures_and_logins():
            yield case
        for self.count in ("NaN", "+Inf"):
            yield Case(self.count)
            yield Case(f"{self.count} refused", {"ignoreNullValues": False}, fails=True)
        self.count = 3
        [series] = (whole := self.document())["data"]["result"]
        self.answer_with([])
        yield Case("no series")
        yield Case("no series refused", {"ignoreNullValues": False}, fails=True)
        self.answer_with([series, series])
        yield Case("two series", fails=True)
        self.reply = {"text": json.dumps(whole | {"isPartial": True})}
        yield Case("partial", fails=True)

    def answer_with(self, result):
        data = {"resultType": "vector", "result": result}
        self.reply = {"text": json.dumps({"status": "success", "data": data})}

    def failures_and_logins(self):
        self.reply = {"status": 429}
        yield Case("throttled", fails=True)
        self.reply, self.login = None, ("Authorization", "Basic dTpw")
        basic = {"bearerToken": None, "username": "u", "password": "p"}
        yield Case("basic", {"authModes": "basic"}, basic)
        self.login = ("X-Login", "the-value")
        custom = {
            "bearerToken": None,
            "customAuthHeader": "X-Login",
            "customAuthValue": "the-value",
        }
        yield Case("custom", {"authModes": "custom"}, custom)
        del self.login


class MetricsApi(PrometheusReplies):
    type = "metrics-api"
    parity_differences: ClassVar = {
        (
            "custom: only the other fails",
            "xml: only the other fails",
        ): "KEDA sends no `custom` sign-in here, and fails on any XML.",
    }

    def document(self):
        return {"queues": [{"name": "work", "size": self.count}]}

    def metadata(self, port):
        location = 'queues.#(name=="work").size'
        return {"url": f"http://127.0.0.1:{port}/", "valueLocation": location, "targetValue": 1}

    async def parity_cases(self):
        yield Case("activation", {"activationTargetValue": 3, "targetValue": 0.5})
        yield Case("nothing there", {"valueLocation": "none"}, fails=True)
        for case in self.failures_and_logins():
            yield case
        for name, text, location in (
            ("json", '{"a": "1500m"}', "a"),
            ("yaml", "a: {b: [1, 2.5]}", "a.b.1"),
            ("xml", "<r><a><b>4</b></a></r>", "r.a.b"),
            ("prometheus", 'a{b="c"} 1\na{b="d"} 6\n', 'a{b="d"}'),
        ):
            self.reply = {"text": text}
            yield Case(name, {"format": name, "valueLocation": location})
        self.reply, key = None, {"bearerToken": None, "apiKey": "the-key"}
        self.login = ("X-API-KEY", "the-key")
        yield Case("a key", {"authModes": "apiKey"}, key)
        self.login = ("api_key", "the-key")
        yield Case("a key in the query", {"authModes": "apiKey", "method": "query"}, key)
