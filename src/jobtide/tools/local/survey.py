"""Gather what `explain` and `top` show: from each runner that answers, else from the folder."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.controller.explanation import Finding, Item, Listing
from jobtide.scaledjob.explanation import model
from jobtide.scaledjob.explanation.facts import failures_of, revisions_of, settings_of
from jobtide.scaledjob.local.state import as_state_error
from jobtide.scaledjob.planner.slots import count_slots
from jobtide.tools.explain.kinds import KINDS, Explanation
from jobtide.tools.explain.survey import Survey
from jobtide.tools.local.advice import advised, to_start
from jobtide.tools.local.folders import Place, Stored, job_folders, job_paths, stored_in
from jobtide.tools.local.inquiry import Answer, inquire


def local_survey(place: Place, namespace: str) -> Survey:
    """Its methods raise StateError."""
    return Survey(
        namespace, [_StateFolder(place, namespace)], place=f"in {place.project or place.root}"
    )


class _StateFolder:
    kind = next(kind for kind in KINDS if kind.name == "ScaledJob")

    def __init__(self, place: Place, namespace: str) -> None:
        self._place, self._namespace = place, namespace

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]:
        found = stored_in(self._place, self._namespace, name, groups)
        told = await asyncio.gather(*map(self._explained, found))
        with as_state_error(self._place.root):
            return Listing(list(map(_with_messages, told, found)), _notes(self._place, found))

    async def summaries(self) -> Listing[Item]:
        found = stored_in(self._place, self._namespace)
        told = await asyncio.gather(*map(self._explained, found))
        items = [msgspec.convert(each, model.Summary, from_attributes=True) for each in told]
        return Listing(list(items), _notes(self._place, found))

    async def names(self) -> list[str]:
        return [each.name for each in stored_in(self._place, self._namespace)]

    async def _explained(self, stored: Stored) -> model.Explanation:
        answer = await inquire(stored.path)
        if item := answer.explanation:
            findings = tuple(advised(each, stored.name, self._place.flag) for each in item.findings)
            return replace(item, name=stored.name, findings=findings)
        with as_state_error(self._place.root):
            return self._from_folder(stored, answer)

    def _from_folder(self, stored: Stored, answer: Answer) -> model.Explanation:
        jobs, known = (
            [folder.job for folder in job_folders(job_paths(stored.path))],
            stored.identity,
        )
        state = "Unknown" if answer.has_runner else "NoRunner"
        advice = "" if answer.has_runner else to_start(known.file, self._place.flag)
        return model.Explanation(
            group=known.group,
            namespace=known.namespace,
            name=stored.name,
            **settings_of(None),
            source="folder",
            state=state,
            why=answer.why_not,
            backlog=None,
            slots=count_slots([job for job in jobs if job.holds_slot]),
            max_replica_count=None,
            generation=max((job.generation for job in jobs), default=1),
            triggers=(),
            revisions=revisions_of(None, jobs),
            failures=failures_of(jobs, time.time()),
            findings=(Finding(state, answer.why_not, advice),),
        )


def _with_messages(item: model.Explanation, stored: Stored) -> model.Explanation:
    if not item.failures:
        return item
    said = {
        each.job.name: each.termination_message() for each in job_folders(job_paths(stored.path))
    }
    failures = tuple(replace(each, message=said.get(each.job, "")) for each in item.failures)
    return replace(item, failures=failures)


def _notes(place: Place, found: Sequence[Stored]) -> list[str]:
    return [place.note] * bool(place.note) + [
        f"{each.name} is the ScaledJob {each.identity.name} of {each.identity.file}"
        for each in found
        if each.name != each.identity.name and each.identity.file
    ]
