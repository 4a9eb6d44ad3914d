"""The JobPools in a set of files."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from jobtide.api.groups import JOBTIDE
from jobtide.api.jobpool import POOL_KIND, parse_job_pool
from jobtide.api.ref import ref_of
from jobtide.manifests.files import Document
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.backend import JobSet
from jobtide.scaledjob.local.backend import LocalBackend
from jobtide.scaledjob.pools.registry import Pools


class PooledBackend:
    """A `Backend` whose Jobs count in the pool that they were made in, also after it is left."""

    def __init__(self, backend: LocalBackend) -> None:
        self._backend = backend
        self.pools = Pools()

    def load(self, documents: Iterable[Document]) -> None:
        """They must have passed `validate`."""
        pools = (d for d in documents if (d.group, d.kind) == (JOBTIDE.name, POOL_KIND))
        self.pools.define({d.name: parse_job_pool(d.manifest) for d in pools})

    def follow(self, scaled_job: Manifest, changed: Callable[[], None]) -> JobSet:
        def on_change() -> None:
            self.pools.labelled_jobs_changed(ref_of(scaled_job), job_set.jobs)
            changed()

        job_set = self._backend.follow(scaled_job, on_change)
        return job_set
