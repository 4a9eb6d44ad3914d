"""What the operator serves on its metrics ports. All of it is read-only."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import msgspec
from aiohttp import web

from jobtide.controller.explanation import Item, Listing
from jobtide.operator.access import Access
from jobtide.operator.process import Operator
from jobtide.operator.scrape import Scraper, slices
from jobtide.operator.series.family import R
from jobtide.scaledjob.explanation import live as scaledjob
from jobtide.scaledobject.explanation import live as scaledobject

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

    def routes_of(
        resource: str,
        reports: Callable[[], Sequence[R]],
        summarize: Callable[[R], Item],
        explain: Callable[[R, float], Item],
    ) -> list[web.RouteDef]:
        async def listing(request: web.Request) -> web.Response:
            namespace, name = request.query.get("namespace", ""), request.match_info.get("name", "")
            groups = await guard.groups(request, resource, namespace)
            if not operator.leading:
                return web.json_response({"message": "this replica is not the leader"}, status=503)
            chosen = [
                report
                for report in reports()
                if report.ref.group in groups
                and namespace in ("", report.ref.namespace)
                and name in ("", report.ref.name)
            ]
            items = [
                explain(report, time.time()) if name else summarize(report)
                async for some in slices(chosen)
                for report in some
            ]
            return _reply(msgspec.json.encode(Listing(items, [_DRY_RUN] if dry_run else [])), _JSON)

        return [web.get(f"/v1/{resource}", listing), web.get(f"/v1/{resource}/{{name}}", listing)]

    return [
        web.get("/metrics", metrics),
        *routes_of("scaledjobs", operator.reports, scaledjob.summarize, scaledjob.explain),
        *routes_of(
            "scaledobjects",
            operator.scaled_object_reports,
            scaledobject.summarize,
            scaledobject.explain,
        ),
    ]


def _reply(body: bytes, content_type: str) -> web.Response:
    response = web.Response(
        body=body,
        headers={"Content-Type": content_type},
        zlib_executor_size=_COMPRESS_IN_THREAD_BYTES,
    )
    response.enable_compression()
    return response
