"""What the operator serves on its metrics ports. All of it is read-only."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

import msgspec
from aiohttp import web

from jobtide.controller.explanation import Item, Listing
from jobtide.operator.access import Access
from jobtide.operator.process import Operator
from jobtide.operator.scrape import scrape
from jobtide.operator.scrapers import Scrapers
from jobtide.operator.series.family import R
from jobtide.operator.turns import in_turns
from jobtide.scaledjob.explanation import live as scaledjob
from jobtide.scaledobject.explanation import live as scaledobject

_COMPRESS_IN_THREAD_BYTES = 32 * 1024
_DRY_RUN = "this operator runs with --dry-run: it shows what it would do, and does none of it"


def routes(
    operator: Operator, *, dry_run: bool = False, access: Access | None = None
) -> list[web.RouteDef]:
    scrapers, guard = Scrapers(lambda: scrape(operator, dry_run=dry_run)), access or Access()

    async def metrics(request: web.Request) -> web.StreamResponse:
        await guard.check_metrics(request)
        return await scrapers.answer(request)

    def routes_of(
        resource: str,
        reports: Callable[[], Iterable[R]],
        summarize: Callable[[R], Item],
        explain: Callable[[R, float], Item],
    ) -> list[web.RouteDef]:
        async def listing(request: web.Request) -> web.Response:
            namespace, name = request.query.get("namespace", ""), request.match_info.get("name", "")
            groups = await guard.groups(request, resource, namespace)
            if not operator.leading:
                return web.json_response({"message": "this replica is not the leader"}, status=503)
            items = [
                explain(report, time.time()) if name else summarize(report)
                async for report in in_turns(reports())
                if report.ref.group in groups
                and namespace in ("", report.ref.namespace)
                and name in ("", report.ref.name)
            ]
            return _reply(msgspec.json.encode(Listing(items, [_DRY_RUN] if dry_run else [])))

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


def _reply(body: bytes) -> web.Response:
    response = web.Response(
        body=body,
        content_type="application/json",
        zlib_executor_size=_COMPRESS_IN_THREAD_BYTES,
    )
    response.enable_compression()
    return response
