"""Make a Job's manifest from a ScaledJob."""

from __future__ import annotations

from jobtide import __version__
from jobtide.api.groups import (
    CHECKPOINT_ANNOTATION,
    EXCLUDED_LABELS_ANNOTATION,
    GENERATION_ANNOTATION,
    HELD_TTL_ANNOTATION,
    IMMEDIATE_ANNOTATION,
    MANUAL_ANNOTATION,
    POOL_LABEL,
    RETRY_ANNOTATION,
    REVISION_ANNOTATION,
    TRIGGER_LABEL,
)
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import label_value
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.names import stem_of
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import standing
from jobtide.scaledjob.planner.window_count import window_of

# Longer than any outage of the operator. A Job keeps it only if no operator ever comes back.
_HELD_TTL_S = 30 * 24 * 3600


def render(
    scaled_job: ScaledJob,
    name: str,
    trigger: str = "",
    checkpoint: str = "",
    *,
    canary: bool = False,
) -> Manifest:
    """`jobTargetRef` goes in whole. It gains labels, and two defaults where they are unset."""
    ref = scaled_job.ref
    own = {scaled_job.group.name_label: ref.name}
    if trigger:
        own[TRIGGER_LABEL] = label_value(trigger)
    if scaled_job.pool:
        own[POOL_LABEL] = scaled_job.pool.name

    spec = scaled_job.job_spec()
    # Otherwise the Job controller starts a second pod beside a Terminating one.
    spec["podReplacementPolicy"] = spec.get("podReplacementPolicy") or "Failed"
    pod = spec["template"]
    pod["spec"]["restartPolicy"] = pod["spec"].get("restartPolicy") or "OnFailure"
    pod["metadata"] = pod.get("metadata") or {}
    pod["metadata"]["labels"] = (pod["metadata"].get("labels") or {}) | own

    excluded = scaled_job.annotations.get(EXCLUDED_LABELS_ANNOTATION, "").split(",")
    copied = scaled_job.labels.keys() - {key.strip() for key in excluded}
    metadata: Manifest = {
        "name": name,
        "generateName": f"{stem_of(ref.name)}-",
        "namespace": ref.namespace,
        "labels": {
            "app.kubernetes.io/name": ref.name,
            "app.kubernetes.io/part-of": ref.name,
            "app.kubernetes.io/version": label_value(__version__),
            "app.kubernetes.io/managed-by": "jobtide",
            **{key: value for key, value in scaled_job.labels.items() if key in copied},
            **own,
        },
        "annotations": {
            **{k: text for k, text in scaled_job.annotations.items() if k != RETRY_ANNOTATION},
            GENERATION_ANNOTATION: str(scaled_job.generation),
            REVISION_ANNOTATION: scaled_job.revision,
        },
    }
    if note := standing(scaled_job.version):
        metadata["annotations"][IMMEDIATE_ANNOTATION] = note
    if checkpoint:
        metadata["annotations"][CHECKPOINT_ANNOTATION] = checkpoint
    ttl_s = spec.get("ttlSecondsAfterFinished")
    if (canary or window_of(name)) and isinstance(ttl_s, int) and ttl_s < _HELD_TTL_S:
        # A Job that expired before the record had counted it would be made again.
        spec["ttlSecondsAfterFinished"] = _HELD_TTL_S
        metadata["annotations"][HELD_TTL_ANNOTATION] = str(ttl_s)
    if scaled_job.uid:
        metadata["ownerReferences"] = [
            {
                "apiVersion": scaled_job.group.api_version,
                "kind": "ScaledJob",
                "name": ref.name,
                "uid": scaled_job.uid,
                "controller": True,
                "blockOwnerDeletion": True,
            }
        ]
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def expected(job: Manifest, now: float) -> Job:
    """How the planner sees a Job that was sent and has not been shown yet."""
    metadata, spec = job["metadata"], job["spec"]
    return Job(
        name=metadata["name"],
        created_at=now,
        revision=metadata["annotations"][REVISION_ANNOTATION],
        generation=int(metadata["annotations"][GENERATION_ANNOTATION]),
        immediate_at=metadata["annotations"].get(IMMEDIATE_ANNOTATION, ""),
        checkpoint=metadata["annotations"].get(CHECKPOINT_ANNOTATION, ""),
        trigger=metadata["labels"].get(TRIGGER_LABEL, ""),
        pool=metadata["labels"].get(POOL_LABEL, ""),
        manual=MANUAL_ANNOTATION in metadata["annotations"],
        parallelism=spec.get("parallelism") or 1,
        completions=spec.get("completions"),
    )
