"""Whether a ScaledObject suits its target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from jobtide.api.scaledobject.model import WORKLOAD_KINDS, ScaledObject
from jobtide.api.scaledobject.triggers import RESOURCES, defaulted_by, template_problems
from jobtide.manifests.fields import Checker, nearest, shown
from jobtide.manifests.files import Document
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at, value_at
from jobtide.tools.validate.inventory import Inventory

TARGET = "spec.scaleTargetRef"
UNLESS_DEFAULTED = ", unless a LimitRange in the cluster gives it one"


def check_target(
    scaled_object: ScaledObject, document: Document, inventory: Inventory, check: Checker
) -> None:
    """A target that is not in the files is no fault, since a chart often makes it."""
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
