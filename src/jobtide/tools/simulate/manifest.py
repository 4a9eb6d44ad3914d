"""What a simulation needs from a manifest: one ScaledJob, with one trigger."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.manifests.files import Document
from jobtide.tools.simulate.arrivals import WorkloadError


def choose(documents: Iterable[Document], name: str, file: str) -> Document:
    """The ScaledJob of that name, or the only one. Raises WorkloadError."""
    found = [document for document in documents if document.kind == "ScaledJob"]
    if not found:
        raise WorkloadError(f"{file}: holds no ScaledJob")
    chosen = [d for d in found if name in ("", d.name, f"{d.namespace}/{d.name}")]
    if len(chosen) != 1:
        names = ", ".join("/".join(filter(None, (d.namespace, d.name))) for d in found)
        raise WorkloadError(f"{file}: choose one ScaledJob with --name: {names}")
    return chosen[0]


def load(document: Document, trigger: str, *, poll_s: int | None, maximum: int | None) -> ScaledJob:
    """Keeps the first trigger of that name or type. Raises SpecError and WorkloadError."""
    scaled_job = parse_scaled_job(document.manifest)
    found = [spec for spec in scaled_job.triggers if trigger in ("", spec.label, spec.type)]
    if not found:
        labels = ", ".join(spec.label for spec in scaled_job.triggers)
        raise WorkloadError(f"--trigger: there is no {trigger}; use one of {labels}")
    scaling = replace(
        scaled_job.scaling,
        polling_interval_s=poll_s or scaled_job.scaling.polling_interval_s,
        max_replicas=maximum or scaled_job.scaling.max_replicas,
    )
    return replace(scaled_job, scaling=scaling, triggers=(found[0],))
