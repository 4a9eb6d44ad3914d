"""Stand-ins for Cloud Storage's JSON API and Cloud Monitoring."""

import functools
import re
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from aiohttp import web

from jobtide.api.durations import parse_duration
from jobtide.triggers.catalog import load
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

LIST_PARAMETERS = {
    *("filter", "interval.startTime", "interval.endTime", "view", "pageSize", "pageToken"),
    *(
        f"aggregation.{name}"
        for name in ("alignmentPeriod", "perSeriesAligner", "crossSeriesReducer")
    ),
}


class Google(StandIn):
    signs_with_token = True

    def metadata(self, port):
        # No key names the host, so that no tenant can choose where a token goes.
        self.patch.setattr(load(self.type).settings_type, "api", f"http://127.0.0.1:{port}")
        return self.keys()

    async def answer(self, request):
        if request.headers["Authorization"] != "Bearer a-token":
            raise web.HTTPUnauthorized
        return await self.document(request)


class GoogleStorage(Google):
    type = "gcp-storage"
    parity_differences: ClassVar = {
        (
            *("sends ?fields=", "only jobtide sends ?maxResults=1000"),
            *(f"only the other sends ?*={default} in" for default in ("", "false", "json", "full")),
        ): "jobtide also asks for names, and leaves out the parameters that change nothing."
    }

    async def start(self):
        await super().start()
        self.objects = {"folder/": 0}

    def keys(self):
        return {"bucketName": self.name}

    def parity_hosts(self):
        return {"storage.googleapis.com": self.port}

    async def parity_cases(self):
        await self.add(2, "in/")
        await self.add(4, "in/deep/")
        yield Case("prefix", {"blobPrefix": "in/", "blobDelimiter": "/"})
        yield Case("limit", {"maxBucketItemsToScan": 2, "targetObjectCount": 7})
        yield Case("activation", {"activationTargetObjectCount": 9})
        yield Case("missing", {"bucketName": "gone"})

    async def document(self, request):
        if request.path != f"/storage/v1/b/{self.name}/o":
            raise web.HTTPNotFound
        prefix, delimiter = request.query.get("prefix", ""), request.query.get("delimiter")
        names = [name for name in sorted(self.objects) if name.startswith(prefix)]
        start = int(request.query.get("pageToken") or 0)
        end = start + min(int(request.query.get("maxResults", 1000)), 1000)
        page = [n for n in names[start:end] if not delimiter or delimiter not in n[len(prefix) :]]
        fields = re.search(r"items\((.*?)\)", request.query["fields"])[1].split(",")
        whole = [{"name": name, "size": str(self.objects[name])} for name in page]
        items = [{field: item[field] for field in fields} for item in whole]
        reply = {"items": items, "nextPageToken": end < len(names) and str(end)}
        return {field: value for field, value in reply.items() if value}

    async def add(self, n, prefix=""):
        self.objects |= {f"{prefix}{len(self.objects) + i}": 10 for i in range(n)}


class CloudMonitoring(Google):
    parity_differences: ClassVar = {
        (
            "only jobtide asks * monitoring.",
            "only the other asks gRPC monitoring.",
        ): "Cloud Monitoring is asked over REST, not gRPC."
    }

    @functools.cached_property
    def grpc_port(self):
        from tests.scalers.gcp.grpc_front import serving_grpc

        return self.stack.enter_context(serving_grpc(self.port))

    def parity_hosts(self):
        return {
            "monitoring.googleapis.com": self.port,
            "grpc:monitoring.googleapis.com": self.grpc_port,
        }


class GooglePubSub(CloudMonitoring):
    type = "gcp-pubsub"
    backlog = 0
    sampled_s_ago = 70

    def keys(self):
        return {"subscriptionName": self.name}

    async def parity_cases(self):
        yield Case("activation", {"value": 2, "activationValue": 3})
        yield Case("no data", {"subscriptionName": "other", "valueIfNull": 1.5})
        topic = {"subscriptionName": None, "topicName": self.name, "mode": "MessageSizes"}
        yield Case("aggregation", topic | {"aggregation": "percentile90"})

    async def document(self, request):
        if request.path.endswith(":query"):
            self.query = (await request.json())["query"]
            return self.aggregated() if "group_by" in self.query else self.fetched()
        start, end = (
            datetime.fromisoformat(request.query[f"interval.{edge}Time"])
            for edge in ("start", "end")
        )
        newest = datetime.now(UTC) - timedelta(seconds=self.sampled_s_ago)
        points = [
            {"interval": {"endTime": f"{at:%FT%TZ}"}, "value": {"int64Value": str(value)}}
            for at, value in ((newest, self.backlog), (newest - timedelta(minutes=1), 99))
            if start < at <= end and f'_id="{self.name}"' in request.query["filter"]
        ]
        return {"timeSeries": [{"points": points}]} if points else {"unit": "1"}

    def fetched(self):
        at = datetime.now(UTC) - timedelta(seconds=self.sampled_s_ago)
        row = {
            "values": [{"int64Value": self.backlog}],
            "timeInterval": {"endTime": f"{at:%FT%TZ}"},
        }
        return {"timeSeriesData": [{"pointData": [row]}]} if f"'{self.name}'" in self.query else {}

    def aggregated(self):
        """Periods end now and at each step before. Only those that have a sample give a row."""
        within_s, every_s = map(parse_duration, re.findall(r"(?:within|every) (\w+)", self.query))
        within_s, every_s = int(within_s), int(every_s)
        ages = range(self.sampled_s_ago // every_s * every_s, within_s + 1, every_s)
        ends = [datetime.now(UTC) - timedelta(seconds=age) for age in ages]
        rows = [
            {"values": [{"doubleValue": value}], "timeInterval": {"endTime": f"{at:%FT%TZ}"}}
            for at, value in zip(ends, (2.5, 99.0), strict=False)
        ]
        return {"timeSeriesData": [{"pointData": rows}]} if rows else {}

    async def add(self, n):
        self.backlog += n


class GoogleMonitoring(CloudMonitoring):
    """`timeSeries.list`. Each page holds one series, and an empty page comes first."""

    type = "gcp-stackdriver"
    includes_held = None
    metric = "custom.googleapis.com/jobs/waiting"
    parity_differences: ClassVar = CloudMonitoring.parity_differences | {
        "late: only the other fails": "A point can be 3 minutes late, so jobtide looks back 4.",
    }
    sampled_s_ago = 70

    async def start(self):
        await super().start()
        self.series = [(self.labels(queue_id="other"), 99), (self.labels(), 0)]
        """The resource's labels and the newest value of each."""

    def labels(self, **changes):
        return {"project_id": "b-project", "queue_id": self.name, "location": "a"} | changes

    def keys(self):
        terms = f'metric.type="{self.metric}" AND resource.label.queue_id = "{self.name}"'
        return {"projectId": "b-project", "filter": terms}

    async def parity_cases(self):
        yield Case("activation", {"targetValue": 2, "activationTargetValue": 3})
        self.series.append((self.labels(location="b"), 4))
        yield Case("two series")
        mean = {"alignmentPeriodSeconds": 60, "alignmentAligner": "mean"}
        yield Case("aggregation", mean | {"alignmentReducer": "sum"})
        self.sampled_s_ago = 150
        yield Case("late")
        yield Case("no data", {"filterDuration": 2}, fails=True)
        yield Case("valueIfNull", {"filterDuration": 2, "valueIfNull": 1.5})
        yield Case("filterDuration", {"filterDuration": 3})

    async def add(self, n):
        self.series[1] = (self.labels(), self.series[1][1] + n)

    async def document(self, request):
        query = request.query
        if request.path != "/v3/projects/b-project/timeSeries":
            raise web.HTTPNotFound
        if not set(query) <= LIST_PARAMETERS:
            raise web.HTTPBadRequest
        found = self.aggregated(query, self.matching(query["filter"]))
        start, end = (datetime.fromisoformat(query[f"interval.{e}Time"]) for e in ("start", "end"))
        newest = datetime.now(UTC) - timedelta(seconds=self.sampled_s_ago)
        times = [at for at in (newest, newest - timedelta(minutes=1)) if start < at <= end]
        pages = [[], *([self.one(*each, times)] for each in found if times)]
        number = int(query.get("pageToken", 0))
        reply = {
            "timeSeries": pages[number],
            "nextPageToken": pages[number + 1 :] and f"{number + 1}",
        }
        return {field: value for field, value in reply.items() if value} | {"unit": "1"}

    def matching(self, filter):
        pattern = r'(metric\.type|resource\.labels?\.\w+) ?= ?"([^"\\]*)"'
        terms = [re.fullmatch(pattern, term) for term in filter.split(" AND ")]
        if not all(terms):
            raise web.HTTPBadRequest
        wanted = {(term[1].rpartition(".")[2], term[2]) for term in terms}
        if ("type", self.metric) not in wanted:
            raise web.HTTPNotFound
        return [each for each in self.series if wanted <= {("type", self.metric), *each[0].items()}]

    def aggregated(self, query, found):
        """Of the aligners and reducers, it knows those that tests use."""
        aligner = query.get("aggregation.perSeriesAligner", "ALIGN_NONE")
        reducer = query.get("aggregation.crossSeriesReducer", "REDUCE_NONE")
        aligns = {"ALIGN_NONE": False, "ALIGN_MEAN": True}[aligner]
        adds = {"REDUCE_NONE": False, "REDUCE_SUM": True}[reducer]
        period_s = int(query.get("aggregation.alignmentPeriod", "0s")[:-1])
        if (aligns and period_s < 60) or (adds and not aligns):
            raise web.HTTPBadRequest
        found = [(labels, float(value) if aligns else value) for labels, value in found]
        return [({}, sum(value for _, value in found))] if adds and found else found

    def one(self, labels, value, times):
        field, kind = {int: ("int64Value", "INT64"), float: ("doubleValue", "DOUBLE")}[type(value)]
        points = [
            {
                "interval": {"startTime": f"{at:%FT%TZ}", "endTime": f"{at:%FT%TZ}"},
                "value": {field: str(each) if kind == "INT64" else each},
            }
            for at, each in zip(times, (value, value + 50), strict=False)
        ]
        resource = {"type": "cloud_tasks_queue", "labels": labels}
        about = {"metric": {"type": self.metric}, "resource": resource, "metricKind": "GAUGE"}
        return about | {"valueType": kind, "points": points}


class GoogleCloudTasks(GoogleMonitoring):
    type = "gcp-cloudtasks"
    includes_held = True
    metric = "cloudtasks.googleapis.com/queue/depth"
    parity_differences: ClassVar = GoogleMonitoring.parity_differences | {
        "two regions: count": "Queues of one name in several regions are added up.",
    }

    def keys(self):
        return {"projectID": "b-project", "queueName": self.name}

    async def parity_cases(self):
        yield Case("activation", {"value": 2, "activationValue": 3})
        yield Case("missing", {"queueName": "missing"}, fails=True)
        self.sampled_s_ago = 150
        yield Case("late")
        self.series.append((self.labels(location="b"), 4))
        yield Case("two regions", {"filterDuration": 5})
