"""Ask the API server what it would make of an object, a Job or a Job's pod."""

from __future__ import annotations

import re
from collections.abc import Iterable

import msgspec

from jobtide.api.groups import GROUPS
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.backend import Verdict

_TEMPLATE = "spec.jobTargetRef"
_UNKNOWN = re.compile(r'unknown field "(.*)"')
_NO_RIGHT = re.compile(r'User ".*" cannot \w+ resource')
_WRONG_TYPE = re.compile(r"cannot unmarshal (.+?) into Go struct field \w*\.(\S+) of type (\S+)")
# How the server makes a name from generateName.
_LONGEST_PREFIX, _SUFFIX = 58, re.compile(r"[bcdfghjklmnpqrstvwxz2456789]{5}\b")
_SAMPLE_UID = "00000000-0000-4000-8000-000000000000"
_INDEX = "batch.kubernetes.io/job-completion-index"
_POD_FIELDS = ("volumes", "containers", "initContainers", "nodeSelector", "tolerations", "affinity")


class Answer(msgspec.Struct, frozen=True):
    errors: tuple[Problem, ...]
    unknown: tuple[str, ...]
    """The fields that the server would drop."""
    advice: tuple[Problem, ...]


async def of_object(api: ApiClient, manifest: Manifest, namespace: str) -> Answer:
    """Try a ScaledJob or an authentication object. Raises ApiError if there is no verdict."""
    path = path_of(manifest["apiVersion"], f"{manifest['kind'].lower()}s", namespace)
    kept = {key: manifest["metadata"].get(key) for key in ("name", "labels", "annotations")}
    sample = {key: value for key, value in manifest.items() if key != "status"}
    return await _post(api, path, sample | {"metadata": kept}, "")


async def of_job(api: ApiClient, job: Manifest) -> Answer:
    """Fields are named as in the ScaledJob. Raises ApiError if there is no verdict."""
    path = path_of("batch/v1", "jobs", job["metadata"]["namespace"])
    # With no name of its own it cannot collide with a Job that exists.
    metadata = {key: value for key, value in job["metadata"].items() if key != "name"}
    # A ScaledJob that is not stored yet will own its Jobs all the same.
    for group in GROUPS.values():
        if name := metadata["labels"].get(group.name_label):
            metadata.setdefault("ownerReferences", _owned_by(group.api_version, "ScaledJob", name))
    return await _post(api, path, job | {"metadata": metadata}, _TEMPLATE)


async def job_verdict(api: ApiClient, job: Manifest, *, strict: bool) -> Verdict:
    """With `strict`, an unknown field is an error. Raises ApiError if there is no verdict."""
    answer = await of_job(api, job)
    unknown = tuple(map(unknown_in_job, answer.unknown))
    # A misplaced field is often the cause of the other errors, so it is named beside them.
    if strict or answer.errors:
        return Verdict(errors=unknown + answer.errors, warnings=answer.advice)
    return Verdict(warnings=unknown + answer.advice)


async def pod_verdict(api: ApiClient, job: Manifest) -> Verdict:
    """Pod Security, PriorityClasses and ServiceAccounts are checked only on a Pod."""
    path = path_of("v1", "pods", job["metadata"]["namespace"])
    return Verdict(errors=(await _post(api, path, _pod_of(job), f"{_TEMPLATE}.template")).errors)


def lacks_right(error: ApiError) -> bool:
    """Whether the caller was turned away, as opposed to the object."""
    return error.status == 403 and bool(_NO_RIGHT.search(str(error)))


def unknown_in_job(field: str) -> Problem:
    fix = "check its spelling and indentation"
    if field.rpartition(".")[2] in _POD_FIELDS:
        fix = "it belongs under jobTargetRef.template.spec"
    return Problem(field, f"unknown field, which a Job drops; {fix}")


def _pod_of(job: Manifest) -> Manifest:
    """With what the Job controller adds, since admission may ask for any of it."""
    spec, template = job["spec"], job["spec"]["template"]
    # The same at every try, so that a refusal that quotes it is no news.
    name = f"{job['metadata']['generateName']}trial"
    labels, annotations = (
        dict(template["metadata"].get(k) or {}) for k in ("labels", "annotations")
    )
    pod_spec = template["spec"]
    if not spec.get("manualSelector"):
        for prefix in ("", "batch.kubernetes.io/"):
            labels |= {f"{prefix}job-name": name, f"{prefix}controller-uid": _SAMPLE_UID}
    if spec.get("completionMode") == "Indexed":
        labels[_INDEX] = annotations[_INDEX] = "0"
        pod_spec = pod_spec | {"hostname": f"{name}-0"}
    metadata = {
        "generateName": f"{name}-",
        "labels": labels,
        "annotations": annotations,
        "finalizers": [
            *(template["metadata"].get("finalizers") or ()),
            "batch.kubernetes.io/job-tracking",
        ],
        "ownerReferences": _owned_by("batch/v1", "Job", name),
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec}


def _owned_by(api_version: str, kind: str, name: str) -> list[Manifest]:
    """Without `blockOwnerDeletion`, for which some clusters ask a right on the owner."""
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": _SAMPLE_UID}
    return [owner | {"controller": True}]


async def _post(api: ApiClient, path: str, manifest: Manifest, root: str) -> Answer:
    """`root` is the field of the ScaledJob that `manifest` was made from."""
    errors: tuple[Problem, ...] = ()
    try:
        query = {"dryRun": "All", "fieldValidation": "Warn"}
        said = (await api.request("POST", path, manifest, query=query)).warnings
    except ApiError as error:
        said = error.warnings
        if not _passed(error):
            if error.status not in (400, 403, 413, 422) or lacks_right(error):
                raise
            errors = _problems(error, root)
    unknown = (_moved(found[1], root) for text in said if (found := _UNKNOWN.match(text)))
    advice = (Problem(root, text) for text in said if not _UNKNOWN.match(text))
    prefix = manifest["metadata"].get("generateName", "")
    return Answer(_steady(errors, prefix), tuple(unknown), _steady(advice, prefix))


def _steady(problems: Iterable[Problem], prefix: str) -> tuple[Problem, ...]:
    """Without the generated name, which differs each time and would make a retry look like news."""
    if not prefix:
        return tuple(problems)

    # A pattern made of the prefix would be compiled for each ScaledJob, and `re` would keep it.
    def hidden(found: re.Match[str]) -> str:
        return (
            "…" if found.string.endswith(prefix[:_LONGEST_PREFIX], 0, found.start()) else found[0]
        )

    return tuple(Problem(each.field, _SUFFIX.sub(hidden, each.message)) for each in problems)


def _passed(error: ApiError) -> bool:
    """Quota and a name in use are checked last, so the object passed all the other checks."""
    if error.status == 403:
        return "exceeded quota" in str(error) or "status unknown for quota" in str(error)
    return error.status == 409 and "already exists" in str(error)


def _problems(error: ApiError, root: str) -> tuple[Problem, ...]:
    if causes := [cause for cause in error.causes if cause.field]:
        return tuple(Problem(_moved(cause.field, root), cause.message) for cause in causes)
    if wrong := _WRONG_TYPE.search(str(error)):
        return (Problem(_moved(wrong[2], root), f"got {wrong[1]}; use a value of type {wrong[3]}"),)
    return (Problem(root, re.sub(r'^\S+ "[^"]*" is ', "", str(error))),)


def _moved(field: str, root: str) -> str:
    """A Job's `spec` is `jobTargetRef`, and its metadata is the ScaledJob's."""
    if root == _TEMPLATE:
        return re.sub(r"^spec\b", root, field)
    return f"{root}.{field}" if root else field
