"""Go through the objects that a command picks as kubectl does: a line each, past any that fail."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import typer

from jobtide.cli.lookup import on_cluster, parse_name, parse_resource, require_cluster
from jobtide.cli.output import echo, fail
from jobtide.kube.client import ApiClient, ApiError
from jobtide.kube.connect import connect
from jobtide.tools.control import selection
from jobtide.tools.control.annotating import Change, annotate
from jobtide.tools.control.selection import Declined, Found
from jobtide.tools.control.waiting import Wait, progress
from jobtide.tools.explain.kinds import Kind

_Pick = tuple[str, list[Kind], tuple[str, ...]]
"""A name, or none for all that match the selector, and the kinds and API groups to look in."""


def run_batch(
    flags: Mapping[str, Any], work: Callable[[Batch, list[Found]], Awaitable[object]]
) -> None:
    picks = _picks(flags)
    for name, kinds, _ in picks:
        require_cluster(flags, kinds, name)

    async def run() -> bool:
        async with connect(context=flags["context"] or None) as api:
            batch = Batch(api, flags)
            await work(batch, await batch.find(picks))
            return batch.failed

    if on_cluster(flags, run):
        raise typer.Exit(1)


def _picks(flags: Mapping[str, Any]) -> list[_Pick]:
    first, *rest = flags["names"] or [""]
    resource = parse_resource(first)
    if flags["everything"] or flags["all_namespaces"] or flags["selector"]:
        if rest or not resource:
            fail("a NAME cannot go with --all, -A or -l; give its namespace with -n")
        return [("", *resource)]
    if not first:
        fail("give a NAME, or take several with --all, -A or -l")
    words = [f"{first}/{name}" for name in rest] if resource and rest else [first, *rest]
    return [parse_name(word) for word in words]


class Batch:
    def __init__(self, api: ApiClient, flags: Mapping[str, Any]) -> None:
        self._api, self._selector, self._dry_run = api, flags["selector"], flags["dry_run"]
        self._namespace = "" if flags["all_namespaces"] else flags["namespace"] or api.namespace
        self.failed = False

    async def find(self, picks: Sequence[_Pick]) -> list[Found]:
        api, namespace = self._api, self._namespace
        found: list[Found] = []
        for name, kinds, groups in picks:
            if name:
                try:
                    found += await selection.named(api, namespace, name, kinds, groups)
                except Declined as error:
                    self._error(str(error))
                continue
            for kind in kinds:
                matched, errors = await selection.matching(
                    api, namespace, self._selector, kind, groups
                )
                found += matched
                for message in errors:
                    self._error(message)
            if not (found or self.failed):
                what = " or ".join(kind.name for kind in kinds)
                where = f"namespace {namespace}" if namespace else "any namespace"
                labelled = f" with the labels {self._selector}" if self._selector else ""
                self._error(f"no {what}{labelled} in {where}")
        return list({each.ref: each for each in found}.values())

    async def annotate(
        self, chosen: Sequence[Found], decide: Callable[[Found], Change]
    ) -> list[Found]:
        """Returns those that did not fail."""
        failed: set[Found] = set()
        for found in chosen:
            try:
                if found.namesake in failed:
                    raise Declined("left as it is, so that its namesake and it do not swap roles")
                change = await annotate(self._api, found, decide, dry_run=self._dry_run)
            except (ApiError, Declined) as error:
                if isinstance(error, ApiError) and error.is_unreachable:
                    raise ApiError(error.status, f"{self._name(found)}: {error}") from None
                failed.add(found)
                self._error(f"{self._name(found)}: {error}")
                continue
            tried = " (server dry run)" if self._dry_run else ""
            remark = change.remark and f": {change.remark}"
            echo(f"{self._name(found)} {change.outcome}{tried}{remark}")
        return [found for found in chosen if found not in failed]

    async def wait(self, waits: Sequence[Wait], timeout_s: float | None) -> None:
        try:
            async with asyncio.timeout(timeout_s):
                async for wait in progress(self._api, waits):
                    name = self._name(wait.found)
                    if wait.state == "waiting":
                        echo(f"{name} is waiting for {wait.message}", err=True)
                    elif wait.state == "done":
                        echo(f"{name} {wait.message}")
                    else:
                        self._error(f"{name}: {wait.message}")
        except TimeoutError:
            for wait in waits:
                if wait.state == "waiting":
                    why = f"it stays paused, but time ran out while waiting for {wait.message}"
                    self._error(f"{self._name(wait.found)}: {why}")
        except asyncio.CancelledError:
            echo("\nStopped waiting. The pause stands, and work may still be running.", err=True)
            raise

    def _name(self, found: Found) -> str:
        return str(found) if self._namespace else f"{found} in namespace {found.ref.namespace}"

    def _error(self, message: str) -> None:
        self.failed = True
        echo(f"error: {message}", err=True, colour="red")
