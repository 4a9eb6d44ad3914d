"""What the reconciler needs from a place where Jobs run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import msgspec

from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.planner.jobs import Job, Pod


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """What the backend thinks of a template."""

    errors: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()


def worker_named_by(scaled_job: Manifest) -> str:
    """Its `envSourceContainerName`, if any. The manifest need not be valid."""
    spec = scaled_job.get("spec")
    return str(spec.get("envSourceContainerName") or "") if isinstance(spec, dict) else ""


class JobSet(Protocol):
    """The Jobs of one ScaledJob. Every coroutine may raise BackendError."""

    def jobs(self) -> tuple[Job, ...] | None:
        """The Jobs as last seen, or None while that is unknown.

        A Job is here from the moment `create` returns, and a deleted one while its pods live.
        """

    def set_worker(self, name: str) -> None:
        """Take note of an edit to `envSourceContainerName`."""

    def unused_names(self) -> Iterator[str]:
        """Names for new Jobs, as of this call; see `JobNames`."""

    async def dry_run(self, job: Manifest, *, strict: bool) -> Verdict:
        """Try a Job without storing it. With `strict`, an unknown field is an error."""

    async def dry_run_pod(self, job: Manifest) -> Verdict:
        """Try the Job's pod without storing it."""

    async def create(self, job: Manifest) -> bool:
        """Store a Job. False if the name was already in use; that Job then counts as ours."""

    async def delete(self, job: Job, *, foreground: bool = False) -> bool:
        """Delete exactly this Job, by uid, and signal its pods. False if gone or changed."""

    async def fresh_pods(self, job: Job) -> tuple[Pod, ...]:
        """The pods of exactly this Job, read afresh and not from a cache."""

    async def annotate(self, job: Job, values: Mapping[str, str | None]) -> None:
        """Set annotations on exactly this Job, if it is still there. None removes one."""

    async def co_own(self, jobs: Sequence[Job]) -> None:
        """Make the ScaledJob a second owner of each of these Jobs that is still there."""

    async def load_record(self) -> bytes | None:
        """The JSON that was last saved, read afresh. None if there is none."""

    async def save_record(self, data: bytes) -> None:
        """Replace the record that was last loaded or saved. It lasts as long as the ScaledJob."""

    async def aclose(self) -> None:
        """Stop following the Jobs. They go on running."""


class Backend(Protocol):
    def follow(self, scaled_job: Manifest, changed: Callable[[], None]) -> JobSet:
        """Follow a ScaledJob's Jobs, calling `changed` whenever `jobs()` may differ."""
