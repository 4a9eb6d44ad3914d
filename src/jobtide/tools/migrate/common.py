"""The steps that migrating an object of any kind takes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from jobtide.api.groups import JOBTIDE, KEDA_FINALIZER
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.names import NAME_LABEL
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.values import Manifest, mapping_at
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.edits import Remove
from jobtide.tools.migrate.grants import trigger_grants
from jobtide.tools.validate.structure import StructureCheck
from jobtide.triggers.check import check_trigger

T = TypeVar("T", ScaledJob, ScaledObject)

_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "selfLink",
    "managedFields",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# A base may leave its triggers to the overlays. Nothing is judged of a type that is yet to come.
_ANY_TRIGGER = {"type": "${TYPE}"}


def require_shape(change: Change, manifest: Manifest) -> None:
    """Raises SpecError."""
    if errors := change.certain(StructureCheck(manifest).errors):
        raise SpecError(errors)


def parse(
    change: Change,
    manifest: Manifest,
    parser: Callable[[Manifest, Checker], T | None],
    unjudged: Container[str] = (),
) -> T:
    """A field that holds a placeholder, and can hold no text, reads as unset. Raises SpecError."""
    check, spec = Checker(), manifest.get("spec")
    if change.has_patched_scaling and isinstance(spec, dict) and not spec.get("triggers"):
        manifest = manifest | {"spec": spec | {"triggers": [_ANY_TRIGGER]}}
    parsed = parser(manifest, check)
    errors = [problem for problem in change.certain(check.errors) if problem.field not in unjudged]
    if parsed is None or errors:
        raise SpecError(errors or check.errors)
    # A warning may be about the very setting that reads as unset.
    return replace(parsed, warnings=()) if check.errors else parsed


def accept_triggers(
    change: Change, triggers: Sequence[TriggerSpec], warnings: Iterable[Problem]
) -> None:
    """Tells of the object's `warnings` and theirs. Raises SpecError if one could not be read."""
    change.triggers = [trigger for trigger in triggers if not has_placeholder(trigger.type)]
    checks = [_check_trigger(change, trigger) for trigger in change.triggers]
    if errors := [problem for errors, _ in checks for problem in errors]:
        raise SpecError(errors)
    for problem in change.certain((*warnings, *(p for _, found in checks for p in found))):
        change.tell(problem.field, problem.message, "warning")
    change.grants = [need for trigger in triggers for need in trigger_grants(trigger)]


def _check_trigger(
    change: Change, trigger: TriggerSpec
) -> tuple[list[Problem], tuple[Problem, ...]]:
    """Settings are judged together, so they cannot be while some are still to come."""
    errors, warnings = check_trigger(trigger)
    if change.has_patched_scaling or any(map(has_placeholder, trigger.metadata.values())):
        errors = tuple(p for p in errors if p.field == f"{trigger.field}.type")
    return change.certain(errors), warnings


def convert_common(change: Change) -> None:
    change.put("apiVersion", JOBTIDE.api_version)
    _forget_server_state(change)
    for path, problem in StructureCheck(change.manifest).unknown.items():
        change.edit(Remove(path))
        why = f"KEDA ignored it, and jobtide.sh would refuse it ({problem.message})"
        change.tell(problem.field, f"taken out: {why}", "warning")


def _forget_server_state(change: Change) -> None:
    """A new object cannot be created with the identity of the old one."""
    metadata = mapping_at(change.manifest, "metadata")
    if not {"uid", "resourceVersion"} & metadata.keys():
        return
    paths: list[tuple[str, ...]] = [("metadata", key) for key in _SET_BY_SERVER if key in metadata]
    if metadata.get("finalizers") == [KEDA_FINALIZER]:
        paths.append(("metadata", "finalizers"))
    for part, key in (("labels", NAME_LABEL), ("annotations", _LAST_APPLIED)):
        if key in (given := mapping_at(metadata, part)):
            paths.append(("metadata", part) if len(given) == 1 else ("metadata", part, key))
    if "status" in change.manifest:
        paths.append(("status",))
    for path in paths:
        change.edit(Remove(path, keep_as_comment=False))
    names = ", ".join(path[-1] for path in paths)
    change.tell("metadata", f"dropped what the cluster had recorded of the old object: {names}")
