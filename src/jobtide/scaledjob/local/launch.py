"""Turn a Job's manifest into what its supervisor needs, or say why it cannot run here."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from jobtide.api.cluster import Cluster
from jobtide.auth.credentials import AuthError
from jobtide.auth.environment import container_environment, expand
from jobtide.manifests.fields import shown
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.local.supervisor import Launch

S = TypeVar("S", bound=msgspec.Struct)

_JOB = "spec.jobTargetRef"
_POD = f"{_JOB}.template.spec"
_INDEX_FIELD = "metadata.annotations['batch.kubernetes.io/job-completion-index']"

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _JobFields(msgspec.Struct, rename="camel"):
    parallelism: _Count = 1
    completions: _Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    backoff_limit: _Count = 6
    active_deadline_seconds: Annotated[int, msgspec.Meta(gt=0, lt=2**62)] | None = None
    pod_replacement_policy: Any = None
    template: Any = None


class _PodFields(msgspec.Struct, rename="camel"):
    termination_grace_period_seconds: _Count = 30
    restart_policy: Literal["OnFailure", "Never"] = "OnFailure"
    containers: Any = None


class _ContainerFields(msgspec.Struct, rename="camel"):
    name: Any = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    env: Any = None
    env_from: Any = None
    termination_message_policy: Literal["File", "FallbackToLogsOnError"] = "File"


async def launch_of(job: Manifest, worker_name: str, cluster: Cluster) -> Launch:
    """Raises SpecError."""
    spec = job["spec"]
    path, container = _worker(job, worker_name)
    limits = _read(spec, _JobFields, _JOB)
    pod = _read(spec["template"]["spec"], _PodFields, _POD)
    worker = _read(container, _ContainerFields, path)
    if not worker.command:
        raise _fault(f"{path}.command", "is required, as no image is run on this machine; add it")

    number_mark, index_mark = secrets.token_hex(8), secrets.token_hex(8)
    fields = _fields(job, number_mark)
    if limits.completion_mode == "Indexed":
        fields[_INDEX_FIELD] = index_mark
    try:
        env = await container_environment(cluster, job["metadata"]["namespace"], container, fields)
        if _INDEX_FIELD in fields:
            env.setdefault("JOB_COMPLETION_INDEX", index_mark)
        argv = [expand(word, env) for word in (*worker.command, *worker.args)]
    except AuthError as error:
        raise _fault(f"{path}.env", str(error)) from None
    if any("=" in name or not name for name in env):
        raise _fault(f"{path}.env", "a name is empty or holds =; rename that variable")
    if any("\0" in text for text in (*argv, *env, *env.values(), worker.working_dir)):
        raise _fault(path, "its command or environment holds a NUL character; remove that")

    env = dict(os.environ) | env
    cwd = Path(worker.working_dir).absolute()
    if not os.path.isdir(cwd):  # noqa: PTH112 - Path.is_dir raises for a name that is too long.
        raise _fault(f"{path}.workingDir", f"{shown(worker.working_dir)} is no folder; create it")
    places = [cwd] if "/" in argv[0] else [cwd / entry for entry in os.get_exec_path(env)]
    if not any(shutil.which(place / argv[0]) for place in places):
        raise _fault(
            f"{path}.command",
            f"{shown(worker.command[0])} is not found, or may not be run;"
            " name a program on PATH, or give its path",
        )
    return Launch(
        container=str(worker.name or "worker"),
        argv=argv,
        env=env,
        cwd=str(cwd),
        number_mark=number_mark,
        index_mark=index_mark,
        parallelism=limits.parallelism,
        completions=limits.completions,
        backoff_limit=limits.backoff_limit,
        deadline_s=limits.active_deadline_seconds,
        grace_s=pod.termination_grace_period_seconds,
        message_from_log=worker.termination_message_policy == "FallbackToLogsOnError",
    )


def ignored_fields(job: Manifest, worker_name: str) -> Iterator[str]:
    """What is set and has no effect on this machine. For a Job that `launch_of` accepts."""
    pod = job["spec"]["template"]["spec"]
    path, worker = _worker(job, worker_name)
    path = path.removeprefix(f"{_POD}.")
    yield from _others(job["spec"], _JobFields)
    yield from _others(pod, _PodFields)
    yield from (f"containers[{n}]" for n, c in enumerate(pod["containers"]) if c is not worker)
    yield from (f"{path}.{key}" for key in _others(worker, _ContainerFields))
    known = (*_fields(job, ""), _INDEX_FIELD)
    for index, variable in enumerate(worker.get("env") or ()):
        for kind, source in (variable.get("valueFrom") or {}).items():
            given = kind == "fieldRef" and (source or {}).get("fieldPath") in known
            if not given and kind not in ("secretKeyRef", "configMapKeyRef"):
                yield f"{path}.env[{index}].valueFrom"


def _worker(job: Manifest, name: str) -> tuple[str, Manifest]:
    containers = job["spec"]["template"]["spec"]["containers"]
    index = next((n for n, each in enumerate(containers) if each.get("name") == name), 0)
    return f"{_POD}.containers[{index}]", containers[index]


def _fields(job: Manifest, number_mark: str) -> dict[str, str]:
    """The values that `fieldRef` can name."""
    name, template = job["metadata"]["name"], job["spec"]["template"].get("metadata") or {}
    fields = {
        "metadata.name": f"{name}-{number_mark}",
        "metadata.namespace": job["metadata"]["namespace"],
        "metadata.labels['job-name']": name,
        "metadata.labels['batch.kubernetes.io/job-name']": name,
    }
    for part in ("labels", "annotations"):
        if isinstance(values := template.get(part), dict):
            fields |= {f"metadata.{part}['{key}']": str(value) for key, value in values.items()}
    return fields


def _read(given: Manifest, fields: type[S], path: str) -> S:
    try:
        return msgspec.convert({k: v for k, v in given.items() if v is not None}, fields)
    except msgspec.ValidationError as error:
        message, _, place = str(error).partition(" - at `$")
        raise _fault(path + place.removesuffix("`"), message) from None


def _others(given: Manifest, fields: type[msgspec.Struct]) -> list[str]:
    known = fields.__struct_encode_fields__
    return [key for key, value in given.items() if value is not None and key not in known]


def _fault(field: str, message: str) -> SpecError:
    return SpecError([Problem(field, message)])
