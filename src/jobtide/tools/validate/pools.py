"""Whether a ScaledJob may join the JobPool that it names."""

from __future__ import annotations

from jobtide.api.groups import JOBTIDE
from jobtide.api.jobpool import POOL_KIND, check_job_pool, not_allowed
from jobtide.api.options import OPTIONS_FIELD, read_options
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.manifests.values import Manifest, mapping_at
from jobtide.tools.validate.inventory import Inventory


def check_pool(
    scaled_job: ScaledJob, document: Document, inventory: Inventory, check: Checker, *, local: bool
) -> None:
    """A pool is an administrator's, and is often kept in another repository."""
    if not scaled_job.pool:
        return
    name, namespace = scaled_job.pool.name, inventory.namespace_of(document)
    missing = f"these files have no JobPool {name}; add it"
    if found := inventory.sole(document, POOL_KIND, name, JOBTIDE.name):
        if namespace or local:
            check_allowed(scaled_job, namespace or "default", found.manifest, check)
    elif not inventory.has(document, POOL_KIND, name, JOBTIDE.name):
        if local:
            check.error(pool_field(scaled_job), missing)
        else:
            check.warn(pool_field(scaled_job), f"{missing}, or make sure that the cluster has it")


def check_allowed(scaled_job: ScaledJob, namespace: str, pool: Manifest, check: Checker) -> None:
    """The pool's own faults are reported with the pool."""
    if (parsed := check_job_pool(pool, Checker())) and not parsed.allows(namespace):
        check.error(pool_field(scaled_job), not_allowed(parsed.name, namespace))


def pool_field(scaled_job: ScaledJob) -> str:
    by_annotation = mapping_at(read_options(scaled_job.annotations), "pool")
    return f"{OPTIONS_FIELD if by_annotation else 'spec'}.pool.name"
