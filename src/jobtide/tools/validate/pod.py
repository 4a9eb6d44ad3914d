"""The worker's container, and the faults in a Job's pod whose fields are each well formed."""

from __future__ import annotations

from collections.abc import Iterator

from jobtide.manifests.fields import REQUIRED, nearest, shown
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at

POD = "spec.jobTargetRef.template.spec"


def worker_name(manifest: Manifest) -> str:
    """The container whose variables the triggers read. Empty for the first."""
    parent = "spec.scaleTargetRef" if manifest["kind"] == "ScaledObject" else "spec"
    return text_at(manifest, f"{parent}.envSourceContainerName")


def container_of(pod: Manifest, name: str) -> Manifest | None:
    """The container of that name, or with no name the first."""
    containers = (each for _, each in entries(pod, "", "containers"))
    return next((each for each in containers if name in ("", each.get("name"))), None)


def pod_errors(manifest: Manifest, *, local: bool) -> Iterator[Problem]:
    pod = mapping_at(manifest, POD)
    if (policy := text_at(pod, "restartPolicy")) not in ("", "Never", "OnFailure"):
        yield Problem(
            f"{POD}.restartPolicy", f"got {shown(policy)}; a Job takes Never or OnFailure"
        )
    yield from _repeated_names(pod, "containers", "initContainers")
    yield from _repeated_names(pod, "volumes")
    volumes = {text_at(volume, "name") for _, volume in entries(pod, POD, "volumes")}
    for path, container in entries(pod, POD, "containers", "initContainers"):
        if not local and not container.get("image"):
            yield Problem(f"{path}.image", REQUIRED)
        for field, mount in entries(container, path, "volumeMounts", "volumeDevices"):
            if (name := text_at(mount, "name")) and name not in volumes:
                fix = nearest(name, volumes) or f"; add it under {POD}.volumes"
                yield Problem(f"{field}.name", f"no volume is named {shown(name)}{fix}")
        for field, variable in entries(container, path, "env"):
            if variable.get("value") and variable.get("valueFrom"):
                yield Problem(f"{field}.valueFrom", "cannot go with value; remove one")


def _repeated_names(pod: Manifest, *lists: str) -> Iterator[Problem]:
    seen = set()
    for path, entry in entries(pod, POD, *lists):
        if (name := text_at(entry, "name")) and name in seen:
            yield Problem(f"{path}.name", f"{shown(name)} is used twice in this pod; rename one")
        seen.add(name)
