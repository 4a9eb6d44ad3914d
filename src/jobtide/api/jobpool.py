"""JobPool: a maximum that ScaledJobs share, across namespaces."""

from __future__ import annotations

import re
from typing import Annotated

import msgspec

from jobtide.api.common import Count, check_metadata
from jobtide.api.policy import matches
from jobtide.manifests.fields import Checker, shown
from jobtide.manifests.shapes import Fields, doc
from jobtide.manifests.values import Manifest

POOL_KIND = "JobPool"

_PATTERN = re.compile(r"[-a-z0-9*?!\[\]]+")


class JobPoolFields(Fields, frozen=True):
    """A maximum of Jobs that the ScaledJobs which name this pool share by weight."""

    max_jobs: Annotated[
        Count, doc("The most Jobs of all members together. Lowering it ends no Job.")
    ]
    allowed_namespaces: Annotated[
        tuple[str, ...] | None, doc("Patterns for the namespaces that may join. Unset: all.")
    ] = None


class MemberStatus(Fields, frozen=True, kw_only=True):
    group: Annotated[str, doc("The ScaledJob's API group.")]
    namespace: Annotated[str, doc("The ScaledJob's namespace.")]
    name: Annotated[str, doc("The ScaledJob's name.")]
    weight: Annotated[int, doc("Its weight, or 0 if it has left and only its Jobs remain.")]
    used: Annotated[int, doc("The slots that its Jobs hold.")]
    share: Annotated[float, doc("The slots that are its due, given who wants any now.")]
    waiting: Annotated[bool, doc("Whether it has work that waits for a slot.")]


class JobPoolStatus(Fields, frozen=True, kw_only=True):
    used: Annotated[int, doc("The slots in use.")] = 0
    waiting: Annotated[int, doc("How many members have work that waits for a slot.")] = 0
    shares: Annotated[str, doc("The first few members that are at work, with used/share.")] = ""
    members: Annotated[
        tuple[MemberStatus, ...], doc("Up to 100 members, those with the largest shares first.")
    ] = ()


class JobPool(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    max_jobs: int
    allowed_namespaces: tuple[str, ...]

    def allows(self, namespace: str) -> bool:
        return matches(namespace, self.allowed_namespaces)


def parse_job_pool(manifest: Manifest) -> JobPool:
    """Raises SpecError."""
    check = Checker()
    return check.accepted(check_job_pool(manifest, check))


def check_job_pool(manifest: Manifest, check: Checker) -> JobPool | None:
    """If `check` gained errors, the result is fit only for further checks."""
    name = check_metadata(manifest.get("metadata"), check).name
    if (spec := check.convert(manifest.get("spec"), JobPoolFields, "spec")) is None:
        return None
    allowed = ("*",) if spec.allowed_namespaces is None else spec.allowed_namespaces
    for index, pattern in enumerate(allowed):
        if not _PATTERN.fullmatch(pattern):
            fix = 'use the name of one namespace, or a pattern such as "team-*"'
            check.error(f"spec.allowedNamespaces[{index}]", f"got {shown(pattern)}; {fix}")
    return JobPool(name=name, max_jobs=spec.max_jobs, allowed_namespaces=allowed)


def no_such_pool(pool: str) -> str:
    return f"there is no JobPool {pool}; create it, or correct pool.name"


def not_allowed(pool: str, namespace: str) -> str:
    return (
        f"JobPool {pool} does not allow the namespace {namespace};"
        " have it added to the pool's spec.allowedNamespaces"
    )
