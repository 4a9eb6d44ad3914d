"""Sort a ScaledObject's triggers into those that jobtide reads and those that an HPA does."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from jobtide.api.common import check_triggers
from jobtide.api.once_per_window import check_no_window
from jobtide.api.quantities import parse_quantity
from jobtide.api.scaledobject.model import ExternalTrigger, ResourceTrigger, ScaledObject
from jobtide.api.scaledobject.schema import MetricTriggerFields
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import REQUIRED, Checker, nearest, shown
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, entries, mapping_at

RESOURCES = ("cpu", "memory")

_RESOURCE_KEYS = ("value", "containerName")


def check_metric_triggers(
    given: Sequence[MetricTriggerFields], check: Checker
) -> tuple[tuple[ExternalTrigger, ...], tuple[ResourceTrigger, ...]]:
    external, resources = [], []
    for spec, fields in zip(check_triggers(given, check), given, strict=True):
        check_no_window(spec, check)
        if fields.use_cached_metrics and spec.type in (*RESOURCES, "cron"):
            check.error(f"{spec.field}.useCachedMetrics", f"is not for {spec.type}; remove it")
        if spec.type in RESOURCES:
            resources.append(_resource(spec, fields, check))
        elif fields.metric_type == "Utilization":
            advice = "is only for cpu and memory; use AverageValue or Value"
            check.error(f"{spec.field}.metricType", f"Utilization {advice}")
            external.append(ExternalTrigger(spec))
        else:
            # KEDA never shares this one type's count among the replicas.
            as_it_is = spec.type == "splunk-observability"
            metric_type = fields.metric_type or ("Value" if as_it_is else "AverageValue")
            external.append(ExternalTrigger(spec, metric_type, fields.use_cached_metrics))
    return tuple(external), tuple(resources)


def template_problems(
    scaled_object: ScaledObject, template: Manifest, defaulted: Sequence[str] = ()
) -> Iterator[Problem]:
    """Where the target's pod template lacks what the ScaledObject refers to.

    `defaulted` are the resources for which a LimitRange gives every container a request.
    """
    containers = {str(c.get("name")): c for _, c in entries(template, "", "spec.containers")}
    if not containers:
        return
    known = f"use one of {', '.join(containers)}"
    if (worker := scaled_object.env_container) and worker not in containers:
        field = "spec.scaleTargetRef.envSourceContainerName"
        yield Problem(field, f"no container is named {shown(worker)}; {known}")
    # A custom kind may add to its pods what its template lacks.
    for trigger in scaled_object.resources if scaled_object.target.is_built_in else ():
        spec = trigger.spec
        if spec.type in defaulted or _asks_for(template["spec"], spec.type):
            continue
        # One that is named but absent may be a sidecar that admission injects.
        for name, container in containers.items():
            if trigger.container in ("", name) and not _asks_for(container, spec.type):
                yield Problem(
                    spec.field,
                    f"container {shown(name)} of {scaled_object.target} has no {spec.type}"
                    f" request; set its resources.requests.{spec.type}",
                )


def defaulted_by(limit_ranges: Iterable[Manifest]) -> list[str]:
    """The resources for which these LimitRanges give every container a request."""
    limits = [limit for each in limit_ranges for _, limit in entries(each, "", "spec.limits")]
    return [
        resource
        for resource in RESOURCES
        if any(
            _is_positive(mapping_at(limit, key).get(resource))
            for limit in limits
            if limit.get("type") == "Container"
            for key in ("defaultRequest", "default", "max", "min")
        )
    ]


def _asks_for(part: Manifest, resource: str) -> bool:
    amounts = (mapping_at(part, f"resources.{key}").get(resource) for key in ("requests", "limits"))
    return any(map(_is_positive, amounts))


def _resource(spec: TriggerSpec, fields: MetricTriggerFields, check: Checker) -> ResourceTrigger:
    path, value = f"{spec.field}.metadata", spec.metadata.get("value", "").strip()
    if "type" in spec.metadata:
        check.error(f"{path}.type", "is no longer read; move it beside metadata, as metricType")
    elif fields.metric_type not in ("Utilization", "AverageValue"):
        check.error(f"{spec.field}.metricType", f"{spec.type} needs Utilization or AverageValue")
    for key in sorted(spec.metadata.keys() - {*_RESOURCE_KEYS, "type"}):
        message = f"{spec.type} does not read this key{nearest(key, _RESOURCE_KEYS)}"
        check.warn(f"{path}.{key}", message)
    container = spec.metadata.get("containerName", "").strip()
    if not value:
        check.error(f"{path}.value", REQUIRED)
    elif fields.metric_type == "Utilization":
        if re.fullmatch("[0-9]{1,9}", value) and int(value):
            return ResourceTrigger(spec=spec, container=container, utilization=int(value))
        check.error(f"{path}.value", f'got {shown(value)}; use a whole percentage, such as "60"')
    elif not _is_positive(value):
        check.error(f"{path}.value", f"got {shown(value)}; use a quantity such as 500m or 1Gi")
    return ResourceTrigger(spec=spec, container=container, average=value)


def _is_positive(amount: object) -> bool:
    try:
        return 0 < parse_quantity(str(amount).strip()) < math.inf
    except ValueError:
        return False
