"""What the operator serves on its metrics ports. All of it is read-only."""

from __future__ import annotations

import time
from collections.abc import Callable

import msgspec
from aiohttp import web

from jobtide.operator.access import Access
from jobtide.operator.process import Operator
from jobtide.operator.scrape import Scraper, slices
from jobtide.scaledjob.explanation import live
from jobtide.scaledjob.explanation.model import Listing, Summary
from jobtide.scaledjob.report import Report

_METRICS = "text/plain; version=0.0.4; charset=utf-8"
_JSON = "application/json"
_COMPRESS_IN_THREAD_BYTES = 32 * 1024
_DRY_RUN = "this operator runs with --dry-run: it shows what it would do, and does none of it"


def routes(
    operator: Operator, *, dry_run: bool = False, access: Access | None = None
) -> list[web.RouteDef]:
    scraper, guard = Scraper(), access or Access()

    async def metrics(request: web.Request) -> web.Response:
        await guard.check_metrics(request)
        return _reply(await scraper.scrape(operator, dry_run=dry_run), _METRICS)

    async def listing(request: web.Request, view: Callable[[Report], Summary]) -> web.Response:
        namespace, name = request.query.get("namespace", ""), request.match_info.get("name", "")
        groups = await guard.groups(request, namespace)
        if not operator.leading:
            return web.json_response({"message": "this replica is not the leader"}, status=503)
        reports = [
            report
            for report in operator.reports()
            if report.ref.group in groups
            and namespace in ("", report.ref.namespace)
            and name in ("", report.ref.name)
        ]
        items = [view(report) async for some in slices(reports) for report in some]
        return _reply(msgspec.json.encode(Listing(items, [_DRY_RUN] if dry_run else [])), _JSON)

    async def summaries(request: web.Request) -> web.Response:
        return await listing(request, live.summarize)

    async def explanations(request: web.Request) -> web.Response:
        return await listing(request, lambda report: live.explain(report, time.time()))

    return [
        web.get("/metrics", metrics),
        web.get("/v1/scaledjobs", summaries),
        web.get("/v1/scaledjobs/{name}", explanations),
    ]


def _reply(body: bytes, content_type: str) -> web.Response:
    response = web.Response(
        body=body,
        headers={"Content-Type": content_type},
        zlib_executor_size=_COMPRESS_IN_THREAD_BYTES,
    )
    response.enable_compression()
    return response
