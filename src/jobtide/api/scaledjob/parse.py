"""Turn a ScaledJob manifest into a checked `ScaledJob`, or name everything wrong with it."""

from __future__ import annotations

import re
import sys
from typing import Any, TypeVar

import msgspec

from jobtide.api.common import (
    check_group,
    check_metadata,
    check_options,
    check_seconds,
    check_triggers,
    is_paused,
)
from jobtide.api.groups import GROUPS, RETRY_ANNOTATION, Group, RolloutStrategy
from jobtide.api.interning import interned
from jobtide.api.once_per_window import check_only_windows
from jobtide.api.options import OPTIONS_FIELD
from jobtide.api.ref import Ref, ref_of
from jobtide.api.scaledjob.model import PoolRef, ScaledJob, Scaling, Version
from jobtide.api.scaledjob.revision import revision_of
from jobtide.api.scaledjob.rollout import choose_rollout
from jobtide.api.scaledjob.schema import (
    OptionFields,
    RolloutFields,
    SpecFields,
    StrategyFields,
    VersionFields,
)
from jobtide.manifests.fields import REQUIRED, Checker, nearest, shown
from jobtide.manifests.values import Manifest

S = TypeVar("S", bound=msgspec.Struct)

_STRATEGY = "spec.scalingStrategy"
_POOL_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
START_CONDITIONS = (
    "PodScheduled",
    "PodReadyToStartContainers",
    "Initialized",
    "ContainersReady",
    "Ready",
)


def parse_scaled_job(
    manifest: Manifest, *, default_rollout: RolloutStrategy | None = None
) -> ScaledJob:
    """`default_rollout` is for `keda.sh` objects that name no strategy. Raises SpecError."""
    check = Checker()
    return check.accepted(check_scaled_job(manifest, check, default_rollout))


def check_scaled_job(
    manifest: Manifest, check: Checker, default_rollout: RolloutStrategy | None = None
) -> ScaledJob | None:
    """As much as can be made out. If `check` gained errors, it is fit only for further checks."""
    if not (group := check_group(manifest, check)):
        return None
    metadata = check_metadata(manifest.get("metadata"), check)
    annotations = metadata.annotations or {}
    spec = check.convert(manifest.get("spec"), SpecFields, "spec")
    options = check_options(annotations, OptionFields, check)
    if spec is None:
        return None

    _check_template(spec, check)
    rollout = _overlay(spec.rollout or RolloutFields(), options.rollout)
    strategy = _overlay(spec.scaling_strategy or StrategyFields(), options.scaling_strategy)
    scaling = _scaling(spec, strategy, group, check)
    triggers = check_triggers(spec.triggers, check)
    for trigger, fields in zip(triggers, spec.triggers, strict=True):
        if fields.metric_type:
            check.error(f"{trigger.field}.metricType", "is only for a ScaledObject; remove it")
    check_only_windows(triggers, scaling.min_replicas, check)
    chosen, source = choose_rollout(spec, options, group, default_rollout, check)
    proven_after_s = check_seconds(rollout.proven_after, "spec.rollout.provenAfter", check)
    if proven_after_s is not None and chosen != "canary":
        check.warn("spec.rollout.provenAfter", "has no effect; set strategy: canary")
    return ScaledJob(
        ref=interned(Ref(group.name, "ScaledJob", metadata.namespace or "default", metadata.name)),
        group=group,
        uid=metadata.uid or "",
        generation=metadata.generation or 1,
        labels=metadata.labels or {},
        annotations=metadata.passed_on(),
        paused=is_paused(annotations),
        job_spec_json=msgspec.json.encode(spec.job_target_ref),
        revision=sys.intern(revision_of(spec.job_target_ref)),
        env_container=spec.env_source_container_name,
        triggers=triggers,
        scaling=interned(scaling),
        rollout=chosen,
        rollout_source=source,
        propagation=rollout.propagation_policy or "background",
        proven_after_s=60 if proven_after_s is None else proven_after_s,
        retry=annotations.get(RETRY_ANNOTATION, ""),
        pool=_pool(spec, options, check),
        keep_succeeded=spec.successful_jobs_history_limit,
        keep_failed=spec.failed_jobs_history_limit,
        warnings=tuple(check.warnings),
    )


def version_of(manifest: Manifest, *, default_rollout: RolloutStrategy | None = None) -> Version:
    """For a stored ScaledJob, however invalid. A rollout that cannot be made out ends no Job."""
    check, metadata, given = Checker(), manifest["metadata"], manifest.get("spec")
    if isinstance(given, dict):
        given = {key: given.get(key) for key in ("jobTargetRef", "rollout", "rolloutStrategy")}
    spec = check.convert(given, VersionFields, "spec")
    options = check_options(metadata.get("annotations") or {}, OptionFields, check)
    generation = metadata.get("generation") or 1
    revision = revision_of(spec.job_target_ref) if spec else ""
    if spec is None or check.errors:
        return Version(generation, revision, "gradual", "default")
    group = GROUPS[ref_of(manifest).group]
    chosen, source = choose_rollout(spec, options, group, default_rollout, check)
    return Version(generation, revision, chosen, source)


def _overlay(base: S, top: S | None) -> S:
    given = msgspec.structs.asdict(top) if top else {}
    return msgspec.structs.replace(base, **{k: v for k, v in given.items() if v is not None})


def _pool(spec: SpecFields, options: OptionFields, check: Checker) -> PoolRef | None:
    if not (pool := options.pool or spec.pool):
        return None
    if not _POOL_NAME.fullmatch(pool.name):
        check.error(
            f"{OPTIONS_FIELD if options.pool else 'spec'}.pool.name",
            f"got {shown(pool.name)}; use a JobPool's name, of at most 63 lower-case letters,"
            " digits, dots and hyphens",
        )
    return PoolRef(pool.name, pool.weight)


def _check_template(spec: SpecFields, check: Checker) -> None:
    """Only what jobtide itself reads; the API server judges the rest."""
    node: Any = spec.job_target_ref
    path = "spec.jobTargetRef"
    for key, kind in (("template", dict), ("spec", dict), ("containers", list)):
        path, node = f"{path}.{key}", node.get(key)
        if not node or not isinstance(node, kind):
            return check.error(path, REQUIRED)
    if not all(isinstance(container, dict) for container in node):
        return check.error(path, "each entry must be a mapping with a name and an image")
    names = [str(container.get("name")) for container in node]
    wanted = spec.env_source_container_name
    if wanted and wanted not in names:
        check.error(
            "spec.envSourceContainerName",
            f"no container is named {shown(wanted)}; use one of {', '.join(names)}",
        )
    metadata = spec.job_target_ref["template"].get("metadata") or {}
    if not isinstance(metadata, dict) or not isinstance(metadata.get("labels") or {}, dict):
        check.error("spec.jobTargetRef.template.metadata", "it and its labels must be mappings")
    for key in ("parallelism", "completions"):
        if not isinstance(value := spec.job_target_ref.get(key), int | None):
            check.error(f"spec.jobTargetRef.{key}", f"got {shown(value)}; use a whole number")
    return None


def _scaling(spec: SpecFields, fields: StrategyFields, group: Group, check: Checker) -> Scaling:
    strategy = fields.strategy or group.strategy
    fraction = _number(fields.custom_scaling_running_job_percentage)
    percentage = f"{_STRATEGY}.customScalingRunningJobPercentage"
    if strategy == "custom" and fraction is None:
        check.warn(percentage, 'is no number, so the default strategy runs; use one such as "0.5"')
        strategy = "default"
    elif strategy == "custom" and fraction is not None and fraction > 1:
        check.warn(percentage, 'is a fraction, and above 1; for half, use "0.5"')
    elif strategy != "custom" and (fraction or fields.custom_scaling_queue_length_deduction):
        check.warn(_STRATEGY, "the customScaling fields have no effect; set strategy: custom")
    if strategy != "exact" and fields.startup_grace is not None:
        check.warn(f"{_STRATEGY}.startupGrace", "has no effect; set strategy: exact")

    conditions = fields.pending_pod_conditions or ()
    for name in conditions:
        # A name with a slash is a readiness gate, which can be anything.
        if name not in START_CONDITIONS and "/" not in name:
            check.warn(
                f"{_STRATEGY}.pendingPodConditions",
                f"{shown(name)} is not a condition that a starting pod reaches, so every Job would"
                f" stay pending; remove it (Terminating pods always count)"
                f"{nearest(name, START_CONDITIONS) if name != 'Terminating' else ''}",
            )

    maximum = spec.max_replica_count or 100
    if spec.min_replica_count > maximum:
        check.warn(
            "spec.minReplicaCount", f"is above the maximum, which holds at {maximum}; lower it"
        )
    grace = check_seconds(fields.startup_grace, f"{_STRATEGY}.startupGrace", check)
    deadline = check_seconds(fields.start_deadline, f"{_STRATEGY}.startDeadline", check)
    if deadline == 0:
        check.error(f"{_STRATEGY}.startDeadline", "would replace every Job; raise or remove it")
    return Scaling(
        strategy=strategy,
        calculation=fields.multiple_scalers_calculation or "max",
        min_replicas=spec.min_replica_count,
        max_replicas=maximum,
        max_is_set=spec.max_replica_count is not None,
        min_is_floor=fields.min_replica_mode == "floor",
        polling_interval_s=spec.polling_interval,
        deduction=fields.custom_scaling_queue_length_deduction or 0,
        running_fraction=fraction or 0.0,
        pending_conditions=conditions,
        startup_grace_s=30 if grace is None else grace,
        start_deadline_s=deadline,
        backoff=strategy == "exact" if fields.backoff is None else fields.backoff,
    )


def _number(given: str | float | None) -> float | None:
    try:
        number = float("" if given is None else given)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < 2**31 else None
