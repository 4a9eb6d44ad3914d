"""Elasticsearch's search, template and forecast APIs, from their reference and result classes."""

import base64
import fnmatch
import json
import re
import time
from typing import ClassVar
from urllib.parse import unquote

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.json_api import basic_header
from tests.scalers.stand_in import StandIn
from tests.support.certs import Authority

API_KEY = "aWQ6dGhlLWtleQ=="
NEW = {"query": {"term": {"state": "new"}}}
TEMPLATE = '{"query": {"term": {"state": "{{state}}"}}}'
BY_TEMPLATE = {"query": "", "searchTemplateName": "by.state", "parameters": "state:new"}
NO_USER = {"username": None, "password": None}
NO_GREETING = {
    (
        "only the other asks GET /",
        "only the other asks GET search.cloud.test/",
    ): "The search itself shows whether the cluster answers."
}
NO_PING = {"only the other asks HEAD /": "The search itself shows whether the cluster answers."}
WHOLE_TOTAL = {
    (
        "over 10,000: count is",
        "over 10,000: only jobtide sends ?track_total_hits",
    ): "KEDA's total of hits stops at 10,000."
}
SEARCH_FIELDS = {"query", "size", "sort", "_source", "track_total_hits"}


def refusal(status, kind):
    return web.json_response({"error": {"type": kind}, "status": status}, status=status)


def matches(query, document):
    match query:
        case {"term": terms}:
            return terms.items() <= document.items()
        case {"range": {"timestamp": {"lte": last}}}:
            return document["timestamp"] <= last
        case {"bool": {"filter": filters}}:
            return all(matches(each, document) for each in filters)
        case {"match_all": {}}:
            return True
    raise ValueError(query)


class Cluster(StandIn):
    wrong_password: ClassVar = {"password": "not-the-password"}
    trouble: ClassVar = {}
    """Laid over the reply to each search."""

    async def start(self):
        await super().start()
        self.indexes = {}

    def parameters(self, port):
        return {"username": "elastic", "password": "the-password"}

    def parity_hosts(self):
        return {"search.cloud.test": self.port}

    async def _case_with_no_user(self):
        cloud_id = "name:" + base64.b64encode(b"cloud.test$search$kibana").decode()
        return Case(
            "cloud", {"addresses": None}, {"cloudID": cloud_id, "apiKey": API_KEY} | NO_USER
        )

    async def _handle(self, request):
        reply = await super()._handle(request)
        reply.headers["X-Elastic-Product"] = "Elasticsearch"
        return reply

    def lets_in(self, request):
        scheme, _, key = (header := request.headers.get("Authorization", "")).partition(" ")
        is_key = (scheme.lower(), key) == ("apikey", API_KEY)
        return is_key or header == basic_header("elastic", "the-password")

    async def answer(self, request):
        if not self.lets_in(request):
            return refusal(401, "security_exception")
        if request.body_exists and request.content_type != "application/json":
            return refusal(406, "media_type_header_exception")
        if request.query.keys() - {"track_total_hits"}:
            return refusal(400, "illegal_argument_exception")
        try:
            body = await request.json() if request.body_exists else {}
            path = [unquote(each) for each in request.rel_url.raw_path.split("/")[1:]]
            return self.route(request.method, path, body, request.query)
        except ValueError:
            return refusal(400, "parsing_exception")

    def route(self, method, path, body, params):
        match method, path:
            case "GET" | "HEAD", [""]:
                version = {"number": "8.19.0", "build_flavor": "default"}
                return {"version": version, "tagline": "You Know, for Search"}
            case "GET" | "POST", [names, "_search"]:
                return self.search(names, body, params)
            case "GET" | "POST", [names, "_search", "template"]:
                if body["id"] != "by.state":
                    return refusal(404, "resource_not_found_exception")
                values = body.get("params", {})
                text = re.sub(r"\{\{(\w+)}}", lambda name: values.get(name[1], ""), TEMPLATE)
                return self.search(names, json.loads(text), params)
        return refusal(400, "no_handler_found")

    def search(self, names, body, params):
        if body.keys() - SEARCH_FIELDS:
            raise ValueError(body)
        patterns = names.split(",")
        if any("*" not in name and name not in self.indexes for name in patterns):
            return refusal(404, "index_not_found_exception")
        chosen = {name for each in patterns for name in fnmatch.filter(self.indexes, each)}
        query = body.get("query", {"match_all": {}})
        found = [each for name in chosen for each in self.indexes[name] if matches(query, each)]
        for rule in reversed(body.get("sort", [])):
            [(field, how)] = rule.items()
            found.sort(key=lambda each: each[field], reverse=how["order"] == "desc")
        most = json.loads(params.get("track_total_hits", "0")) or body.get("track_total_hits")
        counted = len(found) if most is True else min(len(found), most or 10_000)
        total = {"value": counted, "relation": "eq" if counted == len(found) else "gte"}
        hits = [
            {"_source": {key: each[key] for key in each if key in body.get("_source", each)}}
            for each in found[: body.get("size", 10)]
        ]
        shards = {"total": len(chosen), "successful": len(chosen), "skipped": 0, "failed": 0}
        reply = {"took": 1, "timed_out": False, "_shards": shards}
        return reply | {"hits": {"total": total, "hits": hits}} | self.trouble


class Elasticsearch(Cluster):
    type = "elasticsearch"
    includes_held = None
    parity_differences: ClassVar = (
        NO_GREETING
        | WHOLE_TOTAL
        | {
            (
                "no index: only jobtide fails",
                "failed shard: only jobtide fails",
            ): "An error or a partial answer is unknown.",
        }
    )

    async def start(self):
        await super().start()
        self.indexes[self.name] = [{"state": "done", "size": "2.5"}]

    def metadata(self, port):
        search = {"index": self.name, "query": json.dumps(NEW), "valueLocation": "hits.total.value"}
        return search | {"addresses": f"http://127.0.0.1:{port}", "targetValue": 1}

    async def add(self, n, state="new"):
        self.indexes[self.name] += [{"state": state}] * n

    async def parity_cases(self):
        yield Case("activation", {"activationTargetValue": 3, "targetValue": 1.5})
        yield Case("template", BY_TEMPLATE | {"query": None})
        yield Case(
            "from env", {"passwordFromEnv": "P"}, {"password": None}, env={"P": "the-password"}
        )
        yield await self._case_with_no_user()
        yield Case("two indexes", {"index": f"{self.name};none-*"})
        yield Case("null", {"valueLocation": "aggregations.a.value", "ignoreNullValues": "true"})
        yield Case("no index", {"index": "none", "ignoreNullValues": "true"}, fails=True)
        await self.add(10_000)
        yield Case("over 10,000")
        self.trouble = {"_shards": {"total": 2, "successful": 1, "skipped": 0, "failed": 1}}
        yield Case("failed shard", fails=True)


class OpenSearch(Elasticsearch):
    """With the sign-ins of the security plugin, which the packaged server lacks."""

    type = "opensearch"
    parity_differences: ClassVar = (
        NO_PING
        | WHOLE_TOTAL
        | {
            "failed shard: only jobtide fails": "A partial answer is unknown.",
        }
    )

    async def _case_with_no_user(self):
        authority = Authority(self.folder)
        client, tls = authority.client(), authority.server_context(require_client=True)
        keys = {"caCert": authority.ca, "clientCert": client.cert, "clientKey": client.key}
        address = f"https://127.0.0.1:{await self.listen(tls)}"
        return Case("certificate", {"addresses": address, "enableTLS": "true"}, keys | NO_USER)

    def lets_in(self, request):
        return request.transport.get_extra_info("peercert") or super().lets_in(request)


class ElasticForecast(Cluster):
    type = "elastic-forecast"
    parity_differences: ClassVar = NO_GREETING | {
        (
            "refused: only jobtide fails",
            "closed job: only jobtide fails",
        ): "With no forecast the value is unknown, and not 0.",
        (
            "several series: only jobtide fails",
            "sends body.size",
            "only jobtide sends body.sort.1",
            "only jobtide sends body._source",
        ): "A job with several series is an error, and so is a forecast that ends in the past.",
    }
    span_s = 60
    lag_s = 0
    """How long ago the job last had data. A forecast starts there."""
    is_open = True
    written = None
    """How many buckets of a new forecast can be found; by default, all."""
    series = ({},)
    level = 0
    slope = 0

    async def start(self):
        await super().start()
        self.forecasts = []
        self.results = self.indexes[".ml-anomalies-shared"] = []

    def metadata(self, port):
        return {"addresses": f"http://127.0.0.1:{port}", "jobID": self.name, "targetValue": 1}

    def parity_normalise(self, text):
        return re.sub(r"=forecast-\d+", "=ID", text)

    async def add(self, n):
        self.level += n
        for bucket in self.results:
            bucket["forecast_prediction"] += n

    async def parity_cases(self):
        yield await self._case_with_no_user()
        self.slope = 1
        yield Case("look ahead", {"lookAhead": "330s", "index": "shared", "targetValue": 1.5})
        self.slope = 0
        self.series = [{"by_field_value": "a"}, {"by_field_value": "b", "forecast_prediction": 9}]
        yield Case("by field", {"byFieldValue": "b"})
        yield Case("several series", fails=True)
        self.is_open = False
        yield Case("closed job", fails=True)

    def route(self, method, path, body, params):
        match method, path:
            case "POST", ["_ml", "anomaly_detectors", job, "_forecast"]:
                if job != self.name:
                    return refusal(404, "resource_not_found_exception")
                return self._forecast(**body) if self.is_open else refusal(409, "status_exception")
        return super().route(method, path, body, params)

    def _forecast(self, duration, expires_in):
        if (buckets := int(duration.removesuffix("s")) // self.span_s) < 1:
            return refusal(400, "status_exception")
        self.forecasts.append((duration, expires_in))
        name, start = f"forecast-{len(self.forecasts)}", time.time() - self.lag_s - 1
        self.results += [
            {
                "job_id": self.name,
                "forecast_id": name,
                "result_type": "model_forecast",
                "bucket_span": self.span_s,
                "detector_index": 0,
                "timestamp": int((start + n * self.span_s) * 1000),
                "forecast_prediction": float(self.level + n * self.slope),
            }
            | series
            for n in range(buckets + 1)[: self.written]
            for series in self.series
        ]
        return {"acknowledged": True, "forecast_id": name}
