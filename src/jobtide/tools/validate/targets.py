"""Whether a ScaledObject suits its target, and has it to itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import PurePath

from jobtide.api.groups import GROUPS
from jobtide.api.scaledobject import names
from jobtide.api.scaledobject.model import WORKLOAD_KINDS, ScaledObject
from jobtide.api.scaledobject.parse import check_scaled_object
from jobtide.api.scaledobject.triggers import RESOURCES, defaulted_by, template_problems
from jobtide.manifests.fields import Checker, nearest, shown
from jobtide.manifests.files import Document
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at, value_at
from jobtide.tools.validate.inventory import Inventory, target_of

TARGET = "spec.scaleTargetRef"
HPA = "HorizontalPodAutoscaler"
RIVALS = (("autoscaling", HPA), *((group, "ScaledObject") for group in GROUPS))
"""The group and kind of whatever else may scale a workload."""
UNLESS_DEFAULTED = ", unless a LimitRange in the cluster gives it one"

_HPA_NAME = "spec.advanced.horizontalPodAutoscalerConfig.name"


def check_target(
    scaled_object: ScaledObject, document: Document, inventory: Inventory, check: Checker
) -> None:
    """A target that is not in the files is no fault, since a chart often makes it."""
    _check_rivals(scaled_object, document, inventory, check)
    if not (target := inventory.target(document)):
        check.warnings.extend(_slips(scaled_object, document, inventory))
        return
    check_template(scaled_object, target.manifest, check)
    limit_ranges = (each.manifest for each in inventory.beside(document, "", "LimitRange"))
    for problem in missing_requests(scaled_object, target.manifest, limit_ranges):
        check.warn(problem.field, problem.message + UNLESS_DEFAULTED)
    is_from_cluster = value_at(target.manifest, "metadata.uid") is not None
    if value_at(target.manifest, "spec.replicas") is not None and not is_from_cluster:
        check.warn(
            TARGET,
            f"{scaled_object.target} sets replicas at {target.file}:{target.line('spec.replicas')},"
            " so applying it resets the count and may end busy pods; remove that line",
        )


def check_template(scaled_object: ScaledObject, target: Manifest, check: Checker) -> None:
    template = mapping_at(target, "spec.template")
    check.errors.extend(template_problems(scaled_object, template, RESOURCES))
    lists = ("spec.containers", "spec.initContainers")
    containers = [text_at(container, "name") for _, container in entries(template, "", *lists)]
    for trigger in scaled_object.resources if containers else ():
        if (name := trigger.container) and name not in containers:
            fix = nearest(name, containers) or "; correct it, unless admission adds that container"
            field = f"{trigger.spec.field}.metadata.containerName"
            check.warn(field, f"{scaled_object.target} has no container {shown(name)}{fix}")


def missing_requests(
    scaled_object: ScaledObject, target: Manifest, limit_ranges: Iterable[Manifest]
) -> list[Problem]:
    template = mapping_at(target, "spec.template")
    problems = template_problems(scaled_object, template, defaulted_by(limit_ranges))
    return [problem for problem in problems if not problem.field.startswith(TARGET)]


def conflict(scaled_object: ScaledObject, other: Manifest, where: str) -> Problem | None:
    """`other` is an HPA or a ScaledObject in the same namespace."""
    name, target = text_at(other, "metadata.name"), scaled_object.target
    if other["kind"] == HPA:
        if _is_own(other, scaled_object):
            return None
        annotations = mapping_at(other, "metadata.annotations")
        is_exempt = annotations.get(names.HPA_OWNERSHIP_ANNOTATION) == "false"
        # Its own ScaledObject is named in its place.
        is_rival, hpa_name = not (is_exempt or _owners(other)), name
        fix = (
            f'delete it, or take it over with the annotation {names.TRANSFER_HPA_ANNOTATION}: "true"'
            f" and its name in {_HPA_NAME}"
        )
    elif name == scaled_object.ref.name:
        # It is an earlier version, or the same object in the other group.
        return None
    else:
        theirs = check_scaled_object(other, Checker())
        is_rival, hpa_name = True, theirs.hpa_name if theirs and theirs.has_hpa else ""
        fix = "put all the triggers in one ScaledObject"
    who = f"{other['kind']} {name} {where}"
    if is_rival and target_of(other).key == target.key:
        return Problem(TARGET, f"{who} also scales {target}; {fix}")
    if scaled_object.has_hpa and hpa_name == scaled_object.hpa_name:
        return Problem(_HPA_NAME, f"{who} already has the HPA name {hpa_name}; set another")
    return None


def _owners(hpa: Manifest) -> list[str]:
    references = (each for _, each in entries(hpa, "", "metadata.ownerReferences"))
    return [text_at(each, "name") for each in references if each.get("kind") == "ScaledObject"]


def _is_own(hpa: Manifest, scaled_object: ScaledObject) -> bool:
    name = scaled_object.ref.name
    if owners := _owners(hpa):
        return name in owners
    label = mapping_at(hpa, "metadata.labels").get(names.NAME_LABEL)
    is_taken = scaled_object.takes_over_hpa or (scaled_object.like_keda and label == name)
    return is_taken and text_at(hpa, "metadata.name") == scaled_object.hpa_name


def _check_rivals(
    scaled_object: ScaledObject, document: Document, inventory: Inventory, check: Checker
) -> None:
    """Objects in different folders may be for different environments."""
    for other in (each for rival in RIVALS for each in inventory.beside(document, *rival)):
        problem = conflict(scaled_object, other.manifest, f"at {other.file}:{other.line()}")
        if not problem:
            continue
        same_namespace = inventory.namespace_of(other) == inventory.namespace_of(document)
        if same_namespace and PurePath(other.file).parent == PurePath(document.file).parent:
            check.errors.append(problem)
        elif inventory.target(other) is inventory.target(document):
            check.warn(problem.field, f"if both are applied: {problem.message}")


def _slips(
    scaled_object: ScaledObject, document: Document, inventory: Inventory
) -> Iterator[Problem]:
    """Where the files lack the target, but hold what was probably meant."""
    target = scaled_object.target
    if not target.is_built_in or inventory.has(document, target.kind, target.name, "apps"):
        return
    lacking = f"these files have no {target}"
    for kind in WORKLOAD_KINDS:
        if inventory.has(document, kind, target.name, "apps"):
            yield Problem(f"{TARGET}.kind", f"{lacking}, but a {kind} of that name; set {kind}")
            return
    same_kind = inventory.beside(document, "apps", target.kind)
    free = (each.name for each in same_kind if not inventory.is_scaled(each))
    if hint := nearest(target.name, free):
        yield Problem(f"{TARGET}.name", lacking + hint)
