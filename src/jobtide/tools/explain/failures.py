"""Read how pods failed, with the user's own rights: no operator has their termination messages."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from jobtide.api.status import timestamp
from jobtide.controller.explanation import Failure, age, last_failures
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.reading import pages
from jobtide.manifests.values import Manifest, text_at
from jobtide.scaledjob.kube.failures import failed_run_and_message
from jobtide.scaledjob.kube.pods import PodObject

# The most that a kubelet stores.
_LONGEST_MESSAGE = 4096
_JOB_NAME = re.compile(r"[-.a-z0-9]+")


class _Pod(NamedTuple):
    job: str
    name: str
    failure: Failure | None


async def with_messages(
    api: ApiClient, namespace: str, known: Sequence[Failure], now: float
) -> tuple[Failure, ...]:
    """The failures of Jobs, with what only their pods can add. Raises ApiError."""
    if not (names := [each.job for each in known if _JOB_NAME.fullmatch(each.job)]):
        return tuple(known)
    pods = await _pods(api, namespace, f"batch.kubernetes.io/job-name in ({','.join(names)})", now)
    return tuple(_completed(each, [pod for pod in pods if pod.job == each.job]) for each in known)


async def of_pods(api: ApiClient, namespace: str, selector: str, now: float) -> tuple[Failure, ...]:
    """Raises ApiError."""
    pods = await _pods(api, namespace, selector, now)
    return last_failures(pod.failure for pod in pods if pod.failure)


def _completed(known: Failure, pods: Sequence[_Pod]) -> Failure:
    if not (alike := [pod for pod in pods if known.pod in ("", pod.name)]):
        return replace(known, pod_gone=True)
    if not (read := last_failures(pod.failure for pod in alike if pod.failure)):
        return known
    # It may have failed again since the operator answered.
    latest = max(known, read[0], key=lambda failure: failure.time)
    return replace(
        read[0],
        job=known.job,
        revision=known.revision,
        job_reason=known.job_reason,
        time=latest.time,
        age_seconds=latest.age_seconds,
    )


async def _pods(api: ApiClient, namespace: str, selector: str, now: float) -> list[_Pod]:
    listed = pages(api, path_of("v1", "pods", namespace), Manifest, {"labelSelector": selector})
    return [_pod(manifest, now) async for page in listed for manifest in page.items or ()]


def _pod(manifest: Manifest, now: float) -> _Pod:
    found = msgspec.convert(manifest, PodObject)
    run, message = failed_run_and_message(found)
    failure = None
    if run:
        failure = Failure(
            pod=run.pod,
            container=run.container,
            exit_code=run.exit_code,
            reason=run.reason,
            detail=text_at(manifest, "status.message")[:_LONGEST_MESSAGE],
            message=message[:_LONGEST_MESSAGE],
            time=timestamp(run.at),
            age_seconds=age(run.at, now),
        )
    return _Pod(found.job_identity[1], found.metadata.name, failure)
