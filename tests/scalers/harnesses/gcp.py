"""Stand-ins for Cloud Storage's JSON API and Cloud Monitoring."""

import re
from datetime import UTC, datetime, timedelta

from aiohttp import web

from jobtide.triggers.catalog import load
from tests.scalers.stand_in import StandIn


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

    async def start(self):
        await super().start()
        self.objects = {"folder/": 0}

    def keys(self):
        return {"bucketName": self.name}

    async def document(self, request):
        if request.path != f"/storage/v1/b/{self.name}/o":
            raise web.HTTPNotFound
        prefix, delimiter = request.query.get("prefix", ""), request.query.get("delimiter")
        names = [name for name in sorted(self.objects) if name.startswith(prefix)]
        start = int(request.query.get("pageToken", 0))
        end = start + min(int(request.query["maxResults"]), 1000)
        page = [n for n in names[start:end] if not delimiter or delimiter not in n[len(prefix) :]]
        fields = re.search(r"items\((.*?)\)", request.query["fields"])[1].split(",")
        whole = [{"name": name, "size": str(self.objects[name])} for name in page]
        items = [{field: item[field] for field in fields} for item in whole]
        reply = {"items": items, "nextPageToken": end < len(names) and str(end)}
        return {field: value for field, value in reply.items() if value}

    async def add(self, n, prefix=""):
        self.objects |= {f"{prefix}{len(self.objects) + i}": 10 for i in range(n)}


class GooglePubSub(Google):
    type = "gcp-pubsub"
    backlog = 0
    sampled_s_ago = 70

    def keys(self):
        return {"subscriptionName": self.name}

    async def document(self, request):
        if request.path.endswith(":query"):
            self.query = (await request.json())["query"]
            return self.aggregated()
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

    def aggregated(self):
        """Periods end now and at each step before. Only those that have a sample give a row."""
        within_s, every_s = map(int, re.findall(r"(?:within|every) (\d+)s", self.query))
        ages = range(self.sampled_s_ago // every_s * every_s, within_s + 1, every_s)
        ends = [datetime.now(UTC) - timedelta(seconds=age) for age in ages]
        rows = [
            {"values": [{"doubleValue": value}], "timeInterval": {"endTime": f"{at:%FT%TZ}"}}
            for at, value in zip(ends, (2.5, 99.0), strict=False)
        ]
        return {"timeSeriesData": [{"pointData": rows}]} if rows else {}

    async def add(self, n):
        self.backlog += n
