"""Create one Job of a ScaledJob by hand, within the limits that the operator keeps to."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from jobtide.api.groups import MANUAL_ANNOTATION
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.api.status import stated
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import decoded, list_all
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest, mapping_at, text_at
from jobtide.scaledjob.names import JobNames
from jobtide.scaledjob.template import render
from jobtide.tools.control.changes import has_handed_over, pause_of
from jobtide.tools.control.room import require_room
from jobtide.tools.control.selection import Declined, Found

# Each try that fails has lost a name to a Job that the operator created meanwhile.
_TRIES = 20


class Started(NamedTuple):
    name: str
    warnings: tuple[str, ...]


async def start(
    api: ApiClient, found: Found, env: Mapping[str, str], *, force: bool, dry_run: bool
) -> Started:
    """Raises Declined and ApiError.

    It takes the name that the operator would take next, so that of two creates for the last slot
    only one is stored. That fails when the newest Jobs have been pruned, or when the last slot is
    a pool's. So it counts again afterwards, and deletes its Job if that is one too many.
    """
    scaled_job = _startable(found, force)
    names, token = JobNames(scaled_job.ref.name, scaled_job.uid), secrets.token_hex(8)
    for _ in range(_TRIES):
        names.listed(job.name for job in await require_room(api, found, scaled_job))
        name = next(names.unused())
        job = manual_job(scaled_job, name, env, token)
        if created := await _create(api, scaled_job, job, dry_run):
            stored, warnings = created
            if not dry_run:
                warnings += await _recount(api, found, scaled_job, stored)
            return Started(name, warnings)
        names.seen(name)
    raise Declined("the operator is creating Jobs, and took every name first; try again")


def manual_job(scaled_job: ScaledJob, name: str, env: Mapping[str, str], token: str) -> Manifest:
    """By `token`, its creator can tell it from another's Job of the same name."""
    job = render(scaled_job, name)
    job["metadata"]["annotations"][MANUAL_ANNOTATION] = token
    for owner in job["metadata"].get("ownerReferences", ()):
        # Some clusters allow that only to those who may update the owner's finalizers.
        del owner["blockOwnerDeletion"]
    if env:
        containers = job["spec"]["template"]["spec"]["containers"]
        worker = containers[containers.index(scaled_job.container())]
        worker["env"] = _with_variables(worker.get("env") or [], env)
    return job


def _with_variables(entries: list[Manifest], env: Mapping[str, str]) -> list[Manifest]:
    """They come first, so that the other entries' `$(NAME)` refer to them."""
    # The kubelet expands $(NAME) in a value, and reduces $$ to $.
    given = [{"name": name, "value": text.replace("$", "$$")} for name, text in env.items()]
    return given + [entry for entry in entries if text_at(entry, "name") not in env]


def _startable(found: Found, force: bool) -> ScaledJob:
    if text_at(found.manifest, "metadata.deletionTimestamp"):
        raise Declined("it is being deleted")
    if has_handed_over(found):
        raise Declined("it has handed over to its jobtide.sh namesake; start that one")
    if found.namesake and found.namesake.successor and not pause_of(found.namesake).whole:
        raise Declined("it waits for its keda.sh namesake to hand over; start that one")
    try:
        scaled_job = parse_scaled_job(found.manifest)
    except SpecError as error:
        raise Declined(f"it is not valid: {error}") from None
    if force:
        return scaled_job
    if scaled_job.paused:
        raise Declined("it is paused; resume it, or add --force to start a Job all the same")
    _, reason, message = stated(found.status).get("Canary", ("", "", ""))
    observed = found.status.get("observedGeneration", scaled_job.generation)
    if reason == "CanaryFailed" and observed == scaled_job.generation:
        raise Declined(
            f"its template has failed as a canary ({message}); deploy a fix, or add --force to run"
            " that template all the same"
        )
    return scaled_job


async def _create(
    api: ApiClient, scaled_job: ScaledJob, job: Manifest, dry_run: bool
) -> tuple[Manifest, tuple[str, ...]] | None:
    """The stored Job and the server's warnings. None if another Job has the name."""
    namespace, name = scaled_job.ref.namespace, job["metadata"]["name"]
    query = {"fieldValidation": "Strict" if scaled_job.group.strict_template else "Warn"}
    query |= {"dryRun": "All"} if dry_run else {}
    try:
        reply = await api.request("POST", path_of("batch/v1", "jobs", namespace), job, query=query)
    except ApiError as error:
        if error.status == 409:
            return None
        if dry_run or error.is_refusal:
            raise
        stored = await _stored_despite(api, namespace, name, error)
        is_own = _token_of(stored) == _token_of(job)
        return (stored, ()) if is_own else None
    return decoded(reply.body, Manifest), reply.warnings


async def _stored_despite(api: ApiClient, namespace: str, name: str, error: ApiError) -> Manifest:
    """The Job that has the name after a create that got no clear answer."""
    query = {"fieldSelector": f"metadata.name={name}"}
    with contextlib.suppress(ApiError):
        for job in await list_all(api, path_of("batch/v1", "jobs", namespace), Manifest, query):
            return job
    raise Declined(
        f"Job {name} may or may not have been created, so look for it before you try again: {error}"
    )


def _token_of(job: Manifest) -> object:
    return mapping_at(job, "metadata.annotations").get(MANUAL_ANNOTATION)


async def _recount(
    api: ApiClient, found: Found, scaled_job: ScaledJob, job: Manifest
) -> tuple[str, ...]:
    """Returns warnings. Raises Declined if the Job was one too many, and has been deleted."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    try:
        await require_room(api, found, scaled_job, besides=name)
    except ApiError as error:
        return (f"the slots could not be counted again: {error}",)
    except Declined as full:
        path = path_of("batch/v1", "jobs", scaled_job.ref.namespace, name)
        options = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        try:
            await api.request("DELETE", path, options)
        except ApiError as error:
            return (f"another Job took the last slot first, and this one stays: {error}",)
        raise Declined(f"Job {name} lost the last slot, and was deleted again: {full}") from None
    return ()
